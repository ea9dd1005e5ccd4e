import { BLAMELESS } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import { Bookings, type GroupRun } from './bookings.ts';
import { Fleet, type Held, isJobs, type Span } from './fleet.ts';
import { type Job, JobQueue } from './jobs.ts';
import { Longest } from './longest.ts';
import type { Parts } from './parts.ts';
import { Phase } from './progress.ts';
import type { Reclaimer } from './reclaimer.ts';
import { MOST_EXCUSES, Tries } from './tries.ts';
import type { Attempt, Booking, Grant, Outcome, Size } from './types.ts';

/** Smaller work may overtake a job this often; then capacity is left to gather for it. */
const MOST_OVERTAKES = 32;

export interface Live {
  readonly job: Job;
  readonly held: Held;
  readonly groupRun: GroupRun | undefined;
  /** A service that has passed its probes. */
  ready: boolean;
  stopping: boolean;
  /** It has given back its share of the host, and only waits for its verdict. */
  vacated?: boolean;
}

interface Place {
  readonly held: Held;
  readonly groupRun?: GroupRun;
  readonly grant: Grant;
}

/** Why nothing could start: the first job that lacks capacity, and the first that lacks disk. */
export interface Obstacles {
  capacity?: Job;
  disk?: Job;
}

/** Gives queued jobs their hosts, and keeps track of the attempts that hold them. */
export class Dispatcher {
  readonly queue = new JobQueue((unitTask) => this.bookings.of(unitTask) !== undefined);
  readonly tries = new Tries();
  readonly live = new Map<Attempt, Live>();
  readonly fleet: Fleet;
  readonly bookings: Bookings;
  /** Live attempts that will end by themselves, unlike a ready service. */
  working = 0;
  private startingServices = 0;
  /** Each may stop the services of later units once, so that two cannot take turns for ever. */
  private readonly displacers = new Set<UnitTask>();
  private readonly longest: Longest;
  private readonly liveByStage = new Map<Stage, number>();

  constructor(
    private readonly parts: Parts,
    private readonly reclaimer: Reclaimer,
  ) {
    this.longest = new Longest(parts.demand.graph);
    this.fleet = new Fleet(parts);
    this.bookings = new Bookings(parts, this.longest);
  }

  /** Starts one attempt or asks for an allocation, or else says what stands in the way. `isSound` may take a job off the queue instead. */
  dispatch(isIdle: boolean, isSound: (job: Job) => boolean): Obstacles | undefined {
    const obstacles: Obstacles = {};
    const overtaken: Job[] = [];
    /** By backend, a size at and above which nothing is worth trying. */
    const hopeless = new Map<string, Size>();
    const { heads } = this.queue;
    for (let at = 0; at < heads.length; at++) {
      const job = heads[at]!;
      const { needs, stage } = job;
      const { backend, names } = needs;
      const groupRun = stage.group ? this.bookings.of(job.unitTask) : undefined;
      if (!groupRun && hopeless.size > 0 && isAtLeast(needs, hopeless.get(backend))) continue;
      if (groupRun && this.bookings.outrun(groupRun, this.timeoutOf(job) ?? 0, this.fleet.now)) return undefined;
      if ((this.liveByStage.get(stage) ?? 0) >= this.mostAtOnce(job)) {
        if (groupRun?.pool.taken === 0) groupRun.isDelayed = true;
        continue;
      }
      if (!groupRun && stage.group && this.fleet.of(backend).some(isJobs) && this.bookings.isCrowded(job.unitTask)) {
        if (isIdle) obstacles.capacity ??= job;
        continue;
      }
      if (!isSound(job)) return undefined;
      if (!this.reclaimer.allows(job.unitTask, job.pending.at(-1)!, isIdle)) {
        obstacles.disk ??= job;
        continue;
      }
      const unheld = names.filter((name) => !this.fleet.of(name).some(({ pool }) => pool));
      if (unheld.length === 0 && this.start(job, groupRun)) {
        if (!groupRun) for (const earlier of overtaken) if (earlier.needs.backend === backend) earlier.passedOver++;
        return undefined;
      }
      if (groupRun && unheld.length === 0) {
        // It waits for its own group's other members, which takes nothing from anyone else.
        this.queue.skip(job);
        at--;
        continue;
      }
      if (unheld.some((name) => this.fleet.request(name)) || this.seekCapacity(job)) return undefined;
      obstacles.capacity ??= job;
      overtaken.push(job);
      const size = this.hopelessAfter(job, unheld.length > 0);
      if (size) hopeless.set(backend, size);
    }
    return obstacles;
  }

  unbooked(booking: Booking): void {
    this.queue.groupRunChanged(this.bookings.unbooked(booking));
  }

  /** Whether no allocation that is held lasts long enough for the job. */
  lacksTime(job: Job): boolean {
    const all = this.fleet.of(job.needs.backend);
    return all.every((held) => held.pool && (held.closed || !this.hasTime(held, job)));
  }

  /** A service may reserve nothing, so a full host would never stop the next unit from starting its own. */
  get awaitsServices(): boolean {
    return this.startingServices > 0 && this.startingServices >= this.fleet.cpus;
  }

  /**
   * The ready services that keep a job from starting when nothing else runs: those of later units, and those that hold
   * on to an allocation which a new one would better. Nothing more starts in such an allocation.
   */
  displaceServices(job: Job, lacksCapacity: boolean): UnitTask[] {
    const { backend } = job.needs;
    const displaced = new Set<UnitTask>();
    for (const { job: service, held } of this.live.values()) {
      if (held.backend !== backend) continue;
      if (lacksCapacity && this.fleet.mayBeBettered(held, () => !this.hasTime(held, job))) {
        held.closed = true;
        held.worn ||= !this.hasTime(held, job);
      }
      if (held.closed || (service.rank > job.rank && !this.displacers.has(job.unitTask)))
        displaced.add(service.unitTask);
    }
    this.displacers.add(job.unitTask);
    return [...displaced];
  }

  markReady(attempt: Attempt): Live {
    const live = this.live.get(attempt)!;
    live.ready = true;
    if (!live.stopping) this.working--;
    this.startingServices--;
    this.fleet.serviceReady(live.held);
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
    const wave = ({ job, ready }: Live): number => (ready ? job.stage.depth : Number.POSITIVE_INFINITY);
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
    if (!live || live.groupRun || (policy.diskBudget !== undefined && store.isUnsized(live.job.stage))) return;
    this.giveBack(attempt, live);
    live.vacated = true;
    live.held.awaited++;
  }

  private giveBack({ grant }: Attempt, { job, held, groupRun }: Live): void {
    this.liveByStage.set(job.stage, (this.liveByStage.get(job.stage) ?? 0) - 1);
    (groupRun ?? held).pool?.giveBack(job.needs, groupRun ? { ...grant, hosts: [0] } : grant);
  }

  end(attempt: Attempt, outcome: Outcome): Live {
    const live = this.live.get(attempt)!;
    const { job, held, groupRun } = live;
    this.live.delete(attempt);
    if (job.stage.service && !live.ready) this.startingServices--;
    if (!live.ready || live.stopping) this.working--;
    if (live.vacated) held.awaited--;
    else this.giveBack(attempt, live);
    if (groupRun) {
      this.queue.groupRunChanged(groupRun.members);
      this.bookings.noteTime(groupRun, attempt, outcome, this.fleet.now);
    }
    held.lastUsedAt = this.fleet.now;
    const isOwnVerdict =
      outcome === 'succeeded' ||
      outcome === 'undelivered' ||
      (outcome !== 'unread' && outcome !== 'foreign' && !BLAMELESS.has(outcome));
    if (isOwnVerdict) this.fleet.progressed(held.backend);
    if (outcome === 'succeeded') {
      this.tries.succeeded(attempt);
      this.longest.succeeded(attempt);
      if (groupRun) this.parts.demand.identities.arriveOnHost(attempt.unitTask, attempt.replica);
    }
    return live;
  }

  /** What else cannot start on its backend, or must not, now that the job has found no place. */
  private hopelessAfter(job: Job, lacksOtherBackend: boolean): Size | undefined {
    const { needs, stage, unitTask, pending, passedOver } = job;
    if (passedOver >= MOST_OVERTAKES && this.working > 0 && !this.lacksTime(job))
      return { cpus: 0, memory: 0, gpus: 0 };
    if (lacksOtherBackend || this.working === 0) return undefined;
    const all = this.fleet.of(needs.backend);
    if (all.every(({ pool }) => !pool || pool.isFull)) return { cpus: 1, memory: 0, gpus: 0 };
    const isPlain = !stage.group && !needs.pinned && !needs.allowedHosts && needs.hostCount === 1;
    const lacksOnlyRoom =
      this.tries.of(unitTask, pending.at(-1)!).memoryGrowth === 1 && all.every((held) => this.hasTime(held, job));
    return isPlain && lacksOnlyRoom ? needs : undefined;
  }

  private seekCapacity(job: Job): boolean {
    const { backend } = job.needs;
    return this.fleet.renewFor(backend, (held) => !this.hasTime(held, job)) || this.fleet.request(backend);
  }

  private hasTime(held: Held, job: Job): boolean {
    return held.endsAt === Number.POSITIVE_INFINITY || this.fleet.hasTime(held, this.spanOf(job));
  }

  private spanOf(job: Job): Span {
    const { unitTask, stage, pending } = job;
    if (stage.group) return this.bookings.spanOf(unitTask);
    // What other instances took says nothing of one that has already run out of time.
    const hasTimedOut = this.tries.of(unitTask, pending.at(-1)!).timeGrowth > 1;
    return { limit: this.timeoutOf(job), measured: hasTimedOut ? undefined : this.longest.of(stage) };
  }

  private timeoutOf({ unitTask, needs: { timeout }, pending }: Job): number | undefined {
    return timeout && timeout * this.tries.of(unitTask, pending.at(-1)!).timeGrowth;
  }

  /** Under a budget, a task whose products have no size runs alone until one has been measured. */
  private mostAtOnce({ stage, needs }: Job): number {
    const { policy, store } = this.parts;
    if (policy.diskBudget !== undefined && store.isUnsized(stage)) return 1;
    return needs.maxParallel ?? Number.POSITIVE_INFINITY;
  }

  private place(job: Job, booked: GroupRun | undefined, growth: number): Place | undefined {
    const { unitTask, stage, needs, pending } = job;
    const replica = pending.at(-1)!;
    const onHosts = (held: Held): Place | undefined => {
      const grant = held.pool!.take(needs, replica, growth);
      return grant && { held, grant };
    };
    const within = (groupRun: GroupRun | undefined): Place | undefined => {
      if (groupRun?.state !== 'open') return undefined;
      const grant = groupRun.pool.take(needs, replica, growth);
      return grant && { held: groupRun.held, groupRun, grant: { ...grant, hosts: groupRun.booking.grant.hosts } };
    };
    if (booked) return within(booked);
    for (const held of this.fleet.of(needs.backend)) {
      if (!held.pool || held.closed || !this.hasTime(held, job)) continue;
      const place = stage.group ? within(this.bookings.open(unitTask, held, this.fleet.now)) : onHosts(held);
      if (place) return place;
    }
    return undefined;
  }

  private start(job: Job, booked: GroupRun | undefined): boolean {
    const { demand, store, admission, progress, emit } = this.parts;
    const { unitTask, stage, needs, pending } = job;
    const replica = pending.at(-1)!;
    const tries = this.tries.of(unitTask, replica);
    const placed = this.place(job, booked, tries.memoryGrowth);
    if (!placed) return false;

    const { held, groupRun, grant } = placed;
    const attempt: Attempt = {
      unitTask,
      replica,
      instance: demand.graph.instance(unitTask, replica),
      number: tries.started + 1,
      restore: demand.identities.isInstanceCurrent(unitTask, replica),
      excusable: tries.excuses < MOST_EXCUSES,
      lastTry: tries.retries >= needs.retries.count,
      allocation: held.id,
      booking: groupRun?.booking,
      grant,
      isDelayed: groupRun?.isDelayed,
      timeout: this.timeoutOf(job),
    };
    pending.pop();
    job.unsettled++;
    if (pending.length === 0 || stage.replicas?.sequential) this.queue.remove(job);
    if (groupRun && !booked) this.queue.groupRunChanged(groupRun.members);
    this.live.set(attempt, { job, held, groupRun, ready: false, stopping: false });
    this.liveByStage.set(stage, (this.liveByStage.get(stage) ?? 0) + 1);
    this.working++;
    if (stage.service) this.startingServices++;
    admission.started(unitTask);
    store.expect(unitTask, replica);
    progress.enter(unitTask, Phase.running);
    emit({ type: 'start', attempt });
    return true;
  }
}

function isAtLeast(needs: Size, size: Size | undefined): boolean {
  return size !== undefined && needs.cpus >= size.cpus && needs.memory >= size.memory && needs.gpus >= size.gpus;
}
