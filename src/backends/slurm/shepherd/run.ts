import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { setTimeout as pause } from 'node:timers/promises';
import { ExitCode, messageOf } from '../../../common/errors.ts';
import { ifPresent } from '../../../common/files.ts';
import { backoff } from '../../../common/retry.ts';
import { History, journalPath } from '../../../journal/history.ts';
import { EXPIRY_MS } from '../../../journal/lease.ts';
import { decodeLine, forEachLine } from '../../../journal/lines.ts';
import type { EndRecord } from '../../../journal/records.ts';
import type { Cleanup } from '../../cleanup.ts';
import {
  forgetShepherd,
  liveDriver,
  noteShepherd,
  type Shepherd,
  shepherdsOf,
  successorTo,
  trackShepherds,
  withdrawShepherds,
} from '../../shepherds.ts';
import { Unanswered, whenUnanswered } from '../../unanswered.ts';
import { ask, slurmEnvironment } from '../client.ts';
import { SlurmTracker, trackJob } from '../tracker.ts';
import { type ShepherdScript, sendShepherd } from './submit.ts';

const LOOK_MS = 500;
const RETRY_MS = 60_000;
/** A driver that ends for want of an answer, or of its lease, is started again this often. */
const MOST_RESTARTS = 5;

export interface ShepherdOptions extends ShepherdScript {
  readonly token: string;
  readonly job: string;
  /** The driver's command. */
  readonly argv: readonly [string, ...string[]];
  notice(message: string): void;
  /** Ends what a dead driver left running. */
  settleLeftovers(stateDir: string, options: { keepsJobs: boolean }): Promise<Cleanup>;
}

/**
 * The life of one shepherd job. It runs the driver as its child, and queues its successor as soon as an instance has
 * succeeded, so that the chain also survives the loss of this node.
 */
export class ShepherdJob {
  private driver: ChildProcess | undefined;
  /** Whether the campaign is to go on after this job, once something has told this job to end. */
  private goesOn: Promise<boolean> | undefined;
  private readonly ending = new AbortController();
  private readTo = 0;
  private hasProgressed = false;
  private successor: string | undefined;

  constructor(private readonly options: ShepherdOptions) {
    process.on('SIGUSR2', () => this.handOver());
    process.on('SIGTERM', () => {
      if (!this.goesOn) this.driver?.kill('SIGTERM');
      this.goesOn ??= this.isEndedBySlurm();
      this.ending.abort();
    });
  }

  async run(): Promise<number> {
    const { stateDir, token } = this.options;
    const exitCode = (await this.mayBegin()) ? await this.supervise() : ExitCode.done;
    forgetShepherd(stateDir, token);
    return exitCode;
  }

  private get own(): Shepherd | undefined {
    return shepherdsOf(this.options.stateDir).find(
      ({ token, isWithdrawn }) => token === this.options.token && !isWithdrawn,
    );
  }

  private async mayBegin(): Promise<boolean> {
    const { stateDir, notice, settleLeftovers } = this.options;
    const after = this.own?.after;
    const before = after ? await trackJob({ job: after, ifUnlisted: 'unknown' }) : undefined;
    if (before?.job?.endedBy === 'cancel') {
      notice(`The shepherd before this one, job ${after}, was cancelled, so the campaign stops.`);
      await settleLeftovers(stateDir, { keepsJobs: false }).catch((error: unknown) => notice(messageOf(error)));
      return false;
    }
    // The lease may still be that of the submitter, or of a shepherd whose node has died.
    const giveUpAt = Date.now() + EXPIRY_MS + RETRY_MS;
    const delay = backoff(100, 10_000);
    while (Date.now() < giveUpAt) {
      if (!(await liveDriver(stateDir, { endsDeadLease: true })) || !this.own || !(await this.rest(delay()))) break;
    }
    if (!this.own) notice('This shepherd was withdrawn before it began.');
    for (const { token, job } of shepherdsOf(stateDir)) if (after && job === after) forgetShepherd(stateDir, token);
    return this.own !== undefined && !this.goesOn;
  }

  private async supervise(): Promise<number> {
    const { stateDir, token, notice, settleLeftovers } = this.options;
    this.readTo = statSync(journalPath(stateDir), { throwIfNoEntry: false })?.size ?? 0;
    let exitCode = await this.drive();
    for (let restarts = 0; restarts < MOST_RESTARTS && !this.goesOn; restarts++) {
      if (exitCode !== ExitCode.unknown && exitCode !== ExitCode.leaseEnded) break;
      notice('The driver is started again in a minute.');
      if (!this.own || !(await this.rest(RETRY_MS)) || !this.own) break;
      exitCode = await this.drive();
    }
    const wasKilled = exitCode === undefined;
    const isOver = exitCode === ExitCode.done || exitCode === ExitCode.taskFailed;
    const isWanted = !isOver && (await (this.goesOn ?? wasKilled)) && this.own !== undefined;
    if (isWanted) await this.checkSuccessor();
    if (isWanted && (this.sawSuccess() || (await this.hasRunningJobs()))) await this.queueSuccessor();
    const goesOn = isWanted && this.successor !== undefined && this.own !== undefined;
    if (isWanted && !goesOn)
      notice(
        this.sawSuccess()
          ? 'No successor is queued, so the campaign stops. Submit it again to carry on.'
          : 'This shepherd finished nothing, so it has no successor. If the work needs longer, raise --time.',
      );

    const others = shepherdsOf(stateDir).filter((shepherd) => !goesOn && shepherd.token !== token);
    const { unknown } = await withdrawShepherds(stateDir, others);
    if (wasKilled) unknown.push(...(await settleLeftovers(stateDir, { keepsJobs: goesOn })).unknown);
    for (const doubt of unknown) notice(doubt);
    if (goesOn) notice('The campaign goes on under the next shepherd.');
    return goesOn ? ExitCode.done : isWanted ? ExitCode.unplaceable : (exitCode ?? ExitCode.terminated);
  }

  /** The driver's exit code; nothing when it was killed. */
  private async drive(): Promise<number | undefined> {
    const { argv, stateDir, token } = this.options;
    // Without this job's variables, the driver asks for allocations of its own.
    const driver = spawn(argv[0], argv.slice(1), { env: slurmEnvironment(), stdio: 'inherit' });
    this.driver = driver;
    noteShepherd(stateDir, token, 'driver', `${driver.pid}@${hostname()}`);
    const exited = once(driver, 'exit');
    let isRunning = true;
    const ended = exited.then(() => {
      isRunning = false;
    });
    while (isRunning && !this.successor) {
      await Promise.race([ended, pause(this.hasProgressed ? RETRY_MS : LOOK_MS, undefined, { ref: false })]);
      if (isRunning && !this.goesOn && this.sawSuccess()) await this.queueSuccessor();
    }
    const [code, signal] = await exited;
    return signal === 'SIGTERM' && !this.goesOn ? ExitCode.terminated : (code ?? undefined);
  }

  /** A driver that is asked to stop cancels its batch jobs. One that is killed leaves them for the next to adopt. */
  private handOver(): void {
    if (this.goesOn) return;
    this.goesOn = Promise.resolve(true);
    this.ending.abort();
    this.options.notice("This shepherd's time is nearly over.");
    this.driver?.kill(this.batchJobs().length > 0 ? 'SIGKILL' : 'SIGTERM');
  }

  /** It may have been queued days ago, and cancelled since. While Slurm is silent it is trusted. */
  private async checkSuccessor(): Promise<void> {
    if (!this.successor) return;
    const { stateDir, notice } = this.options;
    const found = await trackShepherds(shepherdsOf(stateDir).filter(({ token }) => token === this.successor));
    if ([...found.values()].some(({ is }) => is !== 'ended')) return;
    notice('The shepherd that was to follow this one has left the queue.');
    forgetShepherd(stateDir, this.successor);
    this.successor = undefined;
  }

  private async queueSuccessor(): Promise<void> {
    if (this.successor || !this.own) return;
    const { job, notice } = this.options;
    const token = successorTo(this.options.token);
    try {
      notice(`The next shepherd is queued: job ${await sendShepherd(this.options, token, job)}.`);
      this.successor = token;
    } catch (error) {
      notice(messageOf(error));
      if (!(error instanceof Unanswered)) return;
      // With time left for another try, this one is withdrawn, and does nothing if it turns up.
      if (this.goesOn) this.successor = token;
      else noteShepherd(this.options.stateDir, token, 'withdrawn');
    }
  }

  private sawSuccess(): boolean {
    const path = journalPath(this.options.stateDir);
    const fd = this.hasProgressed ? undefined : ifPresent(path, () => openSync(path, 'r'));
    if (fd === undefined) return this.hasProgressed;
    this.readTo = forEachLine(fd, this.readTo, (line) => {
      const record = line.includes('"t":"end"') ? decodeLine<EndRecord>(line) : undefined;
      this.hasProgressed = record?.t === 'end' && !record.failure;
      return !this.hasProgressed;
    });
    closeSync(fd);
    return this.hasProgressed;
  }

  private batchJobs(): { token: string; job?: string }[] {
    return [...new History(this.options.stateDir).state.allocations.values()].filter(({ runner }) => runner);
  }

  /** A job may need longer than one shepherd lives. Its own time limit bounds the chain. Slurm's silence proves no end. */
  private async hasRunningJobs(): Promise<boolean> {
    const found = await new SlurmTracker().track(this.batchJobs());
    return [...found.values()].some(({ is, job }) => is === 'unknown' || job?.phase === 'running');
  }

  /** TERM also comes from scancel, after which nothing may go on. */
  private async isEndedBySlurm(): Promise<boolean> {
    const details = await ask('scontrol', 'show', 'job', this.options.job).catch(whenUnanswered(() => ''));
    return /\b(JobState=(TIMEOUT|PREEMPTED)|Reason=TimeLimit|PreemptTime=\d)/.test(details);
  }

  /** False when this job was told to end meanwhile. */
  private rest(ms: number): Promise<boolean> {
    return pause(ms, true, { signal: this.ending.signal }).catch(() => false);
  }
}
