import type { Stage } from '../plan/stages.ts';
import { FIRST_WORK_RANK } from './admission.ts';
import { type Allocations, type Held, isBilled, isJobs } from './allocations.ts';
import type { Backlog } from './backlog.ts';
import type { Durations } from './durations.ts';
import type { Parts } from './parts.ts';
import type { QueuedTask } from './queue.ts';
import type { Attempt } from './types.ts';

/** The tail begins when all that is left would take this many times its longest chain. */
const CHAINS = 3;
/** A shorter chain is not worth another order. */
const LEAST_SECONDS = 10;
const REVIEW_SECONDS = 5;
/** The share of its time after which a task's place counts as free for the next. */
const WELL_BEGUN = 0.2;

type Running = ReadonlyMap<Attempt, { readonly held: Held; readonly startedAt: number }>;

/**
 * For most of a run, units are finished one by one, which keeps little on disk. At its end that would leave the last
 * unit's long tasks running on empty nodes. So in the tail all units are let in, and whatever has the longest chain of
 * work ahead of it goes first. Under `fit_requests` the last tasks are also kept together, so that nodes come empty.
 */
export class Tail {
  /** Only in the tail. */
  private after: ReadonlyMap<Stage, number> | undefined;
  /** By allocation: the hosts that the rest of the work does not need, and when each is expected to be empty. */
  private readonly emptying = new Map<Held, Map<number, number>>();
  private reviewedAt = Number.NEGATIVE_INFINITY;
  private reviewedHeld = 0;

  constructor(
    private readonly parts: Parts,
    private readonly allocations: Allocations,
    private readonly backlog: Backlog,
    private readonly durations: Durations,
  ) {}

  get hasBegun(): boolean {
    return this.after !== undefined;
  }

  get isEmptyingHosts(): boolean {
    return this.emptying.size > 0;
  }

  /** Says whether the order has changed. */
  review(running: Running): boolean {
    const { allocations, backlog } = this;
    const isDue = allocations.now - this.reviewedAt >= REVIEW_SECONDS || allocations.grants !== this.reviewedHeld;
    if (!isDue || !this.parts.policy.elastic) return false;
    [this.reviewedAt, this.reviewedHeld] = [allocations.now, allocations.grants];
    this.emptying.clear();
    // Where idle cores cost nothing, they are not worth more temporary products on disk.
    const fillsDisk = ({ backend }: Held): boolean =>
      backlog.stagesOf(backend).some(({ temporary }) => temporary.length > 0);
    const held = allocations.all.filter((one) => one.pool && !isJobs(one) && (isBilled(one) || !fillsDisk(one)));
    if (held.length === 0) return false;
    const isNearEnd = held.some(({ backend, pool }) => {
      if (!pool || !Number.isFinite(pool.largest.cpus)) return false;
      const { chain, all } = backlog.secondsOn(backend, pool.largest);
      const nodes = this.parts.policy.supplyOf(backend).nodes * allocations.of(backend).length;
      return chain >= LEAST_SECONDS && all / nodes <= CHAINS * chain;
    });
    const hadBegun = this.hasBegun;
    this.after = isNearEnd && !backlog.isListing ? backlog.secondsAfter() : undefined;
    if (this.after && this.parts.policy.fitsRequests) for (const one of held) this.chooseEmptying(one, running);
    return hadBegun !== this.hasBegun;
  }

  /** Higher goes first. Discovery, and tasks that every unit waits for, stay ahead. */
  urgencyOf({ unitTask, stage, rank, pending }: QueuedTask): number {
    if (!this.after) return 0;
    if (rank < FIRST_WORK_RANK) return Number.MAX_VALUE;
    const instance = this.parts.demand.graph.instance(unitTask, pending.at(-1));
    return (this.durations.expectedFor(instance) ?? 0) + (this.after.get(stage) ?? 0);
  }

  /** Nothing if any will do. A host that is to come empty only takes what would not keep it longer. */
  hostsFor({ unitTask, pending }: QueuedTask, held: Held): number[] | undefined {
    const emptyAt = this.emptying.get(held);
    // With nothing running there is nothing to wait for.
    if (!emptyAt || !held.pool?.taken) return undefined;
    const seconds = this.durations.expectedFor(this.parts.demand.graph.instance(unitTask, pending.at(-1)));
    const endsAt = this.allocations.now + (seconds ?? 0);
    return held.pool.hosts.filter((host) => endsAt <= (emptyAt.get(host) ?? endsAt));
  }

  /** The hosts beyond those that the work would fill which has not begun, or has only just. */
  private chooseEmptying(held: Held, running: Running): void {
    const { backend, pool } = held;
    const { mayShrink, mostAllocations } = this.parts.policy.supplyOf(backend);
    // Work that is kept waiting would ask for another allocation.
    if (!pool?.capacity.renewable || !mayShrink || mostAllocations > 1) return;
    const { now } = this.allocations;
    const wellBegun = new Map<Stage, number>();
    const emptyAt = new Map<number, number>();
    for (const [{ instance, grant }, { held: where, startedAt }] of running) {
      if (where !== held) continue;
      const { stage } = instance;
      const seconds = this.durations.expectedFor(instance) ?? Number.POSITIVE_INFINITY;
      if (now - startedAt > seconds * WELL_BEGUN) wellBegun.set(stage, (wellBegun.get(stage) ?? 0) + 1);
      for (const host of grant.hosts) emptyAt.set(host, Math.max(emptyAt.get(host) ?? 0, startedAt + seconds));
    }
    const spare = pool.hosts.slice(Math.max(1, Math.ceil(this.backlog.nodesWanted(backend, pool.largest, wellBegun))));
    if (spare.length > 0) this.emptying.set(held, new Map(spare.map((host) => [host, emptyAt.get(host) ?? now])));
  }
}
