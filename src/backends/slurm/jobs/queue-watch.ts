import { setTimeout as pause } from 'node:timers/promises';
import { ask, whenUnanswered } from '../client.ts';
import { describeJob, hasEnded, isFinal, isImpossible, isOurs, type Job, ownJobs } from '../queue.ts';
import { forEachConcurrently } from '../../../common/collections.ts';
import type { QueuedJob } from './queued-job.ts';

/** Records tell when a task ends. Slurm is only asked about jobs that end without a word, and so seldom. */
const POLL_MS = { first: 2000, most: 60_000, urgent: 200 };
/** A submission with no answer is given up once the queue has been seen without it for this long. */
const GHOST_MS = 5000;

export interface QueueEvents {
  /** Its id has been learnt from the queue, or it has begun to run. */
  found(job: QueuedJob): void;
  /** It has left the queue, or never entered it. */
  gone(job: QueuedJob): void;
  pending(job: QueuedJob, reason: string): void;
  /** Slurm took it, although it can never start. */
  refused(why: string): void;
  /** Slurm has stopped answering. */
  silent(why: string): void;
}

/** Follows any number of jobs with one query of Slurm a poll. A poll that fails changes nothing. */
export class QueueWatch {
  readonly jobs = new Set<QueuedJob>();
  /** Why the last poll failed, if it did. */
  silence: string | undefined;
  /** Poll quickly, since somebody waits for the queue to be empty. */
  isUrgent = false;
  private wake = new AbortController();
  /** Rounds of reading that have brought nothing. */
  private quiet = 0;
  private isReading = false;
  private isPolling = false;
  private readonly doubted = new Set<QueuedJob>();

  constructor(private readonly events: QueueEvents) {}

  add(job: QueuedJob): void {
    this.jobs.add(job);
    this.quiet = 0;
    if (!this.isReading) void this.readRecords();
    if (!this.isPolling) void this.pollQueue();
  }

  hurry(): void {
    this.wake.abort();
  }

  private async readRecords(): Promise<void> {
    this.isReading = true;
    for (; this.jobs.size > 0; this.quiet++) {
      await pause(Math.min(5000, 100 + this.jobs.size * 5 + this.quiet * 10));
      await forEachConcurrently([...this.jobs], async (job) => {
        if (job.hasExited) return;
        const before = job.hasStarted;
        await job.listen();
        if (job.hasStarted !== before) this.events.found(job);
        if (job.saidBye && !job.awaitsLastWords) job.exit('');
        if (job.awaitsLastWords) this.hurry();
        if (job.hasExited || job.hasStarted !== before) this.quiet = 0;
      });
    }
    this.isReading = false;
  }

  private async pollQueue(): Promise<void> {
    this.isPolling = true;
    let delay = POLL_MS.first;
    let haste = POLL_MS.urgent;
    while (this.jobs.size > 0) {
      const isUrgent = (): boolean =>
        this.isUrgent ||
        [...this.jobs].some((job) => job.unwanted !== undefined || job.id === undefined || job.awaitsLastWords);
      if (!isUrgent()) {
        this.wake = new AbortController();
        await pause(delay, undefined, { signal: this.wake.signal }).catch(() => {});
      }
      haste = isUrgent() ? Math.min(haste * 1.5, 5000) : POLL_MS.urgent;
      if (isUrgent()) await pause(haste);
      delay = (await this.poll()) ? Math.max(POLL_MS.first, delay / 2) : Math.min(delay * 1.5, POLL_MS.most);
    }
    this.isPolling = false;
  }

  /** Says whether it learnt anything that the records had not told. */
  private async poll(): Promise<boolean> {
    const began = Date.now();
    const listed = await ownJobs().catch(whenUnanswered((why) => why));
    if (typeof listed === 'string' && this.silence === undefined) this.events.silent(listed);
    this.silence = typeof listed === 'string' ? listed : undefined;
    if (typeof listed === 'string') return false;
    const byToken = new Map(listed.map((row) => [row.comment, row]));
    const byId = new Map(listed.map((row) => [row.id, row]));
    const doomed: string[] = [];
    let isNews = false;
    for (const job of [...this.jobs].filter(({ answeredAt }) => answeredAt! <= began)) {
      const row = job.id === undefined ? byToken.get(job.token) : byId.get(job.id);
      if (row && job.id === undefined) {
        job.id = row.id;
        this.events.found(job);
      }
      if (row ? isFinal(row) : job.id !== undefined || began - job.answeredAt! > GHOST_MS) {
        await job.listen();
        // A listing that misses a job once, as some do while the controller restarts, is no proof.
        if (!row && !job.saidBye && !this.doubted.has(job)) {
          this.doubted.add(job);
          isNews = true;
          continue;
        }
        isNews ||= !job.saidBye;
        this.remove(job, row);
      } else if (row) {
        this.doubted.delete(job);
        if (job.awaitsLastWords && hasEnded(row)) job.exit('');
        if (row.state === 'PENDING' && !job.hasStarted) this.notePending(job, row);
        if (job.unwanted !== undefined && !hasEnded(row) && isOurs(row, job.token)) doomed.push(row.id);
      }
    }
    if (doomed.length > 0) await ask('scancel', ...doomed).catch(whenUnanswered(() => ''));
    return isNews;
  }

  private notePending(job: QueuedJob, row: Job): void {
    if (isImpossible(row)) this.refuse(job, row);
    else if (row.reason !== 'None') this.events.pending(job, row.reason);
  }

  private refuse(job: QueuedJob, { reason }: Job): void {
    if (job.unwanted !== undefined) return;
    const why = `it can never start (${reason})`;
    job.unwanted = `Slurm refused it: ${why}`;
    this.events.refused(why);
  }

  private remove(job: QueuedJob, row: Job | undefined): void {
    this.jobs.delete(job);
    this.doubted.delete(job);
    if (row && !job.hasStarted && isImpossible(row)) this.refuse(job, row);
    job.exit(job.unwanted || fateOf(job, row));
    this.events.gone(job);
  }
}

function fateOf({ id, hasStarted, recordPath }: QueuedJob, row: Job | undefined): string {
  if (!row) return id ? `Slurm no longer lists job ${id}` : 'its submission never reached Slurm';
  const hint = row.state === 'FAILED' && !hasStarted ? ` and left no record: can its node write ${recordPath}?` : '';
  return describeJob(row) + hint;
}
