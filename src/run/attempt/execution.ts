import { rmSync } from 'node:fs';
import { CLOCK_MARGIN_MS } from '../../backends/slurm/signals.ts';
import { ExitCode, errorCode, isDiskFull, messageOf, UserError } from '../../common/errors.ts';
import { formatDuration } from '../../common/quantities.ts';
import type { Cause, EndRecord, StartRecord, Verdict } from '../../journal/records.ts';
import { type ProbeWatch, watchProbes } from '../../probes/watch.ts';
import { ForeignPathsError } from '../../products/ownership.ts';
import type { Attempt, Outcome } from '../../schedule/types.ts';
import type { Executor, Slot } from '../executors/executor.ts';
import { findsHostedProducts, shapeOf } from '../executors/group-runs.ts';
import { isStreamed, type Prepared, prepareLaunch } from '../launch/launch.ts';
import { attemptFiles } from '../launch/script.ts';
import type { Checks, Completion } from '../../runner/protocol.ts';
import { GRACE_SECONDS, type Running, runnerOf } from '../../runner/runner.ts';
import type { Session } from '../session.ts';
import { longTimeout } from '../timers.ts';
import { causeOfLoss, type Failure, takeFailure } from './causes.ts';
import { checksOf } from './checks.ts';
import { diagnoseFailure } from './diagnose.ts';
import { explainFailure } from './explain.ts';
import type { Judgement } from './judge.ts';
import { logsOf } from './probe-logs.ts';
import { clearProducts, makeFolders } from './start.ts';
import { StreamedOutput } from './streamed-output.ts';
import { keepUnsent, Undelivered } from './unsent.ts';

/** One attempt, from the check of what it reads to its verdict. */
export class Execution {
  start: StartRecord | undefined;
  watch: ProbeWatch | undefined;
  /** What was said of an attempt that was cut off. */
  lastWords = '';
  private readonly name: string;
  private slot: Slot | undefined;
  private prepared: Prepared | undefined;
  private running: Running | undefined;
  private output: StreamedOutput | undefined;
  /** The first reason to end it, which later symptoms do not replace. */
  private stoppedFor: Failure | undefined;
  /** A service's success, which is recorded when it becomes ready. */
  private readiness: Promise<unknown> | undefined;
  /** Its slot is not to be released at the end: it has been already, or holds what the script left running. */
  private keepsSlot = false;
  private completion: Completion | undefined;

  constructor(
    private readonly session: Session,
    readonly attempt: Attempt,
    readonly executor: Executor,
    private readonly onEvent: (event: 'ready' | 'vacated') => void,
  ) {
    this.name = session.layout.graph.nameOf(attempt.unitTask, attempt.replica);
  }

  stop(cause: Cause, message: string): void {
    if (this.stoppedFor) return;
    this.stoppedFor = { cause, message };
    const { output, running } = this;
    if (output?.stepStatus === 0) return;
    if (output?.step !== undefined && running) {
      output.isStopping = true;
      this.executor.allocation.askToStop?.(output.step);
      setTimeout(() => running.stop(), GRACE_SECONDS * 1000).unref();
    } else {
      running?.stop();
    }
    // A step or a job that Slurm keeps waiting has no runner to hear us yet.
    const runner = this.slot?.runner;
    if (runner && !runner.place && (runner.channel.isQueued || this.executor.allocation.jobId))
      runner.channel.abandon();
  }

  async run(): Promise<Outcome> {
    const { session, attempt } = this;
    const inherited = session.layout.history.state.open.get(this.name);
    let judgement: Judgement;
    let isUnsent = false;
    try {
      if (!inherited && !(findsHostedProducts(session.layout, attempt) && (await session.reads.areIntact(attempt)))) {
        if (attempt.excusable) return 'unread';
        throw new UserError('what it reads keeps disappearing before it can start');
      }
      judgement = await this.execute(inherited);
      isUnsent = this.completion?.isUnconfirmed === true && this.canBeJudgedLate;
      if (!judgement.verdict.failure) session.results.write(attempt, judgement);
      for (const hook of judgement.verdict.failure ? [] : session.hooks) {
        const failure = await hook.succeeded?.(this);
        if (failure) judgement = { verdict: { ...judgement.verdict, failure } };
        isUnsent ||= (failure?.cause === 'interrupted' || failure instanceof Undelivered) && this.canBeJudgedLate;
      }
    } catch (error) {
      if (error instanceof ForeignPathsError) return this.yieldTo(error);
      if (!isTheAttempts(error)) throw error;
      judgement = failed({ cause: isDiskFull(error) ? 'disk_full' : 'launch', message: messageOf(error) });
    }
    if (this.prepared?.scriptFile) rmSync(this.prepared.scriptFile, { force: true });
    if (this.prepared?.upstreamFile) rmSync(this.prepared.upstreamFile, { force: true });
    const outcome = isUnsent ? this.leaveOpen(judgement.verdict.failure!) : await this.conclude(judgement);
    if (!this.keepsSlot) this.slot?.release();
    return outcome;
  }

  private async execute(inherited: StartRecord | undefined): Promise<Judgement> {
    const { session, attempt } = this;
    const { unitTask, replica, booking, grant } = attempt;
    const slot = await this.takeSlot();
    const { runner } = slot;
    this.slot = slot;
    if (inherited) {
      this.start = inherited;
      // Its group has moved to a new job, which would never speak of it.
      if (runnerOf(inherited.id) !== runner.name)
        return failed({ cause: 'lost', message: 'its job ended before this run could follow it' });
      this.running = runner.follow(inherited.slot ?? 0, inherited.id, grant.memory);
    }
    // A job for one task is only submitted with that task.
    const isUp = (runner.channel.isQueued && !booking) || ((await runner.started) !== undefined && runner.isOpen);
    if (isUp && booking) await session.groupRuns.settle(booking, slot);
    if (!inherited && (!isUp || this.stoppedFor)) return failed(this.stoppedFor ?? this.lossOf(runner.stderr));
    const checks = checksOf(session.layout.places, unitTask, replica);
    if (!inherited) await this.launch(slot, checks);
    if (!this.running) return failed(this.stoppedFor!);
    if (this.stoppedFor) this.running.stop();

    const completion = await this.untilEnded(this.running);
    this.completion = completion;
    await this.output?.drained;
    const start = this.start!;
    const judgement = await explainFailure(session.office, attempt, start, await this.judge(start, checks, completion));
    return { ...judgement, verdict: { ...judgement.verdict, ...this.measures() } };
  }

  private async untilEnded({ began, ended }: Running): Promise<Completion | undefined> {
    const { timeout } = this.attempt;
    if (!timeout) return ended;
    const strike = (): void => this.stop('timeout', `timed out after ${formatDuration(timeout)}`);
    let cancel: (() => void) | undefined;
    began.then((at) => {
      cancel = longTimeout(timeout - Math.max(0, Date.now() - at) / 1000, strike);
    });
    return ended.finally(() => cancel?.());
  }

  /** Where it ran and what it used, however it ended. */
  private measures(): Verdict {
    const { place: { host, job, step } = {}, channel } = this.slot!.runner;
    const { streamed, at } = this.start!;
    const seconds = this.completion?.seconds ?? (channel.isQueued ? undefined : (Date.now() - at) / 1000);
    // A command that reports its own failures is a client of docker, ssh or kubectl, whose use is not the task's.
    const use = this.prepared?.command.failureFile
      ? { cpuSeconds: undefined }
      : { peakMemory: this.running!.peakMemory || undefined };
    return { seconds, ...use, ...(channel.isQueued ? { host, job } : { step: streamed ? undefined : step }) };
  }

  private takeSlot(): Slot | Promise<Slot> {
    const { session, attempt, executor } = this;
    const { unitTask, grant, timeout } = attempt;
    if (attempt.booking) return session.groupRuns.slotFor(attempt, executor);
    if (isStreamed(session.layout.places, unitTask, executor.allocation)) return executor.streamedSlot();
    return executor.slotFor({ name: this.name, shape: shapeOf(executor, grant), timeout, isGroup: false });
  }

  private async launch(slot: Slot, checks: Checks): Promise<void> {
    const { session, attempt, executor } = this;
    const { runner } = slot;
    const { isQueued } = runner.channel;
    await session.office.trash.pathsFreed(session.layout.graph.keyOf(attempt.unitTask));
    makeFolders(session.office, attempt);
    const id = runner.nextId();
    const files = attemptFiles(session.office.journal.stateDir, id);
    const prepared = prepareLaunch(session.layout, session.context(), executor.allocation, attempt, files);
    const { streamed, step, command, cwd, hosts } = prepared;
    this.prepared = prepared;

    const read = await session.office.inputs.before(attempt, session.context().places, prepared.scope);
    if (!read) {
      this.stoppedFor ??= { cause: 'edited', message: 'an input has changed since the plan' };
      session.onInputEdited();
      return;
    }

    const job = isQueued ? runner.place?.job : streamed && !step ? undefined : executor.allocation.jobId;
    const host = isQueued ? (runner.place?.host ?? '') : hosts[0]!.name;
    const placed = {
      id,
      host,
      job,
      read,
      streamed: streamed || undefined,
      ...(isQueued && { queued: true as const, slot: slot.number }),
    };
    const clear = await clearProducts(session.office, attempt, placed, {
      movesForeign: session.settings.movesForeign,
      onStart: (start) => {
        this.start = start;
      },
    });
    const start = this.start!;
    if (this.stoppedFor) return;
    if (streamed) this.output = this.follow(slot, start, prepared);
    const linger = !session.layout.recipe.settings.endsBackground && !step;
    const request = {
      id,
      command,
      dir: cwd,
      log: streamed ? undefined : start.log,
      apart: step !== undefined,
      linger,
      background: prepared.background && { ...prepared.background, tag: runner.tagOf(slot.number) },
      clear,
      checks,
    };
    this.running = runner.run(slot.number, request, attempt.grant.memory, slot.isShared && job !== undefined);
    session.tell({ type: 'started', start, command, hosts: hosts.map(({ name }) => name), gpus: attempt.grant.gpus });
    for (const hook of session.hooks) hook.started?.(this);
    if (prepared.readiness.length + prepared.failure.length > 0) this.watch = this.probe(start, prepared);
  }

  private async judge(start: StartRecord, checks: Checks, completion: Completion | undefined): Promise<Judgement> {
    const { session, attempt, prepared, output } = this;
    const slot = this.slot!;
    const { runner } = slot;
    const last = await (this.stoppedFor || !completion ? this.watch?.stop() : this.watch?.lastCheck());
    const told = takeFailure(prepared?.command.failureFile);
    if (!completion) {
      await this.executor.outlive(runner, start.host);
      return failed(this.stoppedFor ?? this.lossOf(runner.stderr));
    }
    this.keepsSlot = completion.strays;
    if (completion.emptyLog) rmSync(start.log, { force: true });
    const scene = {
      start,
      slot,
      running: this.running!,
      stepOutput: prepared?.step && output,
      stoppedFor: this.stoppedFor,
      probeFailure: last?.failure,
      told: told?.cause === 'lost' && !this.mayBeExcused ? { ...told, cause: 'launch' as const } : told,
      lossOf: (words: string) => this.lossOf(words),
    };
    const status = await diagnoseFailure(scene, completion);
    if (typeof status !== 'number') return { verdict: status };
    if (status === 0 && prepared?.readiness.length && !this.readiness && !last?.ready) {
      return failed({ cause: 'probe', message: 'it exited before it was ready' }, { exitCode: 0 });
    }
    const doubt = status === 0 && !this.readiness ? await this.confirmExit(start, slot, completion) : undefined;
    return doubt ? failed(doubt) : session.office.judge.judge(attempt, start, checks, { ...completion, status });
  }

  /** On Slurm, an exit 0 may be the answer to a signal. Gives the failure if that cannot be ruled out. */
  private async confirmExit(start: StartRecord, slot: Slot, completion: Completion): Promise<Failure | undefined> {
    const { session, attempt } = this;
    const { runner } = slot;
    const isBatch = runner.channel.isQueued;
    const job = isBatch ? runner.place?.job : start.job;
    if (job === undefined) return undefined;
    // The next task need not wait for the answer. A batch job ends by itself, and its record is needed until then.
    if (!isBatch && !attempt.booking && !this.keepsSlot) {
      slot.release();
      this.keepsSlot = true;
    }
    this.onEvent('vacated');
    const at = completion.endedAt ?? Date.now();
    const finding = await session.signalCheck.check({ job, at, isBatch }, () => session.signal.aborted);
    // `scancel --signal` changes no state, and only the runner can tell of it.
    const isTerminated = at + CLOCK_MARGIN_MS > (runner.terminatedAt ?? Number.POSITIVE_INFINITY);
    if (finding.is === 'signalled' || isTerminated) {
      const state = finding.is === 'signalled' ? finding.state : 'being signalled';
      return this.stoppedFor ?? this.lossOf(`it exited 0 as Slurm job ${job} is ${state}\n${runner.stderr}`);
    }
    if (finding.is !== 'unknown') return undefined;
    this.completion = { ...completion, isUnconfirmed: true };
    return { cause: 'interrupted', message: 'Slurm has not confirmed its exit 0' };
  }

  private get canBeJudgedLate(): boolean {
    return this.session.layout.recipe.settings.survivesOutages && !this.start!.streamed && !this.readiness;
  }

  private yieldTo({ paths }: ForeignPathsError): Outcome {
    for (const foreign of paths) this.session.foreign.set(foreign.path, foreign);
    if (this.prepared?.upstreamFile) rmSync(this.prepared.upstreamFile, { force: true });
    this.slot?.release();
    return 'foreign';
  }

  private leaveOpen(failure: Failure): Outcome {
    const { session, start } = this;
    keepUnsent(session.office.journal.stateDir, start!.id, this.completion!);
    if (this.completion?.isUnconfirmed) {
      session.office.notice(`${this.name} has ended, but ${failure.message}. The next run will ask again.`);
      return 'interrupted';
    }
    const isUndelivered = failure instanceof Undelivered;
    const why = isUndelivered ? `, but ${failure.message}` : '';
    session.office.notice(`${this.name} has finished${why}. The next run will send its files.`);
    return isUndelivered ? 'undelivered' : 'interrupted';
  }

  private get mayBeExcused(): boolean {
    return this.attempt.excusable && this.session.layout.recipe.settings.survivesOutages;
  }

  private lossOf(words: string): Failure {
    this.lastWords = words;
    return causeOfLoss(this.attempt, { words, runner: this.slot!.runner, running: this.running }, this.mayBeExcused);
  }

  private async conclude(judgement: Judgement): Promise<Outcome> {
    const { session, attempt, start } = this;
    const { failure } = judgement.verdict;
    await this.readiness;

    if (!start || this.readiness) {
      const isNews = failure !== undefined && failure.cause !== 'interrupted' && failure.cause !== 'edited';
      const record = isNews ? session.recordFailure(attempt, judgement.verdict) : undefined;
      if (start || record) session.tell({ type: 'ended', name: this.name, record, start });
      return failure?.cause ?? 'succeeded';
    }
    const record = await this.record(start, judgement);
    session.tell({ type: 'ended', name: this.name, record, start });
    return record.failure?.cause ?? 'succeeded';
  }

  private async record(start: StartRecord, judgement: Judgement): Promise<EndRecord> {
    const { record, difference } = await this.session.office.verdicts.conclude(start, judgement, this.attempt);
    if (!record.failure) await this.session.succeeded(this.attempt, difference);
    return record;
  }

  private follow({ runner }: Slot, start: StartRecord, { step }: Prepared): StreamedOutput {
    const { name } = this;
    return new StreamedOutput(runner.channel.output!, {
      endMark: start.id,
      log: start.log,
      prefixedAs: this.session.layout.recipe.settings.prefixesLogs ? name : undefined,
      completionToken: step?.completionToken,
      onLines: (lines) => this.session.printed(name, lines),
      onError: (error) =>
        this.stop(isDiskFull(error) ? 'disk_full' : 'launch', `its log cannot be written: ${messageOf(error)}`),
    });
  }

  private probe(start: StartRecord, { readiness, failure, hosts }: Prepared): ProbeWatch {
    const { session, attempt } = this;
    const becomeReady = async (): Promise<void> => {
      const log = logsOf(session, attempt, undefined)[0]!;
      const yielded = await session.office.judge.yieldOf(attempt, log);
      const seconds = (Date.now() - start.at) / 1000;
      await this.record(start, { ...yielded, verdict: { ...yielded.verdict, seconds } });
      session.tell({ type: 'ready', start });
      this.onEvent('ready');
    };
    return watchProbes({
      readiness,
      failure,
      hosts,
      dial: this.executor.allocation.dial?.bind(this.executor.allocation, this.name),
      logsOf: (logger) => logsOf(session, attempt, logger),
      onTrace: (message) => session.tell({ type: 'trace', name: this.name, message }),
      onFailure: (reason) => this.stop('probe', reason),
      onReady: () => {
        if (this.stoppedFor) return;
        this.readiness = becomeReady().catch((error: unknown) => {
          this.readiness = undefined;
          this.stop('probe', messageOf(error));
        });
      },
    });
  }
}

function failed(failure: Failure, rest: Verdict = {}): Judgement {
  return { verdict: { ...rest, failure } };
}

/** Whether an error is this attempt's own, as opposed to one that must stop the run. */
function isTheAttempts(error: unknown): boolean {
  if (error instanceof UserError) return error.exitCode === ExitCode.badInput || error.exitCode === ExitCode.unknown;
  return errorCode(error) !== undefined && (error as Error).name !== 'AbortError';
}
