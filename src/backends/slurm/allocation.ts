import { megabytes } from '../../common/quantities.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { Allocation, AllocationStatus, StepShape } from '../types.ts';
import { whenUnanswered } from '../unanswered.ts';
import { ask, expandHosts, slurmEnvironment } from './client.ts';
import { readShares, type Share } from './shares.ts';
import { describeJob, findJob, hasEnded, type Job } from './tracker.ts';

/** How spflow came to be in a job. */
export interface JobUse {
  /** spflow itself runs in a step of the job, and that step holds resources that ours have to share. */
  readonly insideStep: boolean;
  release(): Promise<void>;
}

export async function allocationOf(job: Job, backend: SlurmBackend, use: JobUse): Promise<Allocation> {
  const shares = new Map((await readShares(job.id, job.nodeList)).map((share) => [share.name, share]));
  const env = slurmEnvironment();
  const config = await ask('scontrol', 'show', 'config').catch(whenUnanswered(() => ''));
  return {
    jobId: job.id,
    nodeList: job.nodeList,
    // Some sites have GPUs that Slurm does not count, which only the recipe can tell us about.
    hosts: [...shares.values()].map(({ name, address, cpus, memory, gpus }) => {
      return { name, address, cpus, memory, gpus: gpus || backend.gpusPerNode };
    }),
    endsAt: job.endsAt,
    mostSteps: Number(/^MaxStepCount\s*=\s*(\d+)/m.exec(config)?.[1]) || undefined,
    env,
    assignsGpus: !use.insideStep && [...shares.values()].some((share) => share.gpus > 0),
    step(shape, argv) {
      const flags = stepFlags(shape, shares.get(shape.host)!, use.insideStep);
      return { argv: ['srun', `--jobid=${job.id}`, ...flags, ...argv], env };
    },
    askToStop: (step) => ask('scancel', '--signal=TERM', `${job.id}.${step}`).catch(whenUnanswered(() => '')),
    endStep: (step) => endStep(job.id, step).catch(whenUnanswered(() => false)),
    status: () => statusOf(job.id).catch(whenUnanswered((why) => ({ state: 'unknown', why }))),
    release: use.release,
  };
}

/** Whatever a step leaves unsaid, it takes whole from the job, and the next step then waits for it. */
function stepFlags(shape: StepShape, share: Share, insideStep: boolean): string[] {
  const gpus = share.gpus > 0 ? shape.gpus : 0;
  // Half a core would cost a whole one, and the node would fill up before spflow thinks it has.
  const splitsCore = shape.cpus % share.cpusPerCore !== 0 && gpus === 0;
  // With --cpus-per-task, Slurm would pin every overlapping step to the same first cores.
  const cpuFlags =
    insideStep || splitsCore || shape.shared
      ? ['--overlap', '--cpu-bind=none']
      : ['--exact', `--cpus-per-task=${shape.cpus}`];
  return [
    '--nodes=1',
    '--ntasks=1',
    `--nodelist=${shape.host}`,
    ...cpuFlags,
    `--mem=${megabytes(shape.memory)}`,
    // Overlapping steps would all get the same first GPUs, so they see every one and the caller chooses.
    `--gres=${gpus === 0 ? 'none' : `gpu:${insideStep ? share.gpus : gpus}`}`,
    '--export=ALL',
    '--job-name=spflow',
  ];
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
  if (job.phase === 'running') return { state: 'live', hosts: await expandHosts(job.nodeList), endsAt: job.endsAt };
  // A job that is pending again was requeued, and has lost its nodes. A suspended one may yet go on.
  return { state: hasEnded(job) || job.phase === 'pending' ? 'ended' : 'unknown', why: describeJob(job) };
}
