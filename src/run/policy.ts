import { providerFor } from '../backends/index.ts';
import type { Provider } from '../backends/types.ts';
import { getOrCreate, range } from '../common/collections.ts';
import type { Layout } from '../plan/layout.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Stage } from '../plan/stages.ts';
import { reachedBy } from '../recipe/reach.ts';
import type { Backend, Recipe, Task } from '../recipe/types.ts';
import { GroupShape } from '../schedule/group-shape.ts';
import type { Needs, Policy, Size, Supply } from '../schedule/types.ts';

export interface PolicyOptions {
  readonly jobs?: number;
  readonly keepGoing?: boolean;
  readonly clean?: boolean;
}

/** With `mode: jobs`, a task that needs a step of its own still gets an allocation, from a supply named like this. */
const STEPS_SUFFIX = '/allocation';

/** A plain recipe has a `placement`; a campaign's tasks are placed as they become ready. */
export function policyOf(layout: Layout, placement: Placement | undefined, options: PolicyOptions): Policy {
  const { recipe, places } = layout;
  const needs = new Map<Stage, Needs>();
  const supplies = new Map<string, Supply>();
  const needsOfStage = (task: Task): Needs => ({
    ...needsOf(task, placement, options.jobs),
    names: backendsNamedBy(layout, task),
  });
  return {
    needsOf: (stage) => needs.get(stage) ?? getOrCreate(needs, stage, () => needsOfStage(places.taskOf(stage))),
    supplyOf: (name) => getOrCreate(supplies, name, () => supplyOf(recipe, backendNamed(recipe, name))),
    keepGoing: options.keepGoing === true || recipe.settings.keepGoing,
    clean: options.clean !== false && recipe.settings.clean,
    diskBudget: recipe.settings.diskBudget,
    frugal: recipe.settings.elastic,
  };
}

/** Services, tasks on several nodes and tasks with srun options cannot run inside a runner's step. */
export function wantsOwnStep({ readiness, resources: { nodes }, operator }: Task): boolean {
  const isWide = (nodes?.count ?? nodes?.indices?.length ?? 1) > 1;
  return readiness.length > 0 || isWide || (operator.type === 'srun' && operator.texts.length > 0);
}

export function backendNamed({ backends }: Recipe, supply: string): Backend {
  const backend = backends.find(({ name }) => name === supply || name + STEPS_SUFFIX === supply)!;
  return backend.name !== supply && backend.type === 'slurm' ? { ...backend, mode: 'allocation' } : backend;
}

export function needsOf(task: Task, placement: Placement | undefined, jobs?: number): Needs {
  const { cpus, memory = 0, nodes, gpus } = task.resources;
  const { timeout, retries, maxParallel } = task;
  const isService = task.readiness.length > 0;
  const backend = wantsOwnStep(task) || nodes ? allocationsOf(task.backend) : task.backend.name;
  const shared = { backend, names: [], memory, timeout, retries, maxParallel };
  if (placement) {
    // As in sflow, everything that can run starts at once, unless -j is given.
    const share = jobs !== undefined && ['local', 'docker'].includes(task.backend.type) && !isService ? 1 : 0;
    return { ...shared, cpus: cpus ?? share, gpus: 0, hostCount: 1, pinned: (replica) => placement.of(task, replica) };
  }
  const hostCount = nodes?.count ?? nodes?.indices?.length ?? 1;
  const allowedHosts = (count: number): number[] => {
    const rest = range(count).filter(
      (host) => !nodes!.exclude.some((index) => (index < 0 ? count + index : index) === host),
    );
    return nodes!.indices?.flatMap((index) => rest.at(index) ?? []) ?? rest;
  };
  // A service that held a CPU by default could keep its own clients from starting.
  const perHost = { cpus: cpus ?? (isService ? 0 : 1), gpus: Math.ceil((gpus?.count ?? 0) / hostCount) };
  return { ...shared, ...perHost, hostCount, allowedHosts: nodes && allowedHosts };
}

export function groupShapesOf(tasks: readonly Task[]): Map<string, GroupShape<Task>> {
  const members = new Map<string, Task[]>();
  for (const task of tasks) if (task.group) getOrCreate(members, task.group, () => []).push(task);
  return new Map([...members].map(([group, all]) => [group, new GroupShape(all, (task) => needsOf(task, undefined))]));
}

/** The most of each resource that one task or group of the backend needs on one node. */
export function largestOn(recipe: Recipe, backend: Backend): Size {
  const tasks = recipe.tasks.filter((task) => task.backend.name === backend.name);
  const sizes = [
    ...tasks.map((task) => needsOf(task, undefined)),
    ...[...groupShapesOf(tasks).values()].map(({ room }) => room),
  ];
  const most = (resource: keyof Size): number => sizes.reduce((largest, size) => Math.max(largest, size[resource]), 0);
  return { cpus: Math.max(1, most('cpus')), memory: most('memory'), gpus: most('gpus') };
}

export function providerOf(recipe: Recipe, backend: Backend, jobs: number | undefined): Provider {
  const docker = recipe.tasks.some((task) => task.backend.name === backend.name && task.operator.type === 'docker_run');
  return providerFor(backend, {
    elastic: recipe.settings.elastic,
    survivesOutages: recipe.settings.survivesOutages,
    jobs,
    docker,
    largest: largestOn(recipe, backend),
  });
}

function allocationsOf(backend: Backend): string {
  return backend.type === 'slurm' && backend.mode === 'jobs' ? backend.name + STEPS_SUFFIX : backend.name;
}

function supplyOf(recipe: Recipe, backend: Backend): Supply {
  if (backend.type !== 'slurm') return { nodes: backend.nodes, mostAllocations: 1 };
  // Named nodes or raw options may fix the size of the request in ways that fewer nodes would contradict.
  const isFixed =
    !recipe.settings.elastic ||
    backend.includeNodes.length > 0 ||
    backend.extraArgs.some((arg) => /^(-[nNw]|--(ntasks|nodes|nodelist)(=|$))/.test(arg));
  const largest = largestOn(recipe, backend);
  const node = {
    cpus: backend.cpus ?? largest.cpus,
    memory: backend.memory ?? (largest.memory || Number.POSITIVE_INFINITY),
  };
  return { nodes: backend.nodes, mostAllocations: backend.maxAllocations, node: isFixed ? undefined : node };
}

/** The backends whose nodes a task names, itself or as those of another task. */
function backendsNamedBy({ recipe, findings }: Layout, task: Task): string[] {
  const { shellNames } = findings.get(task)!.reading;
  const variables = [...recipe.variables.values(), ...task.variables.values()].filter(
    ({ name }) => recipe.settings.exportsAll || shellNames.has(name),
  );
  const artifacts = recipe.artifacts.filter(({ name }) => recipe.settings.exportsAll || shellNames.has(name));
  const texts = [
    ...[task.setup, task.script, [...task.env.values()]].flat(),
    ...[task.operator, ...task.readiness, ...task.failure, ...variables].flatMap((holder) => holder.texts),
    ...artifacts.flatMap(({ content }) => content ?? []),
  ];
  const { references } = reachedBy(texts, recipe, task);
  const isRead = (root: string, matches: (name: string) => boolean): boolean =>
    references.some(({ path }) => path[0] === root && (typeof path[1] !== 'string' || matches(path[1])));
  const isNamed = (backend: Backend): boolean =>
    isRead('backends', (name) => name === backend.name) ||
    (recipe.settings.placesAhead &&
      isRead('task', (name) => recipe.tasks.some((other) => other.backend === backend && name.startsWith(other.name))));
  return recipe.backends.filter(isNamed).map(allocationsOf);
}
