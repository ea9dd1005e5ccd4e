import { getOrCreate } from '../common/collections.ts';
import type { UnitTask } from '../plan/graph.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import { type Held, isJobs, type TimeNeeded } from './allocations.ts';
import type { Fitter } from './fitter.ts';
import { GroupShape } from './group-shape.ts';
import type { Parts } from './parts.ts';
import { Pool } from './pool.ts';
import { mayBeTheFits } from './tries.ts';
import type { Attempt, GroupGrant, Needs, Outcome, Room } from './types.ts';

/** A job is asked for with time to spare, of which the gaps between its members may use this much. */
const GRACE_SECONDS = 15;

/** By how much a group's next share of a host is to be larger than its first. */
interface Growth {
  memory: number;
  time: number;
  /** A member has failed in a share that was fitted. */
  isUnfitted?: boolean;
}

export interface GroupRun {
  readonly groupGrant: GroupGrant;
  readonly members: readonly UnitTask[];
  readonly growth: Growth;
  readonly room: Room;
  /** What its members get, if that is less than the recipe asks for any of them. */
  readonly fitted: ReadonlyMap<Stage, Needs> | undefined;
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

/** The groups that hold a host now. What one leaves on its host lasts only until it gives the host back. */
export class Groups {
  /** Those whose folder is being removed. */
  readonly closing = new Map<GroupGrant, GroupRun>();
  /** By the unit task of their first member. */
  private readonly groupRuns = new Map<UnitTask, GroupRun>();
  private readonly counts = new Map<readonly Stage[], number>();
  private readonly growths = new Map<UnitTask, Growth>();
  private readonly shapes = new Map<readonly Stage[], GroupShape<Stage>>();

  constructor(
    private readonly parts: Parts,
    private readonly fitter: Fitter,
    private readonly boundOf: (stage: Stage) => number | undefined,
  ) {}

  get size(): number {
    return this.groupRuns.size;
  }

  of(unitTask: UnitTask): GroupRun | undefined {
    return this.groupRuns.get(this.keyOf(unitTask));
  }

  timeNeededBy(unitTask: UnitTask): TimeNeeded {
    const shape = this.shapeOf(unitTask);
    const unit = this.parts.demand.graph.unitOf(unitTask);
    const limit = shape.seconds((stage) => this.parts.policy.needsOf(stage, unit).timeout);
    return { limit, measured: shape.seconds(this.boundOf) };
  }

  /** Whether one more job of the unit task's group would only wait, on its own time, for a member's `max_parallel`. */
  isCrowded(unitTask: UnitTask): boolean {
    const { demand, policy } = this.parts;
    const { members } = demand.graph.stageOf(unitTask);
    return members.some((stage) => {
      const { maxParallel, timeout } = policy.needsOf(stage);
      if (maxParallel === undefined) return false;
      const { limit, measured } = this.timeNeededBy(unitTask);
      const [own = 1, whole = own] = measured === undefined ? [timeout, limit] : [this.boundOf(stage), measured];
      const turnsHeld = (own * replicaCount(stage)) / whole;
      return (this.counts.get(members) ?? 0) >= Math.max(1, Math.floor(maxParallel / turnsHeld));
    });
  }

  /** Gives up a delayed job in which `seconds` more no longer fit, for a longer one. Says whether it did. */
  outrun(groupRun: GroupRun, seconds: number, now: number): boolean {
    const { timeout = Number.POSITIVE_INFINITY } = groupRun.groupGrant;
    const fits = now - (groupRun.beganAt ?? now) + seconds <= timeout + GRACE_SECONDS;
    if (fits || !groupRun.isDelayed || groupRun.state !== 'open' || !isJobs(groupRun.held)) return false;
    groupRun.growth.time++;
    groupRun.state = 'spent';
    this.close(groupRun);
    return true;
  }

  /** The attempt ran for as long as was measured or, if it failed, for its timeout at most. */
  noteTime(groupRun: GroupRun, { instance, timeout }: Attempt, outcome: Outcome, now: number): void {
    if (outcome === 'unread') return;
    const seconds = outcome === 'succeeded' ? instance.cell('seconds') : timeout;
    groupRun.beganAt ??= Math.max(groupRun.openedAt, now - (seconds ?? now));
    groupRun.isDelayed ||= outcome !== 'succeeded';
  }

  open(unitTask: UnitTask, group: string, held: Held, now: number): GroupRun | undefined {
    const { graph } = this.parts.demand;
    const { members } = graph.stageOf(unitTask);
    const unit = graph.unitOf(unitTask);
    const growth = getOrCreate(this.growths, this.keyOf(unitTask), (): Growth => ({ memory: 1, time: 1 }));
    const fitted = growth.isUnfitted ? undefined : this.fit(members, unit);
    const needsOf = (stage: Stage): Needs => fitted?.get(stage) ?? this.parts.policy.needsOf(stage, unit);
    const shape = fitted ? new GroupShape(members, needsOf) : this.shapeOf(unitTask);
    const grant = held.pool?.take(shape.room, 0, growth.memory);
    if (!grant) return undefined;
    const limit = shape.seconds((stage) => needsOf(stage).timeout, grant);
    const groupGrant = { group, unit, grant, timeout: limit && limit * growth.time };
    const pool = new Pool({ hosts: [{ ...grant, gpus: grant.gpus.length }], scalesDown: true }, grant.gpus);
    const groupRun: GroupRun = {
      groupGrant,
      members: members.map((stage) => graph.unitTask(stage, unit)),
      growth,
      room: shape.room,
      fitted,
      held,
      pool,
      state: 'open',
      openedAt: now,
      isDelayed: false,
    };
    this.count(unitTask, 1);
    this.countFits(groupRun, 1);
    this.groupRuns.set(this.keyOf(unitTask), groupRun);
    return groupRun;
  }

  /** A member's attempt has ended. One that was cut off or outgrew its group's share needs a new one. */
  ended(groupRun: GroupRun, outcome: Outcome, growth: { memoryGrowth: number; timeGrowth: number }): void {
    const isTimed = outcome === 'timeout' && isJobs(groupRun.held);
    const isCutOff = outcome === 'lost' || outcome === 'continued' || outcome === 'postponed';
    const isUnfitted = groupRun.fitted !== undefined && mayBeTheFits(outcome);
    if (!isCutOff && outcome !== 'memory' && !isTimed && !isUnfitted) return;
    groupRun.growth.isUnfitted ||= isUnfitted;
    groupRun.growth.memory = Math.max(groupRun.growth.memory, growth.memoryGrowth);
    groupRun.growth.time = Math.max(groupRun.growth.time, growth.timeGrowth);
    if (groupRun.state === 'open') groupRun.state = 'spent';
  }

  /** Closes the unit task's group run if it is spent, or no member has anything left to run. */
  review(unitTask: UnitTask): void {
    const groupRun = this.of(unitTask);
    if (
      groupRun &&
      (groupRun.state === 'spent' || !groupRun.members.some((member) => this.parts.progress.isComing(member)))
    )
      this.close(groupRun);
  }

  /** Closes every empty group run that `matches`. Says whether there was one. */
  closeAll(matches: (groupRun: GroupRun) => boolean = () => true): boolean {
    return [...this.groupRuns.values()].filter((groupRun) => matches(groupRun) && this.close(groupRun)).length > 0;
  }

  spendOn(held: Held, host?: number): void {
    const isThere = (groupRun: GroupRun): boolean =>
      groupRun.held === held && (host === undefined || groupRun.groupGrant.grant.hosts[0] === host);
    for (const groupRun of this.groupRuns.values())
      if (isThere(groupRun) && groupRun.state === 'open') groupRun.state = 'spent';
    this.closeAll(isThere);
  }

  groupReleased(groupGrant: GroupGrant): GroupRun {
    const groupRun = this.closing.get(groupGrant)!;
    const { members, held, room } = groupRun;
    for (const member of members) if (this.groupRuns.delete(member)) this.count(member, -1);
    this.countFits(groupRun, -1);
    this.closing.delete(groupGrant);
    held.pool?.giveBack(room, groupGrant.grant);
    return groupRun;
  }

  private fit(members: readonly Stage[], unit: number): Map<Stage, Needs> | undefined {
    const lowered = members.flatMap((stage) => {
      const needs = this.parts.policy.needsOf(stage, unit);
      const fitted = this.fitter.fit(stage, needs);
      return fitted === needs ? [] : [[stage, fitted] as const];
    });
    return lowered.length > 0 ? new Map(lowered) : undefined;
  }

  private countFits({ members, fitted, groupGrant }: GroupRun, change: number): void {
    for (const member of members) {
      const stage = this.parts.demand.graph.stageOf(member);
      const needs = this.parts.policy.needsOf(stage, groupGrant.unit);
      this.fitter.count(stage, needs, fitted?.get(stage) ?? needs, change);
    }
  }

  private close(groupRun: GroupRun): boolean {
    if (groupRun.state === 'closing' || groupRun.pool.taken > 0) return false;
    groupRun.state = 'closing';
    this.closing.set(groupRun.groupGrant, groupRun);
    for (const member of groupRun.members) this.parts.demand.identities.leaveHost(member);
    this.parts.disturb();
    this.parts.emit({ type: 'release_group', groupGrant: groupRun.groupGrant });
    return true;
  }

  private count(unitTask: UnitTask, change: number): void {
    const { members } = this.parts.demand.graph.stageOf(unitTask);
    this.counts.set(members, (this.counts.get(members) ?? 0) + change);
  }

  private keyOf(unitTask: UnitTask): UnitTask {
    const { graph } = this.parts.demand;
    const [first] = graph.stageOf(unitTask).members;
    return first ? graph.sibling(unitTask, first) : unitTask;
  }

  private shapeOf(unitTask: UnitTask): GroupShape<Stage> {
    const { demand, policy } = this.parts;
    const [{ members }, unit] = [demand.graph.stageOf(unitTask), demand.graph.unitOf(unitTask)];
    const needsOf = (stage: Stage): Needs => policy.needsOf(stage, unit);
    if (members.some((stage) => needsOf(stage) !== policy.needsOf(stage))) return new GroupShape(members, needsOf);
    return getOrCreate(this.shapes, members, () => new GroupShape(members, policy.needsOf));
  }
}
