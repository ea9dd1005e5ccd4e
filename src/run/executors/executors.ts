import { spawn } from 'node:child_process';
import { setTimeout as pause } from 'node:timers/promises';
import { CLOSING_PATIENCE_MS, type Executor, newToken, type QueueOptions } from '../../backends/executor.ts';
import { batchSystem, traitsOf } from '../../backends/index.ts';
import { backendNamed, providerOf } from '../../backends/needs.ts';
import type { Allocation, Provider } from '../../backends/types.ts';
import { insist } from '../../backends/unanswered.ts';
import { getOrCreate } from '../../common/collections.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { counted } from '../../common/words.ts';
import type { AllocationRecord } from '../../journal/records.ts';
import type { Backend, Recipe } from '../../recipe/types.ts';
import { endLeftoverProcesses, readRunnerRecord } from '../../runner/records.ts';
import { GRACE_SECONDS, type Runner, SILENCE_SECONDS } from '../../runner/runner.ts';
import type { Scheduler } from '../../schedule/scheduler.ts';
import type { Capacity } from '../../schedule/types.ts';
import type { EarlierJob } from '../recovery/earlier-jobs.ts';
import { Steps } from './steps.ts';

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

export const waitingFor = (why: string): string => `Waiting for ${batchSystem().name} to answer: ${why.split('\n')[0]}`;

/** Tells the scheduler what has become of allocations. While the batch system is silent, nothing is concluded or tried again. */
export class Inspections {
  /** How the last allocation that was lost had ended. */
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
      if (looks === 1) this.notice(waitingFor(status.why));
      await pause(delay(), undefined, { signal: this.signal });
    }
  }
}

interface ExecutorOptions extends QueueOptions {
  readonly survivesOutages: boolean;
  onRequest(argv: readonly string[]): void;
}

/** Gets an allocation, such that it is given back on every way out. `withdrawal` ends the wait for it. */
async function takeAllocation(
  backend: Backend,
  provider: Provider,
  options: ExecutorOptions,
  withdrawal: AbortSignal,
): Promise<Executor> {
  const { journal, notice, survivesOutages } = options;
  const signal = AbortSignal.any([options.signal, withdrawal]);
  const token = newToken();
  const script = provider.releaseScript(token);
  let job: string | undefined;
  const { name, type } = backend;
  const record = (note?: string, phase?: AllocationRecord['phase']): void => {
    const whereabouts = provider.whereabouts?.();
    if (script) journal.record({ t: 'allocation', token, backend: name, type, job, note, phase, whereabouts });
  };
  record();
  if (script) await journal.sync();
  const guardian = script === undefined ? undefined : guard(script);
  const released = (): void => {
    guardian?.dismiss();
    if (script) journal.record({ t: 'released', token });
  };
  const onSubmitted = (id: string): void => {
    job = id;
    record('pending', 'waiting');
    journal.flush();
    const nodes = counted(backend.nodes, 'node');
    notice(`Asked ${batchSystem().name} for ${nodes}: job ${id}. ${provider.sizeNote ?? ''}`.trimEnd());
  };
  const onNotice = (message: string, phase?: 'unknown'): void => {
    record(message, phase ?? 'waiting');
    // What the user has been told, `status` must know.
    journal.flush();
    notice(message);
  };
  const argv = provider.request(token);
  if (argv) options.onRequest(argv);
  const allocation = await provider.acquire({ token, signal, onSubmitted, onNotice }).catch((error: unknown) => {
    if (error === signal.reason || (error instanceof UserError && error.exitCode !== ExitCode.unknown)) released();
    throw error;
  });
  record(`running on ${allocation.nodeList}`, 'running');
  if (allocation.jobId) notice(`Running in ${batchSystem().name} job ${allocation.jobId} on ${allocation.nodeList}.`);

  const steps = new Steps(allocation, traitsOf(backend).batch?.mostSteps ?? 0, options);
  const status: Allocation['status'] = async () => {
    const now = await allocation.status();
    if (now.state !== 'live') return now;
    for (const { name } of allocation.hosts) if (!now.hosts.includes(name)) steps.abandon(name);
    return now;
  };
  return {
    allocation,
    slotFor: ({ shape }) => steps.slotFor(shape),
    streamedSlot: () => steps.streamedSlot(),
    outlive: (runner, host) => outlive(runner, allocation, host, options.signal),
    status: allocation.jobId === undefined ? undefined : status,
    async close() {
      await steps.closeAll();
      let giveUpAt: number | undefined;
      let silences = 0;
      await insist(allocation.release, (error) => {
        if (options.signal.aborted) giveUpAt ??= Date.now() + CLOSING_PATIENCE_MS;
        if (!survivesOutages || Date.now() > (giveUpAt ?? Number.POSITIVE_INFINITY)) throw error;
        if (silences++ === 0) notice(`Waiting for ${batchSystem().name} to take job ${allocation.jobId} back.`);
      });
      released();
    },
  };
}

async function outlive(runner: Runner, allocation: Allocation, host: string, signal: AbortSignal): Promise<void> {
  if (runner.saidBye) return;
  await endLeftoverProcesses(`${runner.name}\0`, 0);
  const step = runner.place?.step;
  if (step === undefined || allocation.jobId === undefined) return;
  const silentAt = Date.now() + (SILENCE_SECONDS + 2 * GRACE_SECONDS) * 1000;
  const delay = backoff(100, 10_000);
  while (Date.now() < silentAt) {
    if (readRunnerRecord(runner.recordPath).saidBye || (await allocation.endStep(step))) return;
    const status = await allocation.status();
    if (status.state === 'live' && !status.hosts.includes(host)) return;
    await pause(delay(), undefined, { signal });
  }
}

/** Runs `script` if this process ends, however it ends, without having dismissed it. */
export function guard(script: string): { dismiss(): void } {
  const child = spawn('bash', ['--norc', '-c', `read -r _ && exit\n${script}`, 'spflow-guardian'], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  child.on('error', () => {}).unref();
  child.stdin.on('error', () => {});
  return { dismiss: () => child.stdin.end('\n') };
}
