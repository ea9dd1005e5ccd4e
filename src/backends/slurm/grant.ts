import { backoff } from '../../common/retry.ts';
import { commandLine } from '../../common/shell.ts';
import type { JobRef } from '../batch-system.ts';
import type { AcquireOptions } from '../types.ts';
import { Unanswered } from '../unanswered.ts';
import { pollDelays, Refused, UNKNOWN_NOTE } from './client.ts';
import { canNeverStart } from './partitions.ts';
import { describeJob, hasEnded, pollJobs } from './tracker.ts';

/** A request for an allocation that has been sent, by salloc or by sbatch. */
export interface SentRequest {
  readonly argv: readonly string[];
  jobId?: string;
  /** The request has itself told of its grant, so that the queue need not be asked. */
  readonly isGranted: boolean;
  /** What its program said, once that has ended. Only the queue can then tell what has become of it. */
  readonly lastWords?: string;
  /** Waits until one of these changes, `signal` aborts or the time is up. */
  news(timeoutMs: number, signal?: AbortSignal): Promise<void>;
}

export interface GrantOptions extends AcquireOptions {
  /** When the reply is lost and the queue cannot be read, wait until it can. */
  readonly survivesOutages: boolean;
  readonly pollInterval: number | undefined;
}

/** Resolves with the job's id when it runs. The caller withdraws the request on any failure. */
export async function waitForGrant(request: SentRequest, options: GrantOptions): Promise<string> {
  const { token, signal } = options;
  let announced = false;
  let lastNotice: string | undefined;
  let wasHopeless = false;
  const learn = (jobId: string | undefined): void => {
    request.jobId ??= jobId;
    if (announced || request.jobId === undefined) return;
    announced = true;
    options.onSubmitted(request.jobId);
  };
  const refused = (why: string): Refused => new Refused(`Slurm did not grant "${commandLine(request.argv)}"`, why);
  const tell = (notice: string, phase?: 'unknown'): void => {
    if (notice !== lastNotice) options.onNotice(notice, phase);
    lastNotice = notice;
  };

  const [delay, afterDoubt] = [pollDelays(250, options.pollInterval), backoff(1000, 15_000)];
  /** The program has ended without an id, and the queue, which alone can say whether its request arrived, is silent. */
  let doubt: Unanswered | undefined;
  const due = async (): Promise<(JobRef & Pick<SentRequest, 'lastWords'>)[]> => {
    learn(request.jobId);
    await request.news(doubt ? afterDoubt() : delay(), signal);
    learn(request.jobId);
    if (signal.aborted) throw doubt ?? signal.reason;
    const { jobId: job, isGranted, lastWords } = request;
    if (isGranted && job !== undefined) return [];
    const ifUnlisted = lastWords === undefined ? 'unknown' : undefined;
    return [{ ...(job === undefined ? { token } : { job }), ifUnlisted, lastWords }];
  };
  for await (const round of pollJobs(due, { isNarrow: true })) {
    for (const [{ job: id, lastWords }, found] of round) {
      doubt = undefined;
      if (found.is === 'unknown') {
        if (lastWords !== undefined && id === undefined) {
          doubt = new Unanswered(
            `${lastWords}\nWhether Slurm holds the request (comment ${token}) is unknown: ${found.why}`,
          );
          if (!options.survivesOutages || signal.aborted) throw doubt;
          tell(UNKNOWN_NOTE, 'unknown');
        } else if (found.because === 'silent') tell(`Slurm is not answering, and will be asked again: ${found.why}`);
        continue;
      }
      const { job } = found;
      if (job === undefined || hasEnded(job)) {
        if (lastWords === undefined) continue;
        throw refused(lastWords || (job ? describeJob(job) : 'It has left the queue.'));
      }
      learn(job.id);
      if (lastWords !== undefined && job.phase === 'running') return job.id;
      if (job.phase !== 'pending' || job.reason === 'None') continue;
      const isHopeless = await canNeverStart(job);
      if (isHopeless && wasHopeless) {
        const why = `It can never start in partition ${job.partitions[0]} (${job.reason}), so it was withdrawn.`;
        throw refused(`${why} Ask for fewer nodes or CPUs or less time, or use another partition or account.`);
      }
      // Slurm's first reason is given before its scheduler has looked at the job, so it takes two to refuse.
      wasHopeless = isHopeless;
      if (!isHopeless) tell(`Slurm job ${job.id} is pending (${job.reason}).`);
    }
  }
  return request.jobId!;
}

/** Whether the queue has been searched for a request with no id already, so that there is nothing to cancel. */
export const wasSearchedFor = ({ jobId }: SentRequest, error: unknown): boolean =>
  jobId === undefined && (error instanceof Refused || error instanceof Unanswered);
