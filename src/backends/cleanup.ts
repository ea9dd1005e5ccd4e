import { forEachConcurrently } from '../common/collections.ts';
import { someOf } from '../common/words.ts';
import type { Backend } from '../recipe/types.ts';
import { batchSystem, kindOf, settleOrphan, trackJobs } from './index.ts';
import type { Orphan } from './types.ts';
import { whenUnanswered } from './unanswered.ts';

export interface Cleanup {
  /** The jobs that are now known to have ended. */
  readonly jobs: string[];
  /** A sentence for each thing that may still be running. */
  readonly unknown: string[];
}

/** What of a dead driver's is left for the next: its batch jobs, and the allocations that can be taken over. */
export interface Kept {
  readonly keepsJobs?: boolean;
  readonly keepsAllocations?: boolean;
}

/** Jobs that are provably ours are cancelled together, and anything else is settled by itself. No `type` means a job. */
export async function endSubmissions<T extends Orphan & { readonly type?: Backend['type'] }>(
  all: readonly T[],
  onGone: (submission: T) => void,
): Promise<Cleanup> {
  const tracked = await trackJobs(all.filter(({ type }) => !type || kindOf(type).batchSystem));
  const live = [...tracked].flatMap(([one, { is }]) => (is === 'live' ? [one] : []));
  const areCancelled = await batchSystem()
    .cancel(live)
    .then(
      () => true,
      whenUnanswered(() => false),
    );

  const jobs: string[] = [];
  const silent: string[] = [];
  const foreign: string[] = [];
  await forEachConcurrently(all, async (one) => {
    const { token, job, type } = one;
    const found = tracked.get(one);
    if (job && found?.is === 'unknown' && found.because === 'foreign') return void foreign.push(job);
    const isGone = found
      ? found.is === 'ended' || (found.is === 'live' && areCancelled)
      : type && (await settleOrphan(type, one)) === 'gone';
    if (!isGone) return void silent.push(job ? `job ${job}` : token);
    onGone(one);
    if (found?.is === 'live') jobs.push(found.job.id);
  });
  const unknown = [
    silent.length > 0 && `Whether ${someOf(silent)} has ended is unknown. Cancel again when the cluster answers.`,
    foreign.length > 0 &&
      `The comment or owner of job ${someOf(foreign)} is not the one expected, so it was left alone.`,
  ];
  return { jobs, unknown: unknown.flatMap((sentence) => sentence || []) };
}
