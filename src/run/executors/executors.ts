import type { Executor } from '../../backends/executor.ts';
import { traitsOf } from '../../backends/index.ts';
import { backendNamed, providerOf } from '../../backends/needs.ts';
import type { Provider } from '../../backends/types.ts';
import type { Backend, Recipe } from '../../recipe/types.ts';
import type { Capacity } from '../../schedule/types.ts';
import type { Inherited } from '../recovery/inheritance.ts';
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
    private readonly inherited: Map<string, Inherited>,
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
      traitsOf(backend).batch?.queue?.open(this.options, this.inherited) ??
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
