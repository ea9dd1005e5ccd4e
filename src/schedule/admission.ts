import { Cells } from '../common/cells.ts';
import { sum } from '../common/collections.ts';
import { type Demand, NOBODY } from '../plan/demand.ts';
import type { Graph, Instance, UnitTask } from '../plan/graph.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import { Phase, type Progress } from './progress.ts';
import { Roots } from './roots.ts';
import type { Store } from './store.ts';
import { type RootUnit, UnitOrder } from './unit-order.ts';

/** Lower ranks go first: tasks that have no unit or gather over many, then discovery, then each root unit's work in order of admission. */
export const WHOLE_RANK = 1;
export const FIRST_WORK_RANK = 1e9;

/** Unit tasks that are let in together. */
export interface Batch {
  readonly unitTasks: ReadonlySet<UnitTask>;
  /** The room that all their temporary products would take at once. */
  readonly bytes: number;
  readonly root?: RootUnit;
}

/** Lets wanted work in a unit at a time, so that units are finished, and their products freed, as the run goes. */
export class Admission {
  /** Room promised to instances that were let in and have not started. */
  reserved = 0;
  private readonly graph: Graph;
  private readonly roots: Roots;
  private readonly order: UnitOrder;
  private readonly early: ReadonlySet<Stage>;
  private readonly listers: UnitTask[] = [];
  private nextLister = 0;
  private readonly ranks = new Cells();
  private readonly reservations = new Map<UnitTask, number>();
  private readonly reservedByRank = new Map<number, number>();
  private batches = 0;

  constructor(
    private readonly demand: Demand,
    private readonly progress: Progress,
    private readonly store: Store,
    private readonly disturb: () => void,
  ) {
    this.graph = demand.graph;
    this.roots = new Roots(this.graph);
    this.early = earlyStages(this.graph, this.roots);
    this.order = new UnitOrder(demand, this.roots);
    for (const unitTask of store.unitTasks) this.order.share(unitTask);
  }

  /** 0 for a unit task that is not let in. */
  rankOf(unitTask: UnitTask): number {
    return this.ranks.get(unitTask);
  }

  /** A unit task has become wanted, by another or by the goals. */
  consider(unitTask: UnitTask, by: UnitTask): void {
    const stage = this.graph.stageOf(unitTask);
    const isWide = this.roots.isWide(stage);
    const byUnit = by !== NOBODY && !this.roots.isWide(this.graph.stageOf(by));
    // A restore for a later unit must not take back the room that was just made for an earlier one.
    const awaitsItsUnit = byUnit && this.demand.isRestore(unitTask);
    if (isWide && !awaitsItsUnit) this.letIn(unitTask, WHOLE_RANK);
    else if (byUnit && this.rankOf(by) > 0) this.letIn(unitTask, this.rankOf(by));
    else if (isWide) return;
    else if (this.early.has(stage) && !awaitsItsUnit) this.listers.push(unitTask);
    else if (!byUnit || this.roots.of(stage.of) === stage.of) this.order.offer(unitTask);
  }

  /** A unit task that was let in waits for one that was not. */
  callFor(dependency: UnitTask, by: UnitTask): void {
    if (this.rankOf(by) === WHOLE_RANK && !this.roots.isWide(this.graph.stageOf(dependency)))
      this.order.offer(dependency);
    else for (const unitTask of this.closureOf([dependency])) this.letIn(unitTask, this.rankOf(by));
  }

  nextDiscovery(): Batch | undefined {
    for (let lister = this.listers[this.nextLister]; lister; lister = this.listers[++this.nextLister]) {
      const unitTasks = this.closureOf([lister]);
      if (unitTasks.size > 0) return this.batchOf(unitTasks);
    }
    return undefined;
  }

  nextWork(): Batch | undefined {
    const { graph } = this;
    for (let root = this.order.peek(); root; root = this.order.peek()) {
      const { kind, unit } = root;
      // What it needs is only known with its lists. It is offered again when they are in.
      const isUnlisted = kind.children.some(({ lister }) => lister && this.isListAwaited(graph.unitTask(lister, unit)));
      const family = (isUnlisted ? [] : graph.kinds.filter((below) => this.roots.of(below) === kind)).flatMap(
        (below) => {
          const stages = below.stages.filter((stage) => !this.roots.isWide(stage));
          return graph
            .related(kind, unit, below)
            .flatMap((member) => stages.map((stage) => graph.unitTask(stage, member)));
        },
      );
      const unitTasks = this.closureOf(family);
      if (unitTasks.size > 0) return this.batchOf(unitTasks, root);
      this.order.withdraw(root);
    }
    return undefined;
  }

  admit({ unitTasks, root }: Batch): void {
    const rank = (root ? FIRST_WORK_RANK : WHOLE_RANK) + ++this.batches;
    if (root) this.order.withdraw(root);
    for (const unitTask of unitTasks) this.letIn(unitTask, rank);
  }

  /** Finds new work that no unit's turn will bring in, as when the list that it was offered under has dropped it. */
  takeUnoffered(): boolean {
    const before = this.listers.length;
    for (const unitTask of this.demand.outstanding())
      if (this.isOutside(unitTask) && !this.demand.isRestore(unitTask)) this.listers.push(unitTask);
    return this.listers.length > before;
  }

  /** Work that an earlier driver left running goes before all else. */
  resume(unitTasks: readonly UnitTask[]): void {
    for (const unitTask of this.closureOf(unitTasks)) this.letIn(unitTask, WHOLE_RANK + 0.5);
  }

  /** The unit task is about to run. One that was let in only as tentative has had no room reserved. */
  passed(unitTask: UnitTask): void {
    this.reserve(unitTask, this.bytesOf(unitTask));
  }

  /** One of the unit task's instances now takes its room in the store instead. */
  started({ unitTask, stage }: Instance): void {
    this.reserve(unitTask, Math.max(0, (this.reservations.get(unitTask) ?? 0) - this.store.estimate(stage)));
  }

  /** The unit task has succeeded, failed or is blocked. */
  dismiss(unitTask: UnitTask): void {
    const { of, lists } = this.graph.stageOf(unitTask);
    this.reserve(unitTask, 0);
    this.ranks.set(unitTask, 0);
    if (of.parent && lists.length > 0) this.order.offer(unitTask);
  }

  /** Whether more than `bytes` is promised to work that goes before the unit task. */
  promisesAhead(unitTask: UnitTask, bytes: number): boolean {
    let promised = 0;
    for (const [rank, reserved] of this.reservedByRank) {
      if (rank < this.rankOf(unitTask)) promised += reserved;
      if (promised > bytes) return true;
    }
    return false;
  }

  private isListAwaited(lister: UnitTask): boolean {
    return this.progress.isComing(lister) && !this.demand.identities.isSettled(lister);
  }

  private letIn(unitTask: UnitTask, rank: number): void {
    if (!this.isOutside(unitTask)) return;
    if (this.demand.isRestore(unitTask)) this.disturb();
    this.ranks.set(unitTask, rank);
    this.reserve(unitTask, this.bytesOf(unitTask));
    this.order.share(unitTask);
    this.progress.enter(unitTask, Phase.waiting);
  }

  private isOutside(unitTask: UnitTask): boolean {
    return this.demand.isWanted(unitTask) && this.progress.phaseOf(unitTask) === Phase.idle;
  }

  /** Those of `unitTasks` that are not in yet, with all that they need. Products given up since the plan count again. */
  private closureOf(unitTasks: readonly UnitTask[]): Set<UnitTask> {
    const closure = new Set(unitTasks.filter((unitTask) => this.isOutside(unitTask)));
    for (const unitTask of closure) {
      this.demand.reconsider(unitTask);
      this.graph.forEachDependency(unitTask, (dependency) => {
        if (this.isOutside(dependency)) closure.add(dependency);
      });
      // A group that is let in by parts would take its host more than once.
      for (const stage of this.graph.stageOf(unitTask).members) {
        const member = this.graph.sibling(unitTask, stage);
        if (this.isOutside(member)) closure.add(member);
      }
    }
    return closure;
  }

  private batchOf(unitTasks: ReadonlySet<UnitTask>, root?: RootUnit): Batch {
    return { unitTasks, bytes: sum([...unitTasks].map((unitTask) => this.bytesOf(unitTask))), root };
  }

  private bytesOf(unitTask: UnitTask): number {
    const stage = this.graph.stageOf(unitTask);
    const each = this.store.estimate(stage);
    if (each === 0 || this.demand.identities.skips(unitTask)) return 0;
    return each * (this.demand.needsCut(unitTask) ? replicaCount(stage) : this.demand.replicasToRun(unitTask).length);
  }

  private reserve(unitTask: UnitTask, bytes: number): void {
    const change = bytes - (this.reservations.get(unitTask) ?? 0);
    if (change === 0) return;
    const rank = this.rankOf(unitTask);
    this.reserved += change;
    setOrDelete(this.reservations, unitTask, bytes);
    setOrDelete(this.reservedByRank, rank, (this.reservedByRank.get(rank) ?? 0) + change);
  }
}

/** Those that go with discovery: listers, and what is gathered for a task that all units then wait for. */
function earlyStages({ stages }: Graph, roots: Roots): Set<Stage> {
  const barriers = new Set<Stage>();
  for (const stage of stages.toReversed()) {
    const holdsUpUnits =
      stage.lists.length > 0 || stage.dependents.some(({ from }) => !roots.isWide(from) || barriers.has(from));
    if (roots.isWide(stage) && holdsUpUnits) barriers.add(stage);
  }
  return new Set(
    stages.filter(({ lists, dependents }) => lists.length > 0 || dependents.some(({ from }) => barriers.has(from))),
  );
}

function setOrDelete(map: Map<number, number>, key: number, value: number): void {
  if (value > 0) map.set(key, value);
  else map.delete(key);
}
