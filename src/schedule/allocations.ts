import { getOrCreate, sum } from '../common/collections.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import type { Parts } from './parts.ts';
import { howManyFit, Pool } from './pool.ts';
import type { Capacity } from './types.ts';

/** Kept clear before an allocation's end, for a task's checks and record. */
const MARGIN_SECONDS = 5;
/** This long after it is granted, an allocation is as good as any other that could be had. */
const FRESH_SECONDS = 10;
/** Work with a checkpoint starts if it has this long, or half of the allocation. */
const PART_SECONDS = 3600;
/** How long one may stand idle. The last is kept longer, since the next may be hours in the queue. */
export const IDLE_SECONDS = { spare: 20, last: 300 };

export interface Held {
  readonly id: number;
  readonly backend: string;
  readonly nodes: number;
  pool?: Pool;
  grantedAt: number;
  endsAt: number;
  lastUsedAt: number;
  /** Since it was granted, a task has had a verdict of its own on its backend or, while it served or stood empty, anywhere. */
  hasProgressed: boolean;
  hasServed: boolean;
  /** Attempts that have left it and wait for their verdicts, which giving it back would void. */
  awaited: number;
  /** Attempts in it that may yet turn out to have saved a checkpoint. */
  saving: number;
  /** It has lost a host, or can take no more steps. */
  isDegraded: boolean;
  closed: boolean;
}

/** It is a queue, which makes a job with a time limit of its own for each instance or group. */
export const isJobs = ({ pool }: Held): boolean => pool?.capacity.mostJobs !== undefined;

/** How long some work may take: by its declared limit, and by what has been measured, if anything has. */
export interface TimeNeeded {
  readonly limit: number | undefined;
  readonly measured: number | undefined;
  /** See `Needs`. */
  readonly saveSeconds?: number;
}

/** The allocations of every backend: when to ask for one, of what size, and when to give it back. */
export class Allocations {
  now = 0;
  private readonly held = new Map<number, Held>();
  private readonly coming = new Map<string, Map<Stage, number>>();
  private readonly begun = new Set<string>();
  private ids = 0;
  /** Backends whose last request was too small for what came. */
  private readonly needsFull = new Set<string>();

  constructor(private readonly parts: Parts) {}

  get isAcquiring(): boolean {
    for (const { pool } of this.held.values()) if (!pool) return true;
    return false;
  }

  get cpus(): number {
    return sum(
      [...this.held.values()]
        .flatMap(({ pool }) => pool?.capacity.hosts.map(({ cpus }) => cpus) ?? [])
        .filter(Number.isFinite),
    );
  }

  of(backend: string): Held[] {
    return [...this.held.values()].filter((held) => held.backend === backend);
  }

  get(id: number): Held | undefined {
    return this.held.get(id);
  }

  /** Whether the work would end before the allocation does. */
  hasTime({ pool, grantedAt, endsAt }: Held, { limit, measured, saveSeconds }: TimeNeeded): boolean {
    const isFresh = this.now - grantedAt <= FRESH_SECONDS && !pool?.capacity.isUsed;
    if (!this.parts.policy.elastic || isFresh) return true;
    // With no other allocation to wait for, a limit that may be far too generous is no reason to stand idle.
    const declared = pool?.capacity.renewable ? limit : undefined;
    const expected =
      measured === undefined ? (declared ?? 0) : Math.min(limit ?? Number.POSITIVE_INFINITY, measured * 1.25);
    if (saveSeconds === undefined) return this.now + expected + MARGIN_SECONDS <= endsAt;
    // A part of the work will do, but not one that ends before it has anything to save.
    const part = Math.max(Math.min(expected || PART_SECONDS, PART_SECONDS), 2 * saveSeconds);
    return this.now + Math.min(part, (endsAt - grantedAt) / 2) + MARGIN_SECONDS <= endsAt;
  }

  /** Asks for an allocation, if the backend may have another and is not waiting for one. */
  request(backend: string): boolean {
    const all = this.of(backend);
    const isOnlyOne = all.some(({ pool }) => !pool?.capacity.renewable);
    if (isOnlyOne || all.length >= this.parts.policy.supplyOf(backend).mostAllocations) return false;
    const nodes = this.nodesFor(backend, all);

    const id = ++this.ids;
    const times = { grantedAt: 0, endsAt: Number.POSITIVE_INFINITY, lastUsedAt: 0 };
    const flags = { hasProgressed: false, hasServed: false, isDegraded: false, closed: false };
    this.held.set(id, { id, backend, nodes, awaited: 0, saving: 0, ...times, ...flags });
    this.parts.emit({ type: 'acquire', allocation: id, backend, nodes });
    return true;
  }

  granted(id: number, capacity: Capacity): void {
    const held = this.held.get(id);
    if (!held) return;
    held.pool = new Pool(capacity);
    held.grantedAt = held.lastUsedAt = this.now;
    held.endsAt = capacity.endsAt ?? held.endsAt;
    held.hasProgressed ||= capacity.isUsed === true;
  }

  /** A failure counts too: it settles an instance or uses a retry, so renewals cannot go on for ever. */
  progressed(backend: string): void {
    this.begun.add(backend);
    for (const held of this.held.values())
      if (held.pool && (held.backend === backend || held.hasServed || held.pool.taken === 0)) held.hasProgressed = true;
  }

  /** The time that a new allocation spends on starting its services is no reason to wait for another. */
  serviceReady(held: Held): void {
    held.hasServed = true;
    if (!held.hasProgressed) held.grantedAt = this.now;
  }

  /** The allocation has ended, or is of no more use to the work that waits. */
  retire(held: Held): void {
    if (!this.held.has(held.id)) return;
    this.release(held);
    if (!held.pool?.capacity.renewable) this.parts.halt('expired');
    else if (!held.hasProgressed && held.saving === 0) this.parts.halt('barren');
  }

  /** An attempt with a checkpoint has its verdict, which may come after its allocation was seen to end. */
  savingEnded(held: Held, hasSaved: boolean): void {
    held.hasProgressed ||= hasSaved;
    const isRetired = !this.held.has(held.id) && held.pool?.capacity.renewable;
    if (--held.saving === 0 && isRetired && !held.hasProgressed) this.parts.halt('barren');
  }

  mayBeBettered(held: Held, lacksTime: (held: Held) => boolean): boolean {
    const isSmall = held.nodes < this.parts.policy.supplyOf(held.backend).nodes;
    return held.pool?.capacity.renewable === true && (held.isDegraded || isSmall || lacksTime(held));
  }

  /** Gives back an empty allocation in which some work has found no place, if a new one might do better. */
  renewFor(backend: string, lacksTime: (held: Held) => boolean): boolean {
    for (const held of this.of(backend).filter(({ pool, awaited }) => pool?.taken === 0 && awaited === 0)) {
      if (!this.mayBeBettered(held, lacksTime)) continue;
      if (held.isDegraded || lacksTime(held)) {
        this.retire(held);
      } else {
        this.needsFull.add(backend);
        this.release(held);
      }
      return true;
    }
    return false;
  }

  /** Counts a stage's unit task in (+1) or out (-1) of the work to come. */
  count(stage: Stage, change: number): void {
    const { backend, names } = this.parts.policy.needsOf(stage);
    for (const name of names.length > 0 ? new Set([backend, ...names]) : [backend]) {
      const stages = getOrCreate(this.coming, name, () => new Map<Stage, number>());
      const count = (stages.get(stage) ?? 0) + change;
      if (count > 0) stages.set(stage, count);
      else stages.delete(stage);
    }
  }

  /** Gives back what has stood idle, or has no work left. */
  review(): void {
    if (!this.parts.policy.elastic) return;
    for (const held of this.held.values()) {
      const { backend, pool } = held;
      if (pool && pool.taken > 0) held.lastUsedAt = this.now;
      if (pool && (pool.taken + held.awaited > 0 || !pool.capacity.renewable)) continue;
      const stages = [...(this.coming.get(backend)?.keys() ?? [])];
      const isNamed = stages.some((stage) => this.parts.policy.needsOf(stage).names.includes(backend));
      const isSpare = this.of(backend).some((other) => other !== held && other.pool && !other.closed);
      const isIdle = pool && !isNamed && this.now - held.lastUsedAt > IDLE_SECONDS[isSpare ? 'spare' : 'last'];
      if (isIdle || (stages.length === 0 && !this.isListing())) this.release(held);
    }
  }

  private release(held: Held): void {
    this.held.delete(held.id);
    this.parts.emit({ type: 'release', allocation: held.id });
  }

  private isListing(): boolean {
    return this.parts.demand.graph.kinds.some((kind) => this.parts.progress.isBeingListed(kind));
  }

  /** No more than would hold all the work that is left at once. A campaign's first request is as the recipe has it. */
  private nodesFor(backend: string, others: readonly Held[]): number {
    const { policy, demand } = this.parts;
    const { nodes, node } = policy.supplyOf(backend);
    const hasBegun =
      this.begun.has(backend) ||
      others.length > 0 ||
      demand.graph.stages.some((stage) => stage.rows(0).successAt.get(0) !== 0);
    if (!node || !hasBegun || this.needsFull.delete(backend) || this.isListing()) return nodes;
    let wanted = 0;
    let widest = 1;
    for (const [stage, count] of this.coming.get(backend) ?? []) {
      const { cpus, memory, gpus, hostCount, allowedHosts, names } = policy.needsOf(stage);
      if (allowedHosts || names.length > 0) return nodes;
      const perNode = gpus > 0 ? 1 : howManyFit({ cpus, memory }, node);
      wanted += (count * replicaCount(stage) * hostCount) / Math.max(1, perNode);
      widest = Math.max(widest, hostCount);
    }
    return Math.min(nodes, Math.max(widest, Math.ceil(wanted)));
  }
}
