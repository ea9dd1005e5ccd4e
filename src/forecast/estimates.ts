import { getOrCreate, range, sum } from '../common/collections.ts';
import type { Rows } from '../journal/ledger.ts';
import type { ListedUnit } from '../journal/records.ts';
import type { Graph, Instance } from '../plan/graph.ts';
import type { ListedKind } from '../plan/kinds.ts';
import type { Stage } from '../plan/stages.ts';
import { weightOf } from '../schedule/durations.ts';

export interface Sample {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly peakMemory: number;
}

/** What the journal has measured of one task. A split's times are for all its chunks together. */
export class Measures {
  private readonly own = new Map<number, Sample>();
  private readonly samples: Sample[] = [];
  private drawn = 0;
  /** Of weighted splits: what each whole weighed, and each chunk's times for a weight of 1. */
  private readonly weights: number[];
  private readonly paces: Sample[] = [];
  private weighed = 0;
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
        const sample = scaled(sampleOf(rows, unit), cut ? Math.min(cut.count, cut.total) : 1);
        if (sample.seconds > 0) this.samples.push(sample);
        if (sample.seconds > 0 && !replicas) this.own.set(unit, sample);
        for (const { name } of stage.temporary) {
          if (rows.bytes(name).get(unit) > 0) getOrCreate(sizes, name, () => []).push(rows.bytes(name).get(unit) - 1);
        }
      }
    }
    for (const [name, all] of sizes) this.bytes[name] = Math.round(sum(all) / all.length);
    this.weights = [...ledger.cuts.values()].flatMap(({ weights }) => (weights ? sum(weights) : []));
    for (const [unit, { weights = [] }] of ledger.cuts) {
      for (const [replica, weight] of weights.entries()) {
        const rows = stage.rows(replica);
        if (weight > 0 && rows.identity.get(unit) !== 0) this.paces.push(scaled(sampleOf(rows, unit), 1 / weight));
      }
    }
    const totals = [...ledger.cuts.values()].map(({ total }) => total);
    this.total = totals.length > 0 ? Math.round(sum(totals) / totals.length) : undefined;
  }

  get count(): number {
    return this.samples.length;
  }

  /** The instance's own last time, or else each measured time in turn, which keeps their spread as well as their mean. */
  sampleFor(instance: Instance, width: number): Sample | undefined {
    const weight = weightOf(instance);
    const pace = weight > 0 && this.paces.length > 0 && this.paces[this.drawn++ % this.paces.length];
    if (pace) return scaled(pace, weight);
    const sample = this.own.get(instance.unit) ?? this.samples[this.drawn++ % this.samples.length];
    return sample && instance.stage.replicas?.split ? scaled(sample, 1 / width) : sample;
  }

  /** What the unit's split weighed before, or else each of the others in turn. */
  weightFor({ ledger }: Stage, unit: number): number | undefined {
    return sum(ledger.cuts.get(unit)?.weights ?? []) || this.weights[this.weighed++ % this.weights.length];
  }
}

function sampleOf({ seconds, cpuSeconds, peakMemory }: Rows, unit: number): Sample {
  return { seconds: seconds.get(unit), cpuSeconds: cpuSeconds.get(unit), peakMemory: peakMemory.get(unit) };
}

function scaled({ seconds, cpuSeconds, peakMemory }: Sample, factor: number): Sample {
  return { seconds: seconds * factor, cpuSeconds: cpuSeconds * factor, peakMemory };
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
