import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import type { Pace } from '../../backends/batch-system.ts';
import { endSubmissions } from '../../backends/cleanup.ts';
import { CLOSING_PATIENCE_MS, type Executor, newToken, type QueueOptions } from '../../backends/executor.ts';
import { guard } from '../../backends/guardian.ts';
import { batchSystem, traitsOf } from '../../backends/index.ts';
import { backendNamed, mostAllocationsOf, providerOf } from '../../backends/needs.ts';
import type { Allocation, Provider } from '../../backends/types.ts';
import { insist } from '../../backends/unanswered.ts';
import { getOrCreate } from '../../common/collections.ts';
import { digestOf } from '../../common/digest.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { counted } from '../../common/words.ts';
import type { AllocationRecord } from '../../journal/records.ts';
import { RELAY_SECONDS } from '../../operators/types.ts';
import type { Backend, Recipe } from '../../recipe/types.ts';
import { endLeftoverProcesses, readRunnerRecord } from '../../runner/records.ts';
import { type Runner, runnersDir, SILENCE_SECONDS } from '../../runner/runner.ts';
import type { Scheduler } from '../../schedule/scheduler.ts';
import type { AllocationSize, Capacity } from '../../schedule/types.ts';
import type { EarlierJob } from '../recovery/earlier-jobs.ts';
import { readHostLimits, stepsPerAllocation } from './footprint.ts';
import { Steps } from './steps.ts';

interface Entry {
  readonly backend: Backend;
  readonly withdrawal: AbortController;
  readonly ready: Promise<Executor>;
  executor?: Executor;
  /** An earlier driver has run tasks in it. */
  isUsed?: boolean;
}

/** What the scheduler is told of an executor. Its clock is seconds since the epoch. */
function capacityOf(backend: Backend, provider: Provider, { hosts, endsAt }: Executor['allocation']): Capacity {
  const { batch, isLocal = false } = traitsOf(backend);
  if (batch?.queue) return { hosts, isBilled: true, mostJobs: batch.queue.mostJobs };
  const renewable = batch !== undefined && provider.enclosingJobId === undefined;
  return { hosts, scalesDown: isLocal, isBilled: batch !== undefined, renewable, endsAt: endsAt && endsAt / 1000 };
}

/** The executors of one run, by the scheduler's number for each. */
export class Executors {
  /** Counts the changes, for those who remember something derived from the nodes. */
  version = 0;
  private readonly entries = new Map<number, Entry>();
  private leaving: Promise<unknown> = Promise.resolve();
  /** The allocations of an earlier driver that have not been taken over. */
  private readonly earlier: Set<AllocationRecord>;

  constructor(
    private readonly recipe: Recipe,
    private readonly jobs: number | undefined,
    private readonly options: ExecutorOptions,
    private readonly earlierJobs: Map<string, EarlierJob>,
  ) {
    this.earlier = new Set([...options.journal.state.allocations.values()].filter(({ handover }) => handover));
  }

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
  async acquire(id: number, supply: string, size: AllocationSize): Promise<Capacity | undefined> {
    const backend = { ...backendNamed(this.recipe, supply), ...size };
    const provider = providerOf(this.recipe, backend, this.jobs);
    const withdrawal = new AbortController();
    const open = (): Promise<Executor> =>
      traitsOf(backend).batch?.queue?.open(this.options, this.earlierJobs) ?? this.allocate(entry, provider);
    // Waiting for those on their way out keeps to `max_allocations` in the queue as well.
    const entry: Entry = { backend, withdrawal, ready: this.leaving.then(open) };
    this.entries.set(id, entry);
    entry.executor = await entry.ready.catch((error: unknown) => {
      if (error !== withdrawal.signal.reason) throw error;
      return undefined;
    });
    this.version++;
    return entry.executor && { ...capacityOf(backend, provider, entry.executor.allocation), isUsed: entry.isUsed };
  }

  /** Takes over an earlier driver's request if it is the one that would be made now, with at least as many nodes. */
  private async allocate(entry: Entry, unsized: Provider): Promise<Executor> {
    const { backend, withdrawal } = entry;
    const { options } = this;
    const signal = AbortSignal.any([options.signal, withdrawal.signal]);
    let silences = 0;
    const onSilence = (error: Error): void => {
      if (!options.survivesOutages) throw error;
      if (silences++ === 0) options.notice(waitingFor(error.message));
    };
    const provider = await insist(unsized.sized ?? (async () => unsized), onSilence, signal).catch((error: unknown) => {
      throw signal.aborted ? signal.reason : error;
    });
    const { batch } = traitsOf(backend);
    const mostOpenSteps = batch
      ? stepsPerAllocation(batch.mostSteps, mostAllocationsOf(this.recipe), readHostLimits())
      : 0;
    const wanted = { backend, provider, mostOpenSteps, signal };

    const terms = termsOf(provider);
    const own = [...this.earlier].filter((record) => record.backend === backend.name);
    const fitting = own.filter(
      ({ handover }) => handover && handover.terms === terms && handover.nodes >= backend.nodes,
    );
    const earlier = fitting.find(({ phase }) => phase === 'running') ?? fitting[0];
    if (earlier) this.earlier.delete(earlier);
    await this.releaseEarlier(own.filter((record) => !fitting.includes(record)));
    if (!earlier) return takeAllocation(wanted, options);
    entry.isUsed = earlier.phase === 'running';
    return takeAllocation({ ...wanted, earlier }, options).catch((error: unknown) => {
      // It has ended meanwhile.
      if (!(error instanceof UserError) || error.exitCode !== ExitCode.unplaceable) throw error;
      entry.isUsed = false;
      return takeAllocation(wanted, options);
    });
  }

  /** One that cannot be seen to end stays in the journal, and gives its nodes back by itself. */
  async releaseEarlier(records: readonly AllocationRecord[] = [...this.earlier]): Promise<void> {
    if (records.length === 0) return;
    const { journal, notice } = this.options;
    for (const record of records) this.earlier.delete(record);
    const { unknown } = await endSubmissions(records, ({ token }) => journal.record({ t: 'released', token }));
    for (const doubt of unknown) notice(doubt);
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
  private readonly lookedAt = new Map<number, number>();

  constructor(
    private readonly executors: Executors,
    private readonly scheduler: Scheduler,
    private readonly notice: (message: string) => void,
    private readonly pace: Pace,
  ) {}

  /** Attempts that are lost together share one look. */
  inspect(id: number): Promise<void> {
    return getOrCreate(this.underway, id, () => this.look(id).finally(() => this.underway.delete(id)));
  }

  private async look(id: number): Promise<void> {
    const delay = backoff(1000, 30_000);
    const { seconds, signal } = this.pace;
    for (let looks = 1; ; looks++) {
      const early = (this.lookedAt.get(id) ?? 0) + seconds * 1000 - Date.now();
      if (early > 0) await pause(early, undefined, { signal }).catch(() => {});
      const executor = this.executors.get(id);
      const status = await executor?.status?.();
      if (!executor || !status) return;
      this.lookedAt.set(id, Date.now());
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
      await pause(delay(), undefined, { signal });
    }
  }
}

interface ExecutorOptions extends QueueOptions {
  readonly survivesOutages: boolean;
  onRequest(argv: readonly string[]): void;
}

interface Wanted {
  readonly backend: Backend;
  readonly provider: Provider;
  /** 0 where there are no steps. */
  readonly mostOpenSteps: number;
  /** Ends the wait for it. */
  readonly signal: AbortSignal;
  /** An earlier driver's request, which is taken over in place of a new one. */
  readonly earlier?: AllocationRecord;
}

function termsOf({ handoverTerms }: Provider): number | undefined {
  return handoverTerms === undefined ? undefined : digestOf(handoverTerms);
}

/** Gets an allocation, such that it is given back on every way out. */
async function takeAllocation(
  { backend, provider, mostOpenSteps, signal, earlier }: Wanted,
  options: ExecutorOptions,
): Promise<Executor> {
  const { journal, notice, survivesOutages } = options;
  const token = earlier?.token ?? newToken();
  const terms = termsOf(provider);
  const handover = earlier?.handover ?? (terms === undefined ? undefined : { terms, nodes: backend.nodes });
  const script = provider.releaseScript(token);
  let job = earlier?.job;
  const { name, type } = backend;
  const record = (note?: string, phase?: AllocationRecord['phase']): void => {
    const whereabouts = provider.whereabouts?.();
    if (script)
      journal.record({ t: 'allocation', token, backend: name, type, job, note, phase, whereabouts, handover });
  };
  if (!earlier) record();
  if (script) await journal.sync();
  // A driver that will be replaced leaves what the next can take over.
  const isHandedOn = handover !== undefined && provider.handsOverAt !== undefined;
  const guardian = script === undefined || isHandedOn ? undefined : await guard(script);
  const released = (): void => {
    guardian?.dismiss();
    if (script) journal.record({ t: 'released', token });
  };
  const onSubmitted = (id: string): void => {
    if (earlier) return;
    job = id;
    record();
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
  if (earlier) notice(`Taking over ${batchSystem().name} job ${job} from an earlier run.`);
  else if (argv) options.onRequest(argv);
  const markPath = join(runnersDir(journal.stateDir), token);
  const asked = { token, signal, mostOpenSteps, markPath, earlierJob: earlier?.job, onSubmitted, onNotice };
  const allocation = await provider.acquire(asked).catch((error: unknown) => {
    if (error === signal.reason || (error instanceof UserError && error.exitCode !== ExitCode.unknown)) released();
    throw error;
  });
  record(`running on ${allocation.nodeList}`, 'running');
  if (allocation.jobId) notice(`Running in ${batchSystem().name} job ${allocation.jobId} on ${allocation.nodeList}.`);

  const steps = new Steps(allocation, mostOpenSteps, options);
  let { endsAt } = allocation;
  const status: Allocation['status'] = async () => {
    const now = await allocation.status();
    if (now.state !== 'live') return now;
    endsAt = now.endsAt;
    for (const { name } of allocation.hosts) if (!now.hosts.includes(name)) steps.abandon(name);
    return now;
  };
  return {
    allocation,
    slotFor: ({ shape }) => steps.slotFor(shape),
    streamedSlot: () => steps.streamedSlot(),
    outlive: (runner, host) => outlive(runner, allocation, host, options.signal),
    outliveStep: (step, hosts) => untilStepEnded(allocation, step, hosts, options.signal),
    status: allocation.jobId === undefined ? undefined : status,
    deadlines: () => ({ endsAt, handsOverAt: provider.handsOverAt }),
    async shrink(hosts) {
      const nameOf = (host: number): string => allocation.hosts[host]?.name ?? '';
      const leaving = hosts.map(nameOf);
      const before = await status();
      if (before.state !== 'live' || !allocation.shrinkTo) return [...hosts];
      await steps.leave(leaving);
      await allocation.shrinkTo(before.hosts.filter((name) => !leaving.includes(name)));
      const now = await status();
      // Hosts that may be gone are not used again.
      if (now.state !== 'live') return [];
      const kept = hosts.filter((host) => now.hosts.includes(nameOf(host)));
      if (kept.length === hosts.length) return kept;
      if (!signal.aborted) record(`running on ${now.hosts}`, 'running');
      notice(`Gave back ${counted(hosts.length - kept.length, 'node')} of job ${job}, for want of work to fill them.`);
      return kept;
    },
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
  const silentAt = Date.now() + (SILENCE_SECONDS + runner.grace + 2 * RELAY_SECONDS) * 1000;
  const hasLeft = (): boolean => Date.now() >= silentAt || readRunnerRecord(runner.recordPath).saidBye;
  await untilStepEnded(allocation, step, [host], signal, hasLeft);
}

async function untilStepEnded(
  allocation: Allocation,
  step: string,
  hosts: readonly string[],
  signal: AbortSignal,
  isKnownDead = (): boolean => false,
): Promise<void> {
  const delay = backoff(100, 10_000);
  while (!isKnownDead() && !(await allocation.endStep(step))) {
    const status = await allocation.status();
    if (status.state === 'live' && hosts.some((host) => !status.hosts.includes(host))) return;
    await pause(delay(), undefined, { signal });
  }
}
