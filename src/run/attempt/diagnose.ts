import { readFileSync, rmSync } from 'node:fs';
import type { Slot } from '../../backends/executor.ts';
import { batchSystem } from '../../backends/index.ts';
import { ifPresent } from '../../common/files.ts';
import { formatDuration, formatSize } from '../../common/quantities.ts';
import type { StartRecord, Verdict } from '../../journal/records.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { Runner, Running } from '../../runner/runner.ts';
import type { Attempt } from '../../schedule/types.ts';
import type { StreamedOutput } from './streamed-output.ts';

export type Failure = NonNullable<Verdict['failure']>;

interface ExitEvidence {
  readonly start: StartRecord;
  readonly slot: Slot;
  readonly running: Running;
  /** Only for a task that is an srun step of its own. */
  readonly stepOutput: StreamedOutput | undefined;
  /** Why spflow has told it to stop. */
  readonly stoppedFor: Failure | undefined;
  /** What the probes' last look found. */
  readonly probeFailure: string | undefined;
  /** What its operator's command has said of its own failure. */
  readonly told: Failure | undefined;
  readonly lossOf: (words: string, wasAtLimit?: boolean) => Failure;
}

/** Gives the verdict on an attempt that something else has ended, and the exit status of one that ended by itself. */
export async function diagnoseFailure(evidence: ExitEvidence, completion: Completion): Promise<Verdict | number> {
  const { slot, stepOutput, stoppedFor, probeFailure, told, lossOf } = evidence;
  const { status: exitCode, cpuSeconds } = completion;
  if ((completion.stopped || exitCode !== 0) && evidence.running.isOverMemory)
    return { exitCode, cpuSeconds, failure: stoppedFor ?? outOfMemoryAt(slot.share?.memory ?? evidence.start.memory) };
  // A task that had ended by itself before it was told to stop keeps its success.
  if (completion.stopped || stepOutput?.isStopping) {
    // The kernel may have killed Slurm's own process too, and then Slurm says nothing.
    const wasAtLimit = exitCode === 137 && Boolean(evidence.running.counted?.kills);
    return { cpuSeconds, failure: stoppedFor ?? lossOf(await complaintsOf(slot, true), wasAtLimit) };
  }
  if (stoppedFor?.cause === 'probe') return { exitCode, failure: stoppedFor };
  if (probeFailure) return { exitCode, failure: { cause: 'probe', message: probeFailure } };
  return told ? { exitCode, failure: told } : unlessKilledFromOutside(evidence, completion);
}

async function unlessKilledFromOutside(
  evidence: ExitEvidence,
  { status, cpuSeconds }: Completion,
): Promise<Verdict | number> {
  const { start, slot, running, stepOutput, lossOf } = evidence;
  if (stepOutput) {
    const { stepStatus, complaints } = stepOutput;
    const { outOfMemory, cutOff } = batchSystem().readComplaints(complaints);
    const wasKilled = outOfMemory || cutOff;
    const isLost = stepStatus === undefined ? wasKilled || status === 0 : wasKilled && stepStatus !== 0;
    return isLost ? { failure: lossOf(complaints) } : stepStatus || status;
  }
  if (status === 0 || !(start.job || start.queued)) return status;
  const lost = (words: string, wasAtLimit = false): Verdict => ({
    exitCode: status,
    cpuSeconds,
    failure: lossOf(words, wasAtLimit),
  });
  if (status === 137 || status === 143) {
    // Slurm may reach the task before its runner, or under cgroups kill the task alone and say why when its step ends.
    const words = await complaintsOf(slot, !slot.isShared);
    const wasAtLimit = status === 137 && start.memory !== undefined && running.peakMemory >= 0.9 * start.memory;
    if (wasAtLimit) return lost(words, true);
    const { outOfMemory, cutOff, cancelled } = batchSystem().readComplaints(words);
    if (outOfMemory || cutOff || cancelled) return lost(words);
  } else if (!slot.isShared) {
    // A program whose worker was killed for memory exits with a status of its own.
    const words = await complaintsOf(slot, true);
    if (batchSystem().readComplaints(words).outOfMemory) return lost(words);
  }
  return status;
}

/** Slurm says why it ended a step once the step is over. */
async function complaintsOf({ runner, isShared }: Slot, mayEnd: boolean): Promise<string> {
  if (mayEnd && !isShared) await runner.close();
  else await Promise.race([runner.exited, new Promise((resolve) => setTimeout(resolve, mayEnd ? 8000 : 1000).unref())]);
  return runner.stderr;
}

/** Why an attempt was ended from outside. `wasAtLimit`: it was killed with nearly all its memory used, whatever was said. */
export function causeOfLoss(
  attempt: Attempt,
  runner: Runner,
  running: Running | undefined,
  { words, wasAtLimit }: { words: string; wasAtLimit: boolean },
  mayBeExcused: boolean,
): Failure {
  const { grant, timeout, groupGrant, isDelayed } = attempt;
  const excused = mayBeExcused ? 'lost' : 'launch';
  const { outOfMemory, timeLimit, lines } = batchSystem().readComplaints(words);
  if (outOfMemory || wasAtLimit) {
    if (running && !usedTooMuch(running, runner.cutOff))
      return { cause: excused, message: 'another task in its step ran out of memory' };
    return outOfMemoryAt(grant.memory);
  }
  // An allocation's time limit is not the task's, but that of a job made for it is.
  if (runner.channel.isQueued && timeLimit) {
    // An adopted group may have spent its time waiting for a driver.
    if (groupGrant && (isDelayed || !running || runner.channel.isAdopted))
      return { cause: excused, message: "its group's job ran out of time before it had had its share" };
    return {
      cause: 'timeout',
      message: `its job ran out of time${timeout ? `, with a timeout of ${formatDuration(timeout)}` : ''}`,
    };
  }
  const said = lines.slice(0, 3).join('; ');
  if (runner.channel.wasRefused) return { cause: 'launch', message: said };
  return { cause: excused, message: `it was cut off from outside${said ? `: ${said}` : ''}` };
}

function outOfMemoryAt(limit: number | undefined): Failure {
  return { cause: 'memory', message: `ran out of memory${limit ? ` at ${formatSize(limit)}` : ''}` };
}

/** What an operator's command has written of its own failure, if anything. The file is removed. */
export function takeFailure(path: string | undefined): Failure | undefined {
  const text = path && ifPresent(path, () => readFileSync(path, 'utf8'));
  if (!path || text === undefined) return undefined;
  rmSync(path, { force: true });
  try {
    return JSON.parse(text) as Failure;
  } catch {
    // The command was killed as it wrote, and its exit status must do.
    return undefined;
  }
}

/** Of tasks killed together, those that were seen above their share or, if none was, the one that came nearest. */
function usedTooMuch(running: Running, cutOff: readonly Running[]): boolean {
  const share = ({ peakMemory, memory }: Running): number => peakMemory / (memory || 2 ** 30);
  return share(running) >= Math.min(1, Math.max(...cutOff.map(share)));
}
