import { ExitCode, UserError } from '../../common/errors.ts';
import { formatSize, megabytes } from '../../common/quantities.ts';
import { retry } from '../../common/retry.ts';
import { counted } from '../../common/words.ts';
import type { SlurmBackend } from '../../recipe/types.ts';
import type { AcquireOptions, Allocation, Provider, ProviderNeeds } from '../types.ts';
import { insist, type Unanswered } from '../unanswered.ts';
import { allocationOf, type JobUse } from './allocation.ts';
import { cancelJob, cancelScript } from './cancel.ts';
import { ask, Refused, SHEPHERD_VARIABLE } from './client.ts';
import type { GrantOptions } from './grant.ts';
import type { Holder } from './holder.ts';
import { withNodeShare } from './partitions.ts';
import { allocationCommand, allocationOptions, allocatorOf, jobOptions, leavesCpusOpen } from './request.ts';
import { allocate } from './salloc.ts';
import { type Trial, trySbatch } from './sbatch.ts';
import { findJob, hasEnded } from './tracker.ts';
import { MEMORY_REFUSED, NO_ANSWER, TRY_LATER } from './words.ts';

const PROGRAMS = ['srun', 'squeue', 'scontrol', 'sinfo'];
// Ids from here up mark a job's batch, external and interactive steps, which hold none of its resources.
const FIRST_SPECIAL_STEP = 0xfffffff0;
/** How often a plain recipe asks about a granted job before it gives up. A campaign goes on asking. */
const MOST_READS = 3;
/** After a request that got no answer, so that it has shown in the queue if it is going to. */
const RESEND_MS = { first: 5000, most: 60_000 };

export const enclosingJob = (): string | undefined => process.env.SLURM_JOB_ID || process.env.SLURM_JOBID;

export function slurmProvider(backend: SlurmBackend, needs: ProviderNeeds): Provider {
  const completed = async (allocation: Allocation, { signal }: AcquireOptions): Promise<Allocation> =>
    needs.gpuIds ? (await import('./gpu-ids.ts')).withGpuIds(allocation, signal) : allocation;
  // A driver that only submits jobs has no use for the one it is in.
  const enclosingJobId = enclosingJob();
  if (enclosingJobId && backend.mode !== 'jobs') {
    return {
      programs: PROGRAMS,
      enclosingJobId,
      request: () => undefined,
      releaseScript: () => undefined,
      acquire: async (options) => completed(await useEnclosingJob(enclosingJobId, backend, needs, options), options),
    };
  }
  const allocator = allocatorOf(backend);
  const shepherdUntil = process.env[SHEPHERD_VARIABLE];
  const isAuto = backend.mode !== 'jobs' && (backend.autoCpus || backend.autoMemory);
  return {
    programs: backend.mode === 'jobs' ? ['sbatch', 'squeue', 'scancel'] : [allocator, 'scancel', ...PROGRAMS],
    request: (token) =>
      backend.mode === 'jobs'
        ? ['sbatch', ...jobOptions(backend, needs.largest, undefined, token)]
        : allocationCommand(backend, needs, token),
    sizeNote: sizeNoteOf(backend, needs),
    sized: isAuto ? async () => slurmProvider(await withNodeShare(backend, needs), needs) : undefined,
    get handoverTerms() {
      return allocator === 'sbatch' ? allocationCommand({ ...backend, nodes: 1 }, needs, '').join(' ') : undefined;
    },
    handsOverAt: shepherdUntil === undefined ? undefined : Number(shepherdUntil) * 1000 || Number.POSITIVE_INFINITY,
    releaseScript: cancelScript,
    acquire: async (options) => completed(await useNewJob(backend, needs, options), options),
  };
}

function sizeNoteOf(backend: SlurmBackend, needs: ProviderNeeds): string | undefined {
  if (needs.elastic && leavesCpusOpen(backend))
    return `It has ${counted(needs.largest.cpus, 'CPU')} a node, just enough for the largest task. To run more at once, set the backend's cpus and memory.`;
  if (!backend.autoCpus || backend.cpus === undefined) return undefined;
  const memory = backend.memory === undefined ? '' : ` and ${formatSize(backend.memory)}`;
  return `It has ${counted(backend.cpus, 'CPU')}${memory} of each node. To take more or less, set the backend's cpus and memory.`;
}

async function useEnclosingJob(
  jobId: string,
  backend: SlurmBackend,
  needs: ProviderNeeds,
  options: AcquireOptions,
): Promise<Allocation> {
  const insideStep = Number.parseInt(process.env.SLURM_STEP_ID ?? '', 10) < FIRST_SPECIAL_STEP;
  const allocation = await readAllocation(jobId, backend, needs, { insideStep, release: async () => {} }, options);
  if (allocation === undefined) {
    throw new UserError(
      `SLURM_JOB_ID names job ${jobId}, which is not running. ` +
        'Unset it and SLURM_JOBID, and spflow will ask for an allocation of its own.',
      ExitCode.unplaceable,
    );
  }
  const { hosts } = allocation;
  const unmet = [
    hosts.length !== backend.nodes && `${backend.nodes} node(s)`,
    backend.cpus && hosts.some((host) => host.cpus !== backend.cpus) && `${backend.cpus} CPUs a node`,
    backend.memory && hosts.some((host) => host.memory !== backend.memory) && `${megabytes(backend.memory)} a node`,
  ].filter(Boolean);
  if (unmet.length > 0) {
    const asked = `backend "${backend.name}" asks for ${unmet.join(', ')}`;
    options.onNotice(`Using Slurm job ${jobId} (${allocation.nodeList}) as it is, although ${asked}.`);
  }
  return allocation;
}

/** A job that has been granted. */
interface Granted {
  readonly jobId: string;
  readonly holder?: Holder;
}

async function useNewJob(backend: SlurmBackend, needs: ProviderNeeds, options: AcquireOptions): Promise<Allocation> {
  const waiting = { ...options, survivesOutages: needs.survivesOutages, pollInterval: backend.pollInterval };
  const { jobId, holder, wasResent } = await submitUntilTaken(backend, needs, waiting);
  const release = async (): Promise<void> => {
    holder?.close();
    await cancelJob({ token: options.token, job: jobId });
    // The request that was given up may have arrived after all.
    if (wasResent) await cancelJob({ token: options.token });
  };
  try {
    const allocation = await readAllocation(jobId, backend, needs, { insideStep: false, release }, options);
    if (allocation) return allocation;
    const hint = holder ? ` Can its node write ${options.markPath}?` : '';
    throw new UserError(`Slurm job ${jobId} ended as soon as it was granted.${hint}`, ExitCode.unplaceable);
  } catch (error) {
    await release();
    throw error;
  }
}

/** A campaign renews its allocation at any hour, and must not end because the controller was away just then. */
async function submitUntilTaken(
  backend: SlurmBackend,
  needs: ProviderNeeds,
  options: GrantOptions,
): Promise<Granted & { wasResent: boolean }> {
  const send = async (tries: number): Promise<Granted & { wasResent: boolean }> => {
    // Should the request have turned up after all, it must not be held beside the next.
    if (tries > 1)
      await insist(
        () => cancelJob({ token: options.token }),
        () => {},
        options.signal,
      );
    return { ...(await submit(backend, needs, options)), wasResent: tries > 1 };
  };
  return retry(send, {
    firstMs: RESEND_MS.first,
    mostMs: RESEND_MS.most,
    signal: options.signal,
    onFailure(error) {
      const why = error instanceof Refused ? error.words.split('\n').find(isPassing) : undefined;
      if (why === undefined || !needs.survivesOutages) throw error;
      options.onNotice(`Slurm has not taken the request, and will be asked again: ${why}`);
    },
  });
}

const isPassing = (words: string): boolean => TRY_LATER.test(words) || NO_ANSWER.test(words);

async function submit(backend: SlurmBackend, needs: ProviderNeeds, options: GrantOptions): Promise<Granted> {
  const argv = allocationCommand(backend, needs, options.token);
  const holder =
    allocatorOf(backend) === 'sbatch' ? new (await import('./holder.ts')).Holder(argv, options) : undefined;
  let wasTaken = false;
  const onSubmitted = (jobId: string): void => {
    wasTaken = true;
    options.onSubmitted(jobId);
  };
  try {
    return { holder, jobId: await (holder?.allocate() ?? allocate(argv, { ...options, onSubmitted })) };
  } catch (error) {
    if (!(error instanceof Refused) || isPassing(error.words)) throw error;
    // A site that does not count memory often declares 1 MB a node, and so rejects the --mem that spflow added.
    const mayBeOurFlag =
      MEMORY_REFUSED.test(error.words) && needs.elastic && needs.largest.memory > 0 && backend.memory === undefined;
    if (mayBeOurFlag && !/^SelectTypeParameters\s*=.*MEMORY/im.test(await ask('scontrol', 'show', 'config'))) {
      options.onNotice('This cluster does not count memory, so the request is sent again without it.');
      return submit(backend, { ...needs, largest: { ...needs.largest, memory: 0 } }, options);
    }
    if (!holder && !wasTaken && (await tryAsBatchJob(backend, needs)).is === 'accepted')
      error.message += `\n${ADVICE_ON_SBATCH}`;
    throw error;
  }
}

export const ADVICE_ON_SBATCH =
  'sbatch would take the same request, so this site may keep salloc for interactive work. Give the backend "allocate_with: sbatch".';

/** What Slurm would say if the allocation were held by a batch job. */
export function tryAsBatchJob(backend: SlurmBackend, needs: ProviderNeeds): Promise<Trial> {
  return trySbatch(allocationOptions(backend, needs, ['--no-kill']));
}

/** Nothing when the job has ended. One slow answer should not cost an allocation that took hours to get. */
async function readAllocation(
  jobId: string,
  backend: SlurmBackend,
  { survivesOutages }: ProviderNeeds,
  use: JobUse,
  { signal, onNotice, mostOpenSteps }: AcquireOptions,
): Promise<Allocation | undefined> {
  let reads = 0;
  const read = async (): Promise<Allocation | undefined> => {
    const job = await findJob({ job: jobId });
    if (job === undefined || hasEnded(job) || job.phase === 'pending') return undefined;
    return allocationOf(job, backend, use, mostOpenSteps);
  };
  const onSilence = (error: Unanswered): void => {
    if (++reads !== MOST_READS) return;
    if (!survivesOutages) throw error;
    onNotice(`Slurm is not answering, and will be asked again: ${error.message}`);
  };
  return insist(read, onSilence, signal).finally(() => signal.throwIfAborted());
}
