import { spawn } from 'node:child_process';
import { setTimeout as pause } from 'node:timers/promises';
import { CLOSING_PATIENCE_MS, type Executor, newToken, type QueueOptions } from '../../backends/executor.ts';
import { batchSystem, traitsOf } from '../../backends/index.ts';
import type { Allocation, Provider } from '../../backends/types.ts';
import { insist } from '../../backends/unanswered.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { counted } from '../../common/words.ts';
import type { AllocationRecord } from '../../journal/records.ts';
import type { Backend } from '../../recipe/types.ts';
import { endLeftoverProcesses, readRunnerRecord } from '../../runner/records.ts';
import { GRACE_SECONDS, type Runner, SILENCE_SECONDS } from '../../runner/runner.ts';
import type { Observer } from '../observer.ts';
import { Steps } from './steps.ts';

export interface ExecutorOptions extends QueueOptions {
  readonly survivesOutages: boolean;
  tell: Observer;
}

/** Gets an allocation, such that it is given back on every way out. `withdrawal` ends the wait for it. */
export async function takeAllocation(
  backend: Backend,
  provider: Provider,
  options: ExecutorOptions,
  withdrawal: AbortSignal,
): Promise<Executor> {
  const { journal, notice } = options;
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
  if (argv) options.tell({ type: 'request', argv });
  const allocation = await provider.acquire({ token, signal, onSubmitted, onNotice }).catch((error: unknown) => {
    if (error === signal.reason || (error instanceof UserError && error.exitCode !== ExitCode.unknown)) released();
    throw error;
  });
  record(`running on ${allocation.nodeList}`, 'running');
  if (allocation.jobId) notice(`Running in ${batchSystem().name} job ${allocation.jobId} on ${allocation.nodeList}.`);
  return executorIn(allocation, backend, options, released);
}

function executorIn(
  allocation: Allocation,
  backend: Backend,
  options: ExecutorOptions,
  onReleased: () => void,
): Executor {
  const { journal, survivesOutages, notice, nextRunnerName } = options;
  const maxSteps = traitsOf(backend).batch?.mostSteps ?? 0;
  const steps = new Steps(allocation, { stateDir: journal.stateDir, maxSteps, nextName: nextRunnerName });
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
      onReleased();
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
function guard(script: string): { dismiss(): void } {
  const child = spawn('bash', ['--norc', '-c', `read -r _ && exit\n${script}`, 'spflow-guardian'], {
    cwd: '/',
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  child.on('error', () => {}).unref();
  child.stdin.on('error', () => {});
  return { dismiss: () => child.stdin.end('\n') };
}
