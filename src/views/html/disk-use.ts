import { Cells } from '../../common/cells.ts';
import { getOrCreate } from '../../common/collections.ts';
import type { Skimmed } from '../../journal/skim.ts';
import type { Stage } from '../../plan/stages.ts';
import type { TimeAxis } from './bins.ts';
import type { TimelineData } from './types.ts';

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
        life === 'temporary' ? { name, estimate: size, held: new Map() } : [],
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
