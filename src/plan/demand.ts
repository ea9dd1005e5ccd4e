import { Cells } from '../common/cells.ts';
import { getOrCreate, range } from '../common/collections.ts';
import { Flag } from '../journal/ledger.ts';
import {
  abandonedUnits,
  type Goal,
  isRead,
  isTarget,
  lastStagesOf,
  needsBackfill,
  productsOwed,
  targetsOf,
  unitsOfGoal,
} from './goals.ts';
import type { Graph, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import { isAtOrBelow, type Kind, mayGainAbove } from './kinds.ts';
import type { IsListIn } from './relations.ts';
import type { Link, Stage } from './stages.ts';

/** `held` work is not for this run, but what it will read must not be reclaimed. */
const Level = { none: 0, held: 1, wanted: 2 } as const;
type Level = (typeof Level)[keyof typeof Level];

/** Stands for the goals where a unit task that asks for another is expected. */
export const NOBODY = 0 as UnitTask;

/** A unit whose list has just come in. */
interface Origin {
  readonly kind: Kind;
  readonly unit: number;
}

/** What must run, pulled from the goals. It grows as lists arrive and as products turn out to be gone. */
export class Demand {
  /** Told of each unit task as it becomes wanted, and of the unit task that wants it. */
  onWanted: (unitTask: UnitTask, by: UnitTask) => void = () => {};
  /** Told of each finished unit task whose products a wanted unit task is going to read. */
  onRead: (unitTask: UnitTask, link: Link) => void = () => {};
  /** Services that have passed their readiness probes in this run. */
  readonly serving = new Set<UnitTask>();
  readonly graph: Graph;
  private readonly targets: readonly Goal[];
  private readonly levels = new Cells();
  private readonly askedStages = new Set<Stage>();
  /** Current unit tasks that must run all the same, and the products to bring back; none for a service. */
  private readonly restores = new Map<UnitTask, Set<number>>();
  private readonly askers = new Cells();
  /** Unit tasks of which only some replicas were asked for, and that nothing else needs. */
  private readonly partial = new Map<UnitTask, Set<number>>();
  private readonly unexpanded: UnitTask[] = [];

  /** Without `selection`, every target is a goal. */
  constructor(
    readonly identities: Identities,
    private readonly selection?: readonly Goal[],
  ) {
    this.graph = identities.graph;
    this.targets = targetsOf(this.graph);
  }

  pull(): void {
    const { graph } = this;
    this.identities.workAll();
    this.pullGoals({ kind: graph.whole, unit: 0 });
    for (const kind of graph.kinds.filter(({ parent }) => parent === graph.whole)) {
      const last = lastStagesOf(kind);
      for (const unit of abandonedUnits(graph, kind)) {
        for (const stage of last) this.need(graph.unitTask(stage, unit), Level.held, NOBODY);
      }
    }
    this.drain();
  }

  isWanted(unitTask: UnitTask): boolean {
    return this.levels.get(unitTask) === Level.wanted;
  }

  /** Whether the unit task is still to run, in this run or a later one. */
  isOutstanding(unitTask: UnitTask): boolean {
    return this.levels.get(unitTask) !== Level.none;
  }

  /** If so, none of its unit tasks is outstanding. */
  isIdle(stage: Stage): boolean {
    return !this.askedStages.has(stage);
  }

  isRestore(unitTask: UnitTask): boolean {
    return this.restores.has(unitTask);
  }

  /** The unit task that first asked for this one. */
  askerOf(unitTask: UnitTask): UnitTask {
    return this.askers.get(unitTask) as UnitTask;
  }

  /** Wanted only to learn whether its tentative identity holds. */
  isOnlyTentative(unitTask: UnitTask): boolean {
    return !this.restores.has(unitTask) && this.identities.isCurrent(unitTask);
  }

  /** Whether it will need what it reads: it is to run, as far as is known. */
  willRun(unitTask: UnitTask): boolean {
    return !this.isOnlyTentative(unitTask) && !this.identities.skips(unitTask);
  }

  /** On active units; each after those that it depends on. */
  outstanding(): UnitTask[] {
    const { graph } = this;
    const unitTasks: UnitTask[] = [];
    for (const stage of graph.stages.filter((stage) => !this.isIdle(stage))) {
      for (const unitTask of graph.unitTasksOf(stage)) if (this.isOutstanding(unitTask)) unitTasks.push(unitTask);
    }
    return unitTasks;
  }

  /** The replicas that a wanted unit task has yet to run. */
  replicasToRun(unitTask: UnitTask): number[] {
    const { identities } = this;
    const restore = this.restores.get(unitTask);
    const asked = this.partial.get(unitTask);
    const all = asked ? [...asked].sort((a, b) => a - b) : range(identities.widthOf(unitTask));
    if (restore && this.graph.stageOf(unitTask).service) return all;
    return all.filter(
      (replica) =>
        !identities.isInstanceCurrent(unitTask, replica) ||
        [...(restore ?? [])].some((product) => !identities.isInPlace(unitTask, replica, product)),
    );
  }

  /** A split that has chunks to run starts over unless its cut was made for this `count`, of what it now reads. */
  needsCut(unitTask: UnitTask): boolean {
    const { replicas } = this.graph.stageOf(unitTask);
    if (!replicas?.split) return false;
    const cut = this.identities.cutOf(unitTask);
    return cut?.count !== replicas.suffixes.length || cut.reading !== this.identities.readingOf(unitTask);
  }

  /** Asks again for all that the unit task needs, since some of it may have gone. */
  reconsider(unitTask: UnitTask): void {
    this.unexpanded.push(unitTask);
    this.drain();
  }

  /** Asks for what these read, apart from each other's products, without asking for them. */
  needReadsOf(readers: readonly UnitTask[]): void {
    for (const reader of readers) {
      this.graph.forEachDependency(reader, (dependency, link) => {
        if (!link.to.service && !readers.includes(dependency))
          this.needDependency(dependency, link, Level.wanted, NOBODY, true);
      });
    }
    this.drain();
  }

  /** A product that a wanted unit task reads has turned out to be gone. */
  restore(unitTask: UnitTask, products: readonly number[]): void {
    this.needAgain(unitTask, products, Level.wanted, NOBODY);
    this.drain();
  }

  /** The unit task is current and has its products. If it lists units, the work on them is pulled. */
  satisfy(unitTask: UnitTask): void {
    const { graph } = this;
    const stage = graph.stageOf(unitTask);
    this.levels.set(
      unitTask,
      this.partial.delete(unitTask) && !this.identities.isCurrent(unitTask) ? Level.held : Level.none,
    );
    this.restores.delete(unitTask);
    if (stage.lists.length === 0) return;
    const origin = { kind: stage.of, unit: graph.unitOf(unitTask) };
    for (const link of graph.stages.flatMap(({ links }) => links)) {
      const isAdded = (kind: Kind): boolean =>
        isAtOrBelow(link.to.of, kind) && (link.toAll || hasTwoWaysUp(link.to.of) || !isAtOrBelow(link.from.of, kind));
      if (stage.lists.some(isAdded)) this.expandDownward(link, origin);
    }
    this.expandUpward(origin);
    this.pullGoals(origin);
    this.drain();
  }

  /** Asks for what a list adds to the dependencies of the work that was waiting for it. */
  private expandDownward(link: Link, origin: Origin): void {
    const { graph } = this;
    const { from, to } = link;
    const isAnywhere = link.toAll || hasTwoWaysUp(to.of);
    const near = isAnywhere ? graph.known(from.of) : graph.everRelated(origin.kind, origin.unit, from.of);
    const waiting = new Set(near.map((unit) => graph.unitTask(from, unit)).filter((one) => this.isOutstanding(one)));
    const first = [...waiting].find((one) => this.isWanted(one)) ?? [...waiting][0];
    if (first === undefined) return;
    for (const unit of graph.related(
      origin.kind,
      origin.unit,
      to.of,
      this.askingForLists(this.levelOf(first), first),
    )) {
      for (const by of graph.awaiting(link, unit).map((one) => graph.unitTask(from, one))) {
        if (waiting.has(by))
          this.needDependency(graph.unitTask(to, unit), link, this.levelOf(by), by, !this.isOnlyTentative(by));
      }
    }
  }

  /** Shared units that were asked for before this list came in have gained parents. */
  private expandUpward({ kind, unit }: Origin): void {
    const { graph } = this;
    for (const stage of graph.stages) {
      if (stage.awaitsLists.length === 0 || stage.of === kind || !isAtOrBelow(stage.of, kind)) continue;
      const upward = stage.links.filter(({ to }) =>
        stage.of.meetings(to.of).some((one) => mayGainAbove(stage.of, one)),
      );
      for (const unitTask of graph.related(kind, unit, stage.of).map((below) => graph.unitTask(stage, below))) {
        const level = this.levelOf(unitTask);
        for (const link of level === Level.none ? [] : upward) {
          const gained = isAtOrBelow(kind, link.to.of)
            ? graph.related(kind, unit, link.to.of)
            : graph.awaited(link, graph.unitOf(unitTask), this.askingForLists(level, unitTask));
          for (const other of gained)
            this.needDependency(graph.unitTask(link.to, other), link, level, unitTask, this.willRun(unitTask));
        }
      }
    }
  }

  private pullGoals(origin: Origin): void {
    const { graph } = this;
    const pullGoal = (goal: Goal, level: Level): void => {
      const { stage, replicas, isNamed, isForUnread } = goal;
      if (!isAtOrBelow(stage.of, origin.kind)) return;
      const isOwed = isTarget(stage);
      const visit = (unit: number): void => {
        const unitTask = graph.unitTask(stage, unit);
        if (isForUnread && isRead(graph, stage, unit)) return;
        if (!isNamed && needsBackfill(this.identities, unitTask)) return;
        const asked = this.isWanted(unitTask) ? this.partial.get(unitTask) : new Set<number>();
        if (replicas && asked) this.partial.set(unitTask, new Set([...asked, ...replicas]));
        else if (level === Level.wanted && this.partial.size > 0) this.partial.delete(unitTask);
        this.needTarget(unitTask, isOwed ? productsOwed(this.identities, unitTask) : [], level);
      };
      for (const unit of unitsOfGoal(graph, goal, origin, this.askingForLists(level, NOBODY))) visit(unit);
    };
    for (const goal of this.selection ?? this.targets) pullGoal(goal, Level.wanted);
    if (this.selection) for (const goal of this.targets) pullGoal(goal, Level.held);
  }

  private needTarget(unitTask: UnitTask, products: readonly number[], level: Level): void {
    this.need(unitTask, level, NOBODY);
    // What it left for the user has gone, or was cleared by an attempt under an edit that was then undone.
    if (!this.identities.allInPlace(unitTask, products) && this.hasLost(unitTask, products))
      this.needAgain(unitTask, products, level, NOBODY);
  }

  /** Also of a unit task that is half-done, whose finished replicas may have lost their products. */
  private hasLost(unitTask: UnitTask, products: readonly number[]): boolean {
    const isGone = (replica: number): boolean =>
      products.some((product) => !this.identities.isInPlace(unitTask, replica, product));
    return this.finishedReplicas(unitTask).some(isGone);
  }

  private finishedReplicas(unitTask: UnitTask): number[] {
    const { identities } = this;
    return range(identities.widthOf(unitTask)).filter((replica) => identities.isInstanceCurrent(unitTask, replica));
  }

  private need(unitTask: UnitTask, level: Level, by: UnitTask): void {
    if (this.levels.get(unitTask) < level && !this.identities.isSettled(unitTask)) this.raise(unitTask, level, by);
  }

  private needAgain(unitTask: UnitTask, products: readonly number[], level: Level, by: UnitTask): void {
    const wasOnlyTentative = this.isOutstanding(unitTask) && !this.restores.has(unitTask);
    const restore = getOrCreate(this.restores, unitTask, () => new Set<number>());
    for (const product of products) restore.add(product);
    if (this.levels.get(unitTask) < level) this.raise(unitTask, level, by);
    else if (wasOnlyTentative) this.unexpanded.push(unitTask);
  }

  private raise(unitTask: UnitTask, level: Level, by: UnitTask): void {
    this.levels.set(unitTask, level);
    this.askedStages.add(this.graph.stageOf(unitTask));
    this.askers.set(unitTask, by);
    this.unexpanded.push(unitTask);
    if (level === Level.wanted) this.onWanted(unitTask, by);
  }

  private drain(): void {
    for (let unitTask = this.unexpanded.pop(); unitTask !== undefined; unitTask = this.unexpanded.pop())
      this.expand(unitTask);
  }

  private levelOf(unitTask: UnitTask): Level {
    return this.levels.get(unitTask) as Level;
  }

  private expand(unitTask: UnitTask): void {
    const { graph } = this;
    const level = this.levelOf(unitTask);
    const unit = graph.unitOf(unitTask);
    const willRun = this.willRun(unitTask);
    for (const link of graph.stageOf(unitTask).links) {
      const { from, to, toAll } = link;
      if (from.of === to.of && !toAll) this.needDependency(graph.unitTask(to, unit), link, level, unitTask, willRun);
      else {
        for (const other of graph.awaited(link, unit, this.askingForLists(level, unitTask)))
          this.needDependency(graph.unitTask(to, other), link, level, unitTask, willRun);
      }
    }
  }

  private needDependency(dependency: UnitTask, link: Link, level: Level, by: UnitTask, willRun: boolean): void {
    if (level === Level.wanted && this.partial.size > 0) this.partial.delete(dependency);
    this.need(dependency, level, by);
    if (!willRun) return;
    if (link.to.service) {
      if (!this.serving.has(dependency)) this.needAgain(dependency, [], level, by);
    } else if (link.reads.length > 0 && link.to.rows(0).has(this.graph.unitOf(dependency), Flag.known)) {
      if (this.hasLost(dependency, link.reads)) this.needAgain(dependency, link.reads, level, by);
      if (level === Level.wanted && this.finishedReplicas(dependency).length > 0) this.onRead(dependency, link);
    }
  }

  /** Lets a search follow the lists that are up to date, and asks for the others. */
  private askingForLists(level: Level, by: UnitTask): IsListIn {
    return ({ lister }, parent) => {
      if (!lister) return true;
      const unitTask = this.graph.unitTask(lister, parent);
      this.need(unitTask, level, by);
      return this.identities.isSettled(unitTask);
    };
  }
}

function hasTwoWaysUp({ above }: Kind): boolean {
  return above.some((kind) => kind.hasTwoWaysUp);
}
