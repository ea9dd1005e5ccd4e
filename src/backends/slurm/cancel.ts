import { setTimeout as pause } from 'node:timers/promises';
import { backoff } from '../../common/retry.ts';
import { quote } from '../../common/shell.ts';
import type { Orphan } from '../types.ts';
import { ask, SlurmUnanswered, whenUnanswered } from './client.ts';
import { FINAL_STATES, hasEnded, isFinal, isOurs, type Job, jobWithId, ownJobs, searchForToken } from './queue.ts';

const CANCEL_PATIENCE_MS = 30_000;
// Slurm's usual KillWait and UnkillableStepTimeout come to 90 s, and a site's epilog follows.
const CLEANUP_PATIENCE_MS = 180_000;

/** Cancels our job and sees it stop. Rejects when that could not be shown. */
export async function cancelJob(ours: Orphan): Promise<void> {
  await cancelUntil(ours, hasEnded, CANCEL_PATIENCE_MS).catch(
    whenUnanswered((why) => {
      const job = ours.jobId ? `Slurm job ${ours.jobId}` : `A Slurm job with the comment ${ours.token}`;
      throw new SlurmUnanswered(`${job} may still be in the queue; look with "squeue --me".\n${why}`);
    }),
  );
}

/** Cancels our job and waits until none of its processes can be left. */
export function settleJob(ours: Orphan): Promise<'gone' | 'unknown'> {
  return cancelUntil(ours, isFinal, CLEANUP_PATIENCE_MS).then(
    () => 'gone',
    whenUnanswered(() => 'unknown'),
  );
}

/** The same for many jobs at once, with one listing a round. */
export async function cancelJobs(tokens: readonly string[]): Promise<void> {
  const ours = new Set(tokens);
  const deadline = Date.now() + CLEANUP_PATIENCE_MS;
  const delay = backoff(100, 5000);
  for (;;) {
    const left = (await ownJobs()).filter((job) => ours.has(job.comment) && isOurs(job, job.comment) && !isFinal(job));
    if (left.length === 0) return;
    if (Date.now() > deadline)
      throw new SlurmUnanswered(`Slurm jobs ${left.map(({ id }) => id).join(', ')} have not ended.`);
    const open = left.filter((job) => !hasEnded(job)).map(({ id }) => id);
    if (open.length > 0) await ask('scancel', ...open).catch(whenUnanswered(() => ''));
    await pause(delay());
  }
}

async function cancelUntil(ours: Orphan, isOver: (job: Job) => boolean, patienceMs: number): Promise<void> {
  const deadline = Date.now() + patienceMs;
  let jobs = await findOurs(ours);
  const delay = backoff(20, 5000);
  while (!jobs.every(isOver)) {
    const open = jobs.filter((job) => !hasEnded(job)).map((job) => job.id);
    // scancel's exit code says little either way. The queue decides.
    const complaint = open.length > 0 ? await ask('scancel', ...open).catch(whenUnanswered((why) => why)) : '';
    if (Date.now() > deadline) throw new SlurmUnanswered(complaint || `It is still ${jobs[0]?.state}.`);
    await pause(delay());
    jobs = await findOurs({ token: ours.token, jobId: ours.jobId ?? jobs[0]?.id });
  }
}

async function findOurs({ token, jobId }: Orphan): Promise<Job[]> {
  if (jobId === undefined) return searchForToken(token);
  const job = await jobWithId(jobId);
  if (job === undefined || isFinal(job)) return [];
  if (isOurs(job, token)) return [job];
  throw new SlurmUnanswered(`The comment or owner of job ${jobId} is not the one recorded, so it was left alone.`);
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
