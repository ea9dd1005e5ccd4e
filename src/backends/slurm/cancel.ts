import { setTimeout as pause } from 'node:timers/promises';
import { backoff } from '../../common/retry.ts';
import { quote } from '../../common/shell.ts';
import type { JobRef } from '../batch-system.ts';
import type { Orphan } from '../types.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';
import { ask } from './client.ts';
import { hasEnded, type Job, pollJobs } from './tracker.ts';
import { FINAL_STATES } from './words.ts';

const CANCEL_PATIENCE_MS = 30_000;
// Slurm's usual KillWait and UnkillableStepTimeout come to 90 s, and a site's epilog follows.
const CLEANUP_PATIENCE_MS = 180_000;

/** Cancels our job and sees it stop. Rejects when that could not be shown. */
export async function cancelJob(ours: Orphan): Promise<void> {
  await cancelUntil([ours], hasEnded, CANCEL_PATIENCE_MS, stillThere).catch(
    whenUnanswered((why) => {
      const job = ours.job ? `Slurm job ${ours.job}` : `A Slurm job with the comment ${ours.token}`;
      throw new Unanswered(`${job} may still be in the queue; look with "squeue --me".\n${why}`);
    }),
  );
}

const stillThere = (left: readonly Job[], complaint: string): string => complaint || `It is still ${left[0]?.state}.`;

/** Cancels our jobs and waits until none of their processes can be left. */
export function cancelJobs(ours: readonly JobRef[]): Promise<void> {
  const explain = (left: readonly Job[]): string => `Slurm jobs ${left.map(({ id }) => id).join(', ')} have not ended.`;
  return cancelUntil(ours, () => false, CLEANUP_PATIENCE_MS, explain);
}

export function settleJob(ours: Orphan): Promise<'gone' | 'unknown'> {
  return cancelJobs([ours]).then(
    () => 'gone',
    whenUnanswered(() => 'unknown'),
  );
}

/** Until each job has ended, or `isEnough` holds of it. A job that is in doubt does not spare the others. */
async function cancelUntil(
  ours: readonly JobRef[],
  isEnough: (job: Job) => boolean,
  patienceMs: number,
  explain: (left: readonly Job[], complaint: string) => string,
): Promise<void> {
  const deadline = Date.now() + patienceMs;
  const delay = backoff(20, 5000);
  let asked = ours;
  let doubt: string | undefined;
  for await (const found of pollJobs(async () => asked)) {
    const left = new Map<JobRef, Job>();
    for (const [ref, tracked] of found) {
      if (tracked.is === 'unknown') doubt ??= tracked.why;
      else if (tracked.is === 'live' && !isEnough(tracked.job)) left.set(ref, tracked.job);
    }
    if (left.size === 0) break;
    const open = [...left.values()].filter((job) => !hasEnded(job)).map(({ id }) => id);
    // scancel's exit code says little either way. The queue decides.
    const complaint = open.length > 0 ? await ask('scancel', ...open).catch(whenUnanswered((why) => why)) : '';
    if (Date.now() > deadline) throw new Unanswered(explain([...left.values()], complaint));
    await pause(delay());
    asked = [...left.keys()];
  }
  if (doubt !== undefined) throw new Unanswered(doubt);
}

/** The same cancellation in bash. It too looks again after an empty answer, and it outlasts a controller's restart. */
export function cancelScript(token: string): string {
  return `unset "\${!SQUEUE_@}" "\${!SCANCEL_@}" SLURM_CLUSTERS
empty=0
for delay in 1 1 2 4 8 15 30 60 60 60 60; do
  if rows=$(squeue --noheader --all --states=all --me --format='%A|%T|%U|%k'); then
    ((++empty))
    while IFS='|' read -r id state owner comment; do
      [[ $comment == ${quote(token)} && $owner == "$UID" ]] || continue
      case $state in ${[...FINAL_STATES, 'COMPLETING'].join('|')}) continue ;; esac
      scancel "$id"
      empty=0
    done <<<"$rows"
    ((empty < 2)) || exit 0
  fi
  sleep "$delay"
done
exit 1
`;
}
