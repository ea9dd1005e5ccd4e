import { setTimeout as pause } from 'node:timers/promises';
import { type Cleanup, endSubmissions, type Kept } from '../../backends/cleanup.ts';
import { batchSystem, trackJobs } from '../../backends/index.ts';
import { liveDriver, shepherdsOf, withdrawShepherds } from '../../backends/shepherds.ts';
import { getOrCreate } from '../../common/collections.ts';
import { ExitCode } from '../../common/errors.ts';
import { DEFAULT_GRACE_SECONDS, liveness, signal } from '../../common/processes.ts';
import { orNothing } from '../../common/system-errors.ts';
import { someOf } from '../../common/words.ts';
import { History } from '../../journal/history.ts';
import { Journal } from '../../journal/journal.ts';
import { askToStop, currentHolder, type Holder, isAskedToStop, originalsHolder } from '../../journal/lease.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import type { State } from '../../journal/state.ts';
import { RELAY_SECONDS } from '../../operators/types.ts';
import { endLeftoverProcesses, recordReader } from '../../runner/records.ts';
import { readUnsent } from '../attempt/unsent.ts';

/** A live driver looks for a request every second. The rest is for a slow filesystem. */
const UNHEARD_MS = 30_000;

interface Cancellation extends Cleanup {
  readonly driver: { readonly host: string; readonly pid: number; readonly stopped: boolean } | null;
  readonly shepherds: string[];
}

/** Stops all that works on a state: queued shepherds, the driver, its shepherd, then whatever the driver left. */
export async function cancelRun(
  stateDir: string,
  waitSeconds: number,
  notice: (message: string) => void,
): Promise<Cancellation> {
  const original = originalsHolder(stateDir);
  if (original) {
    notice(`This is a copy of ${original.home}, whose run is left alone.`);
    return { driver: null, shepherds: [], jobs: [], unknown: [] };
  }
  const before = shepherdsOf(stateDir);
  const queued = await withdrawShepherds(stateDir, before, ({ driver }) => driver === undefined);
  const holder = await liveDriver(stateDir, { endsDeadLease: true });
  const held = holder ? heldBy(stateDir) : [];
  if (holder) notice(`Stopping the driver, pid ${holder.pid} on ${holder.host}.`);
  if (holder) await stopDriver(stateDir, holder, waitSeconds);
  const running = await withdrawShepherds(stateDir, shepherdsOf(stateDir));

  const survivor = await liveDriver(stateDir, { endsDeadLease: true });
  const left = survivor ? { jobs: [], unknown: [whyNotStopped(stateDir, survivor)] } : await settleLeftovers(stateDir);
  const shepherds = before.flatMap(
    ({ job, driver }) => (holder && driver && running.unknown.length === 0 && job) || [],
  );
  return {
    driver: holder ? { host: holder.host, pid: holder.pid, stopped: !survivor } : null,
    shepherds: [...new Set([...shepherds, ...running.jobs, ...queued.jobs])],
    jobs: [...new Set([...(left.unknown.length === 0 ? held : []), ...left.jobs])],
    unknown: [...running.unknown, ...left.unknown],
  };
}

/** Only for the report: a damaged journal must not keep its driver from being stopped. */
function heldBy(stateDir: string): string[] {
  const held = orNothing(() => new History(stateDir).state.allocations.values()) ?? [];
  return [...held].flatMap(({ job }) => job ?? []);
}

async function stopDriver(stateDir: string, holder: Holder, waitSeconds: number): Promise<void> {
  const began = Date.now();
  if (liveness(holder) === 'alive') {
    signal(holder.pid, 'SIGTERM');
    // It may have been suspended with Ctrl-Z.
    signal(holder.pid, 'SIGCONT');
  } else {
    askToStop(stateDir, holder);
  }
  while (currentHolder(stateDir)?.lease === holder.lease && Date.now() - began < waitSeconds * 1000) {
    if (Date.now() - began > UNHEARD_MS && isAskedToStop(stateDir, holder)) return;
    await pause(Math.min(1000, 20 + (Date.now() - began) / 10));
  }
}

function whyNotStopped(stateDir: string, holder: Holder): string {
  const driver = `The driver, pid ${holder.pid} on ${holder.host},`;
  return isAskedToStop(stateDir, holder)
    ? `${driver} has not answered, so its jobs were left alone. If it is dead, its lease ends within five minutes: cancel again then.`
    : `${driver} has not ended yet. Cancel again to go on waiting; if it hangs, kill it with -9 first.`;
}

/**
 * Ends what a dead driver left running. It needs no recipe, and so leaves the verdicts of open attempts, and their
 * products, to the next run.
 */
export async function settleLeftovers(stateDir: string, { keepsJobs, keepsAllocations }: Kept = {}): Promise<Cleanup> {
  const { run, open, allocations } = new History(stateDir).state;
  if ((!run || run.finished) && open.size + allocations.size === 0) return { jobs: [], unknown: [] };
  const journal = Journal.open(stateDir);
  try {
    const { state } = journal;
    const toCancel = [...state.allocations.values()].filter(
      ({ runner, handover }) => !(keepsJobs && runner) && !(keepsAllocations && handover),
    );
    // The next driver empties an allocation that is kept.
    const ownJobIds = new Set([...state.allocations.values()].map(({ job }) => job));
    const outcome = await endSubmissions(toCancel, ({ token }) => journal.record({ t: 'released', token }));
    if (!state.run) return outcome;
    const { id, driver, finished } = state.run;
    const isClearHere = liveness(driver) !== 'elsewhere' && (await endLeftoverProcesses(`${id}-`, longestGrace(state)));
    const rest = [...state.open.values()].filter(
      ({ queued, job }) => !queued && (job ? !ownJobIds.has(job) : !isClearHere),
    );
    const unproven = await stillUnproven(stateDir, rest);
    if (unproven.length > 0) {
      const places = new Set(unproven.map(({ job }) => (job ? `${batchSystem().name} job ${job}` : driver.host)));
      outcome.unknown.push(
        `${someOf(unproven.map(instanceName))} may still be running in ${someOf([...places])}. Without a driver, tasks stop within a few minutes.`,
      );
    }
    if (!finished && outcome.unknown.length === 0)
      journal.record({ t: 'finish', at: Date.now(), exitCode: ExitCode.terminated });
    return outcome;
  } finally {
    journal.close();
  }
}

/** The seconds for which a dead driver's runners may go on stopping their tasks. */
export function longestGrace({ open }: State): number {
  const graces = [...open.values()].map(({ grace = 0 }) => grace);
  return graces.reduce((a, b) => Math.max(a, b), DEFAULT_GRACE_SECONDS) + 3 * RELAY_SECONDS;
}

/** Of attempts on another host, or in a job that the driver was started in, which is never spflow's to cancel. */
async function stillUnproven(stateDir: string, starts: readonly StartRecord[]): Promise<StartRecord[]> {
  const recordOf = recordReader(stateDir);
  const hasJobEnded = jobEndings();
  const unproven: StartRecord[] = [];
  for (const start of starts) {
    const { id, job } = start;
    const { saidBye, completions } = recordOf(id);
    const hasEnded = saidBye || completions.has(id) || readUnsent(stateDir, id) !== undefined;
    if (!hasEnded && !(job && (await hasJobEnded(job)))) unproven.push(start);
  }
  return unproven;
}

/** Tells whether a job is proven to have ended, asking once about each that is not among `ended`. */
export function jobEndings(ended: readonly string[] = []): (job: string) => Promise<boolean> {
  const answers = new Map(ended.map((job) => [job, Promise.resolve(true)]));
  const ask = async (job: string): Promise<boolean> =>
    [...(await trackJobs([{ job }])).values()].every(({ is }) => is === 'ended');
  return (job) => getOrCreate(answers, job, () => ask(job));
}
