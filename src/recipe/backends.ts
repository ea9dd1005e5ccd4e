import { parseDuration } from '../common/quantities.ts';
import { needsCampaign, type Position } from './diagnostics.ts';
import { type DockerSettings, readDockerBackend } from './docker.ts';
import { mergeArguments, wordsOf } from './extra-args.ts';
import type * as Format from './generated/format.ts';
import { type KubernetesSettings, readKubernetesBackend } from './kubernetes/backend.ts';
import type { Reader } from './reader.ts';
import type { RecipeRequest } from './request.ts';
import { entriesOf, type Named, type Scalar } from './tree.ts';

const DEFAULT_MAX_JOBS = 100;
const ALLOCATORS = ['salloc', 'sbatch'] as const;
const MAX_NODES = 65_535;

interface BackendBase {
  readonly name: string;
  readonly at?: Position;
  readonly nodes: number;
  readonly gpusPerNode?: number;
  /** Of one node. */
  readonly cpus?: number;
  readonly memory?: number;
  /** Its tasks' images are pulled before any task starts. */
  readonly prefetchesImages?: boolean;
}

export type LocalBackend = BackendBase & { readonly type: 'local' };
export type SlurmBackend = BackendBase & NodeLists & ReturnType<typeof readSlurm>;
export type DockerBackend = BackendBase & DockerSettings;
export type KubernetesBackend = BackendBase & KubernetesSettings;
export type Backend = LocalBackend | SlurmBackend | DockerBackend | KubernetesBackend;

type NodeLists = Record<'includeNodes' | 'excludeNodes', readonly string[]>;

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
  const ifNumber = (size: Scalar | undefined): Scalar | undefined =>
    spec.type.text === 'slurm' && isAuto(size, read) ? undefined : size;
  const common = {
    name,
    at,
    nodes: read.integer(spec.nodes, 1, MAX_NODES) ?? 1,
    gpusPerNode: read.integer(spec.gpus_per_node, 0),
    cpus: read.integer(ifNumber(spec.cpus)),
    memory: read.size(ifNumber(spec.memory)),
    prefetchesImages: read.boolean(spec.prefetch_images) ?? false,
  };
  const [included, excluded] = [read.strings(spec.include_nodes), read.strings(spec.exclude_nodes)];
  if (spec.type.text === 'local') {
    if (included.length + excluded.length > 0) problems.warn('Node lists have no effect on a local backend.', at);
    return { ...common, type: 'local' };
  }

  const slurm = spec as Format.SlurmBackend;
  if (common.prefetchesImages && slurm.mode?.text === 'jobs')
    problems.error('"mode: jobs" holds no nodes, so there are none to pull images onto.', spec.prefetch_images?.at);
  const includeNodes = hostsIn([...included, ...(request.includeNodes ?? [])]);
  const excludeNodes = hostsIn([...excluded, ...(request.excludeNodes ?? [])]);
  for (const host of includeNodes.filter((candidate) => excludeNodes.includes(candidate))) {
    problems.error(`Node "${host}" is both included and excluded.`, at);
  }
  const lists = { includeNodes, excludeNodes };
  if (spec.type.text === 'kubernetes') {
    const own = readKubernetesBackend(spec as Format.KubernetesBackend, { at, ...lists }, request, isCampaign, read);
    return { ...common, ...own };
  }
  const written = (slurm.extra_args ?? []).flatMap((scalar) => wordsOf(read.strings(scalar), problems, scalar.at));
  if (spec.type.text === 'docker')
    return { ...common, ...readDockerBackend(spec as Format.DockerBackend, { ...common, ...lists }, written, read) };
  spec.type.text satisfies 'slurm';
  return { ...common, ...lists, ...readSlurm(slurm, workflow, written, request, read) };
}

function readSlurm(
  slurm: Format.SlurmBackend,
  workflow: string,
  written: string[],
  request: RecipeRequest,
  read: Reader,
) {
  return {
    type: 'slurm',
    account: read.word(slurm.account),
    partition: read.word(slurm.partition),
    time: readSlurmTime(slurm.time, read),
    jobName: read.word(slurm.job_name) ?? workflow,
    /** One argument each, the command line's merged in. */
    extraArgs: mergeArguments(written, wordsOf(request.extraSallocArgs ?? [], read.problems)),
    maxSteps: read.integer(slurm.max_steps),
    allocateWith: read.word(slurm.allocate_with) ? read.choice(slurm.allocate_with, ALLOCATORS) : undefined,
    gpuType: read.word(slurm.gpu_type) && read.matching(slurm.gpu_type, 'one model, such as h100', /^[\w.+-]+$/),
    pollInterval: read.parse(slurm.poll_interval, 'a duration of a second or more, such as 2m', atLeastASecond),
    /** The size is a share of a node, to be chosen when the cluster can be asked. `cpus` or `memory` is then absent. */
    autoCpus: isAuto(slurm.cpus, read),
    autoMemory: isAuto(slurm.memory, read),
    mode: slurm.mode?.text ?? 'allocation',
    maxAllocations: read.integer(slurm.max_allocations) ?? 1,
    maxJobs: read.integer(slurm.max_jobs) ?? DEFAULT_MAX_JOBS,
    submitInterval: read.duration(slurm.submit_interval) ?? 0.1,
  } as const;
}

const isAuto = (size: Scalar | undefined, read: Reader): boolean =>
  size !== undefined && read.preview(size).trim().toLowerCase() === 'auto';

function atLeastASecond(text: string): number | undefined {
  const seconds = parseDuration(text);
  return seconds !== undefined && seconds >= 1 ? seconds : undefined;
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
