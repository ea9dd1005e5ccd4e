import { Cells } from '../common/cells.ts';
import { getOrCreate, sum } from '../common/collections.ts';
import { addDigests, fold, foldText } from '../common/digest.ts';
import { Decision, Flag } from '../journal/ledger.ts';
import type { Facts } from '../journal/outline.ts';
import type { Basis, Cut, Waiver } from '../journal/records.ts';
import { LIFE } from '../products/lives.ts';
import type { Graph, UnitTask } from './graph.ts';
import type { Kind, ListedKind } from './kinds.ts';
import { editLabelsOf, revisionOf } from './named-files.ts';
import { type Link, replicaCount, type Stage, suffixOf, widthOfCut } from './stages.ts';

const WHEN_GAVE: Readonly<Record<number, Basis['when']>> = { [Decision.skips]: 'false', [Decision.fails]: 'error' };

/** Whether both stand on the same instances, whatever has become of their units' columns. */
export function haveSameUpstream(a: Basis, b: Basis): boolean {
  return a.upstream === b.upstream || (a.bareUpstream ?? a.upstream) === (b.bareUpstream ?? b.upstream);
}

/**
 * Each unit task's identity, and whether the journal holds a success under it.
 *
 * An identity is *tentative* while something it rests on may still change in this run: a list that is to be made,
 * inputs not yet read, which dependencies of an `allow_failed` task will succeed, the results that its `when` reads, or
 * whether a dependency with `early_cutoff` will make the same again.
 */
export class Identities {
  private readonly identities = new Cells();
  private readonly tentative = new Cells();
  private readonly openLists = new Map<Kind, boolean>();
  private isWorked = false;
  /** Instances that have succeeded in their group's present run on a host, and so still have what they left there. */
  private readonly onHost = new Map<UnitTask, Set<number>>();

  private readonly decisions = new Cells();

  /** `runs` evaluates a `when`, and gives nothing if it cannot. Without it, each stays as the journal last saw it. */
  constructor(
    readonly graph: Graph,
    private readonly runs?: (unitTask: UnitTask) => boolean | undefined,
  ) {}

  identityOf(unitTask: UnitTask): number {
    return this.identities.get(unitTask) || this.work(unitTask);
  }

  /** In this order no identity has to recurse far, however deep the graph. */
  workAll(): void {
    if (this.isWorked) return;
    const { graph } = this;
    for (const stage of graph.stages) for (const unitTask of graph.unitTasksOf(stage)) this.identityOf(unitTask);
    this.isWorked = true;
  }

  /** What one replica's success is recorded under. */
  instanceIdentity(unitTask: UnitTask, replica: number): number {
    return this.identityOf(unitTask) + (this.graph.stageOf(unitTask).replicas?.salts?.[replica] ?? 0);
  }

  /** The waiver that goes with the instance's identity, if there is one. */
  waiverOf(unitTask: UnitTask, replica: number): Waiver | undefined {
    const stage = this.graph.stageOf(unitTask);
    const waiver = stage.ledger.waivers.get(this.graph.unitOf(unitTask))?.[suffixOf(stage, replica) ?? ''];
    return waiver && waiver.identity === this.instanceIdentity(unitTask, replica) ? waiver : undefined;
  }

  isTentative(unitTask: UnitTask): boolean {
    this.identityOf(unitTask);
    return this.tentative.get(unitTask) !== 0;
  }

  /** Whether its `when` is false, or its split has nothing to divide. While it is tentative, that is a guess. */
  skips(unitTask: UnitTask): boolean {
    const { when, replicas } = this.graph.stageOf(unitTask);
    // A guess is only looked at again if the identity is marked as tentative when the guess is made.
    if (when?.isLate) this.identityOf(unitTask);
    if (when && this.decisionOf(unitTask) === Decision.skips) return true;
    return replicas?.split === true && this.cutOf(unitTask)?.total === 0;
  }

  /** Whether its own inputs have yet to be read. One that is skipped whatever they hold need not have any. */
  awaitsInputs(unitTask: UnitTask): boolean {
    const { unitInputs, ledger, when } = this.graph.stageOf(unitTask);
    if (!unitInputs || ledger.inputs.has(this.graph.unitOf(unitTask))) return false;
    return !when || when.isLate || this.decisionOf(unitTask) !== Decision.skips;
  }

  /** Works the identity out for good, once the unit task's dependencies have ended. */
  settle(unitTask: UnitTask, counts?: (dependency: UnitTask, link: Link) => boolean): void {
    if (this.graph.stageOf(unitTask).when?.isLate) this.decide(unitTask, true);
    this.identities.set(
      unitTask,
      this.aliased(unitTask, this.ownIdentity(unitTask, this.upstreamOf(unitTask, counts))),
    );
    this.tentative.set(unitTask, 0);
  }

  /** For `accept`, which has worked the identity out itself. It holds until `forget`. */
  assume(unitTask: UnitTask, identity: number): void {
    this.identities.set(unitTask, identity);
  }

  /** Call after a generation, an alias or a list has changed under identities that were not tentative. */
  forget(): void {
    this.isWorked = false;
    this.identities.clear();
    this.decisions.clear();
    this.openLists.clear();
  }

  /** The cut that goes with the unit task's identity, if there is one. */
  cutOf(unitTask: UnitTask): Cut | undefined {
    const cut = this.graph.stageOf(unitTask).ledger.cuts.get(this.graph.unitOf(unitTask));
    return cut?.identity === this.identityOf(unitTask) ? cut : undefined;
  }

  /** How many replicas the unit task has. A split that is not yet cut counts as its `count`. */
  widthOf(unitTask: UnitTask): number {
    const { replicas } = this.graph.stageOf(unitTask);
    if (!replicas) return 1;
    const cut = replicas.split ? this.cutOf(unitTask) : undefined;
    return cut ? widthOfCut(cut) : replicas.suffixes.length;
  }

  /** The number of its instances on active units. */
  sizeOf(stage: Stage): number {
    const unitTasks = this.graph.unitTasksOf(stage);
    if (!stage.replicas?.split) return unitTasks.length * replicaCount(stage);
    return sum(unitTasks.map((unitTask) => this.widthOf(unitTask)));
  }

  isInstanceCurrent(unitTask: UnitTask, replica: number): boolean {
    const { rows, replicas } = this.graph.stageOf(unitTask);
    const recorded = rows(replica).identity.get(this.graph.unitOf(unitTask));
    return (
      recorded !== 0 &&
      recorded === this.instanceIdentity(unitTask, replica) &&
      (!replicas?.split || this.cutOf(unitTask) !== undefined)
    );
  }

  isCurrent(unitTask: UnitTask): boolean {
    for (let replica = this.widthOf(unitTask) - 1; replica >= 0; replica--) {
      if (!this.isInstanceCurrent(unitTask, replica)) return false;
    }
    return true;
  }

  /** Current, and sure to stay so. */
  isSettled(unitTask: UnitTask): boolean {
    return this.isCurrent(unitTask) && !this.isTentative(unitTask);
  }

  /** Whether the journal takes this product of a past success to be in place. */
  isInPlace(unitTask: UnitTask, replica: number, product: number): boolean {
    const stage = this.graph.stageOf(unitTask);
    const { name, life } = stage.products[product]!;
    const { isOnHost, isSetAside } = LIFE[life];
    const rows = stage.rows(replica);
    const unit = this.graph.unitOf(unitTask);
    if (isOnHost) return this.onHost.get(unitTask)?.has(replica) === true || rows.lacks(unit, name);
    if (rows.gone(name).get(unit) !== 0) return false;
    // A later attempt has cleared it, or may have written into it if it is persistent.
    return isSetAside || !rows.has(unit, Flag.cleared);
  }

  arriveOnHost(unitTask: UnitTask, replica: number): void {
    getOrCreate(this.onHost, unitTask, () => new Set()).add(replica);
  }

  leaveHost(unitTask: UnitTask): void {
    this.onHost.delete(unitTask);
  }

  allInPlace(unitTask: UnitTask, products: readonly number[]): boolean {
    for (let replica = products.length > 0 ? this.widthOf(unitTask) - 1 : -1; replica >= 0; replica--) {
      for (const product of products) if (!this.isInPlace(unitTask, replica, product)) return false;
    }
    return true;
  }

  /** Whether a dependency has succeeded and still has what the link reads. */
  delivers(dependency: UnitTask, link: Link): boolean {
    return this.isCurrent(dependency) && this.allInPlace(dependency, link.reads);
  }

  /** Changes whenever a product that the unit task reads is made again. */
  readingOf(unitTask: UnitTask): number {
    let reading = 0;
    this.graph.forEachDependency(unitTask, (dependency, { to, reads }) => {
      for (let replica = reads.length > 0 ? this.widthOf(dependency) - 1 : -1; replica >= 0; replica--) {
        reading = addDigests(reading, fold(1, to.rows(replica).successAt.get(this.graph.unitOf(dependency))));
      }
    });
    return reading;
  }

  basisOf(unitTask: UnitTask): Basis {
    const generation = this.generationOf(unitTask);
    const unit = this.unitFactsOf(unitTask);
    const { definition, of, when } = this.graph.stageOf(unitTask);
    const upstream = this.upstreamOf(unitTask);
    const { revision, edited } = revisionOf(this.graph, unitTask);
    const bare = of.parent ? upstream : this.upstreamOf(unitTask, undefined, true);
    return {
      definition,
      upstream,
      bareUpstream: bare === upstream ? undefined : bare,
      generation: generation || undefined,
      unit,
      when: WHEN_GAVE[when ? this.decisionOf(unitTask) : Decision.runs],
      revision: revision || undefined,
      edited: edited.length > 0 ? editLabelsOf(edited) : undefined,
    };
  }

  generationOf(unitTask: UnitTask): number {
    const { generations } = this.graph.stageOf(unitTask).ledger;
    return generations.size > 0 ? (generations.get(this.graph.unitOf(unitTask))?.generation ?? 0) : 0;
  }

  /** The identity as the recipe gives it, before any alias. */
  plainIdentityOf(unitTask: UnitTask): number {
    return this.ownIdentity(unitTask, this.upstreamOf(unitTask));
  }

  /** An identity that needs no lists and no upstream record: what a product made elsewhere can be tied to. */
  lineageIdentityOf(unitTask: UnitTask): number {
    return this.ownIdentity(unitTask, this.graph.stageOf(unitTask).lineage);
  }

  isTiedByLineage(unitTask: UnitTask): boolean {
    const { byLineage, from } = this.graph.stageOf(unitTask).ledger.aliases;
    const unit = this.graph.unitOf(unitTask);
    return byLineage.get(unit) !== 0 && from.get(unit) === this.lineageIdentityOf(unitTask);
  }

  /** Works the identity out anew. Those of its dependents that are already known are left as they were. */
  work(unitTask: UnitTask): number {
    const stage = this.graph.stageOf(unitTask);
    this.tentative.set(unitTask, 0);
    const plain = this.plainIdentityOf(unitTask);
    const identity = this.aliased(unitTask, plain);
    this.identities.set(unitTask, identity);
    this.tentative.set(
      unitTask,
      stage.mayBeTentative && !this.isTiedByLineage(unitTask) && this.mayChange(unitTask, stage) ? 1 : 0,
    );
    return identity;
  }

  /**
   * What the dependents of a task with `early_cutoff` take for its identity: that of the first success which made what
   * its last one did. Until it has run again, it is expected to make the same.
   */
  private standsFor(unitTask: UnitTask): number {
    const instances = this.graph.instancesOf(unitTask, this);
    if (instances.some((instance) => instance.cell('identity') === 0)) return this.identityOf(unitTask);
    const each = instances.map((instance) => instance.cell('standsFor') || instance.recordedIdentity);
    const [first = 0] = each;
    return each.every((one) => one === first) ? first : each.reduce(fold);
  }

  private decisionOf(unitTask: UnitTask): number {
    if (this.decisions.get(unitTask) === 0) {
      const stage = this.graph.stageOf(unitTask);
      this.decide(unitTask, !stage.when?.isLate || !this.awaitsOthers(unitTask, stage));
    }
    return this.decisions.get(unitTask);
  }

  private decide(unitTask: UnitTask, isKnowable: boolean): void {
    if (!isKnowable || !this.runs) {
      this.decisions.set(unitTask, this.graph.instance(unitTask).cell('decision') || Decision.runs);
      return;
    }
    const runs = this.runs(unitTask);
    this.decisions.set(unitTask, runs === undefined ? Decision.fails : runs ? Decision.runs : Decision.skips);
  }

  private mayChange(unitTask: UnitTask, stage: Stage): boolean {
    return this.awaitsOthers(unitTask, stage) || (stage.allowFailed && !this.isCurrent(unitTask));
  }

  private awaitsOthers(unitTask: UnitTask, stage: Stage): boolean {
    if (this.awaitsInputs(unitTask) || stage.awaitsLists.some((kind) => this.hasOpenLists(kind))) return true;
    if (stage.readsCellsOf.some((kind) => this.hasOpenLists(kind) && this.awaitsOwnList(unitTask, kind))) return true;
    return this.graph.someDependency(unitTask, (dependency, { to, orderOnly }) => {
      if (orderOnly) return false;
      const mustBeCurrent = stage.allowFailed || stage.when?.isLate || to.lists.length > 0 || to.earlyCutoff;
      return mustBeCurrent ? !this.isSettled(dependency) : this.isTentative(dependency);
    });
  }

  private awaitsOwnList(unitTask: UnitTask, { lister, parent }: ListedKind): boolean {
    const { graph } = this;
    const parents = graph.related(graph.stageOf(unitTask).of, graph.unitOf(unitTask), parent);
    return parents.some((unit) => lister !== undefined && !this.isSettled(graph.unitTask(lister, unit)));
  }

  private hasOpenLists(kind: ListedKind): boolean {
    const { graph } = this;
    const { lister, parent } = kind;
    const isOpen = (unit: number): boolean => lister !== undefined && !this.isSettled(graph.unitTask(lister, unit));
    return getOrCreate(this.openLists, kind, () => graph.active(parent).some(isOpen));
  }

  aliased(unitTask: UnitTask, identity: number): number {
    const { aliases } = this.graph.stageOf(unitTask).ledger;
    if (!aliases.from.isUsed) return identity;
    const unit = this.graph.unitOf(unitTask);
    return aliases.from.get(unit) === identity || this.isTiedByLineage(unitTask) ? aliases.to.get(unit) : identity;
  }

  /** With another `definition`, what it would be under that version of the task. */
  ownIdentity(unitTask: UnitTask, upstream: number, definition?: number): number {
    const stage = this.graph.stageOf(unitTask);
    const { idDigests, units } = stage.of;
    const unit = this.graph.unitOf(unitTask);
    if (idDigests.get(unit) === 0) idDigests.set(unit, foldText(1, units.keyOf(unit)));
    let identity = fold(definition ?? stage.definition, idDigests.get(unit));
    for (const field of stage.unitFields)
      identity = foldText(identity, this.graph.fieldOf(stage.of, unit, field) ?? '');
    if (stage.unitInputs) identity = foldText(identity, JSON.stringify(stage.ledger.inputs.get(unit) ?? {}));
    const isEdited = this.graph.state.named.edits.size > 0;
    const revision = isEdited ? revisionOf(this.graph, unitTask).revision : stage.ledger.revisions.get(unit);
    if (revision !== 0) identity = fold(identity, revision);
    if (stage.when && this.decisionOf(unitTask) !== Decision.runs) identity = fold(identity, this.decisionOf(unitTask));
    const generation = this.generationOf(unitTask);
    return fold(generation > 0 ? fold(identity, generation) : identity, upstream);
  }

  private unitFactsOf(unitTask: UnitTask): Facts | undefined {
    const { of, unitFields, unitInputs, ledger } = this.graph.stageOf(unitTask);
    if (unitFields.length === 0 && !unitInputs) return undefined;
    const unit = this.graph.unitOf(unitTask);
    const fields = unitFields.map((field) => [`unit.${field}`, this.graph.fieldOf(of, unit, field) ?? '']);
    return { ...Object.fromEntries(fields), ...(unitInputs && ledger.inputs.get(unit)) };
  }

  /** A task without a unit finds the name and columns of each dependency's unit in its upstream file. */
  private withListing(digest: number, dependency: UnitTask): number {
    const { units } = this.graph.stageOf(dependency).of;
    const unit = this.graph.unitOf(dependency);
    const isOnlyId = !units.columnsOf(unit) && units.nameOf(unit) === units.idOf(unit);
    return isOnlyId ? digest : foldText(digest, units.allFieldsOf(unit));
  }

  upstreamOf(unitTask: UnitTask, counts?: (dependency: UnitTask, link: Link) => boolean, isBare = false): number {
    const { graph } = this;
    const stage = graph.stageOf(unitTask);
    const own = graph.unitOf(unitTask);
    let upstream = 0;
    // A callback would put each partial sum on the heap, which costs a large plan a twentieth of its time.
    for (const link of stage.links) {
      const { to, orderOnly } = link;
      if (orderOnly) continue;
      for (const unit of graph.awaited(link, own)) {
        const dependency = graph.unitTask(to, unit);
        if (stage.allowFailed && !(counts ? counts(dependency, link) : this.isCurrent(dependency))) continue;
        const digest = fold(
          to.earlyCutoff ? this.standsFor(dependency) : this.identityOf(dependency),
          to.replicaDigest,
        );
        upstream = addDigests(upstream, stage.of.parent || isBare ? digest : this.withListing(digest, dependency));
      }
    }
    for (const { kind, fields } of stage.unitLists) {
      for (const unit of graph.related(stage.of, own, kind)) {
        const texts = fields.map((field) => graph.fieldOf(kind, unit, field) ?? '');
        upstream = addDigests(
          upstream,
          texts.reduce(foldText, foldText(foldText(1, kind.name), kind.units.keyOf(unit))),
        );
      }
    }
    return upstream;
  }
}
