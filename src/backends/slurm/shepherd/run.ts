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
import { type AllocationRecord, type EndRecord, phaseOf } from '../../../journal/records.ts';
import type { Cleanup, Kept } from '../../cleanup.ts';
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
import { Unanswered } from '../../unanswered.ts';
import { SHEPHERD_VARIABLE, slurmEnvironment, tryAsking } from '../client.ts';
import { SlurmTracker, trackJob } from '../tracker.ts';
import { type ShepherdScript, sendShepherd, warningSecondsOf } from './submit.ts';

const ADVICE_ON_COMPUTE_NODES =
  'If this site takes no submissions from compute nodes, use "spflow run --detach" on a login node, or "spflow batch --one-job".';
const LOOK_MS = 500;
const RETRY_MS = 60_000;
/** A driver that ends for want of an answer, or of its lease, is started again this often. */
const MOST_RESTARTS = 5;
/** Slurm may send a job's warning this much too soon. */
const EARLY_SECONDS = 60;

interface ShepherdOptions extends ShepherdScript {
  readonly token: string;
  readonly job: string;
  /** The driver's command. */
  readonly argv: readonly [string, ...string[]];
  notice(message: string): void;
  /** Ends what a dead driver left running. */
  settleLeftovers(stateDir: string, kept?: Kept): Promise<Cleanup>;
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
  /** At the earliest, in seconds since the epoch. */
  private handsOverAt: number | undefined;
  private successor: string | undefined;
  /** Its time is over. Only then does a wait in the queue earn a successor, since a driver might die again and again. */
  private isHandingOver = false;
  /** At its handover, the campaign was waiting for an allocation. */
  private wasWaiting = false;
  /** The allocations in which an earlier shepherd had run tasks already. */
  private inherited = new Set<string>();

  constructor(private readonly options: ShepherdOptions) {
    process.on('SIGUSR2', () => this.handOver());
    process.on('SIGTERM', () => {
      if (!this.goesOn) this.driver?.kill('SIGTERM');
      this.goesOn ??= this.isEndedBySlurm();
      this.ending.abort();
    });
  }

  async run(): Promise<number> {
    const { stateDir, token, job, options } = this.options;
    const endsAt = (await trackJob({ job, ifUnlisted: 'unknown' })).job?.endsAt;
    this.handsOverAt = endsAt && endsAt / 1000 - warningSecondsOf(options) - EARLY_SECONDS;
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
      await settleLeftovers(stateDir).catch((error: unknown) => notice(messageOf(error)));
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
    this.inherited = new Set(this.held().flatMap((record) => (phaseOf(record) === 'running' ? record.token : [])));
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
    if (isWanted && (this.sawSuccess() || this.wasWaiting || (await this.hasLiveJobs()))) await this.queueSuccessor();
    const goesOn = isWanted && this.successor !== undefined && this.own !== undefined;
    if (isWanted && !goesOn)
      notice(
        this.sawSuccess() || this.wasWaiting
          ? 'No successor is queued, so the campaign stops. Submit it again to carry on.'
          : 'This shepherd finished nothing, so it has no successor. If the work needs longer, raise --time.',
      );

    const others = shepherdsOf(stateDir).filter((shepherd) => !goesOn && shepherd.token !== token);
    const { unknown } = await withdrawShepherds(stateDir, others);
    // A driver that was refused may have left its predecessor's allocation as it found it.
    const isLeftIdle = exitCode !== ExitCode.conflict && !goesOn && this.held().some(({ handover }) => handover);
    if (wasKilled || isLeftIdle) {
      const kept = { keepsJobs: goesOn || !wasKilled, keepsAllocations: goesOn };
      unknown.push(...(await settleLeftovers(stateDir, kept)).unknown);
    }
    if (exitCode === ExitCode.unplaceable && !this.sawSuccess()) notice(ADVICE_ON_COMPUTE_NODES);
    for (const doubt of unknown) notice(doubt);
    if (goesOn) notice('The campaign goes on under the next shepherd.');
    return goesOn ? ExitCode.done : isWanted ? ExitCode.unplaceable : (exitCode ?? ExitCode.terminated);
  }

  /** The driver's exit code; nothing when it was killed. */
  private async drive(): Promise<number | undefined> {
    const { argv, stateDir, token } = this.options;
    // Without this job's variables, the driver asks for allocations of its own.
    const env = { ...slurmEnvironment(), [SHEPHERD_VARIABLE]: String(this.handsOverAt ?? '') };
    const driver = spawn(argv[0], argv.slice(1), { env, stdio: 'inherit' });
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

  /** A driver that is asked to stop cancels its jobs. One that is killed leaves them for the next to take over. */
  private handOver(): void {
    if (this.goesOn) return;
    this.goesOn = Promise.resolve(true);
    this.ending.abort();
    this.options.notice("This shepherd's time is nearly over.");
    const held = this.held();
    this.isHandingOver = true;
    this.wasWaiting = held.some((record) => !record.runner && phaseOf(record) !== 'running');
    this.driver?.kill(held.some(({ runner, handover }) => runner || handover) ? 'SIGKILL' : 'SIGTERM');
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
      this.hasProgressed = record?.t === 'end' && (!record.failure || record.failure.cause === 'continued');
      return !this.hasProgressed;
    });
    closeSync(fd);
    return this.hasProgressed;
  }

  private held(): AllocationRecord[] {
    return [...new History(this.options.stateDir).state.allocations.values()];
  }

  /**
   * A batch job may need longer than one shepherd lives, and its own time limit bounds the chain. An allocation gets one
   * shepherd's whole life in which to finish something. Slurm's silence proves no end.
   */
  private async hasLiveJobs(): Promise<boolean> {
    const jobs = this.held().filter(
      ({ token, runner, handover }) => runner || (handover && !this.inherited.has(token)),
    );
    const found = await new SlurmTracker().track(jobs);
    const phases = this.isHandingOver ? ['running', 'pending'] : ['running'];
    return [...found.values()].some(({ is, job }) => is === 'unknown' || phases.includes(job?.phase ?? ''));
  }

  /** TERM also comes from scancel, after which nothing may go on. */
  private async isEndedBySlurm(): Promise<boolean> {
    const details = await tryAsking('scontrol', 'show', 'job', this.options.job);
    return /\b(JobState=(TIMEOUT|PREEMPTED)|Reason=TimeLimit|PreemptTime=\d)/.test(details);
  }

  /** False when this job was told to end meanwhile. */
  private rest(ms: number): Promise<boolean> {
    return pause(ms, true, { signal: this.ending.signal }).catch(() => false);
  }
}
