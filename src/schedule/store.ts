import { getOrCreate } from '../common/collections.ts';
import { Flag, type Rows } from '../journal/ledger.ts';
import type { Demand } from '../plan/demand.ts';
import type { Graph, Instance, UnitTask } from '../plan/graph.ts';
import type { Link, Stage, TemporaryProduct } from '../plan/stages.ts';
import { LIFE } from '../products/lives.ts';
import type { Stored } from './types.ts';

export interface Item extends Stored {
  bytes: number;
}

function wasNotMade(rows: Rows, unit: number, { name }: TemporaryProduct): boolean {
  return rows.lacks(unit, name) && !rows.has(unit, Flag.cleared);
}

/** The temporary products that are on disk, being made or being deleted, and who still has to read them. */
export class Store {
  /** All of it, until its deletion is over. */
  bytes = 0;
  /** Oldest first, and within a unit task by `keyOf`. */
  private readonly items = new Map<UnitTask, Map<number, Item>>();
  private readonly largest = new Map<Stage, number[]>();
  private readonly graph: Graph;

  constructor(private readonly demand: Demand) {
    this.graph = demand.graph;
    for (const stage of this.graph.stages) {
      // Numbered replicas beyond today's count may have left products too.
      const { replicas, ledger, temporary } = stage;
      const width = replicas ? Math.max(replicas.suffixes.length, replicas.salts ? 0 : ledger.rows.size) : 1;
      for (let replica = 0; replica < width; replica++) {
        for (const product of temporary) this.addOnDisk(stage, replica, product);
      }
    }
  }

  get unitTasks(): Iterable<UnitTask> {
    return this.items.keys();
  }

  get size(): number {
    return this.items.size;
  }

  itemsOf(unitTask: UnitTask): readonly Item[] {
    const items = this.items.get(unitTask);
    return items ? [...items.values()] : [];
  }

  /** The room that one instance of the stage should be expected to take. */
  estimate(stage: Stage): number {
    let bytes = 0;
    for (const product of stage.temporary) bytes += this.estimateOne(stage, product);
    return bytes;
  }

  /** Whether a product of the stage has no `size` and has never been measured. */
  isUnsized(stage: Stage): boolean {
    return stage.temporary.some(({ size, index }) => (size ?? this.largest.get(stage)?.[index]) === undefined);
  }

  /** Whether the item's bytes were measured, as opposed to estimated. */
  isMeasured({ unitTask, replica, product }: Stored): boolean {
    const instance = this.graph.instance(unitTask, replica);
    return instance.bytes(instance.stage.products[product]?.name ?? '') !== undefined;
  }

  /** How much more the instance takes by starting, given that it first clears what it left before. */
  growth(unitTask: UnitTask, replica: number): number {
    const stage = this.graph.stageOf(unitTask);
    let growth = 0;
    for (const product of stage.temporary)
      growth +=
        this.estimateOne(stage, product) - (this.find({ unitTask, replica, product: product.index })?.bytes ?? 0);
    return Math.max(0, growth);
  }

  /** Takes the instance's products at their measured size, or else their estimate. */
  update({ unitTask, replica, stage, unit }: Instance): void {
    for (const product of stage.temporary) {
      const stored = { unitTask, replica, product: product.index };
      const isUnmade = wasNotMade(stage.rows(replica), unit, product);
      this.put(stored, isUnmade ? 0 : this.measured(stage, replica, product, unit));
      if (isUnmade) this.remove({ ...stored, bytes: 0 });
    }
  }

  /** Its attempt is about to make them anew. */
  expect({ unitTask, replica, stage }: Instance): void {
    for (const product of stage.temporary) {
      const stored = { unitTask, replica, product: product.index };
      this.put(stored, Math.max(this.find(stored)?.bytes ?? 0, this.estimateOne(stage, product)));
    }
  }

  /** Takes the item off the list. Its bytes still count until `freed`. */
  remove(item: Item): void {
    const items = this.items.get(item.unitTask);
    items?.delete(this.keyOf(item));
    if (items?.size === 0) this.items.delete(item.unitTask);
  }

  freed(bytes: number): void {
    this.bytes -= bytes;
  }

  /** A reader of the product that may still read it, and that `counts`. */
  holderOf(
    { unitTask, product }: Stored,
    counts: (reader: UnitTask) => boolean = () => true,
    through: readonly UnitTask[] = [],
  ): UnitTask | undefined {
    const holds = (reader: UnitTask, { reads }: Link): boolean =>
      reads.includes(product) && this.mayStillRead(reader) && counts(reader);
    const reader = this.graph.findDependent(unitTask, holds);
    if (reader !== undefined) return reader;
    // Two products of one instance may link to each other.
    for (const link of through.filter((seen) => seen === unitTask).length > 1
      ? []
      : this.linksInto({ unitTask, product })) {
      const holder =
        link.isKept && counts(link.unitTask) ? link.unitTask : this.holderOf(link, counts, [...through, unitTask]);
      if (holder !== undefined) return holder;
    }
    return undefined;
  }

  /** The products in place that link into this one. A link that is kept holds it for good. */
  linksInto({ unitTask, product }: Omit<Stored, 'replica'>): (Stored & { isKept: boolean })[] {
    const { graph } = this;
    const { ledger, products } = graph.stageOf(unitTask);
    return (ledger.linkers.get(graph.unitOf(unitTask)) ?? []).flatMap((linker) => {
      const from = linker.product === products[product]?.name ? graph.find(linker) : undefined;
      if (from === undefined) return [];
      const stage = graph.stageOf(from);
      const [rows, unit] = [stage.ledger.rowsOf(linker.replica), graph.unitOf(from)];
      const by = stage.products.findIndex(({ name }) => name === linker.by);
      const isCurrent = rows.successAt.get(unit) === linker.since && !rows.has(unit, Flag.cleared);
      if (by < 0 || !isCurrent || rows.gone(linker.by).get(unit) !== 0) return [];
      return { unitTask: from, replica: 0, product: by, isKept: !stage.temporary.some(({ index }) => index === by) };
    });
  }

  /** What a reader left on its host goes with that host, and it then has to read again. */
  private mayStillRead(reader: UnitTask): boolean {
    const { demand } = this;
    if (demand.isOutstanding(reader) || demand.serving.has(reader) || this.awaitsList(reader)) return true;
    const { group, products } = this.graph.stageOf(reader);
    const isNeededOnHost = (member: UnitTask, { reads }: Link): boolean =>
      products.some(({ life }, product) => LIFE[life].isOnHost && reads.includes(product)) && this.mayStillRead(member);
    return group !== undefined && this.graph.findDependent(reader, isNeededOnHost) !== undefined;
  }

  /** Unfinished work is not asked for while a list above it is to be made again, and is likely to be on the new one. */
  private awaitsList(reader: UnitTask): boolean {
    const { graph, demand } = this;
    const { of } = graph.stageOf(reader);
    const isDue = (lister: UnitTask): boolean => demand.isOutstanding(lister) && !demand.identities.isSettled(lister);
    return (
      !demand.identities.isCurrent(reader) &&
      of.above.some(
        ({ lister }) =>
          lister &&
          graph.related(of, graph.unitOf(reader), lister.of).some((unit) => isDue(graph.unitTask(lister, unit))),
      )
    );
  }

  private addOnDisk(stage: Stage, replica: number, product: TemporaryProduct): void {
    const rows = stage.rows(replica);
    const gone = rows.gone(product.name);
    for (const unit of this.graph.known(stage.of)) {
      if (!rows.has(unit, Flag.known) || wasNotMade(rows, unit, product)) continue;
      const bytes = this.measured(stage, replica, product, unit);
      if (gone.get(unit) === 0)
        this.put({ unitTask: this.graph.unitTask(stage, unit), replica, product: product.index }, bytes);
    }
  }

  private measured(stage: Stage, replica: number, product: TemporaryProduct, unit: number): number {
    const bytes = stage.rows(replica).bytes(product.name).get(unit) - 1;
    if (bytes < 0) return this.estimateOne(stage, product);
    const largest = getOrCreate(this.largest, stage, () => []);
    // What a failed attempt left says nothing of a whole product.
    if (!stage.rows(replica).has(unit, Flag.cleared))
      largest[product.index] = Math.max(largest[product.index] ?? 0, bytes);
    return bytes;
  }

  private estimateOne(stage: Stage, { size = 0, index }: TemporaryProduct): number {
    return Math.max(size, this.largest.get(stage)?.[index] ?? 0);
  }

  private keyOf({ unitTask, replica, product }: Stored): number {
    return replica * this.graph.stageOf(unitTask).products.length + product;
  }

  private find(stored: Stored): Item | undefined {
    return this.items.get(stored.unitTask)?.get(this.keyOf(stored));
  }

  private put(stored: Stored, bytes: number): void {
    let item = this.find(stored);
    if (!item) {
      item = { unitTask: stored.unitTask, replica: stored.replica, product: stored.product, bytes: 0 };
      getOrCreate(this.items, stored.unitTask, () => new Map<number, Item>()).set(this.keyOf(stored), item);
    }
    this.bytes += bytes - item.bytes;
    item.bytes = bytes;
  }
}
