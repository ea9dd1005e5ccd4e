import { getOrCreate, sum } from '../../common/collections.ts';
import type { Stage } from '../../plan/stages.ts';
import type { Lane, RunData } from './types.ts';

const BINS = 240;
const MOST_RUNS = 60;
/** What the runs share equally, so that a short one beside a long one can still be read. The rest goes by length. */
const EQUAL_SHARE = 0.4;

export interface Run {
  readonly index: number;
  readonly from: number;
  to: number;
  ending: RunData['ending'];
  budget?: number;
  /** It started and reclaimed nothing. */
  isIdle: boolean;
}

/** Lays the runs side by side on a fixed number of bins. */
export class TimeAxis {
  readonly runs: readonly RunData[];
  readonly earlier: number;
  readonly bins: number;
  private readonly byIndex: RunData[] = [];

  constructor(all: readonly Run[]) {
    const busy = all.filter(({ isIdle }) => !isIdle);
    const shown = busy.slice(-MOST_RUNS).map((run) => ({ ...run, to: Math.max(run.to, run.from + 1) }));
    const length = sum(shown.map(({ from, to }) => to - from));
    let firstBin = 0;
    this.runs = shown.map(({ index, from, to, ending, budget }) => {
      const bins = Math.round(BINS * (EQUAL_SHARE / shown.length + ((1 - EQUAL_SHARE) * (to - from)) / length));
      this.byIndex[index] = { from, to, firstBin, bins, ending, budget };
      firstBin += bins;
      return this.byIndex[index];
    });
    this.earlier = busy.length - shown.length;
    this.bins = firstBin;
  }

  /** In bins and fractions of one, and always inside the run. Nothing for a run that is not shown. */
  placeOf(index: number, at: number): number | undefined {
    const run = this.byIndex[index];
    if (!run) return undefined;
    return run.firstBin + run.bins * Math.min(1 - 1e-9, Math.max(0, (at - run.from) / (run.to - run.from)));
  }

  /** The first bin of the next run that is shown. */
  binAfter(index: number): number {
    return this.byIndex.find((run, later) => run && later > index)?.firstBin ?? this.bins;
  }
}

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

  binned(stages: readonly Stage[], axis: TimeAxis): Lane[] {
    return stages.flatMap((stage) => {
      const attempts = this.attempts.get(stage);
      const lane = attempts && laneOf(stage.name, attempts, axis);
      return lane?.attempts ? [lane] : [];
    });
  }
}

function laneOf(task: string, attempts: Attempts, axis: TimeAxis): Lane {
  // An attempt adds 1 to `steps` where it begins and takes it back where it ends, so its length costs nothing.
  const steps = new Float64Array(axis.bins);
  const fractions = new Float64Array(axis.bins);
  const failed = new Map<number, number>();
  let [count, firstBin, lastBin] = [0, axis.bins, 0];
  for (const [index, run] of attempts.run.entries()) {
    const from = axis.placeOf(run, attempts.from[index]!);
    if (from === undefined) continue;
    // One that took no measurable time still leaves a mark.
    const to = Math.max(from + 1e-10, axis.placeOf(run, attempts.to[index]!)!);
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
