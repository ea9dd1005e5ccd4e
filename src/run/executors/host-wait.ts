import { setTimeout as pause } from 'node:timers/promises';
import type { Executor } from '../../backends/executor.ts';
import { batchSystem } from '../../backends/index.ts';

/** Twice the time after which Slurm, by default, gives up a node that it has not heard from. */
const PATIENCE_MS = 600_000;
const PAUSE_MS = { least: 1000, most: 10_000 };
/** A refusal that comes this long after the last belongs to another outage. */
const APART_MS = 120_000;

/** A controller that has restarted refuses every step until the step's nodes have reported to it. */
export class HostWait {
  private readonly refusals = new WeakMap<Executor, { readonly first: number; last: number }>();

  constructor(
    private readonly notice: (message: string) => void,
    private readonly signal: AbortSignal,
  ) {}

  /** Takes note of such a refusal. False once they have gone on for too long to be waited out. */
  refused(executor: Executor): boolean {
    const now = Date.now();
    let refusals = this.refusals.get(executor);
    if (!refusals || now - refusals.last > APART_MS) {
      refusals = { first: now, last: now };
      this.refusals.set(executor, refusals);
      this.notice(`Waiting for ${batchSystem().name} to take steps in job ${executor.allocation.jobId} again.`);
    }
    refusals.last = now;
    return now - refusals.first < PATIENCE_MS;
  }

  /** The attempt keeps its room meanwhile, or every waiting task would be tried there in turn. */
  async pause(executor: Executor): Promise<void> {
    const soFar = Date.now() - (this.refusals.get(executor)?.first ?? 0);
    const ms = Math.min(Math.max(PAUSE_MS.least, soFar / 10), PAUSE_MS.most);
    await pause(ms, undefined, { signal: this.signal }).catch(() => {});
  }
}
