import { setTimeout as pause } from 'node:timers/promises';
import { errorCode } from '../../common/errors.ts';
import { checkDescriptors, despiteShortage, isShortage } from '../../common/shortage.ts';
import { newToken } from '../executor.ts';
import { guard } from '../guardian.ts';
import { cancelJob, cancelScript } from './cancel.ts';
import { PROCESS_OPTIONS, slurmEnvironment } from './client.ts';
import { type GrantOptions, type SentRequest, waitForGrant, wasSearchedFor } from './grant.ts';
import type { Trial } from './sbatch.ts';
import { UNREACHABLE } from './words.ts';

const REPLY_GRACE_MS = 3000;
const TRIAL_MS = 120_000;

/** Sends the request once, and resolves with the job's id when it runs. On any failure the request is withdrawn. */
export async function allocate(argv: readonly string[], options: GrantOptions): Promise<string> {
  options.signal.throwIfAborted();
  const salloc = await despiteShortage(() => Salloc.start(argv));
  try {
    return await waitForGrant(salloc, options);
  } catch (error) {
    // A request that is stopped on its way to the controller could appear after we have looked, so let it arrive.
    if (salloc.jobId === undefined && salloc.lastWords === undefined) await salloc.news(REPLY_GRACE_MS);
    await salloc.stop();
    if (!wasSearchedFor(salloc, error)) await cancelJob({ token: options.token, job: salloc.jobId });
    throw error;
  }
}

/** salloc has no --test-only, and sites judge it by rules of its own. So the request is sent on hold, and withdrawn. */
export async function trySalloc(commandFor: (token: string) => readonly string[]): Promise<Trial> {
  const token = newToken();
  const guardian = await guard(cancelScript(token));
  // A request on hold could never be granted at once.
  const salloc = await Salloc.start([...commandFor(token).filter((word) => !/^(-I|--immediate)/.test(word)), '--hold']);
  await salloc.news(TRIAL_MS);
  const { jobId, lastWords } = salloc;
  await salloc.stop();
  const words = lastWords?.replace(/^salloc: /gm, '') ?? 'salloc did not answer.';
  const isRefused = jobId === undefined && lastWords !== undefined && !UNREACHABLE.test(words);
  if (!isRefused) await cancelJob({ token, job: jobId });
  guardian.dismiss();
  return { is: isRefused ? 'refused' : jobId === undefined ? 'unknown' : 'accepted', words };
}

/** What is known so far of one salloc process. */
class Salloc implements SentRequest {
  jobId?: string;
  isGranted = false;
  lastWords?: string;
  private heard = '';
  private changed = new AbortController();
  private exited: Promise<void> = Promise.resolve();

  static async start(argv: readonly string[]): Promise<Salloc> {
    const { execa } = await import('execa');
    checkDescriptors();
    const subprocess = execa('salloc', argv.slice(1), { ...PROCESS_OPTIONS, env: slurmEnvironment(), all: true });
    if (subprocess.pid === undefined && isShortage(await subprocess)) throw await subprocess;
    const salloc = new Salloc(argv, subprocess.pid);
    subprocess.all?.on('data', (chunk) => salloc.hear(String(chunk)));
    salloc.exited = subprocess.then(({ failed, all, shortMessage }) => {
      salloc.isGranted = !failed;
      salloc.lastWords = all || shortMessage || '';
      salloc.changed.abort();
    });
    return salloc;
  }

  private constructor(
    readonly argv: readonly string[],
    private readonly pid: number | undefined,
  ) {}

  async news(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    const changed = this.changed.signal;
    await pause(timeoutMs, undefined, { signal: AbortSignal.any(signal ? [changed, signal] : [changed]) }).catch(
      () => {},
    );
    this.changed = new AbortController();
  }

  async stop(): Promise<void> {
    this.signal('SIGTERM');
    const force = setTimeout(() => this.signal('SIGKILL'), REPLY_GRACE_MS);
    await this.exited;
    clearTimeout(force);
  }

  private hear(text: string): void {
    if (this.jobId !== undefined) return;
    this.heard += text;
    // Sites print banners and quotas around these lines.
    this.jobId = /^\S*salloc\S*: (?:Pending|Granted) job allocation (\d+)\s/m.exec(this.heard)?.[1];
    if (this.jobId !== undefined) this.changed.abort();
  }

  /** Signals the whole group, since a site's salloc is often a wrapper script. */
  private signal(name: NodeJS.Signals): void {
    if (this.lastWords !== undefined || this.pid === undefined) return;
    try {
      process.kill(-this.pid, name);
    } catch (error) {
      if (errorCode(error) !== 'ESRCH') throw error;
    }
  }
}
