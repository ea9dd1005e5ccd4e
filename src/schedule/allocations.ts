import { sum } from '../common/collections.ts';
import type { Backlog } from './backlog.ts';
import type { Bill } from './bill.ts';
import type { Parts } from './parts.ts';
import { Pool } from './pool.ts';
import type { AllocationSize, Capacity } from './types.ts';

/** Kept clear before an allocation's end, for a task's checks and record. */
const MARGIN_SECONDS = 5;
/** This long after it is granted, an allocation is as good as any other that could be had. */
const FRESH_SECONDS = 10;
/** Work with a checkpoint starts if it has this long, or half of the allocation. */
const PART_SECONDS = 3600;
/** How long one may stand idle. The last is kept longer, since the next may be hours in the queue. */
export const IDLE_SECONDS = { spare: 20, last: 300 };
/** Before a batch system that has kept some hosts is asked again. */
const SHRINK_AGAIN_SECONDS = 120;

export interface Held {
  readonly id: number;
  readonly backend: string;
  /** It was asked for with less than the backend allows, or has given hosts back. */
  isSmall: boolean;
  /** The hosts that it has given back or is giving back, and since when each of the others has been empty. */
  readonly givenBack: Set<number>;
  readonly emptySince: Map<number, number>;
  mayShrinkAt: number;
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

/** It comes from a batch system, and not from this machine or from a service that only starts containers. */
export const isBilled = ({ pool }: Held): boolean => pool?.capacity.isBilled === true;

/** How long some work may take: by its declared limit, and by what has been measured, with headroom. */
export interface TimeNeeded {
  readonly limit: number | undefined;
  readonly measured: number | undefined;
  /** See `Needs`. */
  readonly saveSeconds?: number;
}

/** The allocations of every backend: when to ask for one, of what size, and when to give it back. */
export class Allocations {
  now = 0;
  /** How many have been granted. */
  grants = 0;
  private readonly held = new Map<number, Held>();
  private readonly begun = new Set<string>();
  private ids = 0;
  /** Backends whose last request was too small for what came. */
  private readonly needsFull = new Set<string>();

  constructor(
    private readonly parts: Parts,
    private readonly bill: Bill,
    private readonly backlog: Backlog,
  ) {}

  get all(): Held[] {
    return [...this.held.values()];
  }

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
    const expected = measured === undefined ? (declared ?? 0) : Math.min(limit ?? Number.POSITIVE_INFINITY, measured);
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
    const size = this.sizeFor(backend, all);
    const isSmall = size.nodes < this.parts.policy.supplyOf(backend).nodes || size.cpus !== undefined;
    const id = ++this.ids;
    const times = { grantedAt: 0, endsAt: Number.POSITIVE_INFINITY, lastUsedAt: 0, mayShrinkAt: 0 };
    const flags = { hasProgressed: false, hasServed: false, isDegraded: false, closed: false };
    this.held.set(id, {
      id,
      backend,
      isSmall,
      awaited: 0,
      saving: 0,
      givenBack: new Set(),
      emptySince: new Map(),
      ...times,
      ...flags,
    });
    this.parts.emit({ type: 'acquire', allocation: id, backend, ...size });
    return true;
  }

  granted(id: number, capacity: Capacity): void {
    const held = this.held.get(id);
    if (!held) return;
    held.pool = new Pool(capacity);
    held.grantedAt = held.lastUsedAt = this.now;
    held.endsAt = capacity.endsAt ?? held.endsAt;
    held.hasProgressed ||= capacity.isUsed === true;
    this.grants++;
    this.recount(held);
  }

  lose(held: Held, host: number): void {
    held.pool?.lose(host);
    this.recount(held);
  }

  shrunk(id: number, hosts: readonly number[], kept: readonly number[]): void {
    const held = this.held.get(id);
    if (!held) return;
    for (const host of kept) {
      held.givenBack.delete(host);
      held.pool?.lose(host, false);
    }
    held.isSmall ||= kept.length < hosts.length;
    held.mayShrinkAt = this.now + (kept.length > 0 ? SHRINK_AGAIN_SECONDS : 0);
    this.recount(held);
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
    return held.pool?.capacity.renewable === true && (held.isDegraded || held.isSmall || lacksTime(held));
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

  /** Gives back what has stood idle, or has no work left. `isEnding`: work waits for which there is no time left in it. */
  review(isEnding: (held: Held) => boolean): void {
    if (!this.parts.policy.elastic) return;
    for (const held of this.held.values()) {
      const { backend, pool } = held;
      if (pool && pool.taken > 0) held.lastUsedAt = this.now;
      if (pool?.capacity.renewable) this.shrink(held, pool, isEnding);
      if (pool && (pool.taken + held.awaited > 0 || !pool.capacity.renewable)) continue;
      const stages = this.backlog.stagesOf(backend);
      const isNamed = stages.some((stage) => this.parts.policy.needsOf(stage).names.includes(backend));
      const isSpare = this.of(backend).some((other) => other !== held && other.pool && !other.closed);
      const isIdle = pool && !isNamed && this.now - held.lastUsedAt > IDLE_SECONDS[isSpare ? 'spare' : 'last'];
      if (isIdle || (stages.length === 0 && !this.backlog.isListing)) this.release(held);
    }
  }

  private release(held: Held): void {
    this.held.delete(held.id);
    this.bill.hold(held, 0, this.now);
    this.parts.emit({ type: 'release', allocation: held.id });
  }

  /** Gives back the empty hosts that the work which is left, or the time which is left, could not fill. */
  private shrink(held: Held, pool: Pool, isEnding: (held: Held) => boolean): void {
    const { emptySince, backend } = held;
    if (this.now < held.mayShrinkAt || !this.parts.policy.supplyOf(backend).mayShrink) return;
    held.mayShrinkAt = this.now + 1;
    // A job cannot give up its first node.
    const [, ...others] = pool.hosts;
    const idle = others.filter((host) => {
      if (!pool.isEmpty(host)) emptySince.delete(host);
      else if (!emptySince.has(host)) emptySince.set(host, this.now);
      return this.now - (emptySince.get(host) ?? this.now) > IDLE_SECONDS.spare;
    });
    if (idle.length === 0 || held.awaited > 0) return;
    const wanted = held.closed || isEnding(held) ? 0 : Math.ceil(this.backlog.nodesWanted(backend, pool.largest));
    const hosts = idle.toReversed().slice(0, Math.max(0, others.length + 1 - wanted));
    if (hosts.length === 0) return;
    for (const host of hosts) {
      held.givenBack.add(host);
      pool.lose(host);
    }
    held.mayShrinkAt = Number.POSITIVE_INFINITY;
    this.parts.emit({ type: 'shrink', allocation: held.id, hosts });
  }

  private recount(held: Held): void {
    const { pool } = held;
    if (pool && isBilled(held) && !isJobs(held))
      this.bill.hold(held, sum(pool.hosts.map((host) => pool.capacity.hosts[host]?.cpus ?? 0)), this.now);
  }

  /** No more than the work that is left could fill. A campaign's first request is as the recipe has it. */
  private sizeFor(backend: string, others: readonly Held[]): AllocationSize {
    const { policy, demand } = this.parts;
    const { nodes: most, node, leastNode } = policy.supplyOf(backend);
    const hasBegun =
      this.begun.has(backend) ||
      others.length > 0 ||
      demand.graph.stages.some((stage) => stage.rows(0).successAt.get(0) !== 0);
    if (!node || !hasBegun || this.needsFull.delete(backend)) return { nodes: most };
    const wanted = this.backlog.nodesWanted(backend, node);
    const nodes = Math.min(most, Math.max(1, Math.ceil(wanted)));
    if (!leastNode || wanted >= nodes) return { nodes };
    const cpus = Math.max(leastNode.cpus, Math.ceil((node.cpus * wanted) / nodes));
    const memory = Math.max(leastNode.memory, Math.ceil((node.memory * cpus) / node.cpus));
    return cpus < node.cpus && memory <= node.memory ? { nodes, cpus, memory } : { nodes };
  }
}
