import { setTimeout as pause } from 'node:timers/promises';
import type { Cleanup } from '../../backends/cleanup.ts';
import { liveDriver, shepherdsOf, withdrawShepherds } from '../../backends/shepherds.ts';
import { liveness, signal } from '../../common/processes.ts';
import { History } from '../../journal/history.ts';
import { askToStop, currentHolder, type Holder, isAskedToStop, originalsHolder } from '../../journal/lease.ts';
import { settleLeftovers } from './leftovers.ts';

/** A live driver looks for a request every second. The rest is for a slow filesystem. */
const UNHEARD_MS = 30_000;

export interface Cancellation extends Cleanup {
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
  const left = survivor
    ? { jobs: [], unknown: [whyNotStopped(stateDir, survivor)] }
    : await settleLeftovers(stateDir, { keepsJobs: false });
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
  try {
    return [...new History(stateDir).state.allocations.values()].flatMap(({ job }) => job ?? []);
  } catch {
    return [];
  }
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
