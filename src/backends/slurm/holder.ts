import { rmSync, writeFileSync } from 'node:fs';
import { utimes } from 'node:fs/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { readIfPresent } from '../../common/files.ts';
import { backoff } from '../../common/retry.ts';
import { quote } from '../../common/shell.ts';
import type { Orphan } from '../types.ts';
import { whenUnanswered } from '../unanswered.ts';
import { cancelJob } from './cancel.ts';
import { ask, tryAsking } from './client.ts';
import { type GrantOptions, type SentRequest, waitForGrant, wasSearchedFor } from './grant.ts';
import script from './holder.sh';
import { send } from './sbatch.ts';
import { hasEnded, trackJob } from './tracker.ts';

/** How long a job holds its nodes with no driver, which covers the wait for the next shepherd. */
const PATIENCE_SECONDS = 900;
const TOUCH_MS = 60_000;
/** For a dead driver's steps to end. Slurm's UnkillableStepTimeout is a minute. */
const EMPTYING_MS = 90_000;

export function holderScript(markPath: string, patience = PATIENCE_SECONDS): string {
  return `#!/usr/bin/env bash\n_sp_mark=${quote(markPath)} _sp_patience=${patience}\n${script}`;
}

/**
 * A batch job that only holds an allocation. It tells of its start through a file, so Slurm is seldom asked, and ends
 * by itself when no driver has touched that file for a while.
 */
export class Holder implements SentRequest {
  jobId?: string;
  isGranted = false;
  lastWords = '';
  private touching: NodeJS.Timeout | undefined;

  constructor(
    readonly argv: readonly string[],
    private readonly options: GrantOptions,
  ) {}

  /** Submits it, unless an earlier driver has, and resolves with its id when it runs. On any failure it is withdrawn. */
  async allocate(): Promise<string> {
    const { markPath, earlierJob, token, signal } = this.options;
    const touch = (): Promise<void> => utimes(markPath, new Date(), new Date()).catch(() => {});
    try {
      this.jobId = earlierJob;
      if (earlierJob === undefined) signal.throwIfAborted();
      writeFileSync(markPath, '', { flag: earlierJob === undefined ? 'w' : 'a' });
      this.touching = setInterval(touch, TOUCH_MS).unref();
      if (earlierJob !== undefined) await touch();
      else await this.submit();
      return await waitForGrant(this, this.options);
    } catch (error) {
      this.close();
      if (!wasSearchedFor(this, error)) await cancelJob({ token, job: this.jobId });
      throw error;
    }
  }

  close(): void {
    clearInterval(this.touching);
    rmSync(this.options.markPath, { force: true });
  }

  async news(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    const until = Date.now() + timeoutMs;
    while (Date.now() < until && !signal?.aborted) {
      const started = (await readIfPresent(this.options.markPath).catch(() => {}))?.toString() ?? '';
      this.isGranted = this.jobId !== undefined && started.split('\n').includes(this.jobId);
      if (this.isGranted) return;
      await pause(Math.min(1000, timeoutMs / 8), undefined, { signal }).catch(() => {});
    }
  }

  private async submit(): Promise<void> {
    const { jobId, words } = await send('the allocation', this.argv.slice(1), holderScript(this.options.markPath));
    this.jobId = jobId;
    if (jobId === undefined) this.lastWords = words;
  }
}

/** Ends the steps in a dead driver's allocation. False unless the job is then known to be ours, alive and empty. */
export async function emptyAllocation({ token, job }: Orphan): Promise<boolean> {
  const found = await trackJob({ token, job });
  if (job === undefined || found.is !== 'live' || hasEnded(found.job)) return false;
  const giveUpAt = Date.now() + EMPTYING_MS;
  const delay = backoff(200, 10_000);
  while (Date.now() < giveUpAt) {
    const listed = await ask('squeue', '--noheader', '--steps', `--jobs=${job}`, '--format=%i').catch(
      whenUnanswered(() => undefined),
    );
    // The batch and extern steps have names in place of numbers.
    const steps = listed?.split(/\s+/).filter((step) => /^\d+\.\d+$/.test(step));
    if (steps?.length === 0) return true;
    if (steps) await tryAsking('scancel', ...steps);
    await pause(delay());
  }
  return false;
}
