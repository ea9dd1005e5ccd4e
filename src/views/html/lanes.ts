import { getOrCreate } from '../../common/collections.ts';
import type { Stage } from '../../plan/stages.ts';
import type { Clock, Run } from './clock.ts';
import type { Lane } from './types.ts';

/** Columns, since there may be millions. */
type Attempts = Record<'run' | 'from' | 'to' | 'failed', number[]>;

/** When each task's attempts ran. */
export class Lanes {
  private readonly attempts = new Map<Stage, Attempts>();

  add(stage: Stage, run: Run, from: number, to: number, failed: boolean): void {
    const attempts = getOrCreate(this.attempts, stage, () => ({ run: [], from: [], to: [], failed: [] }) as Attempts);
    attempts.run.push(run.index);
    attempts.from.push(from);
    attempts.to.push(to);
    attempts.failed.push(Number(failed));
  }

  binned(stages: readonly Stage[], clock: Clock): Lane[] {
    return stages.flatMap((stage) => {
      const attempts = this.attempts.get(stage);
      const lane = attempts && laneOf(stage.name, attempts, clock);
      return lane?.attempts ? [lane] : [];
    });
  }
}

function laneOf(task: string, attempts: Attempts, clock: Clock): Lane {
  // An attempt adds 1 to `steps` where it begins and takes it back where it ends, so its length costs nothing.
  const steps = new Float64Array(clock.bins);
  const fractions = new Float64Array(clock.bins);
  const failed = new Map<number, number>();
  let [count, firstBin, lastBin] = [0, clock.bins, 0];
  for (const [index, run] of attempts.run.entries()) {
    const from = clock.placeOf(run, attempts.from[index]!);
    if (from === undefined) continue;
    // One that took no measurable time still leaves a mark.
    const to = Math.max(from + 1e-10, clock.placeOf(run, attempts.to[index]!)!);
    const [first, last] = [Math.floor(from), Math.floor(to)];
    steps[first]!++;
    steps[last]!--;
    fractions[first]! -= from - first;
    fractions[last]! += to - last;
    if (attempts.failed[index]) failed.set(last, (failed.get(last) ?? 0) + 1);
    count++;
    firstBin = Math.min(firstBin, first);
    lastBin = Math.max(lastBin, last);
  }
  let level = 0;
  const running = Array.from(steps.subarray(firstBin, lastBin + 1), (step, at) => {
    level += step;
    return Number((level + fractions[firstBin + at]!).toPrecision(3));
  });
  return { task, attempts: count, firstBin, running, failed: [...failed] };
}
