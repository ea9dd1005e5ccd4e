import { getOrCreate } from '../common/collections.ts';
import type { UnitTask } from '../plan/graph.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import { type Held, isJobs, type Span } from './fleet.ts';
import { GroupShape } from './group-shape.ts';
import type { Longest } from './longest.ts';
import type { Parts } from './parts.ts';
import { Pool } from './pool.ts';
import type { Attempt, Booking, Outcome } from './types.ts';

/** A job is asked for with time to spare, of which the gaps between its members may use this much. */
const GRACE_SECONDS = 15;

export interface GroupRun {
  readonly booking: Booking;
  readonly members: readonly UnitTask[];
  readonly held: Held;
  /** What the members share. */
  readonly pool: Pool;
  /** `spent`: nothing more starts in it, and it is closed once it is empty. */
  state: 'open' | 'spent' | 'closing';
  readonly openedAt: number;
  /** When its job left the queue, which is known once a member has ended. */
  beganAt?: number;
  /** It has spent time that its timeout does not allow for: on a failure, or on waiting for a turn. */
  isDelayed: boolean;
}

/** The groups that hold a host now. What one leaves on its host lasts only as long as its stay. */
export class Bookings {
  /** Stays whose folder is being removed. */
  closing = 0;
  /** By the node of their first member. */
  private readonly groupRuns = new Map<UnitTask, GroupRun>();
  private readonly counts = new Map<string, number>();
  private readonly growths = new Map<UnitTask, { memory: number; time: number }>();
  private readonly shapes = new Map<readonly Stage[], GroupShape<Stage>>();

  constructor(
    private readonly parts: Parts,
    private readonly longest: Longest,
  ) {}

  get size(): number {
    return this.groupRuns.size;
  }

  of(unitTask: UnitTask): GroupRun | undefined {
    return this.groupRuns.get(this.keyOf(unitTask));
  }

  spanOf(unitTask: UnitTask): Span {
    const shape = this.shapeOf(unitTask);
    const limit = shape.seconds((stage) => this.parts.policy.needsOf(stage).timeout);
    return { limit, measured: shape.seconds((stage) => this.longest.of(stage)) };
  }

  /** Whether one more job of the node's group would only wait, on its own time, for a member's `max_parallel`. */
  isCrowded(unitTask: UnitTask): boolean {
    const { demand, policy } = this.parts;
    const { group, members } = demand.graph.stageOf(unitTask);
    return members.some((stage) => {
      const { maxParallel, timeout } = policy.needsOf(stage);
      if (maxParallel === undefined) return false;
      const { limit, measured } = this.spanOf(unitTask);
      const [own = 1, whole = own] = measured === undefined ? [timeout, limit] : [this.longest.of(stage), measured];
      const turnsHeld = (own * replicaCount(stage)) / whole;
      return (this.counts.get(group!) ?? 0) >= Math.max(1, Math.floor(maxParallel / turnsHeld));
    });
  }

  /** Gives up a delayed job in which `seconds` more no longer fit, for a longer one. Says whether it did. */
  outrun(groupRun: GroupRun, seconds: number, now: number): boolean {
    const { timeout = Number.POSITIVE_INFINITY } = groupRun.booking;
    const fits = now - (groupRun.beganAt ?? now) + seconds <= timeout + GRACE_SECONDS;
    if (fits || !groupRun.isDelayed || groupRun.state !== 'open' || !isJobs(groupRun.held)) return false;
    const { memory, time } = this.growthOf(groupRun.members[0]!);
    this.growths.set(groupRun.members[0]!, { memory, time: time + 1 });
    groupRun.state = 'spent';
    this.close(groupRun);
    return true;
  }

  /** The attempt ran for as long as was measured or, if it failed, for its timeout at most. */
  noteTime(groupRun: GroupRun, { unitTask, replica, timeout }: Attempt, outcome: Outcome, now: number): void {
    if (outcome === 'unread') return;
    const { graph } = this.parts.demand;
    const seconds =
      outcome === 'succeeded' ? graph.stageOf(unitTask).rows(replica).seconds.get(graph.unitOf(unitTask)) : timeout;
    groupRun.beganAt ??= Math.max(groupRun.openedAt, now - (seconds ?? now));
    groupRun.isDelayed ||= outcome !== 'succeeded';
  }

  open(unitTask: UnitTask, held: Held, now: number): GroupRun | undefined {
    const { graph } = this.parts.demand;
    const shape = this.shapeOf(unitTask);
    const growth = this.growthOf(unitTask);
    const grant = held.pool!.take(shape.room, 0, growth.memory);
    if (!grant) return undefined;
    const { group, members } = graph.stageOf(unitTask);
    const unit = graph.unitOf(unitTask);
    const limit = shape.seconds((stage) => this.parts.policy.needsOf(stage).timeout, grant);
    const booking = { group: group!, unit, grant, timeout: limit && limit * growth.time };
    const pool = new Pool({ hosts: [{ ...grant, gpus: grant.gpus.length }], scalesDown: true }, grant.gpus);
    const groupRun: GroupRun = {
      booking,
      members: members.map((stage) => graph.unitTask(stage, unit)),
      held,
      pool,
      state: 'open',
      openedAt: now,
      isDelayed: false,
    };
    this.counts.set(group!, (this.counts.get(group!) ?? 0) + 1);
    this.groupRuns.set(this.keyOf(unitTask), groupRun);
    return groupRun;
  }

  /** A member's attempt has ended. One that was cut off or outgrew the stay needs a new one. */
  ended(groupRun: GroupRun, outcome: Outcome, growth: { memoryGrowth: number; timeGrowth: number }): void {
    const key = groupRun.members[0]!;
    const before = this.growthOf(key);
    const isTimed = outcome === 'timeout' && isJobs(groupRun.held);
    if (outcome !== 'lost' && outcome !== 'memory' && !isTimed) return;
    this.growths.set(key, {
      memory: Math.max(before.memory, growth.memoryGrowth),
      time: Math.max(before.time, growth.timeGrowth),
    });
    if (groupRun.state === 'open') groupRun.state = 'spent';
  }

  /** Closes the node's stay if it is spent, or no member has anything left to run. */
  review(unitTask: UnitTask): void {
    const groupRun = this.of(unitTask);
    if (
      groupRun &&
      (groupRun.state === 'spent' || !groupRun.members.some((member) => this.parts.progress.isComing(member)))
    )
      this.close(groupRun);
  }

  /** Closes every empty stay that `matches`. Says whether there was one. */
  closeAll(matches: (groupRun: GroupRun) => boolean = () => true): boolean {
    return [...this.groupRuns.values()].filter((groupRun) => matches(groupRun) && this.close(groupRun)).length > 0;
  }

  spendOn(held: Held, host?: number): void {
    const isThere = (groupRun: GroupRun): boolean =>
      groupRun.held === held && (host === undefined || groupRun.booking.grant.hosts[0] === host);
    for (const groupRun of this.groupRuns.values())
      if (isThere(groupRun) && groupRun.state === 'open') groupRun.state = 'spent';
    this.closeAll(isThere);
  }

  /** Gives the members. */
  unbooked(booking: Booking): readonly UnitTask[] {
    const { graph } = this.parts.demand;
    const first = graph.unitTask(graph.stages.find(({ group }) => group === booking.group)!, booking.unit);
    const groupRun = this.of(first)!;
    this.groupRuns.delete(this.keyOf(first));
    this.closing--;
    this.counts.set(booking.group, this.counts.get(booking.group)! - 1);
    groupRun.held.pool!.giveBack(this.shapeOf(first).room, booking.grant);
    return groupRun.members;
  }

  private close(groupRun: GroupRun): boolean {
    if (groupRun.state === 'closing' || groupRun.pool.taken > 0) return false;
    groupRun.state = 'closing';
    this.closing++;
    for (const member of groupRun.members) this.parts.demand.identities.leaveHost(member);
    this.parts.disturb();
    this.parts.emit({ type: 'unbook', booking: groupRun.booking });
    return true;
  }

  private growthOf(unitTask: UnitTask): { memory: number; time: number } {
    return this.growths.get(this.keyOf(unitTask)) ?? { memory: 1, time: 1 };
  }

  private keyOf(unitTask: UnitTask): UnitTask {
    const { graph } = this.parts.demand;
    return graph.unitTask(graph.stageOf(unitTask).members[0]!, graph.unitOf(unitTask));
  }

  private shapeOf(unitTask: UnitTask): GroupShape<Stage> {
    const { members } = this.parts.demand.graph.stageOf(unitTask);
    return getOrCreate(this.shapes, members, () => new GroupShape(members, this.parts.policy.needsOf));
  }
}
