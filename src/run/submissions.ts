import { type JobRef, RUNS_ON, type Submissions, type TrackedJob } from '../backends/batch-system.ts';
import { batchSystem, kindOf } from '../backends/index.ts';
import { shepherdsOf, trackShepherds } from '../backends/shepherds.ts';
import type { Holder } from '../journal/lease.ts';
import { type AllocationRecord, phaseOf } from '../journal/records.ts';
import type { State } from '../journal/state.ts';

/** What has become of a state's submissions. The queue is only asked for what the journal cannot tell. */
export async function submissionsOf(stateDir: string, state: State, driver: Holder | undefined): Promise<Submissions> {
  const records = [...state.allocations.values()];
  const jobs = records.filter(({ type }) => kindOf(type).batchSystem);
  const sent = shepherdsOf(stateDir);
  const asks = sent.length > 0 || jobs.some(({ runner }) => runner || !driver);
  if (!asks)
    return { allocations: records.map((record) => allocationStatus(record, undefined, driver)), shepherds: [] };

  const tracker = batchSystem().tracker();
  // A live driver sees to the jobs that are not listed.
  const found = await tracker.track(jobs.map((job): JobRef => ({ ...job, ifUnlisted: driver && 'unknown' })));
  const byToken = new Map([...found].map(([{ token }, tracked]) => [token, tracked]));
  const allocations = records.map((record) => allocationStatus(record, byToken.get(record.token), driver));
  const shepherds = [...(await trackShepherds(sent, tracker))].flatMap(
    ([shepherd, found]): Submissions['shepherds'] => {
      const after = shepherd.after ?? null;
      if (found.is === 'ended') return [];
      if (found.is === 'live') return [{ job: found.job.id, after, state: 'live', note: found.job.note }];
      const note = found.because === 'silent' ? silence() : `unknown: ${found.why}`;
      return [{ job: shepherd.job ?? null, after, state: 'unknown', note }];
    },
  );
  return { allocations, shepherds };
}

const silence = (): string => `unknown: ${batchSystem().name} does not answer`;

function allocationStatus(
  record: AllocationRecord,
  found: TrackedJob | undefined,
  driver: Holder | undefined,
): Submissions['allocations'][number] {
  const { backend, job = null, holds = null, note = job ? 'submitted' : 'being submitted' } = record;
  const known = { backend, holds, job: found?.job?.id ?? job };
  const noted = { note, ...(record.note && phaseOf(record) === 'running' && { [RUNS_ON]: '' }) };
  const live = driver ? 'live' : 'orphaned';
  if (found?.job) {
    const running = found.job.phase === 'running' && { [RUNS_ON]: found.job.nodeList };
    return { ...known, state: found.is === 'ended' ? 'ended' : live, note: found.job.note, ...running };
  }
  if (driver || !found) return { ...known, state: phaseOf(record) === 'unknown' ? 'unknown' : live, ...noted };
  if (found.is !== 'unknown') return { ...known, state: 'ended', note: 'not in the queue' };
  // Its comment may have been changed.
  if (found.because === 'foreign') return { ...known, state: live, ...noted };
  return { ...known, state: 'unknown', note: `${silence()}; it may still be running` };
}
