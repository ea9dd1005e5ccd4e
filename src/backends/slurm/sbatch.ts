import { UserError } from '../../common/errors.ts';
import { megabytes, slurmSeconds } from '../../common/quantities.ts';
import { secretEnvironment } from '../../recipe/concealed.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { Size } from '../../schedule/types.ts';
import type { ProviderNeeds } from '../types.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';
import { PROCESS_OPTIONS, Refused, slurmEnvironment } from './client.ts';
import { findJob } from './tracker.ts';
import { NO_ANSWER } from './words.ts';

const JOB_ID = /^(?:Submitted batch job )?(\d+)(?:;\S+)?$/;
/** These would run a task more than once, or keep sbatch from answering until the job has ended. */
const UNFIT = /^(-[aW]|--(requeue|array|wait)(=|$))/;

/** Room in a job's time limit for the runner's own work, so that it is spflow's timeout that strikes first. */
const OVERHEAD_SECONDS = 30;

export function checkJobArgs(backend: SlurmBackend): void {
  checkExtraArgs(backend);
  const unfit = backend.extraArgs.find((arg) => UNFIT.test(arg));
  if (unfit !== undefined) {
    throw new UserError(
      `Backend "${backend.name}" cannot pass "${unfit}" to sbatch: spflow follows each job, and repeats its task, by itself.`,
    );
  }
}

/** The time limit of a job whose work has this timeout. Without one, the job has the backend's time. */
export function jobSeconds(backend: SlurmBackend, timeout: number | undefined): number | undefined {
  return timeout && Math.min(timeout + OVERHEAD_SECONDS, slurmSeconds(backend.time) ?? Number.POSITIVE_INFINITY);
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
  const flags = {
    '--account': backend.account,
    '--partition': backend.partition,
    '--job-name': backend.jobName,
    '--nodes': '1',
    '--ntasks': '1',
    '--cpus-per-task': String(shape.cpus),
    '--mem': shape.memory > 0 ? megabytes(shape.memory) : undefined,
    '--gpus-per-node': shape.gpus > 0 ? String(shape.gpus) : undefined,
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
    ...backend.extraArgs,
  ];
}

/**
 * Sends a script once, as a path at the end of `args` or as `input`, and gives its job's id. `args` hold
 * `--comment=<token>`, by which the queue knows the job. Throws `Unanswered` when Slurm may have taken it.
 */
export async function submit(what: string, args: readonly string[], token: string, input?: string): Promise<string> {
  const { execa } = await import('execa');
  const stdin = input === undefined ? {} : { stdin: 'pipe' as const, input };
  const reply = await execa('sbatch', ['--parsable', ...args], {
    ...PROCESS_OPTIONS,
    ...stdin,
    // The scratch folder of a job that we are in is not the new job's.
    env: { ...slurmEnvironment(), ...secretEnvironment(), SLURM_TMPDIR: undefined },
    timeout: 120_000,
  });
  if (reply.code === 'ENOENT')
    throw new UserError(
      `sbatch is not on the PATH, so ${what} was not submitted. Run this on a login node of the cluster.`,
    );
  const bareId = reply.failed ? undefined : JOB_ID.exec(reply.stdout.trim())?.[1];
  if (bareId !== undefined) return bareId;

  // A banner may hold numbers of its own, and a failure may be only that of the reply.
  const words = [reply.stdout, reply.stderr].filter(Boolean).join('\n');
  const unknown = (why: string): never => {
    const advice = `Before submitting it again, look for the comment ${token} in: squeue --me -t all -o '%i %k'`;
    throw new Unanswered(`Whether Slurm took ${what} is unknown. ${advice}\n${why}`.trim());
  };
  const job = await findJob({ token }).catch(whenUnanswered((why) => unknown(`${words}\n${why}`.trim())));
  if (job) return job.id;
  if (!reply.failed || reply.exitCode === undefined || NO_ANSWER.test(words)) unknown(words);
  throw new Refused(`Slurm refused ${what}`, words);
}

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

function checkExtraArgs(backend: SlurmBackend): void {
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
