import { slurmSeconds } from '../../common/quantities.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { BatchSystem, QueueTerms } from '../batch-system.ts';
import type { BackendKind } from '../types.ts';
import { cancelJobs, settleJob } from './cancel.ts';
import { SignalCheck } from './exit-check.ts';
import { enclosingJob, slurmProvider } from './provider.ts';
import { hasFixedSize, jobOptions, jobSeconds } from './request.ts';
import { awaitEnd, SlurmTracker } from './tracker.ts';
import { isOwnLine, readComplaints } from './words.ts';

export const slurm: BackendKind<SlurmBackend> & { readonly batchSystem: BatchSystem } = {
  traits: (backend) => ({
    whyNoShell: backend.mode === 'jobs' ? '"mode: jobs" holds no nodes' : undefined,
    batch: {
      seconds: slurmSeconds(backend.time),
      mostAllocations: backend.maxAllocations,
      mostSteps: backend.maxSteps,
      pollInterval: backend.pollInterval,
      hasFixedSize: hasFixedSize(backend),
      queue: backend.mode === 'jobs' ? queueOf(backend) : undefined,
    },
  }),
  provider: slurmProvider,
  settle: settleJob,
  empty: async (orphan) => (await import('./holder.ts')).emptyAllocation(orphan),
  async *check(backends) {
    yield* (await import('./doctor.ts')).checkSlurm(backends);
  },
  batchSystem: {
    name: 'Slurm',
    program: 'squeue',
    enclosingJob,
    tracker: () => new SlurmTracker(),
    cancel: cancelJobs,
    awaitEnd,
    exitCheck: (onSilence, pace) => new SignalCheck(onSilence, pace).check,
    readComplaints,
    isOwnLine,
  },
};

function queueOf(backend: SlurmBackend): QueueTerms {
  return {
    mostJobs: backend.maxJobs,
    submitInterval: backend.submitInterval,
    withAllocations: () => ({ ...backend, mode: 'allocation' }),
    secondsFor: (timeout) => jobSeconds(backend, timeout),
    request: (shape, seconds, token) => ['sbatch', ...jobOptions(backend, shape, seconds, token)],
    open: async (options, adopted) => new (await import('./jobs/job-queue.ts')).JobQueue(backend, options, adopted),
  };
}
