import { Cells } from '../common/cells.ts';
import { getOrCreate, range } from '../common/collections.ts';
import { Flag } from '../journal/ledger.ts';
import { abandonedUnits, checkedProductsOf, type Goal, lastStagesOf, needsBackfill, targetsOf } from './goals.ts';
import type { Graph, Node } from './graph.ts';
import { isAtOrBelow, type Kind, type Link } from './stages.ts';
import type { Standing } from './standing.ts';

/** `held` work is not for this run, but what it will read must not be reclaimed. */
const Level = { none: 0, held: 1, wanted: 2 } as const;
type Level = (typeof Level)[keyof typeof Level];

/** Stands for the goals where a node that asks for another is expected. */
export const NOBODY: Node = 0;

/** A unit whose list has just come in. */
interface Origin {
  readonly kind: Kind;
  readonly unit: number;
}

/** What must run, pulled from the goals. It grows as lists arrive and as products turn out to be gone. */
export class Demand {
  /** Told of each node as it becomes wanted, and of the node that wants it. */
  onWanted: (node: Node, by: Node) => void = () => {};
  /** Told of each finished node whose products a wanted node is going to read. */
  onRead: (node: Node, link: Link) => void = () => {};
  /** Services that have passed their readiness probes in this run. */
  readonly serving = new Set<Node>();
  readonly graph: Graph;
  private readonly targets: readonly Goal[];
  private readonly levels = new Cells();
  /** Current nodes that must run all the same, and the products to bring back; none for a service. */
  private readonly restores = new Map<Node, Set<number>>();
  private readonly askers = new Cells();
  /** Nodes of which only some replicas were asked for, and that nothing else needs. */
  private readonly partial = new Map<Node, Set<number>>();
  private readonly unexpanded: Node[] = [];

  /** Without `selection`, every target is a goal. */
  constructor(
    readonly standing: Standing,
    private readonly selection?: readonly Goal[],
  ) {
    this.graph = standing.graph;
    this.targets = targetsOf(this.graph);
  }

  pull(): void {
    const { graph } = this;
    this.standing.workAll();
    this.pullGoals({ kind: graph.whole, unit: 0 });
    for (const kind of graph.whole.children) {
      const last = lastStagesOf(kind);
      for (const unit of abandonedUnits(graph, kind)) {
        for (const stage of last) this.need(graph.node(stage, unit), Level.held, NOBODY);
      }
    }
    this.drain();
  }

  isWanted(node: Node): boolean {
    return this.levels.get(node) === Level.wanted;
  }

  /** Whether the node is still to run, in this run or a later one. */
  isOutstanding(node: Node): boolean {
    return this.levels.get(node) !== Level.none;
  }

  isRestore(node: Node): boolean {
    return this.restores.has(node);
  }

  /** The node that first asked for this one. */
  askerOf(node: Node): Node {
    return this.askers.get(node);
  }

  /** Wanted only to learn whether its tentative identity holds. */
  isOnlyDoubted(node: Node): boolean {
    return !this.restores.has(node) && this.standing.isCurrent(node);
  }

  /** On active units; each after those that it depends on. */
  outstanding(): Node[] {
    const { graph } = this;
    const nodes: Node[] = [];
    for (const stage of graph.stages) {
      for (const node of graph.nodesOf(stage)) if (this.isOutstanding(node)) nodes.push(node);
    }
    return nodes;
  }

  /** The replicas that a wanted node has yet to run. */
  replicasToRun(node: Node): number[] {
    const { standing } = this;
    const restore = this.restores.get(node);
    const asked = this.partial.get(node);
    const all = asked ? [...asked].sort((a, b) => a - b) : range(standing.widthOf(node));
    if (restore && this.graph.stageOf(node).service) return all;
    return all.filter(
      (replica) =>
        !standing.isInstanceCurrent(node, replica) ||
        [...(restore ?? [])].some((product) => !standing.isInPlace(node, replica, product)),
    );
  }

  /** A split that has chunks to run starts over unless its cut was made for this `count`, of what it now reads. */
  needsCut(node: Node): boolean {
    const { replicas } = this.graph.stageOf(node);
    if (!replicas?.split) return false;
    const cut = this.standing.cutOf(node);
    return cut?.count !== replicas.suffixes.length || cut.reading !== this.standing.readingOf(node);
  }

  /** Asks again for all that the node needs, since some of it may have gone. */
  reconsider(node: Node): void {
    this.unexpanded.push(node);
    this.drain();
  }

  /** A product that a wanted node reads has turned out to be gone. */
  restore(node: Node, products: readonly number[]): void {
    this.needAgain(node, products, Level.wanted, NOBODY);
    this.drain();
  }

  /** The node is current and has its products. If it lists units, the work on them is pulled. */
  satisfy(node: Node): void {
    const { graph } = this;
    const stage = graph.stageOf(node);
    this.levels.set(node, this.partial.delete(node) && !this.standing.isCurrent(node) ? Level.held : Level.none);
    this.restores.delete(node);
    if (stage.lists.length === 0) return;
    const origin = { kind: stage.of, unit: graph.unitOf(node) };
    for (const kind of stage.of.line) {
      for (const unit of graph.everRelated(origin.kind, origin.unit, kind)) {
        for (const waiting of kind.stages.map((other) => graph.node(other, unit))) {
          if (this.isOutstanding(waiting)) this.expand(waiting, origin);
        }
      }
    }
    this.expandUpward(origin);
    this.pullGoals(origin);
    this.drain();
  }

  /** Shared units that were asked for before this list came in have gained parents. */
  private expandUpward({ kind, unit }: Origin): void {
    const { graph } = this;
    for (const stage of graph.stages) {
      if (stage.awaitsLists.length === 0 || stage.of === kind || !isAtOrBelow(stage.of, kind)) continue;
      const upward = stage.links.filter(({ to }) => to.of.parent && !isAtOrBelow(to.of, stage.of));
      for (const node of graph.related(kind, unit, stage.of).map((below) => graph.node(stage, below))) {
        const level = this.levels.get(node) as Level;
        for (const link of level === Level.none ? [] : upward) {
          const [from, at] = isAtOrBelow(kind, link.to.of) ? [kind, unit] : [stage.of, graph.unitOf(node)];
          for (const above of graph.related(from, at, link.to.of))
            this.needDependency(graph.node(link.to, above), link, level, node, !this.isOnlyDoubted(node));
        }
      }
    }
  }

  private pullGoals(origin: Origin): void {
    const { graph } = this;
    const pullGoal = ({ stage, within, replicas, isNamed }: Goal, level: Level): void => {
      if (!isAtOrBelow(stage.of, origin.kind)) return;
      const passes = (kind: Kind, unit: number): boolean =>
        kind !== within?.kind || within.matches(kind.units.ids[unit]!);
      const isAbove = within && isAtOrBelow(origin.kind, within.kind);
      if (isAbove && !graph.related(origin.kind, origin.unit, within.kind).some((unit) => passes(within.kind, unit)))
        return;
      const visit = (unit: number): void => {
        const node = graph.node(stage, unit);
        if (!isNamed && needsBackfill(this.standing, node)) return;
        const asked = this.isWanted(node) ? this.partial.get(node) : new Set<number>();
        if (replicas && asked) this.partial.set(node, new Set([...asked, ...replicas]));
        else if (level === Level.wanted && this.partial.size > 0) this.partial.delete(node);
        this.needTarget(node, level);
      };
      this.descend(origin, stage.of, level, NOBODY, visit, passes);
    };
    for (const goal of this.selection ?? this.targets) pullGoal(goal, Level.wanted);
    if (this.selection) for (const goal of this.targets) pullGoal(goal, Level.held);
  }

  private needTarget(node: Node, level: Level): void {
    const { standing } = this;
    this.need(node, level, NOBODY);
    // What it left for the user has gone, or was cleared by an attempt under an edit that was then undone.
    const products = checkedProductsOf(this.graph.stageOf(node));
    if (!standing.allInPlace(node, products) && standing.isCurrent(node)) this.needAgain(node, products, level, NOBODY);
  }

  private need(node: Node, level: Level, by: Node): void {
    if (this.levels.get(node) < level && !this.standing.isSettled(node)) this.raise(node, level, by);
  }

  private needAgain(node: Node, products: readonly number[], level: Level, by: Node): void {
    const wasOnlyDoubted = this.isOutstanding(node) && !this.restores.has(node);
    const restore = getOrCreate(this.restores, node, () => new Set<number>());
    for (const product of products) restore.add(product);
    if (this.levels.get(node) < level) this.raise(node, level, by);
    else if (wasOnlyDoubted) this.unexpanded.push(node);
  }

  private raise(node: Node, level: Level, by: Node): void {
    this.levels.set(node, level);
    this.askers.set(node, by);
    this.unexpanded.push(node);
    if (level === Level.wanted) this.onWanted(node, by);
  }

  private drain(): void {
    for (let node = this.unexpanded.pop(); node !== undefined; node = this.unexpanded.pop()) this.expand(node);
  }

  /** With `origin`, only what its list adds. */
  private expand(node: Node, origin?: Origin): void {
    const { graph } = this;
    const { of, links } = graph.stageOf(node);
    const level = this.levels.get(node) as Level;
    const unit = graph.unitOf(node);
    const willRun = !this.isOnlyDoubted(node);
    for (const link of links) {
      const visit = (other: number): void =>
        this.needDependency(graph.node(link.to, other), link, level, node, willRun);
      if (isAtOrBelow(link.to.of, origin?.kind ?? of))
        this.descend(origin ?? { kind: of, unit }, link.to.of, level, node, visit);
      else if (!origin) for (const other of graph.related(of, unit, link.to.of)) visit(other);
    }
  }

  private needDependency(dependency: Node, link: Link, level: Level, by: Node, willRun: boolean): void {
    const { standing } = this;
    if (level === Level.wanted && this.partial.size > 0) this.partial.delete(dependency);
    this.need(dependency, level, by);
    if (!willRun) return;
    if (link.to.service) {
      if (!this.serving.has(dependency)) this.needAgain(dependency, [], level, by);
    } else if (link.reads.length > 0 && link.to.rows(0).has(this.graph.unitOf(dependency), Flag.known)) {
      // Also for a node that is half-done, whose finished replicas may have lost their products.
      const finished = range(standing.widthOf(dependency)).filter((replica) =>
        standing.isInstanceCurrent(dependency, replica),
      );
      const isGone = (replica: number): boolean =>
        link.reads.some((product) => !standing.isInPlace(dependency, replica, product));
      if (finished.some(isGone)) this.needAgain(dependency, link.reads, level, by);
      if (finished.length > 0 && level === Level.wanted) this.onRead(dependency, link);
    }
  }

  /** Visits the units of `to` under `from`, through lists that are up to date, and asks for the others. */
  private descend(
    from: Origin,
    to: Kind,
    level: Level,
    by: Node,
    visit: (unit: number) => void,
    passes?: (kind: Kind, unit: number) => boolean,
  ): void {
    if (from.kind === to) {
      visit(from.unit);
      return;
    }
    const kind = to.line[from.kind.line.length]!;
    if (kind.lister) {
      const lister = this.graph.node(kind.lister, from.unit);
      this.need(lister, level, by);
      if (!this.standing.isSettled(lister)) return;
    }
    for (const unit of this.graph.children(kind, from.unit)) {
      if (!passes || passes(kind, unit)) this.descend({ kind, unit }, to, level, by, visit, passes);
    }
  }
}
