import type { CoreSeconds } from '../journal/records.ts';
import type { Demand } from '../plan/demand.ts';
import type { Graph, UnitTask } from '../plan/graph.ts';
import { Admission, type Batch, FIRST_WORK_RANK } from './admission.ts';
import { Dispatcher, type Obstacles } from './dispatcher.ts';
import { Gate } from './gate.ts';
import { Outcomes } from './outcomes.ts';
import { Phase, Progress } from './progress.ts';
import { nextReplica, type QueuedTask } from './queue.ts';
import { Reclaimer } from './reclaimer.ts';
import { Store } from './store.ts';
import type { Action, Attempt, Capacity, Ending, GroupGrant, Outcome, Policy } from './types.ts';

/** With these endings, what runs may finish. With any other it is stopped. */
const DRAINING = new Set<Ending>(['disk_full', 'undelivered', 'edited', 'foreign']);

/**
 * Decides what happens next; it has no clock and does no I/O. Call `next` until it gives nothing, and again after each
 * event. An event is told only once its record has been applied to the state.
 */
export class Scheduler {
  readonly store: Store;
  /** What no host could hold, or what the disk budget had no room for. */
  readonly stuck: UnitTask[] = [];
  private readonly graph: Graph;
  private readonly progress: Progress;
  private readonly admission: Admission;
  private readonly reclaimer: Reclaimer;
  private readonly dispatcher: Dispatcher;
  private readonly gate: Gate;
  private readonly outcomes: Outcomes;
  private readonly outbox: Action[] = [];
  private sent = 0;
  /** Unit tasks for which groups have left their hosts since work last got further. Want of disk can make that a circle. */
  private readonly hostsFreedFor = new Set<UnitTask>();

  private preparing = 0;
  /** Counts the changes that may have unsettled a queued task's dependencies. */
  private disturbances = 0;
  private takenUp = 0;
  /** How many unit tasks had been taken up when there was nothing more to do. */
  private ranOutAt: number | undefined;
  private ending: Ending = 'done';
  private mode: 'going' | 'draining' | 'stopping' | 'over' = 'going';

  /** `demand` has been pulled. `resumed` are the unit tasks that an earlier driver left running. */
  constructor(
    private readonly demand: Demand,
    private readonly policy: Policy,
    resumed: readonly UnitTask[] = [],
  ) {
    this.graph = demand.graph;
    this.store = new Store(demand);
    this.progress = new Progress(demand);
    const disturb = (): void => void this.disturbances++;
    this.admission = new Admission(demand, this.progress, this.store, disturb);
    const { store, progress, admission } = this;
    const parts = {
      demand,
      progress,
      store,
      admission,
      policy,
      emit: (action: Action) => void this.outbox.push(action),
      halt: (ending: Ending) => this.halt(ending),
      disturb,
    };
    this.reclaimer = new Reclaimer(parts);
    this.dispatcher = new Dispatcher(parts, this.reclaimer);
    this.gate = new Gate(parts, this.dispatcher, this.reclaimer);
    this.outcomes = new Outcomes(parts, this.dispatcher, this.reclaimer, {
      failed: () => this.noteFailure(),
      gotFurther: () => {
        if (this.hostsFreedFor.size > 0) this.hostsFreedFor.clear();
      },
    });
    for (const unitTask of demand.outstanding())
      if (demand.isWanted(unitTask)) this.takeUp(unitTask, demand.askerOf(unitTask));
    demand.onWanted = (unitTask, by) => this.takeUp(unitTask, by);
    admission.resume(resumed);
    this.reclaimer.reviewAll();
  }

  get coreSeconds(): CoreSeconds | undefined {
    return this.dispatcher.coreSeconds;
  }

  next(): Action | undefined {
    while (this.sent === this.outbox.length) {
      this.sent = this.outbox.length = 0;
      if (!this.step() && this.outbox.length === 0) return undefined;
    }
    return this.outbox[this.sent++];
  }

  /** Tells the time, in seconds. Call it before `next`, and now and then while nothing happens. */
  tick(now: number): void {
    this.dispatcher.allocations.now = now;
  }

  granted(allocation: number, capacity: Capacity): void {
    this.dispatcher.allocations.granted(allocation, capacity);
  }

  /** What has been learnt of an allocation: it has ended, lost hosts, takes no more steps, or has another end time. */
  observed(
    allocation: number,
    news: { ended?: boolean; lostHosts?: readonly number[]; full?: boolean; endsAt?: number },
  ): void {
    const { allocations, groups } = this.dispatcher;
    const held = allocations.get(allocation);
    if (!held?.pool) return;
    held.endsAt = news.endsAt ?? held.endsAt;
    held.closed ||= news.full === true;
    const lostHosts = news.lostHosts?.filter((host) => !held.givenBack.has(host)) ?? [];
    held.isDegraded ||= held.closed || lostHosts.length > 0;
    for (const host of lostHosts) {
      allocations.lose(held, host);
      groups.spendOn(held, host);
    }
    if (!news.ended || this.mode !== 'going') return;
    groups.spendOn(held);
    allocations.retire(held);
  }

  /** `kept` are those of the hosts that the allocation still has. */
  shrunk({ allocation, hosts }: Action & { type: 'shrink' }, kept: readonly number[]): void {
    this.dispatcher.allocations.shrunk(allocation, hosts, kept);
  }

  groupReleased(groupGrant: GroupGrant): void {
    this.dispatcher.groupReleased(groupGrant);
  }

  prepared(unitTask: UnitTask, succeeded: boolean): void {
    this.preparing--;
    if (succeeded) this.progress.enter(unitTask, Phase.waiting);
    else this.outcomes.fail(unitTask);
  }

  ready(attempt: Attempt): void {
    this.outcomes.settleAttempt(this.dispatcher.markReady(attempt).task);
  }

  /** Its processes have ended, and its verdict is still to come. */
  vacated(attempt: Attempt): void {
    this.dispatcher.vacate(attempt);
  }

  ended(attempt: Attempt, outcome: Outcome): void {
    this.outcomes.ended(attempt, outcome);
  }

  waited(attempt: Attempt): void {
    this.outcomes.waited(attempt);
  }

  reclaimed(action: Action, freed: boolean): void {
    this.reclaimer.reclaimed(action, freed);
  }

  /** A new generation has been journaled, and the identities have been forgotten. */
  identitiesChanged(): void {
    this.disturbances++;
    this.gate.forgetChoices();
    this.demand.pull();
  }

  /** Goes on after `finish`, if more work has been pulled since the run ran out of it. */
  reopen(): boolean {
    if (this.ranOutAt === undefined || this.ranOutAt === this.takenUp) return false;
    this.ranOutAt = undefined;
    this.mode = 'going';
    return true;
  }

  /** Starts nothing more. */
  halt(ending: Ending): void {
    if (this.mode === 'stopping' || this.mode === 'over') return;
    this.ending = ending;
    this.mode = DRAINING.has(ending) ? 'draining' : 'stopping';
  }

  /** Whether anything changed. */
  private step(): boolean {
    if (this.mode === 'over') return false;
    if (this.mode !== 'going') return this.windDown();
    const due = this.progress.takeDue();
    if (due !== undefined) {
      this.advance(due);
      return true;
    }
    const isIdle = this.isIdle();
    const isDiscovering = (this.dispatcher.queue.heads[0]?.rank ?? FIRST_WORK_RANK) < FIRST_WORK_RANK;
    if (!isDiscovering && this.admit(this.admission.nextDiscovery(), false)) return true;
    if (this.dispatcher.isInTail() && this.admit(this.admission.nextWork(), false)) return true;
    if (this.outbox.length > 0) return true;
    const obstacles = this.dispatcher.dispatch(isIdle, (task) => this.isStillReady(task));
    if (!obstacles) return true;
    const stuck = obstacles.capacity ?? obstacles.disk;
    if (isIdle && stuck) return this.overcome(stuck, obstacles);
    if (obstacles.capacity || this.dispatcher.awaitsServices) return this.rest();
    // When nothing runs, listed units go first: finishing them frees room, where more discovery only takes it.
    const batches = [() => this.admission.nextDiscovery(), () => this.admission.nextWork()];
    if (batches.some((next) => this.admit(next(), false))) return true;
    if (!this.isIdle()) return this.rest();
    if (batches.reverse().some((next) => this.admit(next(), true) || this.reclaimer.isBusy)) return true;
    if (this.progress.hasDue || (this.takenUp > 0 && this.admission.takeUnoffered())) return true;
    // A unit that has left its list is no longer among the inputs of the readers that held its products.
    if (this.takenUp > 0) this.reclaimer.reviewAll();
    this.ranOutAt = this.takenUp;
    this.mode = 'stopping';
    return true;
  }

  /** Nothing more can be started for now. */
  private rest(): boolean {
    const before = this.outbox.length;
    this.dispatcher.review();
    return this.outbox.length > before;
  }

  private isIdle(): boolean {
    const { dispatcher } = this;
    return (
      dispatcher.working + dispatcher.groups.closing.size + this.outcomes.retrying.size + this.preparing === 0 &&
      !dispatcher.allocations.isAcquiring &&
      !this.reclaimer.isBusy
    );
  }

  private admit(batch: Batch | undefined, isIdle: boolean): boolean {
    if (!batch || !this.reclaimer.admits(batch, isIdle)) return false;
    this.admission.admit(batch);
    return true;
  }

  /** Nothing runs, so waiting would not help. */
  private overcome(task: QueuedTask, { capacity, disk }: Obstacles): boolean {
    // A group that waits for something outside it must not hold the host which that needs.
    if (capacity && disk && this.hostsFreedFor.has(capacity.unitTask)) return this.overcome(disk, { disk });
    if (capacity && this.dispatcher.groups.closeAll()) {
      this.hostsFreedFor.add(capacity.unitTask);
      return true;
    }
    const services = this.policy.elastic ? this.dispatcher.displaceServices(task, capacity !== undefined) : [];
    for (const service of services) this.outcomes.stopService(service);
    if (services.length > 0) return true;
    if (!capacity && this.reclaimer.makeRoomFor(task.unitTask, nextReplica(task))) return true;
    // What holds the room may be waiting for discovery.
    if (!capacity && (this.admit(this.admission.nextDiscovery(), true) || this.reclaimer.isBusy)) return true;
    this.stuck.push(task.unitTask);
    this.halt(!capacity ? 'no_room' : this.dispatcher.lacksTime(task) ? 'expired' : 'unplaceable');
    return true;
  }

  private windDown(): boolean {
    const { dispatcher } = this;
    if (this.mode === 'stopping' || dispatcher.working === 0) dispatcher.tearDown();
    dispatcher.groups.closeAll();
    if (dispatcher.live.size + dispatcher.groups.size + this.preparing > 0 || this.reclaimer.isBusy) return false;
    this.mode = 'over';
    this.outbox.push({ type: 'finish', ending: this.ending });
    return true;
  }

  private takeUp(unitTask: UnitTask, by: UnitTask): void {
    this.disturbances++;
    if (this.progress.hasFailed(unitTask)) return;
    this.takenUp++;
    this.outcomes.count(unitTask, 1);
    this.admission.consider(unitTask, by);
  }

  private advance(unitTask: UnitTask): void {
    if (this.progress.phaseOf(unitTask) !== Phase.waiting) return;
    const result = this.gate.pass(unitTask);
    if (result === 'blocked') this.outcomes.conclude(unitTask, Phase.blocked);
    else if (result === 'satisfied') this.outcomes.satisfy(unitTask);
    else if (result !== 'waits') this.enqueue(unitTask, result.replicas);
    else if (this.progress.phaseOf(unitTask) === Phase.preparing) this.preparing++;
  }

  private enqueue(unitTask: UnitTask, replicas: number[]): void {
    const { open } = this.graph.state;
    const isOpen = (replica: number): boolean =>
      replicas.length > 1 && open.size > 0 && open.has(this.graph.nameOf(unitTask, replica));
    this.admission.passed(unitTask);
    this.progress.enter(unitTask, Phase.queued);
    const stage = this.graph.stageOf(unitTask);
    const needs = this.policy.needsOf(stage, this.graph.unitOf(unitTask));
    this.dispatcher.backlog.queued(stage, needs);
    this.dispatcher.queue.add({
      unitTask,
      stage,
      needs,
      rank: this.admission.rankOf(unitTask),
      urgency: Number.NaN,
      pending: [...replicas.filter((replica) => !isOpen(replica)).reverse(), ...replicas.filter(isOpen)],
      unsettled: 0,
      failed: false,
      recalled: false,
      checkedAt: this.disturbances,
      passedOver: 0,
    });
  }

  /**
   * A task goes through the gate again if anything has been disturbed since it passed. One that has begun does so only
   * if something that it needs has gone.
   */
  private isStillReady(task: QueuedTask): boolean {
    if (task.checkedAt === this.disturbances || task.revived) return true;
    task.checkedAt = this.disturbances;
    if (this.progress.phaseOf(task.unitTask) === Phase.running && this.gate.isStillOpen(task.unitTask)) return true;
    task.recalled = true;
    task.unsettled++;
    this.outcomes.settleAttempt(task);
    return false;
  }

  private noteFailure(): void {
    if (this.ending === 'done') this.ending = 'failed';
    if (!this.policy.keepGoing) this.halt('failed');
  }
}
