import { getOrCreate, range, sum } from '../common/collections.ts';
import type { ListedUnit } from '../journal/records.ts';
import type { Graph, Instance } from '../plan/graph.ts';
import type { ListedKind } from '../plan/kinds.ts';
import type { Stage } from '../plan/stages.ts';

/** What the journal has measured of one task. A split's figures are for all its chunks together. */
export class Measures {
  private readonly own = new Map<number, number>();
  private readonly samples: number[] = [];
  private drawn = 0;
  /** By product, the mean of the measured sizes. */
  readonly bytes: Record<string, number> = {};
  /** The mean of what its splits divided. */
  readonly total: number | undefined;

  constructor(graph: Graph, stage: Stage) {
    const { ledger, of, replicas } = stage;
    const sizes = new Map<string, number[]>();
    for (const rows of ledger.rows.values()) {
      for (const unit of graph.known(of).filter((one) => rows.identity.get(one) !== 0)) {
        const cut = replicas?.split ? ledger.cuts.get(unit) : undefined;
        const seconds = rows.seconds.get(unit) * (cut ? Math.min(cut.count, cut.total) : 1);
        if (seconds > 0) this.samples.push(seconds);
        if (seconds > 0 && !replicas) this.own.set(unit, seconds);
        for (const { name } of stage.temporary) {
          if (rows.bytes(name).get(unit) > 0) getOrCreate(sizes, name, () => []).push(rows.bytes(name).get(unit) - 1);
        }
      }
    }
    for (const [name, all] of sizes) this.bytes[name] = Math.round(sum(all) / all.length);
    const totals = [...ledger.cuts.values()].map(({ total }) => total);
    this.total = totals.length > 0 ? Math.round(sum(totals) / totals.length) : undefined;
  }

  get count(): number {
    return this.samples.length;
  }

  /** The instance's own last time, or else each measured time in turn, which keeps their spread as well as their mean. */
  secondsOf({ stage, unit }: Instance, width: number): number | undefined {
    const seconds = this.own.get(unit) ?? this.samples[this.drawn++ % this.samples.length];
    return seconds && stage.replicas?.split ? seconds / width : seconds;
  }
}

/** Makes up the lists of a kind that are still to come, as long and as overlapping as those that are in. */
export class ListGuesser {
  /** How many lists the guess rests on. With none, each parent is given one unit of its own. */
  readonly basis: number;
  private readonly length: number;
  private readonly newPerList: number;
  private lists = 0;

  constructor(
    private readonly graph: Graph,
    private readonly kind: ListedKind,
  ) {
    const listed = graph.active(kind.parent).filter((parent) => graph.hasList(kind, parent));
    this.basis = listed.length;
    this.length = sum(listed.map((parent) => graph.children(kind, parent).length)) / listed.length || 1;
    // All of the first list was new, which says nothing of how much the others share.
    this.newPerList = listed.length > 1 ? (graph.active(kind).length - this.length) / (listed.length - 1) : this.length;
  }

  get guessedUnits(): number {
    return this.unitsIn(this.lists);
  }

  /** A list that is made again is taken to come out the same. */
  listOf(parent: number): ListedUnit[] {
    const { units } = this.kind;
    const known = this.graph.hasList(this.kind, parent) && units.listOf(parent);
    if (known) return known.map((unit) => units.listed(unit));
    const list = this.lists++;
    const first = Math.max(0, this.unitsIn(list + 1) - this.lengthOf(list));
    // No real id begins with a question mark.
    return range(this.unitsIn(list + 1) - first).map((index) => ({ id: `?${first + index}` }));
  }

  /** How many new units so many lists bring. */
  private unitsIn(lists: number): number {
    return Math.ceil(lists * this.newPerList);
  }

  private lengthOf(list: number): number {
    return Math.floor((list + 1) * this.length) - Math.floor(list * this.length);
  }
}
