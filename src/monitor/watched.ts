import type { Executor } from '../backends/executor.ts';
import { traitsOf } from '../backends/index.ts';
import type { Host } from '../backends/types.ts';
import { range } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { formatDuration } from '../common/quantities.ts';
import type { Instance } from '../plan/graph.ts';
import type { Backend, Monitor } from '../recipe/types.ts';
import type { LiveRun } from '../run/hooks.ts';
import { devicesOf } from '../run/launch/context.ts';
import type { LiveAttempt } from '../run/underway.ts';

/** A node that a monitor watches. */
export interface Watched {
  readonly backend: Backend;
  readonly executor: Executor;
  readonly host: Host;
  /** Empty for all. */
  readonly gpus: readonly number[];
}

export function backendOf({ workflow: { resolver } }: LiveRun, { attempt }: LiveAttempt): Backend {
  return resolver.taskOf(attempt.instance.stage).backend;
}

export function nodesOf(run: LiveRun, live: LiveAttempt): Watched[] {
  const { executor, attempt } = live;
  const { assignsGpus } = executor.allocation;
  // In a campaign it is Slurm that picks each step's GPUs.
  const gpus = assignsGpus && !run.workflow.recipe.settings.placesAhead ? [] : attempt.grant.gpus;
  return watchedAt(backendOf(run, live), executor, attempt.grant.hosts, gpus);
}

function watchedAt(backend: Backend, executor: Executor, nodes: readonly number[], gpus: readonly number[]): Watched[] {
  const hosts = nodes.flatMap((at) => executor.allocation.hosts[at] ?? []);
  return hosts.map((host) => ({ backend, executor, host, gpus: numbersOf(backend, gpus) }));
}

/** Samples name a GPU by its number on the machine. Under a mask of UUIDs that is unknown, so all are watched. */
function numbersOf(backend: Backend, gpus: readonly number[]): number[] {
  const numbers = devicesOf(backend, gpus).filter((device) => typeof device === 'number');
  return numbers.length === gpus.length ? numbers : [];
}

export function poolOf(run: LiveRun, live: LiveAttempt): Watched[] {
  const { executor } = live;
  return watchedAt(backendOf(run, live), executor, range(executor.allocation.hosts.length), []);
}

export function isNamed(names: readonly string[], { stage, stem }: Instance): boolean {
  return names.includes(stage.name) || names.includes(stem);
}

/** Where a plain recipe has placed these tasks, or where a campaign is running them now. */
export function nodesUsedBy(run: LiveRun, names: readonly string[]): Watched[] {
  const { graph, resolver } = run.workflow;
  const { placement } = run.underway;
  if (!placement) {
    return [...run.underway.attempts.values()]
      .filter(({ attempt }) => isNamed(names, attempt.instance))
      .flatMap((live) => nodesOf(run, live));
  }
  return graph.declared.flatMap((stage) => {
    const [task, unitTask] = [resolver.taskOf(stage), graph.unitTask(stage, 0)];
    const executor = run.underway.executors.firstOf(task.backend.name);
    if (!executor || !names.some((name) => name.startsWith(stage.name))) return [];
    return range(resolver.widthOf(unitTask))
      .filter((replica) => isNamed(names, graph.instance(unitTask, replica)))
      .map((replica) => placement.of(task, replica))
      .flatMap(({ nodes, gpus }) => watchedAt(task.backend, executor, nodes, gpus));
  });
}

/** `indices` and `exclude` are positions in the backend's pool, as for a task. */
export function chooseNodes({ resources: { nodes } }: Monitor, own: Watched[], pool: () => Watched[]): Watched[] {
  const pick = (indices: readonly number[], from: readonly Watched[]): Watched[] =>
    indices.map((index) => {
      const node = from.at(index);
      if (!node) throw new UserError(`resources.nodes names node ${index}, and there are ${from.length}`);
      return node;
    });
  if (!nodes?.indices && !nodes?.exclude.length) return own.slice(0, nodes?.count);
  const all = pool();
  const excluded = pick(nodes.exclude, all);
  const left = all.filter((node) => !excluded.includes(node));
  return (nodes.indices ? pick(nodes.indices, left) : left).slice(0, nodes.count);
}

/** For a dry-run. */
export function describeMonitor(
  { scopes, custom, usedByTasks, formats }: Monitor,
  backends: readonly Backend[],
): string {
  const intervals = [...scopes, ...(custom ? [['custom', custom.interval] as const] : [])];
  const unwatched = [...new Set(backends)].filter((one) => traitsOf(one).whyNoShell);
  return [
    intervals.map(([scope, seconds]) => `${scope} ${formatDuration(seconds)}`).join(', '),
    usedByTasks.length > 0 && `on the nodes of ${usedByTasks.join(', ')}`,
    formats.length > 0 && `report as ${formats.join(', ')}`,
    ...unwatched.map((backend) => `not on backend "${backend.name}", as ${traitsOf(backend).whyNoShell}`),
  ]
    .filter(Boolean)
    .join('; ');
}
