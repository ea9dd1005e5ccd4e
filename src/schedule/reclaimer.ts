import { getOrCreate, sum } from '../common/collections.ts';
import type { ReclaimRecord } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Kind } from '../plan/kinds.ts';
import type { Stage } from '../plan/stages.ts';
import { type Batch, WHOLE_RANK } from './admission.ts';
import type { Parts } from './parts.ts';
import { Phase } from './progress.ts';
import type { Item } from './store.ts';
import type { Action } from './types.ts';

/** While work is under way, others give way to it only until it has this share of the budget. */
const EVICTING_BELOW = 0.5;

/** A product that has given way this often, with nothing gained in between, is part of a circle. */
const MOST_EVICTIONS = 3;

/** Decides what is deleted: products that all have read and, under a budget, what must give way to new work. */
export class Reclaimer {
  private readonly deleting = new Map<Action, number>();
  private readonly awaitingLists = new Set<UnitTask>();
  private readonly linkedBy = new Map<UnitTask, Set<UnitTask>>();
  private readonly kindsDownstream = new Map<Stage, readonly Kind[]>();
  private readonly tookFromEarlier = new Set<string>();
  /** How often each product has given way since work last got further. */
  private readonly evictions = new Map<string, number>();
  private readonly budget: number;
  private callsUntilSearch = 0;

  constructor(private readonly parts: Parts) {
    this.budget = parts.policy.diskBudget ?? Number.POSITIVE_INFINITY;
    for (const stage of parts.demand.graph.stages.toReversed()) {
      const below = stage.dependents.flatMap(({ from }) => this.kindsDownstream.get(from) ?? []);
      this.kindsDownstream.set(stage, [...new Set([...stage.of.above, ...below])]);
    }
  }

  get isBusy(): boolean {
    return this.deleting.size > 0;
  }

  /** Reclaims those of the unit task's products that nobody holds. */
  review(unitTask: UnitTask): void {
    const { demand, store, policy } = this.parts;
    const items = store.itemsOf(unitTask);
    if (!policy.clean || items.length === 0 || demand.isOutstanding(unitTask)) return;
    if (this.mayGainReaders(demand.graph.stageOf(unitTask))) this.awaitingLists.add(unitTask);
    else for (const item of items) if (store.holderOf(item) === undefined) this.reclaim(item, 'read');
    this.awaitLinkers(unitTask);
  }

  /** What a link alone holds is looked at again when the linking product is reclaimed. */
  private awaitLinkers(unitTask: UnitTask): void {
    const { store, demand } = this.parts;
    if (demand.graph.stageOf(unitTask).ledger.linkers.size === 0) return;
    for (const link of store.itemsOf(unitTask).flatMap((item) => store.linksInto(item)))
      getOrCreate(this.linkedBy, link.unitTask, () => new Set<UnitTask>()).add(unitTask);
  }

  reviewAll(): void {
    for (const unitTask of [...this.parts.store.unitTasks]) this.review(unitTask);
  }

  /** Call when something other than a restore is done. */
  gotFurther(): void {
    if (this.evictions.size > 0) this.evictions.clear();
  }

  /** Call when a kind's last list is in. */
  reviewDeferred(): void {
    const unitTasks = [...this.awaitingLists];
    this.awaitingLists.clear();
    for (const unitTask of unitTasks) this.review(unitTask);
  }

  /** The chunks of a split's old cut must not be there when the new ones are gathered, nor anything of what is skipped. */
  discard(unitTask: UnitTask, why: 'recut' | 'skipped'): void {
    for (const item of this.parts.store.itemsOf(unitTask)) this.reclaim(item, why);
  }

  reclaimed(action: Action, freed: boolean): void {
    const bytes = this.deleting.get(action);
    if (freed && bytes) this.parts.store.freed(bytes);
    this.deleting.delete(action);
    const linked = action.type === 'reclaim' && this.linkedBy.get(action.unitTask);
    if (!linked) return;
    this.linkedBy.delete(action.unitTask);
    for (const unitTask of linked) this.review(unitTask);
  }

  /** Whether the budget lets this instance start. Room promised to earlier units is theirs while anything runs. */
  allows(unitTask: UnitTask, replica: number, isIdle: boolean): boolean {
    const { store, admission } = this.parts;
    const growth = store.growth(unitTask, replica);
    const spare = this.budget - store.bytes - growth;
    if (growth === 0 || spare >= admission.reserved) return true;
    return spare >= 0 && (isIdle || !admission.promisesAhead(unitTask, spare));
  }

  /**
   * Whether the batch may be let in now. If not, room is made for it, but only while little else is under way: what
   * is evicted has to be made again.
   */
  admits(batch: Batch, isIdle: boolean): boolean {
    const { store, admission } = this.parts;
    const promised = admission.reserved + batch.bytes;
    const excess = store.bytes + promised - this.budget;
    if (excess <= 0 || batch.bytes === 0) return true;
    if (this.isBusy) return false;
    const isPinned = (reader: UnitTask): boolean => admission.rankOf(reader) > 0 || batch.unitTasks.has(reader);
    if (isIdle) return !this.evict(this.evictable(isPinned), excess);
    if (promised > this.budget * EVICTING_BELOW || this.callsUntilSearch-- > 0) return false;
    // A search costs as much as the store is large, so they are spaced by its size.
    this.callsUntilSearch = store.size >> 6;
    const spare = this.evictable(isPinned);
    if (store.bytes - sum(spare.map(({ bytes }) => bytes)) + promised <= this.budget * EVICTING_BELOW)
      this.evict(spare, excess);
    return false;
  }

  /**
   * When nothing else can move, the first task in line takes room from all units after its own. Failing that it takes,
   * once, from those before it, which can only be waiting for it. Last, it spares only what it and its first
   * reader need, so a gather that cannot fit still ends the run at once.
   */
  makeRoomFor(unitTask: UnitTask, replica: number): boolean {
    const { store, admission } = this.parts;
    const rank = admission.rankOf(unitTask);
    const excess = store.bytes + store.growth(unitTask, replica) - this.budget;
    const takeAllBut = (isPinned: (reader: UnitTask) => boolean): boolean => {
      const spare = this.evictable(isPinned, true).filter((item) => item.unitTask !== unitTask);
      return sum(spare.map(({ bytes }) => bytes)) >= excess && this.evict(spare, excess);
    };
    if (takeAllBut((reader) => admission.rankOf(reader) > 0 && admission.rankOf(reader) <= rank)) return true;
    const instance = `${unitTask}/${replica}`;
    if (!this.tookFromEarlier.has(instance)) {
      this.tookFromEarlier.add(instance);
      if (takeAllBut((reader) => [rank, WHOLE_RANK].includes(admission.rankOf(reader)))) return true;
    }
    const first = this.firstReaderOf(unitTask);
    return takeAllBut((reader) => reader === unitTask || reader === first);
  }

  /** Of the work that is let in and reads the unit task's temporary products, what goes first. */
  private firstReaderOf(unitTask: UnitTask): UnitTask | undefined {
    const { demand, admission } = this.parts;
    const { temporary } = demand.graph.stageOf(unitTask);
    let first: UnitTask | undefined;
    demand.graph.findDependent(unitTask, (reader, { reads }) => {
      const rank = admission.rankOf(reader);
      const isEarlier = rank > 0 && (first === undefined || rank < admission.rankOf(first));
      if (isEarlier && temporary.some(({ index }) => reads.includes(index))) first = reader;
      return false;
    });
    return first;
  }

  /** Those that no work to come will read go first, then the oldest. While nothing runs, a half-done unit task's count too. */
  private evictable(isPinned: (reader: UnitTask) => boolean, isIdle = false): Item[] {
    const { store, progress, demand } = this.parts;
    const { graph, serving } = demand;
    const pins = (reader: UnitTask): boolean => isPinned(reader) || serving.has(reader);
    const unwanted: Item[] = [];
    const wanted: Item[] = [];
    for (const unitTask of store.unitTasks) {
      if (!isIdle && progress.phaseOf(unitTask) === Phase.running) continue;
      for (const item of store.itemsOf(unitTask)) {
        if (item.bytes === 0 || (this.evictions.size > 0 && this.evictions.get(nameOf(item)) === MOST_EVICTIONS))
          continue;
        if (store.linksInto(item).some(({ isKept }) => isKept)) continue;
        const isHeld = !progress.hasFailed(unitTask) && store.holderOf(item, pins) !== undefined;
        const isOfUse = isHeld && demand.identities.isInstanceCurrent(unitTask, item.replica);
        if (isOfUse && graph.isActive(graph.stageOf(unitTask).of, graph.unitOf(unitTask))) continue;
        (store.holderOf(item, (reader) => progress.isComing(reader)) === undefined ? unwanted : wanted).push(item);
      }
    }
    return [...unwanted, ...wanted];
  }

  private evict(items: readonly Item[], bytes: number): boolean {
    let freed = 0;
    for (const item of items) {
      if (freed >= bytes) break;
      freed += item.bytes;
      this.evictions.set(nameOf(item), (this.evictions.get(nameOf(item)) ?? 0) + 1);
      this.parts.disturb();
      this.reclaim(item, 'room');
    }
    return freed > 0;
  }

  /** A new unit anywhere downstream may ask for a reader that nothing has asked for yet. */
  private mayGainReaders(stage: Stage): boolean {
    return this.kindsDownstream.get(stage)?.some((kind) => this.parts.progress.isBeingListed(kind)) === true;
  }

  private reclaim(item: Item, why: ReclaimRecord['why']): void {
    const { unitTask, replica, product } = item;
    const action: Action = { type: 'reclaim', unitTask, replica, product, why };
    this.parts.store.remove(item);
    this.deleting.set(action, item.bytes);
    this.parts.emit(action);
  }
}

function nameOf({ unitTask, replica, product }: Item): string {
  return `${unitTask}/${replica}/${product}`;
}
