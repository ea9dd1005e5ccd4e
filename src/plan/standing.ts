import { Cells } from '../common/cells.ts';
import { getOrCreate } from '../common/collections.ts';
import { addDigests, fold, foldText } from '../common/digest.ts';
import { Flag } from '../journal/ledger.ts';
import type { Facts } from '../journal/outline.ts';
import type { Basis, Cut, Waiver } from '../journal/records.ts';
import type { Graph, Node } from './graph.ts';
import { labelsOf, revisionOf } from './named-files.ts';
import { type Kind, type Link, type Stage, suffixOf } from './stages.ts';

/** Whether both stand on the same instances, whatever has become of their units' columns. */
export function haveSameUpstream(a: Basis, b: Basis): boolean {
  return a.upstream === b.upstream || (a.bareUpstream ?? a.upstream) === (b.bareUpstream ?? b.upstream);
}

/**
 * Each node's identity, and whether the journal holds a success under it.
 *
 * An identity is *tentative* while something it rests on may still change in this run: a list that is to be made,
 * inputs not yet read, or which dependencies of an `allow_failed` task will succeed.
 */
export class Standing {
  private readonly identities = new Cells();
  private readonly tentative = new Cells();
  private readonly openLists = new Map<Kind, boolean>();
  private isWorked = false;
  /** Instances that have succeeded in their group's present stay on a host, and so still have what they left there. */
  private readonly onHost = new Map<Node, Set<number>>();

  constructor(readonly graph: Graph) {}

  identityOf(node: Node): number {
    return this.identities.get(node) || this.work(node);
  }

  /** In this order no identity has to recurse far, however deep the graph. */
  workAll(): void {
    if (this.isWorked) return;
    const { graph } = this;
    for (const stage of graph.stages)
      for (const unit of graph.active(stage.of)) this.identityOf(graph.node(stage, unit));
    this.isWorked = true;
  }

  /** What one replica's success is recorded under. */
  instanceIdentity(node: Node, replica: number): number {
    return this.identityOf(node) + (this.graph.stageOf(node).replicas?.salts?.[replica] ?? 0);
  }

  /** The waiver that goes with the instance's identity, if there is one. */
  waiverOf(node: Node, replica: number): Waiver | undefined {
    const stage = this.graph.stageOf(node);
    const waiver = stage.ledger.waivers.get(this.graph.unitOf(node))?.[suffixOf(stage, replica) ?? ''];
    return waiver && waiver.identity === this.instanceIdentity(node, replica) ? waiver : undefined;
  }

  isTentative(node: Node): boolean {
    this.identityOf(node);
    return this.tentative.get(node) !== 0;
  }

  /** Works the identity out for good, once the node's dependencies have ended. */
  settle(node: Node, counts?: (dependency: Node, link: Link) => boolean): void {
    this.identities.set(node, this.aliased(node, this.ownIdentity(node, this.upstreamOf(node, counts))));
    this.tentative.set(node, 0);
  }

  /** Call after a generation, an alias or a list has changed under identities that were not tentative. */
  forget(): void {
    this.isWorked = false;
    this.identities.clear();
    this.openLists.clear();
  }

  /** The cut that goes with the node's identity, if there is one. */
  cutOf(node: Node): Cut | undefined {
    const cut = this.graph.stageOf(node).ledger.cuts.get(this.graph.unitOf(node));
    return cut?.identity === this.identityOf(node) ? cut : undefined;
  }

  /** How many replicas the node has. A split that is not yet cut counts as its `count`. */
  widthOf(node: Node): number {
    const { replicas } = this.graph.stageOf(node);
    if (!replicas) return 1;
    const cut = replicas.split ? this.cutOf(node) : undefined;
    return cut ? Math.min(cut.count, cut.total) : replicas.suffixes.length;
  }

  isInstanceCurrent(node: Node, replica: number): boolean {
    const { rows, replicas } = this.graph.stageOf(node);
    const recorded = rows(replica).identity.get(this.graph.unitOf(node));
    return (
      recorded !== 0 &&
      recorded === this.instanceIdentity(node, replica) &&
      (!replicas?.split || this.cutOf(node) !== undefined)
    );
  }

  isCurrent(node: Node): boolean {
    for (let replica = this.widthOf(node) - 1; replica >= 0; replica--) {
      if (!this.isInstanceCurrent(node, replica)) return false;
    }
    return true;
  }

  /** Current, and sure to stay so. */
  isSettled(node: Node): boolean {
    return this.isCurrent(node) && !this.isTentative(node);
  }

  /** Whether the journal takes this product of a past success to be in place. */
  isInPlace(node: Node, replica: number, product: number): boolean {
    const stage = this.graph.stageOf(node);
    const { name, life } = stage.products[product]!;
    if (life === 'local') return this.onHost.get(node)?.has(replica) === true;
    const rows = stage.rows(replica);
    const unit = this.graph.unitOf(node);
    if (rows.gone(name).get(unit) !== 0) return false;
    return life === 'final' || life === 'persistent' || !rows.has(unit, Flag.cleared);
  }

  arriveOnHost(node: Node, replica: number): void {
    getOrCreate(this.onHost, node, () => new Set()).add(replica);
  }

  leaveHost(node: Node): void {
    this.onHost.delete(node);
  }

  allInPlace(node: Node, products: readonly number[]): boolean {
    for (let replica = products.length > 0 ? this.widthOf(node) - 1 : -1; replica >= 0; replica--) {
      for (const product of products) if (!this.isInPlace(node, replica, product)) return false;
    }
    return true;
  }

  /** Whether a dependency has succeeded and still has what the link reads. */
  delivers(dependency: Node, link: Link): boolean {
    return this.isCurrent(dependency) && this.allInPlace(dependency, link.reads);
  }

  /** Changes whenever a product that the node reads is made again. */
  readingOf(node: Node): number {
    let reading = 0;
    this.graph.forEachDependency(node, (dependency, { to, reads }) => {
      for (let replica = reads.length > 0 ? this.widthOf(dependency) - 1 : -1; replica >= 0; replica--) {
        reading = addDigests(reading, fold(1, to.rows(replica).successAt.get(this.graph.unitOf(dependency))));
      }
    });
    return reading;
  }

  basisOf(node: Node): Basis {
    const generation = this.generationOf(node);
    const unit = this.unitFactsOf(node);
    const { definition, of } = this.graph.stageOf(node);
    const upstream = this.upstreamOf(node);
    const { revision, edited } = revisionOf(this.graph, node);
    const bare = of.parent ? upstream : this.upstreamOf(node, undefined, true);
    return {
      definition,
      upstream,
      bareUpstream: bare === upstream ? undefined : bare,
      generation: generation || undefined,
      unit,
      revision: revision || undefined,
      edited: edited.length > 0 ? labelsOf(edited) : undefined,
    };
  }

  generationOf(node: Node): number {
    const { generations } = this.graph.stageOf(node).ledger;
    return generations.size > 0 ? (generations.get(this.graph.unitOf(node))?.generation ?? 0) : 0;
  }

  /** The identity as the recipe gives it, before any alias. */
  plainIdentityOf(node: Node): number {
    return this.ownIdentity(node, this.upstreamOf(node));
  }

  /** An identity that needs no lists and no upstream record: what a product made elsewhere can be tied to. */
  lineageIdentityOf(node: Node): number {
    return this.ownIdentity(node, this.graph.stageOf(node).lineage);
  }

  isTiedByLineage(node: Node): boolean {
    const alias = this.graph.stageOf(node).ledger.aliases.get(this.graph.unitOf(node));
    return alias?.byLineage === true && alias.from === this.lineageIdentityOf(node);
  }

  /** Works the identity out anew. Those of its dependents that are already known are left as they were. */
  work(node: Node): number {
    const stage = this.graph.stageOf(node);
    this.tentative.set(node, 0);
    const plain = this.plainIdentityOf(node);
    const identity = this.aliased(node, plain);
    this.identities.set(node, identity);
    this.tentative.set(
      node,
      stage.mayBeTentative && !this.isTiedByLineage(node) && this.mayChange(node, stage) ? 1 : 0,
    );
    return identity;
  }

  private mayChange(node: Node, stage: Stage): boolean {
    if (stage.unitInputs && !stage.ledger.inputs.has(this.graph.unitOf(node))) return true;
    if (stage.awaitsLists.some((kind) => this.hasOpenLists(kind))) return true;
    let may = stage.allowFailed && !this.isCurrent(node);
    this.graph.forEachDependency(node, (dependency, { to, orderOnly }) => {
      if (may || orderOnly) return;
      const mustBeCurrent = stage.allowFailed || to.lists.length > 0;
      may = mustBeCurrent ? !this.isSettled(dependency) : this.isTentative(dependency);
    });
    return may;
  }

  private hasOpenLists(kind: Kind): boolean {
    if (!this.openLists.has(kind)) {
      const isOpen = (parent: number): boolean => !this.isSettled(this.graph.node(kind.lister!, parent));
      this.openLists.set(kind, this.graph.active(kind.parent!).some(isOpen));
    }
    return this.openLists.get(kind)!;
  }

  private aliased(node: Node, identity: number): number {
    const { aliases } = this.graph.stageOf(node).ledger;
    const alias = aliases.size > 0 ? aliases.get(this.graph.unitOf(node)) : undefined;
    return alias && (alias.from === identity || this.isTiedByLineage(node)) ? alias.to : identity;
  }

  private ownIdentity(node: Node, upstream: number): number {
    const stage = this.graph.stageOf(node);
    const { idDigests, units } = stage.of;
    const unit = this.graph.unitOf(node);
    if (idDigests.get(unit) === 0) idDigests.set(unit, foldText(1, units.ids[unit]!));
    let identity = fold(stage.definition, idDigests.get(unit));
    for (const field of stage.unitFields) identity = foldText(identity, units.fieldOf(unit, field) ?? '');
    if (stage.unitInputs) identity = foldText(identity, JSON.stringify(stage.ledger.inputs.get(unit) ?? {}));
    const isEdited = this.graph.state.named.edits.size > 0;
    const revision = isEdited ? revisionOf(this.graph, node).revision : stage.ledger.revisions.get(unit);
    if (revision !== 0) identity = fold(identity, revision);
    const generation = this.generationOf(node);
    return fold(generation > 0 ? fold(identity, generation) : identity, upstream);
  }

  private unitFactsOf(node: Node): Facts | undefined {
    const { of, unitFields, unitInputs, ledger } = this.graph.stageOf(node);
    if (unitFields.length === 0 && !unitInputs) return undefined;
    const unit = this.graph.unitOf(node);
    const fields = unitFields.map((field) => [`unit.${field}`, of.units.fieldOf(unit, field) ?? '']);
    return { ...Object.fromEntries(fields), ...(unitInputs && ledger.inputs.get(unit)) };
  }

  /** A task without a unit finds the name and columns of each dependency's unit in its upstream file. */
  private withListing(digest: number, dependency: Node): number {
    const { units } = this.graph.stageOf(dependency).of;
    const unit = this.graph.unitOf(dependency);
    const isOnlyId = !units.columnsOf(unit) && units.nameOf(unit) === units.idOf(unit);
    return isOnlyId ? digest : foldText(digest, units.fieldOf(unit, '*')!);
  }

  private upstreamOf(node: Node, counts?: (dependency: Node, link: Link) => boolean, isBare = false): number {
    const { graph } = this;
    const stage = graph.stageOf(node);
    let upstream = 0;
    this.graph.forEachDependency(node, (dependency, link) => {
      if (link.orderOnly || (stage.allowFailed && !(counts ? counts(dependency, link) : this.isCurrent(dependency))))
        return;
      const digest = fold(this.identityOf(dependency), link.to.replicaDigest);
      upstream = addDigests(upstream, stage.of.parent || isBare ? digest : this.withListing(digest, dependency));
    });
    for (const name in stage.unitSets) {
      const kind = graph.kindNamed(name)!;
      for (const unit of graph.related(stage.of, graph.unitOf(node), kind)) {
        const texts = stage.unitSets[name]!.map((field) => kind.units.fieldOf(unit, field) ?? '');
        upstream = addDigests(upstream, texts.reduce(foldText, foldText(foldText(1, name), kind.units.ids[unit]!)));
      }
    }
    return upstream;
  }
}
