import { setTimeout as pause } from 'node:timers/promises';
import { messageOf, UserError } from '../../../common/errors.ts';
import { retry } from '../../../common/retry.ts';
import type { AllocationRecord } from '../../../journal/records.ts';
import type { SlurmBackend } from '../../../recipe/types.ts';
import type { Listener } from '../../../runner/channel.ts';
import { Runner, recordPathOf } from '../../../runner/runner.ts';
import {
  type AdoptedJob,
  CLOSING_PATIENCE_MS,
  type Executor,
  newToken,
  type Purpose,
  type QueueOptions,
  type Slot,
} from '../../executor.ts';
import { Unanswered } from '../../unanswered.ts';
import { expandHosts, Refused, UNKNOWN_NOTE } from '../client.ts';
import { checkJobArgs, jobOptions, jobSeconds } from '../request.ts';
import { submit } from '../sbatch.ts';
import { TRY_LATER } from '../words.ts';
import { QueueWatch } from './queue-watch.ts';
import { QueuedJob } from './queued-job.ts';

/** When Slurm refuses this many jobs and has taken none, the fault is the backend's, and the rest are not tried. */
const MOST_FIRST_REFUSALS = 10;
const NO_NOTE = { note: undefined, phase: undefined };

/** `mode: jobs`: one sbatch for each instance or group. Its jobs outlive a driver that dies, and the next adopts them. */
export class JobQueue implements Executor {
  readonly allocation: Executor['allocation'];
  private readonly watch: QueueWatch;
  private readonly records = new Map<QueuedJob, AllocationRecord>();
  /** The jobs that have slots out. Their files are needed until the last verdict is in the journal. */
  private readonly inUse = new Set<QueuedJob>();
  private readonly told = new Set<string>();
  private readonly refusals: string[] = [];
  private taken = 0;
  /** Of the jobs taken, those that turned out never to be able to start. */
  private impossible = 0;
  private includedNodes: string[] | undefined;
  private submissions: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly backend: SlurmBackend,
    private readonly options: QueueOptions,
    private readonly adopted: Map<string, AdoptedJob>,
  ) {
    checkJobArgs(backend);
    const { cpus = Number.POSITIVE_INFINITY, memory = Number.POSITIVE_INFINITY } = backend;
    this.allocation = { nodeList: '', hosts: [{ name: '', address: '', cpus, memory }], assignsGpus: true };
    this.watch = new QueueWatch(backend.pollInterval, {
      found: (job) => {
        if (this.records.get(job)?.note !== undefined) this.note(job, { job: job.id, ...NO_NOTE });
      },
      gone: (job) => this.forget(job),
      pending: (job, reason) => {
        // Reasons change at every turn of Slurm's scheduler, and the journal should not grow with them.
        if (this.records.get(job)?.note === undefined)
          this.note(job, { note: `pending (${reason})`, phase: 'waiting' });
        this.tellOnce(`Jobs are pending (${reason}).`);
      },
      refused: (why) => {
        this.impossible++;
        this.refusals.push(why);
      },
      silent: (why) => options.notice(`Waiting for Slurm to answer: ${why.split('\n')[0]}`),
    });
  }

  async slotFor(purpose: Purpose): Promise<Slot> {
    if (this.hopeless) throw this.hopeless;
    const adopted = this.adopted.get(purpose.name);
    this.adopted.delete(purpose.name);
    const name = adopted?.record.runner ?? this.options.nextRunnerName();
    const token = adopted?.record.token ?? newToken();
    const recordPath = recordPathOf(this.options.journal.stateDir, name);
    let job!: QueuedJob;
    const hooks = {
      submit: (script: string): void => {
        this.submissions = this.submissions.then(() => this.send(job, purpose, script));
      },
      cancel: (): void => (job.answeredAt === undefined && !this.records.has(job) ? job.exit('') : this.watch.hurry()),
    };
    const connect = (listener: Listener): QueuedJob => {
      job = new QueuedJob(token, name, recordPath, purpose.isGroup, adopted?.record, listener, hooks);
      return job;
    };
    const runner = new Runner(name, recordPath, connect, adopted?.tasks);
    if (adopted) {
      this.records.set(job, adopted.record);
      this.watch.add(job);
    } else if (purpose.isGroup) {
      job.launch('');
    }
    return this.slotsOf(job, runner, adopted?.nextSlot ?? 0);
  }

  streamedSlot(): never {
    throw new Error('a task with a step of its own is given an allocation');
  }

  /** A queued runner only goes away by saying so, or once its job has left the queue. */
  async outlive(): Promise<void> {}

  async close(): Promise<void> {
    await this.submissions;
    this.watch.isUrgent = true;
    this.watch.hurry();
    const giveUpAt = Date.now() + CLOSING_PATIENCE_MS;
    while (this.watch.jobs.size > 0 && Date.now() < giveUpAt) await pause(50);
    const left = [...this.watch.jobs].filter(({ saidBye }) => !saidBye).map(({ id, token }) => id ?? token);
    this.watch.jobs.clear();
    if (left.length > 0) {
      throw new Unanswered(
        `Slurm jobs ${left.join(', ')} may still be in the queue; "spflow cancel" tries again.\n${this.watch.silence ?? ''}`,
      );
    }
  }

  /** Gives the first slot. Each number costs the runner a worker, so one that is released is used again. */
  private slotsOf(job: QueuedJob, runner: Runner, firstNumber: number): Slot {
    const free: number[] = [];
    let next = firstNumber;
    const take = (isShared: boolean): Slot => {
      const number = free.pop() ?? next++;
      const release = (): void => {
        free.push(number);
        if (free.length < next - firstNumber) return;
        this.inUse.delete(job);
        runner.close();
        if (!this.records.has(job)) job.removeFiles();
      };
      this.inUse.add(job);
      return { runner, number, isShared, another: () => take(true), release };
    };
    return take(false);
  }

  private get hopeless(): Refused | undefined {
    const [first = ''] = this.refusals;
    if (this.taken > this.impossible || this.refusals.length < MOST_FIRST_REFUSALS) return undefined;
    return new Refused(`Slurm has refused every job of backend "${this.backend.name}"`, first);
  }

  private async send(job: QueuedJob, purpose: Purpose, script: string): Promise<void> {
    const { journal, signal } = this.options;
    const { backend } = this;
    const isOut = (other: QueuedJob): boolean => !other.hasExited;
    try {
      // A job that has given its verdict still takes a moment to leave.
      while (!job.hasExited && [...this.watch.jobs].filter(isOut).length >= backend.maxJobs) await pause(50);
      if (this.hopeless) job.exitRefused(this.hopeless.words);
      if (job.hasExited) return;
      this.note(job, {
        token: job.token,
        backend: backend.name,
        type: 'slurm',
        runner: job.name,
        holds: purpose.name,
        note: 'being submitted',
        phase: 'waiting',
      });
      await journal.sync();
      job.id = await this.submitOnceThereIsRoom(job, purpose, script);
      this.taken++;
      this.note(job, { job: job.id, ...NO_NOTE });
    } catch (error) {
      if (!(error instanceof Unanswered)) {
        const why = error instanceof Refused ? error.words : messageOf(error);
        if (error instanceof UserError && this.taken <= this.impossible) this.refusals.push(why);
        if (error instanceof UserError) job.exitRefused(why);
        else job.exit(why);
        this.forget(job);
        return;
      }
      this.note(job, { note: UNKNOWN_NOTE, phase: 'unknown' });
      this.watch.hurry();
    }
    job.answeredAt = Date.now();
    this.watch.add(job);
    if (job.isUnwanted) this.watch.hurry();
    await pause(backend.submitInterval * 1000, undefined, { signal }).catch(() => {});
  }

  private async submitOnceThereIsRoom(job: QueuedJob, purpose: Purpose, script: string): Promise<string> {
    const { backend } = this;
    const seconds = jobSeconds(backend, purpose.timeout);
    // Before Slurm 23.02, --nodelist means all of these nodes, so each job is given the next in turn.
    this.includedNodes ??= await expandHosts(backend.includeNodes.join(','));
    const includeNodes = this.includedNodes.filter((_, index, { length }) => index === this.taken % length);
    const args = jobOptions({ ...backend, includeNodes }, purpose.shape, seconds, job.token, job.outputPath);
    return retry(() => submit(purpose.name, args, job.token, script), {
      firstMs: 1000,
      mostMs: 60_000,
      signal: this.options.signal,
      onFailure: (error) => {
        const why = error instanceof Refused ? error.words.split('\n').find((line) => TRY_LATER.test(line)) : undefined;
        if (why === undefined || job.isUnwanted) throw error;
        this.tellOnce(`Slurm takes no more jobs for now, and will be asked again: ${why}`);
      },
    });
  }

  private tellOnce(message: string): void {
    if (!this.told.has(message)) this.options.notice(message);
    this.told.add(message);
  }

  private note(job: QueuedJob, change: Partial<AllocationRecord>): void {
    const record = { ...this.records.get(job), ...change, t: 'allocation' } as AllocationRecord;
    this.records.set(job, record);
    this.options.journal.record(record);
  }

  private forget(job: QueuedJob): void {
    if (this.records.delete(job)) this.options.journal.record({ t: 'released', token: job.token });
    if (!this.inUse.has(job)) job.removeFiles();
  }
}
