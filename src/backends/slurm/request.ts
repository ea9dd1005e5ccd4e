import { UserError } from '../../common/errors.ts';
import { megabytes, parseSize, slurmSeconds } from '../../common/quantities.ts';
import { optionsIn } from '../../recipe/extra-args.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { Size } from '../../schedule/types.ts';
import type { ProviderNeeds } from '../types.ts';
import { SHEPHERD_VARIABLE } from './client.ts';

// The options by which spflow asks for an allocation or a job. Where `extra_args` set a size, ours give way.

const RESERVED = /^(--comment(=|$)|--clusters?(=|$)|-M|:$)/;
/** These would run a job more than once, or keep sbatch from answering until it has ended. */
const NOT_FOR_SBATCH = /^(-[aW]|--(requeue|array|wait)(=|$))/;
const ONLY_SALLOC = /^(-[IK]|--(immediate|(no-)?bell|kill-command|no-shell|x11)(=|$))/;
const WHOLE_NODE = /^--exclusive(=topo)?$/;
const SETS_CPUS = /^(-[cnB]|--(cpus-per-(task|gpu)|ntasks[\w-]*|tasks-per-node|mincpus|cores-per-socket)(=|$))/;
const SETS_NODES = /^(-[nNw]|--(ntasks|nodes|nodelist)(=|$))/;
const SETS_MEMORY = /^--mem(-per-(cpu|gpu))?(=|$)/;
const SETS_GPUS = /^(-G|--gpus[\w-]*(=|$)|--gres=gpu$)|(^|[=,/])gpu:/;
/** Slurm refuses these beside our `--cpus-per-task` and count of tasks, and in a job without GPUs. */
const CPUS_BY_GPU = /^--(cpus|ntasks)-per-gpu(=|$)/;
const BY_GPU = /^--(cpus|ntasks|mem)-per-gpu(=|$)/;

/** Room in a job's time limit for the runner's own work, so that it is spflow's timeout that strikes first. */
const OVERHEAD_SECONDS = 30;

const says = ({ extraArgs }: SlurmBackend, option: RegExp): boolean => extraArgs.some((arg) => option.test(arg));

/** Named nodes or raw options may fix the size of the request in ways that fewer nodes would contradict. */
export const hasFixedSize = (backend: SlurmBackend): boolean =>
  backend.includeNodes.length > 0 || says(backend, SETS_NODES);

export const leavesCpusOpen = (backend: SlurmBackend): boolean =>
  backend.cpus === undefined && !says(backend, SETS_CPUS) && !says(backend, WHOLE_NODE);

export const leavesMemoryOpen = (backend: SlurmBackend): boolean =>
  backend.memory === undefined && !says(backend, SETS_MEMORY) && !says(backend, WHOLE_NODE);

export const leavesGpuTypeOpen = (backend: SlurmBackend): boolean => !backend.gpuType && !says(backend, SETS_GPUS);

export const partitionOf = ({ extraArgs, partition }: SlurmBackend): string | undefined =>
  /(?:^| )(?:--partition[= ]|-p ?)(\S+)/.exec(extraArgs.join(' '))?.[1] ?? partition;

/** A shepherd's allocations are held by batch jobs, which can be handed on, unless an option needs salloc. */
export function allocatorOf(
  backend: SlurmBackend,
  isUnderShepherd = process.env[SHEPHERD_VARIABLE] !== undefined,
): 'salloc' | 'sbatch' {
  return backend.allocateWith ?? (isUnderShepherd && !says(backend, ONLY_SALLOC) ? 'sbatch' : 'salloc');
}

/** sflow's request, with what spflow needs to find the job again and to outlive one of its nodes. */
export function allocationCommand(backend: SlurmBackend, needs: ProviderNeeds, token: string): string[] {
  const program = allocatorOf(backend);
  if (program === 'sbatch') checkJobArgs(backend);
  const own = program === 'salloc' ? ['--no-shell'] : ['--no-requeue', '--output=/dev/null'];
  return [program, ...allocationOptions(backend, needs, [...own, '--no-kill', `--comment=${token}`])];
}

export function allocationOptions(backend: SlurmBackend, needs: ProviderNeeds, own: readonly string[]): string[] {
  checkExtraArgs(backend);
  const flags = {
    '--account': backend.account,
    '--partition': backend.partition,
    '--nodes': String(backend.nodes),
    '--time': backend.time,
    '--job-name': backend.jobName,
    '--nodelist': backend.includeNodes.join(','),
    '--exclude': backend.excludeNodes.join(','),
  };
  return [
    ...Object.entries(flags).flatMap(([flag, value]) => (value ? [flag, value] : [])),
    ...own,
    ...sizeFlags(backend, needs),
    ...withOneMemoryOption(backend.extraArgs),
  ];
}

/** The backend's own size, or else, in a campaign, room for the largest task where the extra arguments are silent. */
function sizeFlags(backend: SlurmBackend, { elastic, largest }: ProviderNeeds): string[] {
  const wholeNode = says(backend, WHOLE_NODE);
  const flags: string[] = [];

  const least = { cpus: largest.cpus, memory: backend.memory ?? largest.memory };
  const cpus = elastic && leavesCpusOpen(backend) ? cpusToHold(least, backend) : (backend.cpus ?? 0);
  if (cpus > 0 && !says(backend, CPUS_BY_GPU)) flags.push('--ntasks-per-node=1', `--cpus-per-task=${cpus}`);

  if (!says(backend, SETS_MEMORY)) {
    if (backend.memory !== undefined) flags.push(`--mem=${megabytes(backend.memory)}`);
    // --exclusive alone grants every CPU but only the default memory for each. 0 means all of it.
    else if (elastic && largest.memory > 0) flags.push(wholeNode ? '--mem=0' : `--mem=${megabytes(largest.memory)}`);
  }

  // As in sflow, a plain recipe's gpus_per_node asks for nothing, unless the recipe names a type.
  const asksForGpus = backend.gpuType !== undefined || (elastic && !wholeNode);
  if (asksForGpus && largest.gpus > 0 && !says(backend, SETS_GPUS))
    flags.push(`--gpus-per-node=${gpusOf(backend, Math.max(largest.gpus, backend.gpusPerNode ?? 0))}`);
  return flags;
}

/** The options of a job that holds exactly one instance or group. */
export function jobOptions(
  backend: SlurmBackend,
  shape: Size,
  seconds: number | undefined,
  token: string,
  output = '',
): string[] {
  checkJobArgs(backend);
  const hasGpus = shape.gpus > 0 || says(backend, SETS_GPUS);
  const kept = optionsIn(backend.extraArgs).filter(([flag = '']) => hasGpus || !BY_GPU.test(flag));
  const site = { ...backend, extraArgs: withOneMemoryOption(kept.flat()) };
  const setsCpus = !says(site, CPUS_BY_GPU);
  const flags = {
    '--account': backend.account,
    '--partition': backend.partition,
    '--job-name': backend.jobName,
    '--nodes': '1',
    '--ntasks': setsCpus && '1',
    '--cpus-per-task': setsCpus && String(cpusToHold(shape, site)),
    '--mem': shape.memory > 0 && !says(site, SETS_MEMORY) && megabytes(shape.memory),
    '--gpus-per-node': shape.gpus > 0 && !says(site, SETS_GPUS) && gpusOf(backend, shape.gpus),
    '--time': seconds === undefined ? backend.time : String(Math.ceil(seconds / 60)),
    '--nodelist': backend.includeNodes.join(','),
    '--exclude': backend.excludeNodes.join(','),
    '--comment': token,
    // Slurm reads % in a file's name as a pattern.
    '--output': output.replaceAll('%', '%%'),
    '--export': 'ALL',
  };
  // A requeued job would run its task a second time behind our back.
  return [
    ...Object.entries(flags).flatMap(([flag, value]) => (value ? [`${flag}=${value}`] : [])),
    '--no-requeue',
    ...site.extraArgs,
  ];
}

/** The time limit of a job whose work has this timeout. Without one, the job has the backend's time. */
export function jobSeconds(backend: SlurmBackend, timeout: number | undefined): number | undefined {
  return timeout && Math.min(timeout + OVERHEAD_SECONDS, slurmSeconds(backend.time) ?? Number.POSITIVE_INFINITY);
}

/** Where memory comes by the CPU, it may take more CPUs than the work uses. */
function cpusToHold({ cpus, memory }: Pick<Size, 'cpus' | 'memory'>, { extraArgs }: SlurmBackend): number {
  const perCpu = parseSize(/--mem-per-cpu[= ](\S+)/.exec(withOneMemoryOption(extraArgs).join(' '))?.[1] ?? '');
  return perCpu ? Math.max(cpus, Math.ceil(memory / perCpu)) : cpus;
}

const gpusOf = ({ gpuType }: SlurmBackend, count: number): string => (gpuType ? `${gpuType}:${count}` : String(count));

/** Slurm takes only one of --mem, --mem-per-cpu and --mem-per-gpu, so the last counts. */
export function withOneMemoryOption(args: readonly string[]): string[] {
  const options = optionsIn(args);
  const setsMemory = ([flag = '']: readonly string[]): boolean => SETS_MEMORY.test(flag);
  const last = options.findLast(setsMemory);
  return options.filter((option) => option === last || !setsMemory(option)).flat();
}

export function checkJobArgs(backend: SlurmBackend): void {
  checkExtraArgs(backend);
  refuse(backend, NOT_FOR_SBATCH, 'sbatch: spflow follows each job, and replaces it, by itself');
  refuse(backend, ONLY_SALLOC, 'sbatch: only salloc has that option');
}

function checkExtraArgs(backend: SlurmBackend): void {
  refuse(backend, RESERVED, 'Slurm: spflow keeps its jobs on this cluster, and finds them again by their comment');
  if (backend.gpuType) refuse(backend, SETS_GPUS, 'Slurm beside gpu_type. Remove one of the two');
}

function refuse({ name, extraArgs }: SlurmBackend, option: RegExp, why: string): void {
  const found = extraArgs.find((arg) => option.test(arg));
  if (found !== undefined) throw new UserError(`Backend "${name}" cannot pass "${found}" to ${why}.`);
}
