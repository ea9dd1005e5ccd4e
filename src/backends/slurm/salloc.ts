import { setTimeout as pause } from 'node:timers/promises';
import { errorCode } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { commandLine } from '../../common/shell.ts';
import type { JobRef } from '../batch-system.ts';
import type { AcquireOptions } from '../types.ts';
import { Unanswered } from '../unanswered.ts';
import { cancelJob } from './cancel.ts';
import { PROCESS_OPTIONS, Refused, slurmEnvironment, UNKNOWN_NOTE } from './client.ts';
import { hasEnded, isImpossible, pollJobs } from './tracker.ts';

const FIRST_POLL_MS = 250;
const LAST_POLL_MS = 30_000;
const REPLY_GRACE_MS = 3000;

/**
 * Sends the request once, and resolves with the job's id when it runs. On any failure the request is withdrawn.
 * `survivesOutages`: when the reply is lost and the queue cannot be read, wait until it can.
 */
export async function allocate(
  argv: readonly string[],
  options: AcquireOptions,
  survivesOutages: boolean,
): Promise<string> {
  const { execa } = await import('execa');
  options.signal.throwIfAborted();
  const subprocess = execa('salloc', argv.slice(1), { ...PROCESS_OPTIONS, env: slurmEnvironment(), all: true });
  const salloc = new Salloc(subprocess.pid);
  subprocess.all.on('data', (chunk) => salloc.hear(String(chunk)));
  const exited = subprocess.then((result) => salloc.end(result.failed, result.all || result.shortMessage));

  try {
    return await waitForGrant(salloc, argv, options, survivesOutages);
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

async function waitForGrant(
  salloc: Salloc,
  argv: readonly string[],
  options: AcquireOptions,
  survivesOutages: boolean,
): Promise<string> {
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

  const [delay, afterDoubt] = [backoff(FIRST_POLL_MS, LAST_POLL_MS), backoff(1000, 15_000)];
  /** salloc has ended without an id, and the queue, which alone can say whether its request arrived, is silent. */
  let doubt: Unanswered | undefined;
  const due = async (): Promise<(JobRef & Pick<Salloc, 'outcome'>)[]> => {
    await salloc.news(doubt ? afterDoubt() : delay(), signal);
    learn(salloc.jobId);
    if (signal.aborted) throw doubt ?? signal.reason;
    const { jobId: job, outcome } = salloc;
    if (outcome && !outcome.failed && job !== undefined) return [];
    return [{ ...(job === undefined ? { token } : { job }), ifUnlisted: outcome ? undefined : 'unknown', outcome }];
  };
  for await (const round of pollJobs(due, { isNarrow: true })) {
    const [{ job: id, outcome }, found] = [...round][0]!;
    doubt = undefined;
    if (found.is === 'unknown') {
      if (outcome && id === undefined) {
        doubt = new Unanswered(
          `${outcome.words}\nWhether Slurm holds the request (comment ${token}) is unknown: ${found.why}`,
        );
        if (!survivesOutages || signal.aborted) throw doubt;
        tell(UNKNOWN_NOTE, 'unknown');
      } else if (found.because === 'silent') tell(`Slurm is not answering, and will be asked again: ${found.why}`);
      continue;
    }
    const { job } = found;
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
  return salloc.jobId!;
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
