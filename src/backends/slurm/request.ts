import { UserError } from '../../common/errors.ts';
import { megabytes } from '../../common/quantities.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { ProviderNeeds } from '../types.ts';

const RESERVED = /^(--comment(=|$)|--clusters?(=|$)|-M|:$)/;
const WHOLE_NODE = /^--exclusive(=topo)?$/;
const SETS_CPUS = /^(-[cnB]|--(cpus-per-(task|gpu)|ntasks[\w-]*|tasks-per-node|mincpus|cores-per-socket)(=|$))/;
const SETS_NODES = /^(-[nNw]|--(ntasks|nodes|nodelist)(=|$))/;
const SETS_MEMORY = /^--mem(-per-(cpu|gpu))?(=|$)/;
const SETS_GPUS = /^(-G|--gpus[\w-]*(=|$)|--gres=gpu$)|(^|[=,/])gpu:/;

/** sflow's salloc, with what spflow needs to find the job again and to outlive one of its nodes. */
export function sallocCommand(backend: SlurmBackend, needs: ProviderNeeds, token: string): string[] {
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
    'salloc',
    ...Object.entries(flags).flatMap(([flag, value]) => (value ? [flag, value] : [])),
    '--no-shell',
    '--no-kill',
    `--comment=${token}`,
    ...sizeFlags(backend, needs),
    ...backend.extraArgs,
  ];
}

export function checkExtraArgs(backend: SlurmBackend): void {
  const reserved = backend.extraArgs.find((arg) => RESERVED.test(arg));
  if (reserved !== undefined) {
    throw new UserError(
      `Backend "${backend.name}" cannot pass "${reserved}" to Slurm: ` +
        'spflow keeps its jobs on this cluster, and finds them again by their comment.',
    );
  }
}

/** Named nodes or raw options may fix the size of the request in ways that fewer nodes would contradict. */
export function hasFixedSize({ includeNodes, extraArgs }: SlurmBackend): boolean {
  return includeNodes.length > 0 || extraArgs.some((arg) => SETS_NODES.test(arg));
}

/** Whether nothing in a campaign's backend says how many CPUs to take, so that it gets those of its largest task. */
export function takesFewestCpus({ cpus, extraArgs }: SlurmBackend, { elastic }: ProviderNeeds): boolean {
  return elastic && cpus === undefined && !extraArgs.some((arg) => SETS_CPUS.test(arg) || WHOLE_NODE.test(arg));
}

/** The backend's own size, or else, in a campaign, room for the largest task where the extra arguments are silent. */
function sizeFlags(backend: SlurmBackend, needs: ProviderNeeds): string[] {
  const { elastic, largest } = needs;
  const says = (option: RegExp): boolean => backend.extraArgs.some((arg) => option.test(arg));
  const isOpen = (option: RegExp): boolean => elastic && !says(option);
  const wholeNode = says(WHOLE_NODE);
  const flags: string[] = [];

  const cpus = takesFewestCpus(backend, needs) ? largest.cpus : (backend.cpus ?? 0);
  if (cpus > 0) flags.push('--ntasks-per-node=1', `--cpus-per-task=${cpus}`);

  if (backend.memory !== undefined) {
    flags.push(`--mem=${megabytes(backend.memory)}`);
  } else if (isOpen(SETS_MEMORY) && largest.memory > 0) {
    // --exclusive alone grants every CPU but only the default memory for each. 0 means all of it.
    flags.push(wholeNode ? '--mem=0' : `--mem=${megabytes(largest.memory)}`);
  }

  if (isOpen(SETS_GPUS) && !wholeNode && largest.gpus > 0) {
    flags.push(`--gpus-per-node=${Math.max(largest.gpus, backend.gpusPerNode ?? 0)}`);
  }
  return flags;
}
