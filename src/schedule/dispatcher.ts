import { Flag } from '../journal/ledger.ts';
import { BLAMELESS, type CoreSeconds } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import { Allocations, type Held, isBilled, isJobs, type TimeNeeded } from './allocations.ts';
import { Backlog } from './backlog.ts';
import { Bill } from './bill.ts';
import { Durations } from './durations.ts';
import { Fitter } from './fitter.ts';
import { type GroupRun, Groups } from './groups.ts';
import type { Parts } from './parts.ts';
import { Phase } from './progress.ts';
import { nextReplica, type QueuedTask, TaskQueue } from './queue.ts';
import type { Reclaimer } from './reclaimer.ts';
import { Tail } from './tail.ts';
import { MOST_FREE_RETRIES, Tries } from './tries.ts';
import type { Attempt, Grant, GroupGrant, Needs, Outcome, Size } from './types.ts';

/** Smaller work may overtake a task this often; then capacity is left to gather for it. */
const MOST_OVERTAKES = 32;

interface Live {
  readonly task: QueuedTask;
  readonly held: Held;
  readonly groupRun: GroupRun | undefined;
  /** The task's needs, or less. */
  readonly given: Needs;
  readonly startedAt: number;
  /** A service that has passed its probes. */
  ready: boolean;
  stopping: boolean;
  /** It has given back its share of the host, and only waits for its verdict. */
  vacated?: boolean;
}

interface Place {
  readonly held: Held;
  readonly groupRun?: GroupRun;
  readonly given: Needs;
  readonly grant: Grant;
}

/** Why nothing could start: the first task that lacks capacity, and the first that lacks disk. */
export interface Obstacles {
  capacity?: QueuedTask;
  disk?: QueuedTask;
}

/** Gives queued tasks their hosts, and keeps track of the attempts that hold them. */
export class Dispatcher {
  readonly queue = new TaskQueue(
    (unitTask) => this.groups.of(unitTask) !== undefined,
    (task) => this.tail.urgencyOf(task),
  );
  readonly tries = new Tries();
  readonly live = new Map<Attempt, Live>();
  readonly allocations: Allocations;
  readonly groups: Groups;
  readonly backlog: Backlog;
  /** Live attempts that will end by themselves, unlike a ready service. */
  working = 0;
  private readonly fitter: Fitter;
  private readonly bill = new Bill();
  private startingServices = 0;
  /** Each may stop the services of later units once, so that two cannot take turns for ever. */
  private readonly displacers = new Set<UnitTask>();
  private readonly durations = new Durations();
  private readonly tail: Tail;
  private readonly liveByStage = new Map<Stage, number>();

  constructor(
    private readonly parts: Parts,
    private readonly reclaimer: Reclaimer,
  ) {
    this.fitter = new Fitter(parts.policy);
    this.backlog = new Backlog(parts, this.fitter, this.durations);
    this.allocations = new Allocations(parts, this.bill, this.backlog);
    this.tail = new Tail(parts, this.allocations, this.backlog, this.durations);
    this.groups = new Groups(parts, this.fitter, (stage) => this.durations.boundOf(stage));
  }

  get coreSeconds(): CoreSeconds | undefined {
    return this.bill.total(this.allocations.now, this.parts.policy.fitsRequests ? undefined : this.fitter);
  }

  /** Starts one attempt or asks for an allocation, or else says what stands in the way. `isStillReady` may take a task off the queue instead. */
  dispatch(isIdle: boolean, isStillReady: (task: QueuedTask) => boolean): Obstacles | undefined {
    const obstacles: Obstacles = {};
    const overtaken: QueuedTask[] = [];
    /** By backend, a size at and above which nothing is worth trying. */
    const tooLarge = new Map<string, Size>();
    const { heads } = this.queue;
    for (let at = 0; at < heads.length; at++) {
      const task = heads[at]!;
      const { needs, stage } = task;
      const { backend, names } = needs;
      const groupRun = stage.group ? this.groups.of(task.unitTask) : undefined;
      if (!groupRun && tooLarge.size > 0 && isAtLeast(this.givenTo(task), tooLarge.get(backend))) continue;
      if (
        groupRun &&
        this.groups.outrun(groupRun, this.timeoutOf(task, this.givenTo(task, groupRun)) ?? 0, this.allocations.now)
      )
        return undefined;
      if ((this.liveByStage.get(stage) ?? 0) >= this.mostAtOnce(task)) {
        if (groupRun?.pool.taken === 0) groupRun.isDelayed = true;
        continue;
      }
      if (
        !groupRun &&
        stage.group &&
        this.allocations.of(backend).some(isJobs) &&
        this.groups.isCrowded(task.unitTask)
      ) {
        if (isIdle) obstacles.capacity ??= task;
        continue;
      }
      if (!isStillReady(task)) return undefined;
      if (!this.reclaimer.allows(task.unitTask, nextReplica(task), isIdle)) {
        obstacles.disk ??= task;
        continue;
      }
      const unheld = names.filter((name) => !this.allocations.of(name).some(({ pool }) => pool));
      if (unheld.length === 0 && this.start(task, groupRun)) {
        if (!groupRun) for (const earlier of overtaken) if (earlier.needs.backend === backend) earlier.passedOver++;
        return undefined;
      }
      if (groupRun && unheld.length === 0) {
        // It waits for its own group's other members, which takes nothing from anyone else.
        this.queue.skip(task);
        at--;
        continue;
      }
      if (unheld.some((name) => this.allocations.request(name)) || this.seekCapacity(task)) return undefined;
      obstacles.capacity ??= task;
      overtaken.push(task);
      const size = this.tooLargeAfter(task, unheld.length > 0);
      if (size) tooLarge.set(backend, size);
    }
    return obstacles;
  }

  isInTail(): boolean {
    if (this.tail.review(this.live)) this.queue.reorder();
    return this.tail.hasBegun;
  }

  /** Nothing more can be started for now. */
  review(): void {
    const lacksTime = (held: Held, task: QueuedTask): boolean =>
      task.needs.backend === held.backend && !this.groups.of(task.unitTask) && !this.hasTime(held, task);
    this.allocations.review((held) => this.queue.heads.some((task) => lacksTime(held, task)));
  }

  groupReleased(groupGrant: GroupGrant): void {
    const { now } = this.allocations;
    const { members, held, beganAt = now } = this.groups.groupReleased(groupGrant);
    if (isJobs(held)) this.bill.charge(groupGrant.grant.cpus * (now - beganAt));
    this.queue.groupRunChanged(members);
  }

  /** Whether no allocation that is held lasts long enough for the task. */
  lacksTime(task: QueuedTask): boolean {
    const all = this.allocations.of(task.needs.backend);
    return all.every((held) => held.pool && (held.closed || !this.hasTime(held, task)));
  }

  /** A service may reserve nothing, so a full host would never stop the next unit from starting its own. */
  get awaitsServices(): boolean {
    return this.startingServices > 0 && this.startingServices >= this.allocations.cpus;
  }

  /**
   * The ready services that keep a task from starting when nothing else runs: those of later units, and those that hold
   * on to an allocation which a new one would better. Nothing more starts in such an allocation.
   */
  displaceServices(task: QueuedTask, lacksCapacity: boolean): UnitTask[] {
    const { backend } = task.needs;
    const displaced = new Set<UnitTask>();
    for (const { task: service, held } of this.live.values()) {
      if (held.backend !== backend) continue;
      if (lacksCapacity && this.allocations.mayBeBettered(held, () => !this.hasTime(held, task))) {
        held.closed = true;
        held.isDegraded ||= !this.hasTime(held, task);
      }
      if (held.closed || (service.rank > task.rank && !this.displacers.has(task.unitTask)))
        displaced.add(service.unitTask);
    }
    this.displacers.add(task.unitTask);
    return [...displaced];
  }

  markReady(attempt: Attempt): Live {
    const live = this.live.get(attempt)!;
    live.ready = true;
    if (!live.stopping) this.working--;
    this.startingServices--;
    this.allocations.serviceReady(live.held);
    return live;
  }

  stop(attempt: Attempt): void {
    const live = this.live.get(attempt)!;
    if (live.stopping) return;
    live.stopping = true;
    if (live.ready) this.working++;
    this.parts.emit({ type: 'stop', attempt });
  }

  /** Stops everything, a wave a call: tasks first, then each service after those that stand on it. */
  tearDown(): void {
    const wave = ({ task, ready }: Live): number => (ready ? task.stage.depth : Number.POSITIVE_INFINITY);
    const next = [...this.live.values()].reduce((latest, live) => Math.max(latest, wave(live)), -1);
    for (const [attempt, live] of this.live) if (wave(live) === next) this.stop(attempt);
  }

  attemptsOf(unitTask: UnitTask): Attempt[] {
    return [...this.live.keys()].filter((attempt) => attempt.unitTask === unitTask);
  }

  /** A group holds its host anyway, and a task of unknown size must be measured before the next starts. */
  vacate(attempt: Attempt): void {
    const live = this.live.get(attempt);
    const { policy, store } = this.parts;
    if (!live || live.groupRun || (policy.diskBudget !== undefined && store.isUnsized(live.task.stage))) return;
    this.giveBack(attempt, live);
    live.vacated = true;
    live.held.awaited++;
  }

  private giveBack({ grant }: Attempt, { task, held, groupRun, given }: Live): void {
    if (!groupRun) this.fitter.count(task.stage, task.needs, given, -1);
    this.liveByStage.set(task.stage, (this.liveByStage.get(task.stage) ?? 0) - 1);
    (groupRun ?? held).pool?.giveBack(task.needs, groupRun ? { ...grant, hosts: [0] } : grant);
  }

  end(attempt: Attempt, outcome: Outcome): Live {
    const live = this.live.get(attempt)!;
    const { task, held, groupRun } = live;
    this.live.delete(attempt);
    if (task.stage.service && !live.ready) this.startingServices--;
    if (!live.ready || live.stopping) this.working--;
    if (live.vacated) held.awaited--;
    else this.giveBack(attempt, live);
    if (groupRun) {
      this.queue.groupRunChanged(groupRun.members);
      this.groups.noteTime(groupRun, attempt, outcome, this.allocations.now);
    }
    held.lastUsedAt = this.allocations.now;
    const isOwnVerdict =
      outcome === 'succeeded' ||
      outcome === 'undelivered' ||
      outcome === 'continued' ||
      (outcome !== 'unread' && outcome !== 'postponed' && outcome !== 'foreign' && !BLAMELESS.has(outcome));
    if (isOwnVerdict) this.allocations.progressed(held.backend);
    if (task.needs.saveSeconds !== undefined) this.allocations.savingEnded(held, isOwnVerdict);
    this.measure(attempt, live, outcome);
    if (outcome === 'succeeded') {
      this.tries.succeeded(attempt);
      this.durations.succeeded(attempt.instance);
      this.backlog.succeeded(attempt.unitTask, task.stage);
      if (groupRun) this.parts.demand.identities.arriveOnHost(attempt.unitTask, attempt.replica);
    }
    return live;
  }

  private measure(attempt: Attempt, { task: { stage, needs }, held, groupRun, given }: Live, outcome: Outcome): void {
    const { instance, fittedFrom, grant } = attempt;
    if (outcome === 'unread' || outcome === 'foreign' || outcome === 'undelivered' || outcome === 'postponed') return;
    const hasSucceeded = outcome === 'succeeded';
    if (hasSucceeded) {
      // It failed with less for no stated reason, and has now succeeded with all that it asks for.
      const { unfittedBy } = this.tries.of(attempt.unitTask, attempt.replica);
      if (unfittedBy === 'exit' || unfittedBy === 'incomplete')
        this.fitter.outgrown(stage, 'memory', needs, this.fitter.fit(stage, needs));
      this.fitter.succeeded(instance, needs, given);
    } else if (fittedFrom && (outcome === 'memory' || outcome === 'timeout')) {
      this.fitter.outgrown(stage, outcome, needs, given);
    }
    if (!held.pool || !isBilled(held)) return;
    const seconds = instance.cell(hasSucceeded ? 'seconds' : 'failedSeconds');
    const cpuSeconds = instance.cell(hasSucceeded ? 'cpuSeconds' : 'failedCpuSeconds');
    this.bill.ran(attempt, needs, held.pool.largest, { seconds, cpuSeconds });
    if (isJobs(held) && !groupRun) this.bill.charge(Math.max(1, grant.cpus) * seconds);
  }

  /** What the task's next instance gets. One whose last attempt has failed, in any run, gets all that it asks for. */
  private givenTo(task: QueuedTask, groupRun?: GroupRun): Needs {
    const { unitTask, stage, needs } = task;
    const { policy, demand } = this.parts;
    if (!policy.fitsRequests) return needs;
    if (groupRun) return groupRun.fitted?.get(stage) ?? needs;
    const replica = nextReplica(task);
    const hasFailed = stage.rows(replica).has(demand.graph.unitOf(unitTask), Flag.failed);
    return hasFailed || this.tries.of(unitTask, replica).unfittedBy ? needs : this.fitter.fit(stage, needs);
  }

  /** What else cannot start on its backend, or must not, now that the task has found no place. */
  private tooLargeAfter(task: QueuedTask, lacksOtherBackend: boolean): Size | undefined {
    const { needs, stage, unitTask, passedOver } = task;
    if (passedOver >= MOST_OVERTAKES && this.working > 0 && !this.lacksTime(task))
      return { cpus: 0, memory: 0, gpus: 0 };
    if (lacksOtherBackend || this.working === 0) return undefined;
    const all = this.allocations.of(needs.backend);
    if (all.every(({ pool }) => !pool || pool.isFull)) return { cpus: 1, memory: 0, gpus: 0 };
    const isPlain =
      !stage.group && !needs.pinned && !needs.allowedHosts && needs.hostCount === 1 && !this.tail.isEmptyingHosts;
    const lacksOnlyRoom =
      this.tries.of(unitTask, nextReplica(task)).memoryGrowth === 1 && all.every((held) => this.hasTime(held, task));
    return isPlain && lacksOnlyRoom ? this.givenTo(task) : undefined;
  }

  private seekCapacity(task: QueuedTask): boolean {
    const { backend } = task.needs;
    return this.allocations.renewFor(backend, (held) => !this.hasTime(held, task)) || this.allocations.request(backend);
  }

  private hasTime(held: Held, task: QueuedTask): boolean {
    return held.endsAt === Number.POSITIVE_INFINITY || this.allocations.hasTime(held, this.timeNeededBy(task));
  }

  private timeNeededBy(task: QueuedTask): TimeNeeded {
    const { unitTask, stage } = task;
    if (stage.group) return this.groups.timeNeededBy(unitTask);
    // What other instances took says nothing of one that has already run out of time.
    const hasTimedOut = this.tries.of(unitTask, nextReplica(task)).timeGrowth > 1;
    const measured = this.durations.boundFor(this.parts.demand.graph.instance(unitTask, nextReplica(task)));
    return {
      limit: this.timeoutOf(task),
      measured: hasTimedOut ? undefined : measured,
      saveSeconds: task.needs.saveSeconds,
    };
  }

  private timeoutOf(task: QueuedTask, { timeout } = task.needs): number | undefined {
    return timeout && timeout * this.tries.of(task.unitTask, nextReplica(task)).timeGrowth;
  }

  /** Under a budget, a task whose products have no size runs alone until one has been measured. */
  private mostAtOnce({ stage, needs }: QueuedTask): number {
    const { policy, store } = this.parts;
    if (policy.diskBudget !== undefined && store.isUnsized(stage)) return 1;
    return needs.maxParallel ?? Number.POSITIVE_INFINITY;
  }

  private place(task: QueuedTask, hosted: GroupRun | undefined, growth: number): Place | undefined {
    const { unitTask, stage, needs } = task;
    const replica = nextReplica(task);
    const onHosts = (held: Held): Place | undefined => {
      const given = this.givenTo(task);
      const hosts = this.tail.hostsFor(task, held);
      const grant = held.pool?.take(hosts ? { ...given, allowedHosts: () => hosts } : given, replica, growth);
      return grant && { held, given, grant };
    };
    const within = (groupRun: GroupRun | undefined): Place | undefined => {
      if (groupRun?.state !== 'open') return undefined;
      const given = this.givenTo(task, groupRun);
      const grant = groupRun.pool.take(given, replica, growth);
      const { held, groupGrant } = groupRun;
      return grant && { held, groupRun, given, grant: { ...grant, hosts: groupGrant.grant.hosts } };
    };
    if (hosted) return within(hosted);
    for (const held of this.allocations.of(needs.backend)) {
      if (!held.pool || held.closed || !this.hasTime(held, task)) continue;
      const place = stage.group
        ? within(this.groups.open(unitTask, stage.group, held, this.allocations.now))
        : onHosts(held);
      if (place) return place;
    }
    return undefined;
  }

  private start(task: QueuedTask, hosted: GroupRun | undefined): boolean {
    const { demand, store, admission, progress, emit } = this.parts;
    const { unitTask, stage, needs, pending } = task;
    const replica = nextReplica(task);
    const tries = this.tries.of(unitTask, replica);
    const placed = this.place(task, hosted, tries.memoryGrowth);
    if (!placed) return false;

    const { held, groupRun, given, grant } = placed;
    const instance = demand.graph.instance(unitTask, replica);
    // An earlier driver's job runs with what that driver gave it.
    const isFitted = instance.isOpenIn(demand.graph.state)
      ? demand.graph.state.open.get(instance.name)?.fitted
      : given !== needs || groupRun?.fitted;
    const attempt: Attempt = {
      unitTask,
      replica,
      instance,
      number: tries.started + 1,
      restore: demand.identities.isInstanceCurrent(unitTask, replica),
      hasFreeRetry: tries.freeRetries < MOST_FREE_RETRIES,
      lastTry: !isFitted && tries.retries >= needs.retries.count,
      allocation: held.id,
      groupGrant: groupRun?.groupGrant,
      grant,
      isDelayed: groupRun?.isDelayed,
      timeout: this.timeoutOf(task, given),
      fittedFrom: isFitted ? { cpus: Math.min(needs.cpus, held.pool?.largest.cpus ?? needs.cpus) } : undefined,
    };
    if (!groupRun) this.fitter.count(stage, needs, given, 1);
    pending.pop();
    task.unsettled++;
    if (pending.length === 0 || stage.replicas?.sequential) this.queue.remove(task);
    if (groupRun && !hosted) this.queue.groupRunChanged(groupRun.members);
    this.live.set(attempt, {
      task,
      held,
      groupRun,
      given,
      startedAt: this.allocations.now,
      ready: false,
      stopping: false,
    });
    this.liveByStage.set(stage, (this.liveByStage.get(stage) ?? 0) + 1);
    this.working++;
    if (needs.saveSeconds !== undefined) held.saving++;
    if (stage.service) this.startingServices++;
    admission.started(attempt.instance);
    store.expect(attempt.instance);
    progress.enter(unitTask, Phase.running);
    emit({ type: 'start', attempt });
    return true;
  }
}

function isAtLeast(needs: Size, size: Size | undefined): boolean {
  return size !== undefined && needs.cpus >= size.cpus && needs.memory >= size.memory && needs.gpus >= size.gpus;
}
