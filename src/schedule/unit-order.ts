import TinyQueue from 'tinyqueue';
import { getOrCreate } from '../common/collections.ts';
import type { Demand } from '../plan/demand.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Kind } from '../plan/kinds.ts';
import type { Stage } from '../plan/stages.ts';
import type { Roots } from './roots.ts';

export interface RootUnit {
  readonly kind: Kind;
  readonly unit: number;
}

interface Entry extends RootUnit {
  score: number;
  offered: boolean;
}

const STARTED = 1e9;

/** Which root unit to take up next: started ones, then those that share the most products already on disk. */
export class UnitOrder {
  private readonly entries = new Map<Kind, Map<number, Entry>>();
  private readonly heap = new TinyQueue<{ entry: Entry; score: number }>(
    [],
    (a, b) => b.score - a.score || a.entry.unit - b.entry.unit,
  );
  private readonly shared = new Map<Kind, Set<number>>();
  private readonly discovery = new Set<Stage>();

  constructor(
    private readonly demand: Demand,
    private readonly roots: Roots,
  ) {
    for (const stage of demand.graph.stages.toReversed()) {
      if (stage.lists.length > 0 || stage.dependents.some(({ from }) => this.discovery.has(from)))
        this.discovery.add(stage);
    }
  }

  /** Puts the root unit that the unit task belongs to in line. */
  offer(unitTask: UnitTask): void {
    const { graph } = this.demand;
    const { of } = graph.stageOf(unitTask);
    const root = this.roots.of(of);
    const [unit] = graph.related(of, graph.unitOf(unitTask), root);
    if (!root.parent || unit === undefined) return;
    const entry = this.entryOf(root, unit);
    if (entry.offered) return;
    entry.offered = true;
    this.heap.push({ entry, score: entry.score });
  }

  /** The unit task's temporary products are on disk or about to be, which draws in the other units that list its unit. */
  share(unitTask: UnitTask): void {
    const { graph } = this.demand;
    const stage = graph.stageOf(unitTask);
    const root = this.roots.of(stage.of);
    if (root === stage.of || stage.temporary.length === 0) return;
    const seen = getOrCreate(this.shared, stage.of, () => new Set<number>());
    if (seen.has(graph.unitOf(unitTask))) return;
    seen.add(graph.unitOf(unitTask));
    for (const unit of graph.related(stage.of, graph.unitOf(unitTask), root)) {
      const entry = this.entryOf(root, unit);
      entry.score++;
      if (entry.offered) this.heap.push({ entry, score: entry.score });
    }
  }

  peek(): RootUnit | undefined {
    for (let top = this.heap.peek(); top; top = this.heap.peek()) {
      if (top.entry.offered && top.score === top.entry.score) return top.entry;
      this.heap.pop();
    }
    return undefined;
  }

  withdraw({ kind, unit }: RootUnit): void {
    this.entryOf(kind, unit).offered = false;
  }

  private entryOf(kind: Kind, unit: number): Entry {
    const entries = getOrCreate(this.entries, kind, () => new Map<number, Entry>());
    const isBegun = (stage: Stage): boolean => !this.discovery.has(stage) && stage.rows(0).successAt.get(unit) !== 0;
    return getOrCreate(entries, unit, () => ({
      kind,
      unit,
      score: kind.stages.some(isBegun) ? STARTED : 0,
      offered: false,
    }));
  }
}
