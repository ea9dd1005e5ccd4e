import { CLOCK_MARGIN_MS, SignalCheck } from '../../backends/slurm/signals.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { RunnerRecord } from '../../runner/records.ts';

export interface LateExit {
  readonly start: StartRecord;
  readonly completion: Completion;
  readonly record: RunnerRecord;
}

/** By attempt, the exits 0 on Slurm that cannot be counted: `void` if a signal may have caused it, else `unknown`. */
export async function doubtfulExits(exits: readonly LateExit[]): Promise<Map<string, 'void' | 'unknown'>> {
  const onSlurm = exits.flatMap((exit) => {
    const { start, completion, record } = exit;
    const job = start.job ?? (start.queued ? record.job : undefined);
    const isProvisional = job !== undefined && completion.status === 0 && !completion.stopped && !start.streamed;
    return isProvisional ? { ...exit, job, at: completion.endedAt ?? 0, isBatch: start.queued === true } : [];
  });
  const findings = await new SignalCheck().checkAll(onSlurm);
  const doubts = new Map<string, 'void' | 'unknown'>();
  for (const [index, { start, record, at, isBatch }] of onSlurm.entries()) {
    const { saidBye, terminatedAt = Number.POSITIVE_INFINITY } = record;
    const finding = findings[index]?.is;
    // A dead driver's allocation is always cancelled. A runner that left before it heard of that was not being signalled.
    const leftFirst = !isBatch && saidBye && record.terminatedAt === undefined;
    if (leftFirst) continue;
    if (finding === 'signalled' || at + CLOCK_MARGIN_MS > terminatedAt) doubts.set(start.id, 'void');
    else if (finding === 'unknown') doubts.set(start.id, 'unknown');
  }
  return doubts;
}
