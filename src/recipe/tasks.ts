import { sum } from '../common/collections.ts';
import { DEFAULT_GRACE_SECONDS } from '../common/processes.ts';
import { slurmSeconds } from '../common/quantities.ts';
import type { Backends } from './backends.ts';
import { readConda } from './conda.ts';
import { kindOfTask } from './crosses.ts';
import { needsCampaign, type Problems } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { readInputs } from './inputs.ts';
import { readMonitor } from './monitor.ts';
import type { Operators } from './operators.ts';
import { MAX_PORT, readOutputs, readProbes, readResult } from './probes.ts';
import { type DraftProduct, readCompleteness, readProduct } from './products.ts';
import { groupsOf } from './python-regex.ts';
import type { Reader } from './reader.ts';
import { readReplicas } from './replicas.ts';
import { ifFixed, readRequest, readResources } from './resources.ts';
import { readUploads } from './storage.ts';
import { textOf } from './text.ts';
import { readTimeWarning } from './time-warning.ts';
import { entriesOf, type Named, positionOf, type Scalar } from './tree.ts';
import type { DriverLines, Position, StorageTarget, Task, Text, UnitKind, Variable } from './types.ts';

/** A task as declared, before it is linked to the others. */
export interface DraftTask extends Omit<Task, 'dependencies' | 'products'> {
  readonly spec: Format.Task;
  readonly products: readonly DraftProduct[];
}

/** What tasks choose from and inherit. */
export interface TaskSetting {
  readonly file: Format.RecipeFile;
  readonly workspaceDir: string;
  readonly variables: ReadonlyMap<string, Variable>;
  readonly backends: Backends;
  /** It gains the crosses that tasks imply. */
  readonly kinds: UnitKind[];
  readonly operators: Operators;
  readonly storage: ReadonlyMap<string, StorageTarget>;
}

const CAMPAIGN_KEYS =
  'for_each when early_cutoff products inputs backfill fit_requests reproducible on_adopt allow_failed group background'.split(
    ' ',
  );

type Layer = Pick<Format.Workflow, 'env' | 'setup' | 'conda' | 'operator'>;

export function readTask(
  entry: Named<Format.Task>,
  variables: ReadonlyMap<string, Variable>,
  setting: TaskSetting,
  read: Reader,
): DraftTask {
  const { name, at, spec } = entry;
  const { file, backends, operators } = setting;
  const isCampaign = file.campaign !== undefined;
  checkName(name, 'task', at, read.problems);
  checkCombinations(spec, isCampaign, read);
  const kind = file.campaign && spec.for_each && kindOfTask(spec.for_each, setting.kinds, read);
  const layers: Layer[] = [file.workflow, file.campaign?.units?.[kind?.name ?? ''] ?? {}, spec];
  const backend = read.lookUp(spec.backend?.name, 'backend', backends.byName) ?? backends.fallback;
  const operator = operators.choose(layers, backend, at, read);
  const products = entriesOf(spec.products).map((product) => readProduct(product, read));
  return {
    name,
    at,
    spec,
    forEach: kind?.name,
    allowFailed: read.boolean(spec.allow_failed) ?? false,
    backend,
    operator,
    setup: layers.flatMap(({ setup = [] }) => setup.map(textOf)),
    conda: readConda(layers, setting.workspaceDir, read),
    script: (spec.script ?? []).map(textOf),
    env: readEnvironment(layers, read.problems),
    variables,
    failFast: read.boolean(spec.fail_fast) ?? isCampaign,
    background: read.choice(spec.background, ['wait', 'kill'] as const) ?? 'wait',
    ...readInputs(spec, read.problems),
    when: spec.when && textOf(spec.when),
    earlyCutoff: read.boolean(spec.early_cutoff) ?? false,
    followInputs: readFollowInputs(spec, read),
    reproducible: read.boolean(spec.reproducible) ?? false,
    fitsRequests: read.boolean(spec.fit_requests) ?? true,
    backfill: read.boolean(spec.backfill) ?? true,
    onAdopt: (spec.on_adopt ?? []).map(textOf),
    resources: spec.resources
      ? { at: positionOf(spec, 'resources'), ...readResources(spec.resources, read, isCampaign) }
      : {},
    timeout: read.duration(ifFixed(spec.timeout, isCampaign)) || undefined,
    request: isCampaign ? readRequest(spec) : undefined,
    grace: Math.ceil(read.duration(spec.grace ?? file.workflow.grace) ?? DEFAULT_GRACE_SECONDS),
    retries: {
      count: read.integer(spec.retries?.count, 0) ?? 0,
      interval: read.duration(spec.retries?.interval) ?? 0,
      backoff:
        read.parse(spec.retries?.backoff, 'a number of at least 1', (text) =>
          Number(text) >= 1 ? Number(text) : undefined,
        ) ?? 1,
    },
    maxParallel: read.integer(spec.max_parallel),
    group: readGroup(spec.group, read),
    replicas: spec.replicas && readReplicas(spec.replicas, new Map([...setting.variables, ...variables]), read),
    ports: (spec.ports ?? []).map((port) => ({
      port: read.integer(port.port, 1, MAX_PORT) ?? 0,
      name: read.word(port.name),
    })),
    products,
    timeWarning: readTimeWarning(spec, products, operator.type, read),
    completeness: spec.probes?.completeness && readCompleteness(spec.probes.completeness, read),
    readiness: readProbes(spec.probes?.readiness),
    failure: readProbes(spec.probes?.failure),
    outputs: readOutputs(spec.outputs, read),
    result: readResult(spec.result, read),
    uploads: readUploads(spec.uploads, setting.storage, isCampaign, read),
    monitor: spec.monitor && readMonitor(spec.monitor, read),
  };
}

export function readDriverLines(
  workflow: Format.Workflow,
  key: 'preflight' | 'on_finish',
  read: Reader,
): DriverLines | undefined {
  const lines = (workflow[key] ?? []).map(textOf);
  for (const line of lines) read.evaluate(line);
  return lines.length > 0 ? { lines, env: readEnvironment([workflow], read.problems) } : undefined;
}

/** These names become folders, and parts of selectors such as `TASK[ID]`. */
export function checkName(name: string, noun: string, at: Position, problems: Problems): void {
  if (/^\.{0,2}$|[/[\]\p{Cc}]|\$\{\{/u.test(name) || name.length > 120) {
    problems.error(
      `"${name}" cannot name a ${noun}: it must fit a folder's name, without "/", "[", "]" or an expression.`,
      at,
    );
  }
}

function checkCombinations(spec: Format.Task, isCampaign: boolean, read: Reader): void {
  const { problems } = read;
  const { probes = {}, replicas = {} } = spec;
  const refuse = (own: readonly string[], why: (key: string) => string): void => {
    for (const [owner, keys] of [
      [spec, own],
      [probes, ['completeness']],
      [replicas, ['split']],
    ] as const) {
      for (const key of keys) if (key in owner) problems.error(why(key), positionOf(owner, key));
    }
  };
  if (!isCampaign) refuse(CAMPAIGN_KEYS, needsCampaign);
  for (const held of isCampaign ? [spec.resources?.nodes, spec.resources?.gpus] : []) {
    if (held?.release_after)
      problems.warn(
        '"release_after" has no effect in a campaign, where a task holds what it was given until it ends.',
        positionOf(held, 'release_after'),
      );
  }
  if (spec.for_each && read.boolean(spec.allow_failed)) {
    problems.error(
      '"allow_failed" is for a task without "for_each", which gathers many instances.',
      spec.allow_failed?.at,
    );
  }
  if (replicas.split && read.boolean(spec.early_cutoff))
    problems.error(
      'A split is cut anew each time it runs. Give "early_cutoff" to the task that gathers it.',
      spec.early_cutoff?.at,
    );
  if ([probes.readiness ?? []].flat().length > 0)
    refuse(
      ['products', 'when', 'early_cutoff'],
      (key) => `A task with a readiness probe is a service, and cannot have "${key}".`,
    );
}

function readFollowInputs({ follow_inputs: pattern, inputs }: Format.Task, read: Reader): RegExp | undefined {
  const regex = read.regex(pattern);
  if (regex && !inputs) read.problems.error('"follow_inputs" needs "inputs" to look in.', pattern?.at);
  if (regex && !groupsOf(regex).includes(1))
    read.problems.error('"follow_inputs" needs a group in parentheses around the name of a file.', pattern?.at);
  return regex;
}

function readGroup(scalar: Scalar | undefined, read: Reader): string | undefined {
  const group = read.word(scalar);
  if (group && !/^[\w.-]{1,40}$/.test(group))
    read.problems.error('A group is named with up to 40 letters, digits and _ . -', scalar?.at);
  return group;
}

function readEnvironment(layers: readonly Layer[], problems: Problems): Map<string, Text> {
  const entries = layers.flatMap(({ env }) => entriesOf(env));
  for (const { name, at } of entries.filter((entry) => !/^[A-Za-z_]\w*$/.test(entry.name))) {
    problems.error(`"${name}" cannot name an environment variable: use letters, digits and "_".`, at);
  }
  return new Map(entries.map(({ name, spec }) => [name, textOf(spec)]));
}

/** Applies `workflow.max_timeout`, and shrinks a group's timeouts alike until they fit one of its backend's jobs. */
export function capTimeouts<T extends Pick<Task, 'timeout' | 'group' | 'backend'>>(
  tasks: readonly T[],
  longest: number | undefined,
): readonly T[] {
  if (longest === undefined) return tasks;
  const capped = ({ timeout = 0 }: T): number => Math.min(timeout, longest);
  return tasks.map((task) => {
    const { timeout, group, backend } = task;
    if (timeout === undefined) return { ...task, maxTimeout: longest };
    const limit = group && backend.type === 'slurm' ? slurmSeconds(backend.time) : undefined;
    const total = limit ? sum(tasks.filter((other) => other.group === group).map(capped)) : 0;
    const fitted = limit && total > limit ? Math.max(1, Math.floor((capped(task) * limit) / total)) : capped(task);
    return { ...task, timeout: fitted };
  });
}
