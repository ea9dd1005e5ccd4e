import TinyQueue from 'tinyqueue';
import { getOrCreate } from '../common/collections.ts';
import { NO_FILES } from '../journal/named-files.ts';
import type { Cause, Cut, ListedUnit, Recorder, StartRecord, Verdict } from '../journal/records.ts';
import type { Demand } from '../plan/demand.ts';
import type { Graph, UnitTask } from '../plan/graph.ts';
import { isAtOrBelow, type Kind, type ListedKind } from '../plan/kinds.ts';
import { skipRecordsOf } from '../plan/skips.ts';
import { replicaCount } from '../plan/stages.ts';
import { IDLE_SECONDS } from '../schedule/allocations.ts';
import { Scheduler } from '../schedule/scheduler.ts';
import type {
  Action,
  AllocationSize,
  Attempt,
  Capacity,
  Ending,
  Outcome,
  Policy,
  Preparation,
} from '../schedule/types.ts';

/** How an attempt goes. A service is ready after `seconds`, and then runs until it is stopped. */
export interface AttemptResult extends Pick<Verdict, 'bytes' | 'cpuSeconds' | 'peakMemory'> {
  /** From the decision to start it to its start. */
  readonly delay?: number;
  readonly seconds: number;
  readonly failure?: Cause | undefined;
}

/** What a real run would learn from the cluster and the disk. */
export interface Scenario extends Recorder {
  /** `seconds` is its time limit. */
  allocate(
    backend: string,
    size: AllocationSize,
  ): { readonly capacity: Capacity; readonly wait: number; readonly seconds?: number };
  /** `unread` when something that it reads has gone, which the scenario has then recorded. */
  resultOf(attempt: Attempt): AttemptResult | 'unread';
  listOf(kind: Kind, parent: number): readonly ListedUnit[];
  /** The number that a split divides. */
  totalOf(unitTask: UnitTask): number;
  /** Those of its chunks, if it is cut by weights. */
  weightsOf?(unitTask: UnitTask, chunks: number): Cut['weights'];
  /** How long cutting, deleting or leaving a host takes. */
  housekeepingSeconds(): number;
  /** Told of each action before it is carried out. */
  acting?(action: Action): void;
  /** Told of each verdict, and of the end of a service that had been ready. */
  ended?(attempt: Attempt, outcome: Outcome | 'ready'): void;
}

interface Event {
  readonly at: number;
  readonly order: number;
  fire(): void;
}

interface HeldAllocation {
  /** Without a start record once it is a ready service. */
  readonly attempts: Map<Attempt, StartRecord | undefined>;
  isHeld: boolean;
}

/** The driver's stand-in: carries out the real scheduler's actions on a virtual clock, and records what a run would. */
export class Simulation {
  readonly scheduler: Scheduler;
  now = 0;
  private readonly graph: Graph;
  private readonly events = new TinyQueue<Event>([], (a, b) => a.at - b.at || a.order - b.order);
  private order = 0;
  private wakesUntil = 0;
  private readonly allocations = new Map<number, HeldAllocation>();
  private ending: Ending | undefined;

  constructor(
    private readonly demand: Demand,
    policy: Policy,
    private readonly scenario: Scenario,
  ) {
    this.graph = demand.graph;
    this.scheduler = new Scheduler(demand, policy);
  }

  /** Nothing if the run is not over after `mostEvents`; the state is then as a killed driver leaves it. */
  run(): Ending;
  run(mostEvents: number): Ending | undefined;
  run(mostEvents = Number.POSITIVE_INFINITY): Ending | undefined {
    const { scheduler } = this;
    for (let count = 0; count < mostEvents; count++) {
      for (let action = scheduler.next(); action; action = scheduler.next()) this.perform(action);
      if (this.ending) return this.ending;
      const event = this.events.pop();
      if (!event) throw new Error('The scheduler waits, and nothing is under way.');
      this.now = event.at;
      scheduler.tick(this.now);
      event.fire();
    }
    return undefined;
  }

  after(seconds: number, fire: () => void): void {
    this.events.push({ at: this.now + seconds, order: this.order++, fire });
  }

  /** Takes one host of an allocation away, or all of it. */
  lose(allocation: number, host?: number): void {
    const held = this.allocations.get(allocation);
    if (!held?.isHeld) return;
    this.scheduler.observed(allocation, host === undefined ? { ended: true } : { lostHosts: [host] });
    for (const attempt of [...held.attempts.keys()]) {
      if (host === undefined || attempt.grant.hosts.includes(host)) this.end(attempt, { seconds: 0, failure: 'lost' });
    }
  }

  private perform(action: Action): void {
    const { scheduler, scenario } = this;
    scenario.acting?.(action);
    if (action.type === 'start') this.start(action.attempt);
    else if (action.type === 'reclaim') this.reclaim(action);
    else if (action.type === 'acquire') this.acquire(action);
    else if (action.type === 'shrink') this.after(0, () => scheduler.shrunk(action, []));
    else if (action.type === 'release') this.heldAs(action.allocation).isHeld = false;
    else if (action.type === 'stop')
      this.after(0, () => this.end(action.attempt, { seconds: 0, failure: 'interrupted' }));
    else if (action.type === 'wait') this.after(action.seconds, () => scheduler.waited(action.attempt));
    else if (action.type === 'release_group')
      this.after(scenario.housekeepingSeconds(), () => scheduler.groupReleased(action.groupGrant));
    else if (action.type === 'finish') this.ending = action.ending;
    else this.after(scenario.housekeepingSeconds(), () => this.prepare(action.type, action.unitTask));
  }

  private acquire({ type, allocation, backend, ...size }: Action & { type: 'acquire' }): void {
    const { capacity, wait, seconds } = this.scenario.allocate(backend, size);
    this.heldAs(allocation).isHeld = true;
    this.after(wait, () => {
      this.scheduler.granted(allocation, { ...capacity, endsAt: seconds && this.now + seconds });
      if (seconds) this.after(seconds, () => this.lose(allocation));
      this.wakeWhenIdle();
    });
  }

  private heldAs(allocation: number): HeldAllocation {
    return getOrCreate(this.allocations, allocation, () => ({ attempts: new Map(), isHeld: false }));
  }

  /** The driver tells the time every second. Only these moments can make a difference. */
  private wakeWhenIdle(): void {
    for (const seconds of Object.values(IDLE_SECONDS)) this.after(seconds + 1, () => {});
  }

  /** Covers every attempt that ends in the next `IDLE_SECONDS.spare`, each of which may leave a host empty. */
  private wakeForEmptyHosts(): void {
    const { spare } = IDLE_SECONDS;
    this.wakesUntil = this.now + spare;
    for (const seconds of [spare + 1, 2 * spare + 2]) this.after(seconds, () => {});
  }

  private start(attempt: Attempt): void {
    const { unitTask, replica, grant } = attempt;
    const { identities } = this.demand;
    const result = this.scenario.resultOf(attempt);
    if (result === 'unread') {
      this.after(0, () => this.scheduler.ended(attempt, result));
      return;
    }
    const { task, kind, unit, replica: suffix } = attempt.instance.key;
    const start: StartRecord = {
      t: 'start',
      task,
      kind,
      unit,
      replica: suffix,
      id: '',
      at: this.now * 1000,
      attempt: attempt.number,
      identity: identities.instanceIdentity(unitTask, replica),
      // Only explanations read the basis, and nothing explains a simulated run.
      basis: { definition: 0, upstream: 0 },
      read: { set: NO_FILES },
      log: '',
      logFrom: 0,
      host: '',
      cpus: grant.cpus,
    };
    this.scenario.record(start);
    this.heldAs(attempt.allocation).attempts.set(attempt, start);
    this.after((result.delay ?? 0) + result.seconds, () => this.end(attempt, result));
  }

  /** The first end of an attempt counts. */
  private end(attempt: Attempt, { failure: cause, delay, ...use }: AttemptResult): void {
    const { scenario, scheduler } = this;
    const { attempts } = this.heldAs(attempt.allocation);
    if (!attempts.has(attempt)) return;
    const start = attempts.get(attempt);
    const { lists, service } = attempt.instance.stage;
    if (!cause) for (const kind of lists) this.list(kind, attempt.instance.unit);
    if (start) {
      const { task, kind, unit, replica, identity } = start;
      const failure = cause && { cause, message: cause };
      scenario.record({ t: 'end', task, kind, unit, replica, at: this.now * 1000, identity, failure, ...use });
    }
    if (service && !cause) {
      attempts.set(attempt, undefined);
      scenario.ended?.(attempt, 'ready');
      scheduler.ready(attempt);
      return;
    }
    attempts.delete(attempt);
    if (attempts.size === 0) this.wakeWhenIdle();
    else if (this.now >= this.wakesUntil) this.wakeForEmptyHosts();
    scenario.ended?.(attempt, cause ?? 'succeeded');
    scheduler.ended(attempt, cause ?? 'succeeded');
  }

  /** The lists that no task makes are read as soon as their parents are known. */
  private list(kind: ListedKind, parent: number): void {
    const { name, units } = kind.parent;
    const listed = this.scenario.listOf(kind, parent);
    this.scenario.record({ t: 'list', kind: kind.name, parentKind: name, parent: units.keyOf(parent), units: listed });
    for (const below of this.graph.listed.filter((one) => !one.lister && isAtOrBelow(one.parent, kind))) {
      for (const unit of this.graph.related(kind.parent, parent, below.parent))
        if (!this.graph.hasList(below, unit)) this.list(below, unit);
    }
  }

  private prepare(what: Preparation, unitTask: UnitTask): void {
    const { graph, scenario } = this;
    const { identities } = this.demand;
    if (what === 'cut') {
      const count = replicaCount(graph.stageOf(unitTask));
      const [identity, reading] = [identities.identityOf(unitTask), identities.readingOf(unitTask)];
      const total = scenario.totalOf(unitTask);
      const cut = { identity, total, count, reading, weights: scenario.weightsOf?.(unitTask, Math.min(count, total)) };
      scenario.record({ t: 'cut', ...graph.keyOf(unitTask), cut });
    } else if (what === 'skip') {
      for (const record of skipRecordsOf(identities, unitTask, this.now * 1000)) scenario.record(record);
    } else {
      scenario.record({ t: 'inputs', ...graph.keyOf(unitTask), digests: {} });
    }
    this.scheduler.prepared(unitTask, true);
  }

  private reclaim(action: Action & { type: 'reclaim' }): void {
    const { graph, scenario } = this;
    const { task, kind, unit, replica } = graph.keyOf(action.unitTask, action.replica);
    const product = graph.stageOf(action.unitTask).products[action.product]!.name;
    const { why } = action;
    scenario.record({
      t: 'reclaim',
      task,
      kind,
      unit,
      replica,
      at: this.now * 1000,
      product,
      path: '',
      aside: '',
      why,
    });
    scenario.record({ t: 'swept', path: '' });
    this.after(scenario.housekeepingSeconds(), () => this.scheduler.reclaimed(action, true));
  }
}
