import { setTimeout as pause } from 'node:timers/promises';
import { ExitCode, errorCode, UserError } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { commandLine } from '../../common/shell.ts';
import type { AcquireOptions } from '../types.ts';
import { cancelJob } from './cancel.ts';
import { insist, PROCESS_OPTIONS, SlurmUnanswered, slurmEnvironment, UNKNOWN_NOTE, whenUnanswered } from './client.ts';
import { hasEnded, isImpossible, type Job, jobsWithToken, jobWithId, searchForToken } from './queue.ts';

const FIRST_POLL_MS = 250;
const LAST_POLL_MS = 30_000;
const REPLY_GRACE_MS = 3000;

/** Slurm said no, and holds nothing of the request. */
export class RequestRefused extends UserError {
  constructor(argv: readonly string[], why: string) {
    super(`Slurm did not grant "${commandLine(argv)}":\n${why}`, ExitCode.unplaceable);
  }
}

export interface AllocateOptions extends AcquireOptions {
  /** When the reply is lost and the queue cannot be read, wait until it can. */
  readonly isPatient?: boolean;
}

/** Sends the request once, and resolves with the job's id when it runs. On any failure the request is withdrawn. */
export async function allocate(argv: readonly string[], options: AllocateOptions): Promise<string> {
  const { execa } = await import('execa');
  options.signal.throwIfAborted();
  const subprocess = execa(argv[0]!, argv.slice(1), { ...PROCESS_OPTIONS, env: slurmEnvironment(), all: true });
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
    const alreadySearched =
      salloc.jobId === undefined && (error instanceof RequestRefused || error instanceof SlurmUnanswered);
    if (!alreadySearched) await cancelJob({ token: options.token, jobId: salloc.jobId });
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
  const tell = (notice: string): void => {
    if (notice !== lastNotice) options.onNotice(notice);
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
      const onSilence = (error: SlurmUnanswered): void => {
        if (!options.isPatient) throw error;
        tell(UNKNOWN_NOTE);
      };
      job = await insist(() => findLostRequest(token, outcome.words), onSilence, signal);
    } else {
      try {
        job = jobId === undefined ? (await jobsWithToken(token)).find(isOpen) : await jobWithId(jobId);
      } catch (error) {
        if (!(error instanceof SlurmUnanswered)) throw error;
        tell(`Slurm is not answering, and will be asked again: ${error.message}`);
        continue;
      }
    }
    if (job === undefined || hasEnded(job)) {
      if (outcome) throw new RequestRefused(argv, outcome.words);
      continue;
    }
    learn(job.id);
    if (outcome && job.state === 'RUNNING') return job.id;
    if (job.state !== 'PENDING' || job.reason === 'None') continue;
    const isHopeless = isImpossible(job);
    if (isHopeless && wasHopeless) {
      const why = `It can never start in partition ${job.partitions[0]} (${job.reason}), so it was withdrawn.`;
      throw new RequestRefused(
        argv,
        `${why} Ask for fewer nodes or CPUs or less time, or use another partition or account.`,
      );
    }
    // Slurm's first reason is given before its scheduler has looked at the job, so it takes two to refuse.
    wasHopeless = isHopeless;
    if (!isHopeless) tell(`Slurm job ${job.id} is pending (${job.reason}).`);
  }
}

/** When salloc has ended without an id, only the queue can say whether its request arrived. */
async function findLostRequest(token: string, words: string): Promise<Job | undefined> {
  const jobs = await searchForToken(token).catch(
    whenUnanswered((why) => {
      throw new SlurmUnanswered(`${words}\nWhether Slurm holds the request (comment ${token}) is unknown: ${why}`);
    }),
  );
  return jobs.find(isOpen);
}

const isOpen = (job: Job): boolean => !hasEnded(job);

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
