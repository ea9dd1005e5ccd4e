import { parseDuration } from '../common/quantities.ts';
import { withoutSecrets } from '../common/secrets.ts';
import { needsCampaign, type Problems } from './diagnostics.ts';
import { readDockerBackend } from './docker.ts';
import { mergeArguments, wordsOf } from './extra-args.ts';
import type * as Format from './generated/format.ts';
import { readKubernetesBackend } from './kubernetes/backend.ts';
import type { Reader } from './reader.ts';
import { entriesOf, type Named, type Scalar } from './tree.ts';
import type { Backend, LocalBackend, Recipe, RecipeRequest } from './types.ts';

const DEFAULT_MAX_STEPS = 256;
const DEFAULT_MAX_JOBS = 100;
const MAX_NODES = 65_535;

export const IMPLICIT_BACKEND: LocalBackend = { type: 'local', name: 'local', nodes: 1 };

export interface Backends {
  readonly byName: ReadonlyMap<string, Backend>;
  /** For tasks that name none. */
  readonly fallback: Backend;
}

export function readBackends(
  file: Format.RecipeFile,
  workflow: string,
  request: RecipeRequest,
  read: Reader,
): Backends {
  const entries = entriesOf(file.backends);
  const backends = entries.map((entry) => readBackend(entry, workflow, request, file.campaign !== undefined, read));
  const [first = IMPLICIT_BACKEND, ...others] = backends;
  for (const { spec } of file.campaign ? [] : entries) {
    const { mode, max_allocations: most } = spec as Format.SlurmBackend;
    if (mode?.text === 'jobs') read.problems.error(needsCampaign('mode: jobs'), mode.at);
    if (most) read.problems.error(needsCampaign('max_allocations'), most.at);
  }
  const [chosen, ...rivals] = entries.filter(({ spec }) => read.boolean(spec.default));
  for (const { spec } of rivals) {
    read.problems.error(
      `Only one backend can be the default. Set "default: false" on "${chosen?.name}".`,
      spec.default?.at,
    );
  }
  const byName = new Map([first, ...others].map((backend) => [backend.name, backend]));
  return { byName, fallback: others.find(({ name }) => name === chosen?.name) ?? first };
}

function readBackend(
  { name, at, spec }: Named<Format.Backend>,
  workflow: string,
  request: RecipeRequest,
  isCampaign: boolean,
  read: Reader,
): Backend {
  const { problems } = read;
  warnOfLogSetting(spec.offload_task_logs, read);
  const common = {
    name,
    at,
    nodes: read.integer(spec.nodes, 1, MAX_NODES) ?? 1,
    gpusPerNode: read.integer(spec.gpus_per_node, 0),
    cpus: read.integer(spec.cpus),
    memory: read.size(spec.memory),
  };
  const [included, excluded] = [read.strings(spec.include_nodes), read.strings(spec.exclude_nodes)];
  if (spec.type.text === 'local') {
    if (included.length + excluded.length > 0) problems.warn('Node lists have no effect on a local backend.', at);
    return { ...common, type: 'local' };
  }

  const slurm = spec as Format.SlurmBackend;
  const includeNodes = hostsIn([...included, ...(request.includeNodes ?? [])]);
  const excludeNodes = hostsIn([...excluded, ...(request.excludeNodes ?? [])]);
  for (const host of includeNodes.filter((candidate) => excludeNodes.includes(candidate))) {
    problems.error(`Node "${host}" is both included and excluded.`, at);
  }
  if (spec.type.text === 'kubernetes')
    return readKubernetesBackend(
      spec as Format.KubernetesBackend,
      { ...common, includeNodes, excludeNodes },
      request,
      isCampaign,
      read,
    );
  const written = (slurm.extra_args ?? []).flatMap((scalar) => wordsOf(read.strings(scalar), problems, scalar.at));
  if (spec.type.text === 'docker')
    return readDockerBackend(
      spec as Format.DockerBackend,
      { ...common, extraArgs: written },
      { includeNodes, excludeNodes },
      read,
    );
  return {
    ...common,
    type: 'slurm',
    account: read.word(slurm.account),
    partition: read.word(slurm.partition),
    time: readSlurmTime(slurm.time, read),
    jobName: read.word(slurm.job_name) ?? workflow,
    includeNodes,
    excludeNodes,
    extraArgs: mergeArguments(written, wordsOf(request.extraSallocArgs ?? [], problems)),
    maxSteps: read.integer(slurm.max_steps) ?? DEFAULT_MAX_STEPS,
    mode: slurm.mode?.text ?? 'allocation',
    maxAllocations: read.integer(slurm.max_allocations) ?? 1,
    maxJobs: read.integer(slurm.max_jobs) ?? DEFAULT_MAX_JOBS,
    submitInterval: read.duration(slurm.submit_interval) ?? 0.1,
  };
}

/** `-e` gives its options to every kind of backend, so one that takes them is enough. */
export function warnOfIdleFlags(request: RecipeRequest, { backends, tasks }: Recipe, problems: Problems): void {
  const { includeNodes = [], excludeNodes = [], extraSallocArgs = [], extraDockerArgs = [] } = request;
  const has = (type: string): boolean => backends.some((backend) => backend.type === type);
  if (includeNodes.length + excludeNodes.length > 0 && backends.every(({ type }) => type === 'local'))
    problems.warn('Node lists on the command line have no effect on a local backend.');
  const { extraArgs: _, ...kube } = request.kube ?? {};
  if (!has('kubernetes') && Object.values(kube).some((value) => value !== undefined))
    problems.warn('The --kube options have no effect without a kubernetes backend.');
  const taken = [
    ...(has('slurm') ? extraSallocArgs : []),
    ...(tasks.some(({ operator }) => operator.type === 'docker_run') ? extraDockerArgs : []),
    ...(has('kubernetes') ? extraSallocArgs.filter((option) => extraDockerArgs.includes(option)) : []),
  ];
  const idle = new Set([...extraSallocArgs, ...extraDockerArgs].filter((option) => !taken.includes(option)));
  const shown = withoutSecrets([...idle]);
  if (idle.size > 0) problems.warn(`These options have no effect, since no backend takes them: ${shown.join(' ')}`);
}

export function warnOfLogSetting(setting: Scalar | undefined, read: Reader): void {
  if (setting) read.problems.warn('This setting has no effect: spflow always writes task logs itself.', setting.at);
}

/** Slurm's own spellings pass unchanged, so a bare number stays minutes. `90s` and `2h` become H:MM:SS. */
export function readSlurmTime(scalar: Scalar | undefined, read: Reader): string | undefined {
  const time = read.parse(scalar, 'a time limit such as 30 (minutes), 2h or 1-12:00:00', (text) => {
    if (/^(|unlimited|infinite|(\d+-)?\d+(:\d+){0,2})$/i.test(text)) return text;
    const seconds = /[a-z]$/i.test(text) ? parseDuration(text) : undefined;
    if (seconds === undefined) return undefined;
    const whole = Math.ceil(seconds);
    return [whole / 3600, (whole / 60) % 60, whole % 60]
      .map((part) => String(Math.floor(part)).padStart(2, '0'))
      .join(':');
  });
  return time || undefined;
}

/** Hosts separated by commas or blanks. The commas of a range such as `n[1,3]` stay. */
function hostsIn(lists: readonly string[]): string[] {
  return [...new Set(lists.flatMap((list) => list.match(/(?:\[[^\]]*\]|[^\s,])+/g) ?? []))];
}
