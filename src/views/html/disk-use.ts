import { Cells } from '../../common/cells.ts';
import { getOrCreate } from '../../common/collections.ts';
import type { Stage } from '../../plan/stages.ts';
import { temporaryProducts } from '../../schedule/store.ts';
import type { Clock } from './bins.ts';
import type { Skimmed } from './skim.ts';
import type { Past } from './types.ts';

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
  private readonly changes: Record<'run' | 'at' | 'bytes' | 'products', number[]> = {
    run: [],
    at: [],
    bytes: [],
    products: [],
  };

  take(record: Extract<Skimmed, { task: string }>, stage: Stage, run: number): void {
    for (const product of this.productsOf(stage)) {
      const unit = stage.of.units.find(record.unit);
      if (unit === undefined) return;
      const held = getOrCreate(product.held, record.replica, () => new Cells());
      const was = held.get(unit) - 1;
      const now = sizeAfter(record, product, was);
      if (now === was) continue;
      held.set(unit, now + 1);
      this.changes.run.push(run);
      this.changes.at.push(record.at);
      this.changes.bytes.push(Math.max(0, now) - Math.max(0, was));
      this.changes.products.push(Number(now >= 0) - Number(was >= 0));
    }
  }

  binned(stages: readonly Stage[], clock: Clock): Past['disk'] {
    if (!stages.some((stage) => temporaryProducts(stage).length > 0)) return undefined;
    return { bytes: this.peaks('bytes', clock), products: this.peaks('products', clock) };
  }

  private peaks(what: 'bytes' | 'products', clock: Clock): number[] {
    const { run, at, [what]: changes } = this.changes;
    const peaks: number[] = [];
    const unshown = new Map<number, number>();
    let level = 0;
    for (const [index, change] of changes.entries()) {
      const place = clock.placeOf(run[index]!, at[index]!);
      const last = place ?? getOrCreate(unshown, run[index]!, () => clock.binAfter(run[index]!)) - 1;
      while (peaks.length <= last) peaks.push(level);
      level += change;
      if (place !== undefined) peaks[peaks.length - 1] = Math.max(peaks.at(-1)!, level);
    }
    while (peaks.length < clock.bins) peaks.push(level);
    return peaks;
  }

  private productsOf(stage: Stage): readonly Product[] {
    return getOrCreate(this.products, stage, () =>
      temporaryProducts(stage).map((index) => {
        const { name, size = 0 } = stage.products[index]!;
        return { name, estimate: size, held: new Map() };
      }),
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
