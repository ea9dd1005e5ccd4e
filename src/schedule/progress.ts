import { Cells } from '../common/cells.ts';
import { getOrCreate } from '../common/collections.ts';
import type { Demand } from '../plan/demand.ts';
import type { Graph, UnitTask } from '../plan/graph.ts';
import type { Kind } from '../plan/kinds.ts';
import type { Link } from '../plan/stages.ts';

export const Phase = {
  /** Not wanted, or not yet let in. */
  idle: 0,
  /** Due to be looked at, or parked behind something. */
  waiting: 1,
  preparing: 2,
  queued: 3,
  /** From its first attempt's start to its last one's end. */
  running: 4,
  failed: 5,
  blocked: 6,
} as const;
export type Phase = (typeof Phase)[keyof typeof Phase];

/**
 * Where each unit task stands in this run, and what it waits for. A unit task watches one thing at a time and carries on from
 * there when woken, so lists may grow under it and a gather over N instances costs N in all.
 */
export class Progress {
  private readonly phases = new Cells();
  private readonly cursors = new Map<UnitTask, { link: number; position: number }>();
  private readonly parked = new Map<UnitTask | Kind, UnitTask[]>();
  private readonly openListers = new Map<Kind, Set<UnitTask>>();
  private readonly due: UnitTask[] = [];
  private nextDue = 0;
  private readonly graph: Graph;

  constructor(private readonly demand: Demand) {
    this.graph = demand.graph;
  }

  phaseOf(unitTask: UnitTask): Phase {
    return this.phases.get(unitTask) as Phase;
  }

  enter(unitTask: UnitTask, phase: Phase): void {
    this.phases.set(unitTask, phase);
    if (phase === Phase.waiting) this.due.push(unitTask);
    else this.cursors.delete(unitTask);
  }

  hasFailed(unitTask: UnitTask): boolean {
    return this.phaseOf(unitTask) >= Phase.failed;
  }

  /** Wanted, and still able to run in this run. */
  isComing(unitTask: UnitTask): boolean {
    return this.demand.isWanted(unitTask) && !this.hasFailed(unitTask);
  }

  get hasDue(): boolean {
    return this.nextDue < this.due.length;
  }

  takeDue(): UnitTask | undefined {
    if (this.hasDue) return this.due[this.nextDue++];
    this.nextDue = this.due.length = 0;
    return undefined;
  }

  park(unitTask: UnitTask, behind: UnitTask | Kind): void {
    getOrCreate(this.parked, behind, () => []).push(unitTask);
  }

  wake(behind: UnitTask | Kind): void {
    for (const unitTask of this.parked.get(behind) ?? []) this.due.push(unitTask);
    this.parked.delete(behind);
  }

  /** Counts a wanted unit task that lists units in (+1) or out (-1). One that is only restored has listed them already. */
  countLister(unitTask: UnitTask, change: number): void {
    for (const kind of this.graph.stageOf(unitTask).lists) {
      const open = getOrCreate(this.openListers, kind, () => new Set<UnitTask>());
      if (change < 0) open.delete(unitTask);
      else if (!this.demand.identities.isSettled(unitTask)) open.add(unitTask);
      if (open.size === 0) this.wake(kind);
    }
  }

  isBeingListed(kind: Kind): boolean {
    return (this.openListers.get(kind)?.size ?? 0) > 0;
  }

  /** The next dependency that is still to run, or that has failed when that matters. */
  blockerOf(unitTask: UnitTask): UnitTask | undefined {
    const { graph } = this;
    const { links, allowFailed } = graph.stageOf(unitTask);
    const cursor = this.cursors.get(unitTask) ?? { link: 0, position: 0 };
    for (; cursor.link < links.length; cursor.link++, cursor.position = 0) {
      const link = links[cursor.link]!;
      const { to } = link;
      const units = graph.awaited(link, graph.unitOf(unitTask));
      for (; cursor.position < units.length; cursor.position++) {
        const dependency = graph.unitTask(to, units[cursor.position]!);
        if (!this.demand.isWanted(dependency) || (allowFailed && this.hasFailed(dependency))) continue;
        if (this.isRestoredForOthers(dependency, link)) continue;
        this.cursors.set(unitTask, cursor);
        return dependency;
      }
    }
    this.cursors.delete(unitTask);
    return undefined;
  }

  /** A unit task that is reading the products which running this one would clear. */
  runningReaderOf(unitTask: UnitTask): UnitTask | undefined {
    return this.graph.findDependent(
      unitTask,
      (other, { reads }) => reads.length > 0 && this.phaseOf(other) === Phase.running,
    );
  }

  comingDependentOf(unitTask: UnitTask): UnitTask | undefined {
    return this.graph.findDependent(unitTask, (other) => this.isComing(other));
  }

  /** Once it is let in, a restore is about to clear even the products that are still in place, and a split's cut. */
  private isRestoredForOthers(dependency: UnitTask, { from, to, reads }: Link): boolean {
    const { identities } = this.demand;
    if (!this.demand.isRestore(dependency) || to.service || !identities.isSettled(dependency)) return false;
    if (this.phaseOf(dependency) === Phase.idle) return identities.allInPlace(dependency, reads);
    return reads.length === 0 && !to.replicas?.split && !from.group;
  }
}
