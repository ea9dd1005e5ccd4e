import { sum } from '../../common/collections.ts';
import { MEGABYTE, megabytes } from '../../common/quantities.ts';
import { stepSignalCommand } from '../../operators/step-signal.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { Allocation, AllocationStatus, Host, StepShape, StepShare } from '../types.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';
import { ask, expandHosts, slurmEnvironment, tryAsking, whenSaid } from './client.ts';
import { describeJob, findJob, hasEnded, type Job } from './tracker.ts';
import { HIDDEN } from './words.ts';

/**
 * Slurm carries the login node's limit on processes to the step, where it would bind all of a node's tasks together.
 * A task's own srun is to have the site's MPI again.
 */
const ON_NODE = 'ulimit -S -u hard 2>/dev/null; unset SLURM_MPI_TYPE; exec "$@"';

/** How spflow came to be in a job. */
export interface JobUse {
  /** spflow itself runs in a step of the job, and that step holds resources that ours have to share. */
  readonly insideStep: boolean;
  release(): Promise<void>;
}

export async function allocationOf(
  job: Job,
  backend: SlurmBackend,
  use: JobUse,
  mostOpenSteps: number,
): Promise<Allocation> {
  const shares = new Map((await readShares(job.id, job.nodeList)).map((share) => [share.name, share]));
  const env = slurmEnvironment();
  const config = await tryAsking('scontrol', 'show', 'config');
  const all = [...shares.values()];
  const gpus = sum(all.map((share) => share.gpus));
  // A task in a shared step is given GPUs by their numbers, which must mean the same to Slurm's step as to us.
  const canNameGpus = /^ConstrainDevices\s*=\s*yes/m.test(config) || all.every((share) => share.hasFirstGpus);
  const overlapsGpus = use.insideStep || (canNameGpus && gpus > mostOpenSteps - all.length);
  return {
    jobId: job.id,
    nodeList: job.nodeList,
    // Some sites have GPUs that Slurm does not count, which only the recipe can tell us about.
    hosts: all.map(({ name, address, cpus, memory, gpus }) => {
      return { name, address, cpus, memory, gpus: gpus || backend.gpusPerNode };
    }),
    endsAt: job.endsAt,
    mostSteps: Number(/^MaxStepCount\s*=\s*(\d+)/m.exec(config)?.[1]) || undefined,
    env,
    assignsGpus: gpus > 0 && !overlapsGpus,
    step(shape, argv) {
      const flags = stepFlags(shape, shares.get(shape.host)!, use.insideStep, overlapsGpus);
      // Slurm 24.11 may put a step on an idle node of the job, in place of the one in --nodelist.
      const others = [...shares.keys()].filter((name) => name !== shape.host);
      if (others.length > 0) flags.push(`--exclude=${others}`);
      // Since Slurm 24.11 a site may have a whole step killed when the kernel kills one of its processes for memory.
      const own = shape.shared ? { ...env, SLURM_OOM_KILL_STEP: '0' } : env;
      return { argv: ['srun', `--jobid=${job.id}`, ...flags, 'bash', '--norc', '-c', ON_NODE, '-', ...argv], env: own };
    },
    shareOf: (shape) => shareOf(shape, shares.get(shape.host)!),
    signalStep: (step, signal) => tryAsking(...stepSignalCommand(job.id, step, signal)),
    endStep: (step) => endStep(job.id, step).catch(whenUnanswered(() => false)),
    status: () => statusOf(job.id).catch(whenUnanswered((why) => ({ state: 'unknown', why }))),
    shrinkTo: (hosts) => tryAsking('scontrol', 'update', `JobId=${job.id}`, `NodeList=${hosts}`),
    hasShrunk: all.some(({ isResized }) => isResized),
    release: use.release,
  };
}

/** Whatever a step leaves unsaid, it takes whole from the job, and the next step then waits for it. */
function stepFlags(shape: StepShape, share: Share, insideStep: boolean, overlapsGpus: boolean): string[] {
  // Overlapping steps would all get the same first GPUs, so they see every one and the caller chooses.
  const gpus = overlapsGpus && (shape.gpus > 0 || shape.shared) ? share.gpus : Math.min(shape.gpus, share.gpus);
  // Half a core would cost a whole one, and the node would fill up before spflow thinks it has.
  const splitsCore = shape.cpus % share.cpusPerCore !== 0 && gpus === 0;
  // With --cpus-per-task, Slurm would pin every overlapping step to the same first cores.
  const cpuFlags =
    insideStep || splitsCore || shape.shared || (overlapsGpus && gpus > 0)
      ? ['--overlap', '--cpu-bind=none']
      : ['--exact', `--cpus-per-task=${shape.cpus}`];
  return [
    '--nodes=1',
    '--ntasks=1',
    `--nodelist=${shape.host}`,
    ...cpuFlags,
    `--mem=${megabytes(shape.memory)}`,
    `--gres=${gpus === 0 ? 'none' : `gpu:${gpus}`}`,
    // Under the site's MpiDefault, one task after another would find the same, used, PMI session.
    '--mpi=none',
    '--export=ALL',
    '--job-name=spflow',
    ...(shape.terminal ? ['--pty'] : []),
  ];
}

/** A shared step sees all the node's CPUs, so programs that count them are told how many are theirs. */
function shareOf({ cpus, memory, gpus }: StepShape, share: Share): StepShare {
  const threads = { SLURM_CPUS_PER_TASK: String(cpus), OMP_NUM_THREADS: process.env.OMP_NUM_THREADS ?? String(cpus) };
  const env = gpus === 0 && share.gpus > 0 ? { ...threads, CUDA_VISIBLE_DEVICES: '' } : threads;
  return { env, memory: Number.isFinite(share.memory) ? memory : 0 };
}

async function endStep(jobId: string, step: string): Promise<boolean> {
  const job = await findJob({ job: jobId });
  if (job === undefined || job.phase === 'ended') return true;
  const steps = await ask('squeue', '--noheader', '--steps', `--jobs=${jobId}`, '--format=%i');
  if (!steps.split(/\s+/).includes(`${jobId}.${step}`)) return !hasEnded(job);
  await ask('scancel', `${jobId}.${step}`);
  return false;
}

async function statusOf(jobId: string): Promise<AllocationStatus> {
  const job = await findJob({ job: jobId });
  if (job === undefined) return { state: 'ended', why: `Slurm no longer lists job ${jobId}` };
  // It goes on running for the site's GraceTime, but nothing that ends in it any more can count.
  if (job.phase === 'running' && /\bPreemptTime=\d/.test(await ask('scontrol', 'show', 'job', jobId)))
    return { state: 'ended', why: `Slurm job ${jobId} is being preempted` };
  if (job.phase === 'running') return { state: 'live', hosts: await expandHosts(job.nodeList), endsAt: job.endsAt };
  // A job that is pending again was requeued, and has lost its nodes. A suspended one may yet go on.
  return { state: hasEnded(job) || job.phase === 'pending' ? 'ended' : 'unknown', why: describeJob(job) };
}

/** A node's share of a job, as Slurm counts it. */
interface Share extends Host {
  readonly gpus: number;
  /** Its GPUs are the node's first, from 0 up. */
  readonly hasFirstGpus: boolean;
  readonly isResized: boolean;
  /** Above 1 where hyperthreads count as CPUs. Slurm gives a step whole cores. */
  readonly cpusPerCore: number;
}

interface Hardware {
  readonly address: string;
  readonly threadsPerCore: number;
  readonly cpusPerCore: number;
}

/** The variables of a step describe only that step, so the job's shares are read from the controller. */
async function readShares(jobId: string, nodeList: string): Promise<Share[]> {
  const [records, hardware] = await Promise.all([
    ask('scontrol', '--details', 'show', 'job', jobId),
    readHardware(nodeList),
  ]);
  const record = records.split(/^(?=JobId=)/m).find((text) => text.startsWith(`JobId=${jobId} `)) ?? '';
  const threadLimit = Number(/ReqB:S:C:T=\S*:(\d+)\s/.exec(record)?.[1]) || Number.POSITIVE_INFINITY;
  const groups = record.matchAll(/^\s+Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+)(.*)$/gm);

  const shares: Share[] = [];
  for (const [, nodes = '', cpuIds = '', memory, gres = ''] of groups) {
    for (const name of await expandHosts(nodes)) {
      const node = hardware.get(name) ?? { address: name, threadsPerCore: 1, cpusPerCore: 1 };
      // CPU_IDs lists every thread of each core, even those that the site or the job does not use.
      const cores = Math.ceil(countIds(cpuIds) / node.threadsPerCore);
      const cpusPerCore = Math.min(node.cpusPerCore, threadLimit);
      shares.push({
        name,
        address: node.address,
        cpus: cores * cpusPerCore,
        cpusPerCore,
        memory: Number(memory) * MEGABYTE || Number.POSITIVE_INFINITY,
        gpus: countGpus(gres),
        isResized: /\bResizeTime=/.test(record),
        hasFirstGpus: [...gres.matchAll(/\bgpu[^(,]*\(IDX:([^)]*)/g)].every(([, ids = '']) => /^0(-\d+)?$/.test(ids)),
      });
    }
  }
  if (shares.length === 0) throw new Unanswered(`scontrol lists no nodes for job ${jobId}.`);
  return withinTotal(shares, Number(/\bNumCPUs=(\d+)/.exec(record)?.[1]));
}

/** A site that hands out single threads may have granted only part of each node's last core. It does not say where. */
function withinTotal(shares: Share[], granted: number): Share[] {
  const excess = sum(shares.map(({ cpus }) => cpus)) - granted;
  if (!(excess > 0)) return shares;
  return shares.map((share) => ({ ...share, cpus: share.cpus - Math.min(excess, share.cpusPerCore - 1) }));
}

async function readHardware(nodeList: string): Promise<Map<string, Hardware>> {
  const args = ['--noheader', '--all', '--Node', `--nodes=${nodeList}`, '--format=%N %o %c %X %Y %Z'];
  // Where a site hides its nodes, their names serve as addresses.
  const rows = await ask('sinfo', ...args).catch(whenSaid(HIDDEN, ''));
  const hardware = new Map<string, Hardware>();
  for (const [, name = '', address = '', cpus, sockets, cores, threads] of rows.matchAll(
    /^(\S+) (\S+) (\d+) (\d+) (\d+) (\d+)/gm,
  )) {
    const cpusPerCore = Math.max(1, Math.round(Number(cpus) / (Number(sockets) * Number(cores))));
    hardware.set(name, { address, threadsPerCore: Number(threads), cpusPerCore });
  }
  return hardware;
}

/** `0-3,8` holds five. */
function countIds(ranges: string): number {
  let count = 0;
  for (const [, first, last = first] of ranges.matchAll(/(\d+)(?:-(\d+))?/g)) count += Number(last) - Number(first) + 1;
  return count;
}

/** From `GRES=gpu:2(IDX:0-1)`, `GRES=gpu:h100:1(IDX:3),gpu:a100:1(IDX:0)` or `GRES=gpu(CNT:2)`. */
export function countGpus(gres: string): number {
  let count = 0;
  for (const [, number] of gres.matchAll(/[=,](?:gres[:/])?gpu(?::[^:(,]+)?(?::|\(CNT:)(\d+)(?=[(),\s]|$)/g)) {
    count += Number(number);
  }
  return count;
}
