import type { Slot } from '../../backends/executor.ts';
import { batchSystem } from '../../backends/index.ts';
import type { StartRecord, Verdict } from '../../journal/records.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { Running } from '../../runner/runner.ts';
import type { Failure } from './causes.ts';
import type { StreamedOutput } from './streamed-output.ts';

export interface Scene {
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
  readonly lossOf: (words: string) => Failure;
}

/** Gives the verdict on an attempt that something else has ended, and the exit status of one that ended by itself. */
export async function diagnoseFailure(scene: Scene, completion: Completion): Promise<Verdict | number> {
  const { slot, stepOutput, stoppedFor, probeFailure, told, lossOf } = scene;
  const { status: exitCode, cpuSeconds } = completion;
  // A task that had ended by itself before it was told to stop keeps its success.
  if (completion.stopped || stepOutput?.isStopping)
    return { cpuSeconds, failure: stoppedFor ?? lossOf(await hearOut(slot, true)) };
  if (stoppedFor?.cause === 'probe') return { exitCode, failure: stoppedFor };
  if (probeFailure) return { exitCode, failure: { cause: 'probe', message: probeFailure } };
  return told ? { exitCode, failure: told } : unlessSlurmsDoing(scene, completion);
}

async function unlessSlurmsDoing(scene: Scene, { status, cpuSeconds }: Completion): Promise<Verdict | number> {
  const { start, slot, running, stepOutput, lossOf } = scene;
  if (stepOutput) {
    const { stepStatus, complaints } = stepOutput;
    const { outOfMemory, cutOff } = batchSystem().readComplaints(complaints);
    const isSlurmsDoing = outOfMemory || cutOff;
    const isLost = stepStatus === undefined ? isSlurmsDoing || status === 0 : isSlurmsDoing && stepStatus !== 0;
    return isLost ? { failure: lossOf(complaints) } : stepStatus || status;
  }
  if (status === 0 || !(start.job || start.queued)) return status;
  const lost = (words: string): Verdict => ({ exitCode: status, cpuSeconds, failure: lossOf(words) });
  if (status === 137 || status === 143) {
    // Slurm may reach the task before its runner, or under cgroups kill the task alone and say why when its step ends.
    const words = await hearOut(slot, !slot.isShared);
    const wasFull = status === 137 && start.memory !== undefined && running.peakMemory >= 0.9 * start.memory;
    if (wasFull) return lost(`${words}\nout of memory`);
    const { outOfMemory, cutOff, cancelled } = batchSystem().readComplaints(words);
    if (outOfMemory || cutOff || cancelled) return lost(words);
  } else if (!slot.isShared) {
    // A program whose worker was killed for memory exits with a status of its own.
    const words = await hearOut(slot, true);
    if (batchSystem().readComplaints(words).outOfMemory) return lost(words);
  }
  return status;
}

/** Slurm says why it ended a step once the step is over. */
async function hearOut({ runner, isShared }: Slot, mayEnd: boolean): Promise<string> {
  if (mayEnd && !isShared) await runner.close();
  else await Promise.race([runner.exited, new Promise((resolve) => setTimeout(resolve, mayEnd ? 8000 : 1000).unref())]);
  return runner.stderr;
}
