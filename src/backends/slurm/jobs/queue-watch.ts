import { setTimeout as pause } from 'node:timers/promises';
import { forEachConcurrently, getOrCreate } from '../../../common/collections.ts';
import type { JobRef, TrackedJob } from '../../batch-system.ts';
import { pollDelays, tryAsking } from '../client.ts';
import { canNeverStart } from '../partitions.ts';
import { describeJob, hasEnded, isImpossible, isOurs, type Job, pollJobs } from '../tracker.ts';
import type { QueuedJob } from './queued-job.ts';

/** Records tell when a task ends. Slurm is only asked about jobs that end without a word, and so seldom. */
const POLL_MS = { first: 2000, urgent: 200, leastUrgent: 5000 };
/** A submission with no answer is given up once the queue has been seen without it for this long. */
const LATE_MS = 5000;

type Asked = JobRef & { readonly queued: QueuedJob };

interface QueueEvents {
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

  constructor(
    private readonly pollInterval: number | undefined,
    private readonly events: QueueEvents,
  ) {}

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
    const delay = pollDelays(POLL_MS.first, this.pollInterval);
    let askedAt = Date.now();
    let haste = POLL_MS.urgent;
    let wasEnding = false;
    const isEnding = (): boolean => this.isUrgent || [...this.jobs].some((job) => job.isUnwanted);
    // With an interval from the recipe, only the ending of jobs is a reason to hurry.
    const isUrgent = (): boolean =>
      isEnding() ||
      (this.pollInterval === undefined && [...this.jobs].some((job) => job.id === undefined || job.awaitsLastWords));
    const due = async (): Promise<Asked[]> => {
      const dueAt = isUrgent() ? 0 : askedAt + delay();
      while (this.jobs.size > 0 && !isUrgent() && Date.now() < dueAt) {
        this.wake = new AbortController();
        await pause(dueAt - Date.now(), undefined, { signal: this.wake.signal }).catch(() => {});
      }
      // Haste is regained only by a rest, so that a stream of failures cannot keep the polls fast.
      if (Date.now() - askedAt > POLL_MS.leastUrgent || (isEnding() && !wasEnding)) haste = POLL_MS.urgent;
      wasEnding = isEnding();
      if (this.jobs.size > 0 && isUrgent()) {
        haste = Math.min(haste * 1.5, POLL_MS.leastUrgent);
        await pause(haste);
      }
      askedAt = Date.now();
      this.isPolling = this.jobs.size > 0;
      return [...this.jobs].map(askAbout);
    };
    for await (const found of pollJobs(due, { secondLookMs: POLL_MS.first })) await this.heed(found);
  }

  private async heed(tracked: Map<Asked, TrackedJob<Job>>): Promise<void> {
    const hopeless = new Map<string, Promise<boolean>>();
    const toCancel: string[] = [];
    let silence: string | undefined;
    for (const [{ queued: job }, found] of tracked) {
      if (found.job && job.id === undefined) {
        job.id = found.job.id;
        this.events.found(job);
      }
      if (found.is === 'ended') {
        await job.listen();
        this.remove(job, found.job);
      } else if (found.is === 'live') {
        const row = found.job;
        if (job.awaitsLastWords && hasEnded(row)) job.exit('');
        if (row.phase === 'pending' && !job.hasStarted && row.reason !== 'None') {
          // Every job is for one node of the same partition, so one look serves all that share a reason.
          if (await getOrCreate(hopeless, row.reason, () => canNeverStart(row))) this.refuse(job, row);
          else this.events.pending(job, row.reason);
        }
        if (job.isUnwanted && !hasEnded(row) && isOurs(row, job.token)) toCancel.push(row.id);
      } else if (found.because === 'silent') {
        silence = found.why;
      }
    }
    if (silence !== undefined && this.silence === undefined) this.events.silent(silence);
    this.silence = silence;
    if (toCancel.length > 0) await tryAsking('scancel', ...toCancel);
  }

  private refuse(job: QueuedJob, { reason }: Job): void {
    if (job.isUnwanted) return;
    job.isUnwanted = true;
    job.impossibility = `it can never start (${reason})`;
    this.events.refused(job.impossibility);
  }

  private remove(job: QueuedJob, row: Job | undefined): void {
    this.jobs.delete(job);
    if (row && !job.hasStarted && isImpossible(row)) this.refuse(job, row);
    if (job.impossibility) job.exitRefused(job.impossibility);
    else job.exit(describeEnd(job, row));
    this.events.gone(job);
  }
}

/** Once it has an id it is followed by that, whatever becomes of its comment. */
function askAbout(queued: QueuedJob): Asked {
  const { id, token, saidBye, answeredAt = 0 } = queued;
  if (id !== undefined) return { queued, job: id, ifUnlisted: saidBye ? 'ended' : undefined };
  return { queued, token, ifUnlisted: Date.now() - answeredAt > LATE_MS ? undefined : 'unknown' };
}

function describeEnd({ id, hasStarted, recordPath }: QueuedJob, row: Job | undefined): string {
  if (!row) return id ? `Slurm no longer lists job ${id}` : 'its submission never reached Slurm';
  const hint = row.state === 'FAILED' && !hasStarted ? ` and left no record: can its node write ${recordPath}?` : '';
  return describeJob(row) + hint;
}
