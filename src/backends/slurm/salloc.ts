import { setTimeout as pause } from 'node:timers/promises';
import { errorCode } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { commandLine } from '../../common/shell.ts';
import type { AcquireOptions } from '../types.ts';
import { insist, Unanswered, whenUnanswered } from '../unanswered.ts';
import { cancelJob } from './cancel.ts';
import { PROCESS_OPTIONS, Refused, slurmEnvironment, UNKNOWN_NOTE } from './client.ts';
import { findJob, hasEnded, isImpossible, type Job, trackJob } from './tracker.ts';

const FIRST_POLL_MS = 250;
const LAST_POLL_MS = 30_000;
const REPLY_GRACE_MS = 3000;

export interface AllocateOptions extends AcquireOptions {
  /** When the reply is lost and the queue cannot be read, wait until it can. */
  readonly survivesOutages?: boolean;
}

/** Sends the request once, and resolves with the job's id when it runs. On any failure the request is withdrawn. */
export async function allocate(argv: readonly string[], options: AllocateOptions): Promise<string> {
  const { execa } = await import('execa');
  options.signal.throwIfAborted();
  const subprocess = execa('salloc', argv.slice(1), { ...PROCESS_OPTIONS, env: slurmEnvironment(), all: true });
  const salloc = new Salloc(subprocess.pid);
  subprocess.all.on('data', (chunk) => salloc.hear(String(chunk)));
  const exited = subprocess.then((result) => salloc.end(result.failed, result.all || result.shortMessage));

  try {
    return await waitForGrant(salloc, argv, options);
  } catch (error) {
    // A request that is stopped on its way to the controller could appear after we have looked, so let it arrive.
    if (salloc.jobId === undefined && !salloc.outcome) await salloc.news(REPLY_GRACE_MS);
    salloc.signal('SIGTERM');
    const force = setTimeout(() => salloc.signal('SIGKILL'), REPLY_GRACE_MS);
    await exited;
    clearTimeout(force);
    const alreadySearched = salloc.jobId === undefined && (error instanceof Refused || error instanceof Unanswered);
    if (!alreadySearched) await cancelJob({ token: options.token, job: salloc.jobId });
    throw error;
  }
}

async function waitForGrant(salloc: Salloc, argv: readonly string[], options: AllocateOptions): Promise<string> {
  const { token, signal } = options;
  let announced = false;
  let lastNotice: string | undefined;
  let wasHopeless = false;
  const learn = (jobId: string | undefined): void => {
    salloc.jobId ??= jobId;
    if (announced || salloc.jobId === undefined) return;
    announced = true;
    options.onSubmitted(salloc.jobId);
  };
  const refused = (why: string): Refused => new Refused(`Slurm did not grant "${commandLine(argv)}"`, why);
  const tell = (notice: string, phase?: 'unknown'): void => {
    if (notice !== lastNotice) options.onNotice(notice, phase);
    lastNotice = notice;
  };

  const delay = backoff(FIRST_POLL_MS, LAST_POLL_MS);
  for (;;) {
    await salloc.news(delay(), signal);
    learn(salloc.jobId);
    signal.throwIfAborted();
    const { jobId, outcome } = salloc;
    if (outcome && !outcome.failed && jobId !== undefined) return jobId;

    let job: Job | undefined;
    if (outcome && jobId === undefined) {
      const onSilence = (error: Unanswered): void => {
        if (!options.survivesOutages) throw error;
        tell(UNKNOWN_NOTE, 'unknown');
      };
      job = await insist(() => findLostRequest(token, outcome.words), onSilence, signal);
    } else {
      const ref = jobId === undefined ? { token } : { job: jobId };
      const found = await trackJob({ ...ref, ifUnlisted: outcome ? undefined : 'unknown' });
      if (found.is === 'unknown') {
        if (found.because === 'silent') tell(`Slurm is not answering, and will be asked again: ${found.why}`);
        continue;
      }
      job = found.job;
    }
    if (job === undefined || hasEnded(job)) {
      if (outcome) throw refused(outcome.words);
      continue;
    }
    learn(job.id);
    if (outcome && job.phase === 'running') return job.id;
    if (job.phase !== 'pending' || job.reason === 'None') continue;
    const isHopeless = isImpossible(job);
    if (isHopeless && wasHopeless) {
      const why = `It can never start in partition ${job.partitions[0]} (${job.reason}), so it was withdrawn.`;
      throw refused(`${why} Ask for fewer nodes or CPUs or less time, or use another partition or account.`);
    }
    // Slurm's first reason is given before its scheduler has looked at the job, so it takes two to refuse.
    wasHopeless = isHopeless;
    if (!isHopeless) tell(`Slurm job ${job.id} is pending (${job.reason}).`);
  }
}

/** When salloc has ended without an id, only the queue can say whether its request arrived. */
async function findLostRequest(token: string, words: string): Promise<Job | undefined> {
  return findJob({ token }).catch(
    whenUnanswered((why) => {
      throw new Unanswered(`${words}\nWhether Slurm holds the request (comment ${token}) is unknown: ${why}`);
    }),
  );
}

/** What is known so far of one salloc process. */
class Salloc {
  jobId?: string;
  outcome?: { readonly failed: boolean; readonly words: string };
  #heard = '';
  #changed = new AbortController();

  constructor(private readonly pid: number | undefined) {}

  hear(text: string): void {
    if (this.jobId !== undefined) return;
    this.#heard += text;
    // Sites print banners and quotas around these lines.
    this.jobId = /^\S*salloc\S*: (?:Pending|Granted) job allocation (\d+)\s/m.exec(this.#heard)?.[1];
    if (this.jobId !== undefined) this.#changed.abort();
  }

  end(failed: boolean, words = ''): void {
    this.outcome = { failed, words };
    this.#changed.abort();
  }

  /** Waits until the id is printed, the process ends, `signal` aborts or the time is up. */
  async news(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    const changed = this.#changed.signal;
    await pause(timeoutMs, undefined, { signal: AbortSignal.any(signal ? [changed, signal] : [changed]) }).catch(
      () => {},
    );
    this.#changed = new AbortController();
  }

  /** Signals the whole group, since a site's salloc is often a wrapper script. */
  signal(name: NodeJS.Signals): void {
    if (this.outcome || this.pid === undefined) return;
    try {
      process.kill(-this.pid, name);
    } catch (error) {
      if (errorCode(error) !== 'ESRCH') throw error;
    }
  }
}
