import { setTimeout as pause } from 'node:timers/promises';
import type { Executor } from '../../backends/executor.ts';
import { batchSystem, traitsOf } from '../../backends/index.ts';
import { backendNamed, providerOf } from '../../backends/needs.ts';
import type { Provider } from '../../backends/types.ts';
import { getOrCreate } from '../../common/collections.ts';
import { backoff } from '../../common/retry.ts';
import type { Backend, Recipe } from '../../recipe/types.ts';
import type { Scheduler } from '../../schedule/scheduler.ts';
import type { Capacity } from '../../schedule/types.ts';
import type { EarlierJob } from '../recovery/earlier-jobs.ts';
import { type ExecutorOptions, takeAllocation } from './held-allocation.ts';

interface Entry {
  readonly backend: Backend;
  readonly withdrawal: AbortController;
  readonly ready: Promise<Executor>;
  executor?: Executor;
}

/** What the scheduler is told of an executor. Its clock is seconds since the epoch. */
function capacityOf(backend: Backend, provider: Provider, { hosts, endsAt }: Executor['allocation']): Capacity {
  const { batch, isLocal = false } = traitsOf(backend);
  if (batch?.queue) return { hosts, mostJobs: batch.queue.mostJobs };
  const renewable = batch !== undefined && provider.enclosingJobId === undefined;
  return { hosts, scalesDown: isLocal, renewable, endsAt: endsAt && endsAt / 1000 };
}

/** The executors of one run, by the scheduler's number for each. */
export class Executors {
  /** Counts the changes, for those who remember something derived from the nodes. */
  version = 0;
  private readonly entries = new Map<number, Entry>();
  private leaving: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly recipe: Recipe,
    private readonly jobs: number | undefined,
    private readonly options: ExecutorOptions,
    private readonly earlierJobs: Map<string, EarlierJob>,
  ) {}

  get ids(): number[] {
    return [...this.entries.keys()];
  }

  get(id: number): Executor | undefined {
    return this.entries.get(id)?.executor;
  }

  holds(executor: Executor): boolean {
    return [...this.entries.values()].some((entry) => entry.executor === executor);
  }

  /** The oldest allocation of a backend, whose nodes are the ones that expressions see. */
  firstOf(name: string): Executor | undefined {
    const holdsNodes = ({ backend, executor }: Entry): boolean =>
      backend.name === name && (executor?.allocation.nodeList ?? '') !== '';
    return [...this.entries.values()].find(holdsNodes)?.executor;
  }

  /** Nothing if the request was withdrawn meanwhile. */
  async acquire(id: number, supply: string, nodes: number): Promise<Capacity | undefined> {
    const backend = { ...backendNamed(this.recipe, supply), nodes };
    const provider = providerOf(this.recipe, backend, this.jobs);
    const withdrawal = new AbortController();
    const open = (): Promise<Executor> =>
      traitsOf(backend).batch?.queue?.open(this.options, this.earlierJobs) ??
      takeAllocation(backend, provider, this.options, withdrawal.signal);
    // Waiting for those on their way out keeps to `max_allocations` in the queue as well.
    const entry: Entry = { backend, withdrawal, ready: this.leaving.then(open) };
    this.entries.set(id, entry);
    entry.executor = await entry.ready.catch((error: unknown) => {
      if (error !== withdrawal.signal.reason) throw error;
      return undefined;
    });
    this.version++;
    return entry.executor && capacityOf(backend, provider, entry.executor.allocation);
  }

  async release(id: number): Promise<void> {
    const entry = this.entries.get(id);
    if (!entry) return;
    this.entries.delete(id);
    this.version++;
    entry.withdrawal.abort();
    const closed = entry.ready.then(
      (executor) => executor.close(),
      () => {},
    );
    this.leaving = Promise.allSettled([this.leaving, closed]);
    await closed;
  }
}

/** Tells the scheduler what has become of allocations. While the batch system is silent, nothing is concluded or tried again. */
export class Inspections {
  lastLoss: string | undefined;
  private readonly underway = new Map<number, Promise<void>>();

  constructor(
    private readonly executors: Executors,
    private readonly scheduler: Scheduler,
    private readonly notice: (message: string) => void,
    private readonly signal: AbortSignal,
  ) {}

  /** Attempts that are lost together share one look. */
  inspect(id: number): Promise<void> {
    return getOrCreate(this.underway, id, () => this.look(id).finally(() => this.underway.delete(id)));
  }

  private async look(id: number): Promise<void> {
    const delay = backoff(1000, 30_000);
    for (let looks = 1; ; looks++) {
      const executor = this.executors.get(id);
      const status = await executor?.status?.();
      if (!executor || !status) return;
      if (status.state === 'live') {
        const left = new Set(status.hosts);
        const lostHosts = executor.allocation.hosts.flatMap(({ name }, host) => (left.has(name) ? [] : [host]));
        return this.scheduler.observed(id, { lostHosts, endsAt: status.endsAt && status.endsAt / 1000 });
      }
      if (status.state === 'ended') {
        this.lastLoss = status.why;
        this.notice(`An allocation has ended: ${status.why}.`);
        return this.scheduler.observed(id, { ended: true });
      }
      if (looks === 1) this.notice(`Waiting for ${batchSystem().name} to answer: ${status.why.split('\n')[0]}`);
      await pause(delay(), undefined, { signal: this.signal });
    }
  }
}
