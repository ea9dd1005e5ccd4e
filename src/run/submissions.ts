import { isFinal, type Job } from '../backends/slurm/queue.ts';
import type { Holder } from '../journal/lease.ts';
import type { State } from '../journal/state.ts';
import { queueIfAnswered } from './recovery/leftovers.ts';
import { fateOf, rowOf, shepherdsOf } from '../backends/slurm/shepherd/records.ts';

export interface JobStatus {
  readonly job: string | null;
  /** `orphaned`: it has no driver and may still be running. */
  readonly state: 'live' | 'orphaned' | 'ended' | 'unknown';
  readonly note: string;
}

export interface Submissions {
  readonly allocations: readonly (JobStatus & { readonly backend: string; readonly holds: string | null })[];
  readonly shepherds: readonly (JobStatus & { readonly after: string | null })[];
}

/** What has become of a state's submissions. Slurm is asked once, and only for what the journal cannot tell. */
export async function submissionsOf(stateDir: string, state: State, driver: Holder | undefined): Promise<Submissions> {
  const records = [...state.allocations.values()];
  const roll = shepherdsOf(stateDir);
  const asks = roll.length > 0 || records.some(({ type, runner }) => type === 'slurm' && (runner || !driver));
  const queue = asks ? await queueIfAnswered() : undefined;

  const allocations = records.map((record) => {
    const { backend, type, job = null, holds = null, note = job ? 'submitted' : 'being submitted' } = record;
    const row = type === 'slurm' && queue ? rowOf(record, queue) : undefined;
    const known = { backend, holds, job: row?.id ?? job };
    const live = driver ? 'live' : 'orphaned';
    if (row) return { ...known, state: isFinal(row) ? 'ended' : live, note: describe(row) } as const;
    if (driver || type !== 'slurm')
      return { ...known, state: note.startsWith('unknown') ? 'unknown' : live, note } as const;
    if (!queue)
      return { ...known, state: 'unknown', note: 'unknown: Slurm does not answer; it may still be running' } as const;
    // Its comment may have been changed.
    if (queue.some((other) => other.id === job && !isFinal(other))) return { ...known, state: live, note } as const;
    return { ...known, state: 'ended', note: 'not in the queue' } as const;
  });
  const shepherds = roll.flatMap((shepherd): Submissions['shepherds'] => {
    const fate = fateOf(shepherd, queue);
    const after = shepherd.after ?? null;
    if (fate === 'gone') return [];
    if (fate !== 'unknown') return [{ job: fate.id, after, state: 'live', note: describe(fate) }];
    const note = `unknown: Slurm ${queue ? 'has not said whether it took the job' : 'does not answer'}`;
    return [{ job: shepherd.job ?? null, after, state: 'unknown', note }];
  });
  return { allocations, shepherds };
}

function describe({ state, reason, nodeList }: Job): string {
  if (state === 'RUNNING') return `running on ${nodeList}`;
  return state === 'PENDING' && reason !== 'None' ? `pending: ${reason}` : state.toLowerCase();
}
