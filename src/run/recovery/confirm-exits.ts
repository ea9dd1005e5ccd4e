import type { ExitCheck } from '../../backends/batch-system.ts';
import { batchSystem } from '../../backends/index.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { RunnerRecord } from '../../runner/records.ts';

export interface LateExit {
  readonly start: StartRecord;
  readonly completion: Completion;
  readonly record: RunnerRecord;
}

/** By attempt, the exits 0 in a job that cannot be counted: `void` if a signal may have caused it, else `unknown`. */
export async function doubtfulExits(exits: readonly LateExit[]): Promise<Map<string, 'void' | 'unknown'>> {
  const doubts = new Map<string, 'void' | 'unknown'>();
  let exitCheck: ExitCheck | undefined;
  const confirm = async ({ start, completion, record }: LateExit): Promise<void> => {
    const isBatch = start.queued === true;
    const job = start.job ?? (isBatch ? record.job : undefined);
    if (job === undefined || completion.status !== 0 || completion.stopped || start.streamed) return;
    // A dead driver's allocation is always cancelled. A runner that left before it heard of that was not being signalled.
    if (!isBatch && record.saidBye && record.terminatedAt === undefined) return;
    exitCheck ??= batchSystem().exitCheck();
    const { is } = await exitCheck.check({ job, at: completion.endedAt ?? 0, isBatch, runner: record }, () => true);
    if (is === 'signalled') doubts.set(start.id, 'void');
    else if (is === 'unknown') doubts.set(start.id, 'unknown');
  };
  await Promise.all(exits.map(confirm));
  return doubts;
}
