import { readFileSync, rmSync } from 'node:fs';
import { batchSystem } from '../../backends/index.ts';
import { ifPresent } from '../../common/files.ts';
import { formatDuration, formatSize } from '../../common/quantities.ts';
import type { Verdict } from '../../journal/records.ts';
import type { Runner, Running } from '../../runner/runner.ts';
import type { Attempt } from '../../schedule/types.ts';

export type Failure = NonNullable<Verdict['failure']>;

export interface Evidence {
  /** What srun and Slurm said. */
  readonly words: string;
  readonly runner: Runner;
  readonly running: Running | undefined;
}

/** Why an attempt was ended from outside, as far as the evidence shows. */
export function causeOfLoss(attempt: Attempt, { words, runner, running }: Evidence, mayBeExcused: boolean): Failure {
  const { grant, timeout, booking, isDelayed } = attempt;
  const excused = mayBeExcused ? 'lost' : 'launch';
  const { outOfMemory, timeLimit, lines } = batchSystem().readComplaints(words);
  if (outOfMemory) {
    if (running && !isCulprit(running, runner.casualties))
      return { cause: excused, message: 'another task in its step ran out of memory' };
    return { cause: 'memory', message: `ran out of memory${grant.memory ? ` at ${formatSize(grant.memory)}` : ''}` };
  }
  // An allocation's time limit is not the task's, but that of a job made for it is.
  if (runner.channel.isQueued && timeLimit) {
    // An adopted group may have spent its time waiting for a driver.
    if (booking && (isDelayed || !running || runner.channel.isAdopted))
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

/** Those that were seen above their share or, if none was, the one that came nearest. */
function isCulprit(running: Running, casualties: readonly Running[]): boolean {
  const share = ({ peakMemory, memory }: Running): number => peakMemory / (memory || 2 ** 30);
  return share(running) >= Math.min(1, Math.max(...casualties.map(share)));
}
