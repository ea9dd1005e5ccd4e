import { Cells } from '../../common/cells.ts';
import { getOrCreate, sum } from '../../common/collections.ts';
import type { Skimmed } from '../../journal/skim.ts';
import type { Stage } from '../../plan/stages.ts';
import { LIFE } from '../../products/lives.ts';
import type { Lane, RunData, TimelineData } from './types.ts';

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

interface Product {
  readonly name: string;
  /** Its `size`, or the most that was ever measured. */
  estimate: number;
  /** By replica and unit, the bytes on disk plus one, so that 0 means "not there". */
  readonly held: Map<string | undefined, Cells>;
}

/** Temporary products over time, counted as the budget counts them: by estimate from the start, then as measured. */
export class DiskUse {
  private readonly products = new Map<Stage, Product[]>();
  private readonly changes: { run: number; at: number; bytes: number; products: number }[] = [];

  take(record: Extract<Skimmed, { task: string }>, stage: Stage, run: number): void {
    for (const product of this.productsOf(stage)) {
      const unit = stage.of.units.find(record.unit);
      if (unit === undefined) return;
      const held = getOrCreate(product.held, record.replica, () => new Cells());
      const was = held.get(unit) - 1;
      const now = sizeAfter(record, product, was);
      if (now === was) continue;
      held.set(unit, now + 1);
      const [bytes, products] = [Math.max(0, now) - Math.max(0, was), Number(now >= 0) - Number(was >= 0)];
      this.changes.push({ run, at: record.at, bytes, products });
    }
  }

  binned(stages: readonly Stage[], axis: TimeAxis): TimelineData['disk'] {
    if (!stages.some((stage) => this.productsOf(stage).length > 0)) return undefined;
    return { bytes: this.peaks('bytes', axis), products: this.peaks('products', axis) };
  }

  private peaks(what: 'bytes' | 'products', axis: TimeAxis): number[] {
    const peaks: number[] = [];
    const unshown = new Map<number, number>();
    let level = 0;
    for (const { run, at, [what]: change } of this.changes) {
      const place = axis.placeOf(run, at);
      const last = place ?? getOrCreate(unshown, run, () => axis.binAfter(run)) - 1;
      while (peaks.length <= last) peaks.push(level);
      level += change;
      if (place !== undefined) peaks.push(Math.max(...peaks.splice(-1), level));
    }
    while (peaks.length < axis.bins) peaks.push(level);
    return peaks;
  }

  private productsOf(stage: Stage): readonly Product[] {
    return getOrCreate(this.products, stage, () =>
      stage.products.flatMap(({ name, life, size = 0 }) =>
        LIFE[life].isReclaimed ? { name, estimate: size, held: new Map() } : [],
      ),
    );
  }
}

/** -1 stands for a product that is not there. */
function sizeAfter(record: Extract<Skimmed, { task: string }>, product: Product, was: number): number {
  if (record.t === 'start') return Math.max(was, product.estimate);
  if (record.t !== 'end') return record.product === product.name ? -1 : was;
  const measured = record.bytes?.[product.name];
  if (record.failure) return measured ?? was;
  product.estimate = Math.max(product.estimate, measured ?? 0);
  return measured ?? Math.max(was, product.estimate);
}
