import { sum } from '../../common/collections.ts';
import type { RunData } from './types.ts';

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
export class Clock {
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
