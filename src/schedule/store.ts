import { getOrCreate } from '../common/collections.ts';
import { Flag } from '../journal/ledger.ts';
import type { Demand } from '../plan/demand.ts';
import type { Graph, Node } from '../plan/graph.ts';
import type { Link, Stage } from '../plan/stages.ts';
import type { Stored } from './types.ts';

export interface Item extends Stored {
  bytes: number;
}

/** The temporary products that are on disk, being made or being deleted, and who still has to read them. */
export class Store {
  /** All of it, until its deletion is over. */
  bytes = 0;
  /** Oldest first, and within a node by `keyOf`. */
  private readonly items = new Map<Node, Map<number, Item>>();
  private readonly largest = new Map<Stage, number[]>();
  private readonly graph: Graph;

  constructor(private readonly demand: Demand) {
    this.graph = demand.graph;
    for (const stage of this.graph.stages) {
      const temporary = temporaryProducts(stage);
      if (temporary.length === 0) continue;
      // Numbered replicas beyond today's count may have left products too.
      const { replicas, ledger } = stage;
      const width = replicas ? Math.max(replicas.suffixes.length, replicas.salts ? 0 : ledger.rows.size) : 1;
      for (let replica = 0; replica < width; replica++) {
        for (const product of temporary) this.takeStock(stage, replica, product);
      }
    }
  }

  get nodes(): Iterable<Node> {
    return this.items.keys();
  }

  get size(): number {
    return this.items.size;
  }

  itemsOf(node: Node): readonly Item[] {
    const items = this.items.get(node);
    return items ? [...items.values()] : [];
  }

  /** The room that one instance of the stage should be expected to take. */
  estimate(stage: Stage): number {
    let bytes = 0;
    for (const product of temporaryProducts(stage)) bytes += this.estimateOne(stage, product);
    return bytes;
  }

  /** Whether a product of the stage has no `size` and has never been measured. */
  isUnsized(stage: Stage): boolean {
    const sizeOf = (product: number): number | undefined =>
      stage.products[product]!.size ?? this.largest.get(stage)?.[product];
    return temporaryProducts(stage).some((product) => sizeOf(product) === undefined);
  }

  /** Whether the item's bytes were measured, as opposed to estimated. */
  isMeasured({ node, replica, product }: Stored): boolean {
    const stage = this.graph.stageOf(node);
    return (
      stage
        .rows(replica)
        .bytes(stage.products[product]?.name ?? '')
        .get(this.graph.unitOf(node)) > 0
    );
  }

  /** How much more the instance takes by starting, given that it first clears what it left before. */
  growth(node: Node, replica: number): number {
    const stage = this.graph.stageOf(node);
    let growth = 0;
    for (const product of temporaryProducts(stage))
      growth += this.estimateOne(stage, product) - (this.find({ node, replica, product })?.bytes ?? 0);
    return Math.max(0, growth);
  }

  /** Takes the instance's products at their measured size, or else their estimate. */
  update(node: Node, replica: number): void {
    const stage = this.graph.stageOf(node);
    const unit = this.graph.unitOf(node);
    for (const product of temporaryProducts(stage))
      this.put({ node, replica, product }, this.measured(stage, replica, product, unit));
  }

  /** Its attempt is about to make them anew. */
  expect(node: Node, replica: number): void {
    const stage = this.graph.stageOf(node);
    for (const product of temporaryProducts(stage)) {
      const left = this.find({ node, replica, product })?.bytes ?? 0;
      this.put({ node, replica, product }, Math.max(left, this.estimateOne(stage, product)));
    }
  }

  /** Takes the item off the list. Its bytes still count until `freed`. */
  remove(item: Item): void {
    const items = this.items.get(item.node)!;
    items.delete(this.keyOf(item));
    if (items.size === 0) this.items.delete(item.node);
  }

  freed(bytes: number): void {
    this.bytes -= bytes;
  }

  /** A reader of the product that may still read it, and that `counts`. */
  holderOf(
    { node, product }: Stored,
    counts: (reader: Node) => boolean = () => true,
    through: readonly Node[] = [],
  ): Node | undefined {
    const holds = (reader: Node, { reads }: Link): boolean =>
      reads.includes(product) && this.mayStillRead(reader) && counts(reader);
    const reader = this.graph.findDependent(node, holds);
    if (reader !== undefined) return reader;
    // Two products of one instance may link to each other.
    for (const link of through.filter((seen) => seen === node).length > 1 ? [] : this.linksInto({ node, product })) {
      const holder = link.isKept && counts(link.node) ? link.node : this.holderOf(link, counts, [...through, node]);
      if (holder !== undefined) return holder;
    }
    return undefined;
  }

  /** The products in place that link into this one. A link that is kept holds it for good. */
  linksInto({ node, product }: Omit<Stored, 'replica'>): (Stored & { isKept: boolean })[] {
    const { graph } = this;
    const { ledger, products } = graph.stageOf(node);
    return (ledger.linkers.get(graph.unitOf(node)) ?? []).flatMap((linker) => {
      const from = linker.product === products[product]?.name ? graph.find(linker) : undefined;
      if (from === undefined) return [];
      const stage = graph.stageOf(from);
      const [rows, unit] = [stage.ledger.rowsOf(linker.replica), graph.unitOf(from)];
      const by = stage.products.findIndex(({ name }) => name === linker.by);
      const isCurrent = rows.successAt.get(unit) === linker.since && !rows.has(unit, Flag.cleared);
      if (by < 0 || !isCurrent || rows.gone(linker.by).get(unit) !== 0) return [];
      return { node: from, replica: 0, product: by, isKept: stage.products[by]?.life !== 'temporary' };
    });
  }

  /** What a reader left on its host goes with that host, and it then has to read again. */
  private mayStillRead(reader: Node): boolean {
    const { demand } = this;
    if (demand.isOutstanding(reader) || demand.serving.has(reader) || this.awaitsList(reader)) return true;
    const { group, products } = this.graph.stageOf(reader);
    const isNeededOnHost = (member: Node, { reads }: Link): boolean =>
      reads.some((product) => products[product]!.life === 'local') && this.mayStillRead(member);
    return group !== undefined && this.graph.findDependent(reader, isNeededOnHost) !== undefined;
  }

  /** Unfinished work is not asked for while a list above it is to be made again, and is likely to be on the new one. */
  private awaitsList(reader: Node): boolean {
    const { graph, demand } = this;
    const { of } = graph.stageOf(reader);
    const isDue = (lister: Node): boolean => demand.isOutstanding(lister) && !demand.standing.isSettled(lister);
    return (
      !demand.standing.isCurrent(reader) &&
      of.line.some(
        ({ lister }) =>
          lister && graph.related(of, graph.unitOf(reader), lister.of).some((unit) => isDue(graph.node(lister, unit))),
      )
    );
  }

  private takeStock(stage: Stage, replica: number, product: number): void {
    const rows = stage.rows(replica);
    const gone = rows.gone(stage.products[product]!.name);
    for (const unit of this.graph.known(stage.of)) {
      if (!rows.has(unit, Flag.known)) continue;
      const bytes = this.measured(stage, replica, product, unit);
      if (gone.get(unit) === 0) this.put({ node: this.graph.node(stage, unit), replica, product }, bytes);
    }
  }

  private measured(stage: Stage, replica: number, product: number, unit: number): number {
    const bytes = stage.rows(replica).bytes(stage.products[product]!.name).get(unit) - 1;
    if (bytes < 0) return this.estimateOne(stage, product);
    const largest = getOrCreate(this.largest, stage, () => []);
    // What a failed attempt left says nothing of a whole product.
    if (!stage.rows(replica).has(unit, Flag.cleared)) largest[product] = Math.max(largest[product] ?? 0, bytes);
    return bytes;
  }

  private estimateOne(stage: Stage, product: number): number {
    return Math.max(stage.products[product]!.size ?? 0, this.largest.get(stage)?.[product] ?? 0);
  }

  private keyOf({ node, replica, product }: Stored): number {
    return replica * this.graph.stageOf(node).products.length + product;
  }

  private find(stored: Stored): Item | undefined {
    return this.items.get(stored.node)?.get(this.keyOf(stored));
  }

  private put(stored: Stored, bytes: number): void {
    let item = this.find(stored);
    if (!item) {
      item = { node: stored.node, replica: stored.replica, product: stored.product, bytes: 0 };
      getOrCreate(this.items, stored.node, () => new Map<number, Item>()).set(this.keyOf(stored), item);
    }
    this.bytes += bytes - item.bytes;
    item.bytes = bytes;
  }
}

const temporaryByStage = new WeakMap<Stage, number[]>();

export function temporaryProducts(stage: Stage): readonly number[] {
  let products = temporaryByStage.get(stage);
  if (!products) {
    products = stage.products.flatMap(({ life }, product) => (life === 'temporary' ? [product] : []));
    temporaryByStage.set(stage, products);
  }
  return products;
}
