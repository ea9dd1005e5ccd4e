import { rmSync } from 'node:fs';
import type { ExitCheck } from '../../backends/batch-system.ts';
import type { Executor, Slot } from '../../backends/executor.ts';
import { batchSystem } from '../../backends/index.ts';
import { ExitCode, errorCode, isDiskFull, messageOf, UserError } from '../../common/errors.ts';
import { DEFAULT_GRACE_SECONDS } from '../../common/processes.ts';
import { formatDuration } from '../../common/quantities.ts';
import { isShortage, tellsOfShortage } from '../../common/shortage.ts';
import type { Cause, EndRecord, StartRecord, Verdict } from '../../journal/records.ts';
import { choosesMemory } from '../../operators/srun.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { type ForeignPath, ForeignPathsError } from '../../products/ownership.ts';
import type { Trash } from '../../products/reclaiming.ts';
import type { AttemptWarning, Checks, Completion } from '../../runner/protocol.ts';
import { type Running, runnerOf } from '../../runner/runner.ts';
import type { Attempt, Outcome } from '../../schedule/types.ts';
import { type GroupRuns, shapeOf } from '../executors/group-runs.ts';
import type { HostWait } from '../executors/host-wait.ts';
import type { Hook, Observer } from '../hooks.ts';
import { type Prepared, prepareLaunch, type Way, wayOf } from '../launch/launch.ts';
import { attemptFiles } from '../launch/script.ts';
import type { InputWatch } from '../reading/watch.ts';
import { longTimeout } from '../timers.ts';
import type { LiveAttempt, Underway } from '../underway.ts';
import { progressOf, warnInTime } from './checkpoints.ts';
import { checksOf } from './checks.ts';
import { causeOfLoss, diagnoseFailure, type Failure, takeFailure } from './diagnose.ts';
import { explainFailure } from './explain.ts';
import { type Judge, type Judgement, logRangeOf } from './judge.ts';
import { type Launcher, launcherFor, type SentTask } from './launchers.ts';
import { AttemptProbes } from './probes.ts';
import type { ResultFiles } from './result-files.ts';
import { sharedFilesOf } from './shared-files.ts';
import type { Reads, Starter } from './start.ts';
import { keepUnsent, Undelivered } from './unsent.ts';
import type { VerdictRecorder } from './verdict-recorder.ts';

/** What an attempt works with, in the order in which it does. */
export interface AttemptTools {
  readonly workflow: Workflow;
  readonly reads: Reads;
  readonly groupRuns: GroupRuns;
  readonly trash: Trash;
  readonly inputs: InputWatch;
  readonly starter: Starter;
  readonly underway: Underway;
  readonly hostWait: HostWait;
  readonly checkExit: ExitCheck;
  readonly signal: AbortSignal;
  readonly judge: Judge;
  readonly results: ResultFiles;
  readonly hooks: readonly Hook[];
  readonly verdicts: VerdictRecorder;
  readonly tell: Observer;
  /** A service is ready, or a task has ended and left only its verdict to wait for. */
  onProgress(attempt: Attempt, event: 'ready' | 'vacated'): void;
  /** No attempt that reads the input could count, so the run has to end. */
  onInputEdited(): void;
  /** An attempt has to wait, since this machine is out of processes or open files. */
  onShortage(): void;
  onForeign(paths: readonly ForeignPath[]): void;
  /** The success is in the journal. `difference`: how a restore differed from the work that it was to repeat. */
  onSuccess(attempt: Attempt, difference: string | undefined): Promise<void>;
}

interface Sent {
  readonly launcher: Launcher;
  readonly start: StartRecord;
  readonly task: SentTask;
  /** An attempt of an earlier driver has neither. */
  readonly prepared?: Prepared;
  readonly probes?: AttemptProbes;
}

interface Exited extends Sent {
  readonly is: 'exited';
  completion: Completion;
  /** Its slot is not to be released at the end: it has been already, or holds what the script left running. */
  keepsSlot: boolean;
}

type State =
  | { readonly is: 'waiting' }
  | { readonly is: 'placed'; readonly launcher: Launcher }
  /** From here on, the journal must get a verdict. */
  | { readonly is: 'journaled'; readonly launcher: Launcher; readonly start: StartRecord }
  | ({ readonly is: 'running' } & Sent)
  | Exited;

/** One attempt, from the check of what it reads to its verdict. */
export class Execution implements LiveAttempt {
  /** What was said of an attempt that was cut off. */
  complaints = '';
  private readonly name: string;
  private state: State = { is: 'waiting' };
  /** The first reason to end it, which later symptoms do not replace. */
  private stoppedFor: Failure | undefined;
  /** What has ended it from outside: the end of its time or place, this machine's want of processes or files, or hosts that take no step. */
  private endedBy: 'cut_off' | 'shortage' | 'unready_hosts' | undefined;

  constructor(
    private readonly tools: AttemptTools,
    readonly attempt: Attempt,
    readonly executor: Executor,
  ) {
    this.name = attempt.instance.name;
  }

  get start(): StartRecord | undefined {
    return 'start' in this.state ? this.state.start : undefined;
  }

  private get sent(): Sent | undefined {
    return 'task' in this.state ? this.state : undefined;
  }

  poke(): void {
    this.sent?.probes?.watch.poke();
  }

  stop(cause: Cause, message: string): void {
    if (this.stoppedFor) return;
    this.stoppedFor = { cause, message };
    if (this.state.is === 'waiting') return;
    this.sent?.task.stop();
    // A step or a job that is kept waiting has no runner to hear us yet.
    const { place, channel } = this.state.launcher.slot.runner;
    if (!place && (channel.isQueued ? !this.sent : this.executor.allocation.jobId)) channel.abandon();
  }

  async run(): Promise<Outcome> {
    const { tools, attempt } = this;
    const inherited = tools.workflow.history.state.open.get(this.name);
    let judgement: Judgement;
    let isUnsent = false;
    try {
      if (!inherited && !(await tools.reads.areIntact(attempt))) {
        if (attempt.hasFreeRetry) return 'unread';
        throw new UserError('what it reads keeps disappearing before it can start');
      }
      const launcher = await this.takeSlot();
      judgement = await (inherited ? this.adopt(launcher, inherited) : this.launch(launcher));
      judgement = await this.unlessContinued(judgement);
      if (!judgement.verdict.failure) tools.results.write(attempt.instance, judgement);
      for (const hook of judgement.verdict.failure ? [] : tools.hooks) {
        const failure = await hook.succeeded?.(this);
        if (failure) judgement = { verdict: { ...judgement.verdict, failure } };
        isUnsent ||= failure?.cause === 'interrupted' || failure instanceof Undelivered;
      }
    } catch (error) {
      if (error instanceof ForeignPathsError) {
        tools.onForeign(error.paths);
        this.releaseSlot();
        return 'foreign';
      }
      if (!isTheAttempts(error)) throw error;
      if (isShortage(error)) this.endedBy = 'shortage';
      const cause = isDiskFull(error) ? 'disk_full' : this.endedBy === 'shortage' ? 'lost' : 'launch';
      judgement = failed({ cause, message: messageOf(error) });
    }
    if (this.endedBy === 'shortage' || this.endedBy === 'unready_hosts') return this.postpone(judgement);
    const outcome = this.leaveOpen(judgement.verdict, isUnsent) ?? (await this.conclude(judgement));
    this.releaseSlot();
    return outcome;
  }

  private async postpone(judgement: Judgement): Promise<Outcome> {
    if (this.start) await this.conclude(judgement);
    this.releaseSlot();
    if (this.endedBy === 'shortage') this.tools.onShortage();
    else await this.tools.hostWait.pause(this.executor);
    return 'postponed';
  }

  /** An attempt that was cut off has not failed, if it has got further. */
  private async unlessContinued(judgement: Judgement): Promise<Judgement> {
    const { start } = this;
    const { failure } = judgement.verdict;
    if (!failure || failure.cause === 'memory' || this.endedBy !== 'cut_off' || start?.checkpointOf === undefined)
      return judgement;
    const progress = await progressOf(this.tools.workflow.outputs.claimedBy(start, this.attempt.instance));
    if (progress === undefined || progress === start.resumes) return judgement;
    const message = `${failure.message}, and will go on from its checkpoint`;
    return { verdict: { ...judgement.verdict, failure: { cause: 'continued', message } } };
  }

  private get warning(): AttemptWarning | undefined {
    const { instance, timeout } = this.attempt;
    const { timeWarning } = this.tools.workflow.resolver.taskOf(instance.stage);
    return timeWarning && { ...timeWarning, timeout };
  }

  private async takeSlot(): Promise<Launcher> {
    const { attempt, executor, name } = this;
    const { workflow, underway, tell } = this.tools;
    const { allocation } = executor;
    const way = wayOf(workflow.resolver, attempt.instance, allocation);
    const launcher = launcherFor(way, {
      attempt,
      allocation,
      slot: await this.slotFor(way),
      stream: {
        prefixedAs: workflow.recipe.settings.prefixesLogs ? name : undefined,
        onLines(lines) {
          tell({ type: 'output', name, lines });
          for (const live of underway.attempts.values()) live.poke();
        },
        onError: (error) =>
          this.stop(isDiskFull(error) ? 'disk_full' : 'launch', `its log cannot be written: ${messageOf(error)}`),
      },
    });
    this.state = { is: 'placed', launcher };
    return launcher;
  }

  private slotFor(way: Way): Slot | Promise<Slot> {
    const { attempt, executor, name } = this;
    if (attempt.groupGrant) return this.tools.groupRuns.slotFor(attempt.unitTask, attempt.groupGrant, executor);
    if (way !== 'logged') return executor.streamedSlot();
    const { grant, timeout } = attempt;
    return executor.slotFor({ name, shape: shapeOf(executor, grant), timeout, isGroup: false });
  }

  private releaseSlot(): void {
    const { state } = this;
    if (state.is !== 'waiting' && !(state.is === 'exited' && state.keepsSlot)) state.launcher.slot.release();
  }

  private async untilUp(launcher: Launcher): Promise<boolean> {
    const { groupGrant } = this.attempt;
    const isUp = await launcher.isUp();
    if (isUp && groupGrant) await this.tools.groupRuns.settle(groupGrant, launcher.slot);
    return isUp;
  }

  /** Follows a task that an earlier driver sent to a batch job. */
  private async adopt(launcher: Launcher, start: StartRecord): Promise<Judgement> {
    const { runner } = launcher.slot;
    this.state = { is: 'journaled', launcher, start };
    // Its group has moved to a new job, which would never speak of it.
    if (runnerOf(start.id) !== runner.name)
      return failed({ cause: 'lost', message: 'its job ended before this run could follow it' });
    const running = runner.follow(start.slot ?? 0, start.id, this.attempt.grant.memory, start.grace);
    const sent = { launcher, start, task: { running, stop: running.stop } };
    this.state = { is: 'running', ...sent };
    await this.untilUp(launcher);
    return this.follow(sent, checksOf(this.tools.workflow, this.attempt.instance));
  }

  private async launch(launcher: Launcher): Promise<Judgement> {
    const { tools, attempt } = this;
    const { slot } = launcher;
    if (!(await this.untilUp(launcher)) || this.stoppedFor)
      return failed(this.stoppedFor ?? this.lossOf(slot, slot.runner.stderr));
    const { workflow, trash, starter, underway } = tools;
    const checks = checksOf(workflow, attempt.instance);
    await trash.pathsFreed(workflow.graph.keyOf(attempt.unitTask));
    const log = starter.makeFolders(attempt);
    const id = slot.runner.nextId();
    const isOnNode = this.executor.allocation.jobId !== undefined || slot.runner.channel.isQueued;
    const sharedFiles = isOnNode ? sharedFilesOf(workflow, attempt.instance, log) : undefined;
    const files = { ...attemptFiles(workflow.history.stateDir, id), log, products: checks.paths, sharedFiles };
    const prepared = prepareLaunch(workflow, underway.context(), this.executor.allocation, attempt, files);
    try {
      return await this.send(launcher, id, prepared, checks);
    } finally {
      for (const path of prepared.temporaryFiles) rmSync(path, { force: true });
    }
  }

  private async send(launcher: Launcher, id: string, prepared: Prepared, checks: Checks): Promise<Judgement> {
    const { tools, attempt } = this;
    const { slot } = launcher;
    const { command, cwd: dir, hosts, readiness, failure, grace } = prepared;
    const read = await tools.inputs.before(attempt.instance, tools.underway.context().resolver, prepared.scope);
    if (!read) {
      this.stoppedFor ??= { cause: 'edited', message: 'an input has changed since the plan' };
      tools.onInputEdited();
      return failed(this.stoppedFor);
    }
    const { host, job, ...marks } = launcher.placeOf(prepared);
    const placed = { id, host, job, read, grace: grace === DEFAULT_GRACE_SECONDS ? undefined : grace, ...marks };
    const { start, clearProducts } = await tools.starter.record(attempt, placed);
    this.state = { is: 'journaled', launcher, start };
    const clear = await clearProducts();
    if (this.stoppedFor) return failed(this.stoppedFor);

    const tag = slot.runner.tagOf(slot.number);
    const linger = tools.workflow.recipe.settings.endsBackground ? undefined : tag;
    const background = prepared.background && { ...prepared.background, tag };
    const request = { id, command, dir, log: start.log, linger, background, clear, checks };
    const { sharedFiles } = prepared.launch;
    const task = launcher.send({ ...request, warning: this.warning, grace, sharedFiles }, start, prepared);
    tools.tell({ type: 'started', start, command, hosts: hosts.map(({ name }) => name), gpus: attempt.grant.gpus });
    for (const hook of tools.hooks) hook.started?.(this, start);
    const recordReady = (): Promise<void> | undefined => (this.stoppedFor ? undefined : this.recordReady(start));
    const probes =
      readiness.length + failure.length > 0 ? new AttemptProbes(tools, this, prepared, recordReady) : undefined;
    const sent = { launcher, start, task, prepared, probes };
    this.state = { is: 'running', ...sent };
    return this.follow(sent, checks);
  }

  /** Waits for the task's end, and judges it. */
  private async follow(sent: Sent, checks: Checks): Promise<Judgement> {
    const { launcher, start, task, prepared } = sent;
    if (this.stoppedFor) task.running.stop();
    const { warning } = this;
    const { deadlines } = this.executor;
    const warn = task.warn ?? task.running.warn;
    const callOff = warning && deadlines && warnInTime(warning, deadlines, () => warn(warning.signal));
    const completion = await this.untilEnded(task.running).finally(callOff);
    const exited = completion && ({ ...sent, is: 'exited', completion, keepsSlot: completion.strays } as const);
    if (exited) this.state = exited;
    await task.drained;
    await task.outlived?.(this.executor);
    const bare = await (exited ? this.judge(exited, checks) : this.judgeLoss(sent));
    const judgement = bare.verdict.failure
      ? await explainFailure(this.tools.workflow, this.attempt.instance, start, bare)
      : bare;
    const { seconds, ...where } = launcher.measures(start, completion);
    // A command that reports its own failures is a client of docker, ssh or kubectl, whose use is not the task's.
    const use = prepared?.command.failureFile
      ? { cpuSeconds: undefined }
      : useOf(task.running, completion, launcher.slot);
    return { ...judgement, verdict: { ...judgement.verdict, seconds, ...use, ...where } };
  }

  private untilEnded({ began, ended }: Running): Promise<Completion | undefined> {
    const { timeout } = this.attempt;
    if (!timeout) return ended;
    const timeOut = (): void => this.stop('timeout', `timed out after ${formatDuration(timeout)}`);
    let cancel: (() => void) | undefined;
    began.then((at) => {
      cancel = longTimeout(timeout - Math.max(0, Date.now() - at) / 1000, timeOut);
    });
    return ended.finally(() => cancel?.());
  }

  /** Its runner went away without a word of it. */
  private async judgeLoss({ launcher: { slot }, start, prepared, probes }: Sent): Promise<Judgement> {
    await probes?.watch.stop();
    takeFailure(prepared?.command.failureFile);
    await this.executor.outlive(slot.runner, start.host);
    return failed(this.stoppedFor ?? this.lossOf(slot, slot.runner.stderr));
  }

  private async judge(exited: Exited, checks: Checks): Promise<Judgement> {
    const { launcher, start, task, prepared, probes, completion } = exited;
    const { slot } = launcher;
    const last = probes && (await (this.stoppedFor ? probes.watch.stop() : probes.watch.lastCheck()));
    const told = takeFailure(prepared?.command.failureFile);
    if (completion.emptyLog) rmSync(start.log, { force: true });
    const { stepOutput } = task;
    if (!this.stoppedFor && !task.running.isOverMemory && (completion.wasWarned || stepOutput?.wasWarned))
      return failed(this.afterWarning(slot, completion.status), { cpuSeconds: completion.cpuSeconds });
    const refusal = stepOutput?.step === undefined ? stepOutput?.complaints : undefined;
    if (!this.stoppedFor && refusal && (tellsOfShortage(refusal) || this.tellsOfUnreadyHosts(refusal)))
      return failed(this.lossOf(slot, refusal));
    const evidence = {
      start,
      slot,
      running: task.running,
      stepOutput: task.stepOutput,
      stoppedFor: this.stoppedFor,
      probeFailure: last?.failure,
      told: told?.cause === 'lost' && !this.mayBeExcused ? { ...told, cause: 'launch' as const } : told,
      lossOf: (words: string, wasAtLimit?: boolean) => this.lossOf(slot, words, wasAtLimit),
    };
    const status = await diagnoseFailure(evidence, completion);
    if (typeof status !== 'number') return { verdict: status };
    // The script may have gone on without that process, and made less than it would with all its memory.
    if (this.attempt.fittedFrom && task.running.counted?.kills)
      return failed({ cause: 'memory', message: 'a process was killed for want of memory' }, { exitCode: status });
    if (status === 0 && !probes?.readiness) {
      if (prepared?.readiness.length && !last?.ready)
        return failed({ cause: 'probe', message: 'it exited before it was ready' }, { exitCode: 0 });
      const doubt = await this.confirmExit(exited);
      if (doubt) return failed(doubt);
    }
    return this.tools.judge.judge(this.attempt.instance, start, checks, { ...completion, status });
  }

  /** On Slurm, an exit 0 may be the answer to a signal. Gives the failure if that cannot be ruled out. */
  private async confirmExit(exited: Exited): Promise<Failure | undefined> {
    const { tools, attempt } = this;
    const { launcher, start, completion } = exited;
    const { slot } = launcher;
    const { runner } = slot;
    const isBatch = runner.channel.isQueued;
    const job = isBatch ? runner.place?.job : start.job;
    if (job === undefined) return undefined;
    // The next task need not wait for the answer. A batch job ends by itself, and its record is needed until then.
    if (!isBatch && !attempt.groupGrant && !exited.keepsSlot) {
      slot.release();
      exited.keepsSlot = true;
    }
    tools.onProgress(attempt, 'vacated');
    const at = completion.endedAt ?? Date.now();
    const finding = await tools.checkExit({ job, at, isBatch, runner }, () => tools.signal.aborted);
    if (finding.is === 'signalled') {
      const how = `it exited 0 as ${batchSystem().name} job ${job} is ${finding.state}`;
      return this.stoppedFor ?? this.lossOf(slot, `${how}\n${runner.stderr}`);
    }
    if (finding.is !== 'unknown') return undefined;
    exited.completion = { ...completion, isUnconfirmed: true };
    return { cause: 'interrupted', message: `${batchSystem().name} has not confirmed its exit 0` };
  }

  /** Even an exit 0 may only mean that it has saved its state. The time limit of a job of its own is the task's. */
  private afterWarning({ runner }: Slot, status: number): Failure {
    this.endedBy = 'cut_off';
    const isOwnLimit = runner.channel.isQueued && !this.attempt.groupGrant && status !== 0;
    const cause = this.mayBeExcused && !isOwnLimit ? 'lost' : 'timeout';
    return { cause, message: 'it stopped when it was warned of the time limit' };
  }

  private get mayBeExcused(): boolean {
    return this.attempt.hasFreeRetry && this.tools.workflow.recipe.settings.survivesOutages;
  }

  private tellsOfUnreadyHosts(words: string): boolean {
    const { step, operator } = this.sent?.prepared ?? {};
    const mayBeTooLarge = step !== undefined && operator?.type === 'srun' && choosesMemory(operator);
    return !mayBeTooLarge && batchSystem().readComplaints(words).hostsNotReady;
  }

  private lossOf({ runner }: Slot, words: string, wasAtLimit = false): Failure {
    this.complaints = words;
    if (runner.channel.isQueued) this.endedBy = 'cut_off';
    else if (tellsOfShortage(words)) this.endedBy = 'shortage';
    else if (this.tellsOfUnreadyHosts(words) && this.tools.hostWait.refused(this.executor))
      this.endedBy = 'unready_hosts';
    else this.endedBy = 'cut_off';
    if (this.endedBy !== 'cut_off') return { cause: 'lost', message: `it could not be started: ${words.trim()}` };
    return causeOfLoss(this.attempt, runner, this.sent?.task.running, { words, wasAtLimit }, this.mayBeExcused);
  }

  /** Leaves to the next run the verdict on a finished task whose files are unsent or whose exit is unconfirmed. */
  private leaveOpen({ failure }: Verdict, isUnsent: boolean): Outcome | undefined {
    const { state, name } = this;
    const { workflow, tell } = this.tools;
    if (!failure || state.is !== 'exited' || !(isUnsent || state.completion.isUnconfirmed)) return undefined;
    if (!workflow.recipe.settings.survivesOutages || state.start.streamed || state.probes?.readiness) return undefined;
    keepUnsent(workflow.history.stateDir, state.start.id, state.completion);
    const isUndelivered = failure instanceof Undelivered;
    const message = state.completion.isUnconfirmed
      ? `${name} has ended, but ${failure.message}. The next run will ask again.`
      : `${name} has finished${isUndelivered ? `, but ${failure.message}` : ''}. The next run will send its files.`;
    tell({ type: 'notice', message });
    return isUndelivered ? 'undelivered' : 'interrupted';
  }

  private async conclude(judgement: Judgement): Promise<Outcome> {
    const { tools, start, name } = this;
    const { failure } = judgement.verdict;
    const probes = this.sent?.probes;
    await probes?.readiness;
    if (start && !probes?.readiness) {
      const record = await this.record(start, judgement);
      tools.tell({ type: 'ended', name, record, start });
      return record.failure?.cause ?? 'succeeded';
    }
    const isNews = failure !== undefined && failure.cause !== 'interrupted' && failure.cause !== 'edited';
    const record = isNews ? tools.verdicts.recordFailure(this.attempt.instance, judgement.verdict) : undefined;
    if (start || record) tools.tell({ type: 'ended', name, record, start });
    return failure?.cause ?? 'succeeded';
  }

  private async recordReady(start: StartRecord): Promise<void> {
    const { tools, attempt } = this;
    const yielded = await tools.judge.yieldOf(attempt.instance, logRangeOf(tools.workflow, start));
    const seconds = (Date.now() - start.at) / 1000;
    await this.record(start, { ...yielded, verdict: { ...yielded.verdict, seconds } });
    tools.tell({ type: 'ready', start });
    tools.onProgress(attempt, 'ready');
  }

  private async record(start: StartRecord, judgement: Judgement): Promise<EndRecord> {
    const { record, difference } = await this.tools.verdicts.conclude(start, judgement, this.attempt.instance);
    if (!record.failure) await this.tools.onSuccess(this.attempt, difference);
    return record;
  }
}

/** The cgroup's figures are the task's own only if it had its step to itself. */
function useOf({ peakMemory, counted }: Running, completion: Completion | undefined, { isShared }: Slot): Verdict {
  if (!counted || !completion || isShared) return { peakMemory: peakMemory || undefined };
  return {
    peakMemory: Math.max(peakMemory, counted.peakMemory) || undefined,
    cpuSeconds: Math.max(completion.cpuSeconds, Math.round(counted.cpuSeconds * 100) / 100),
  };
}

function failed(failure: Failure, rest: Verdict = {}): Judgement {
  return { verdict: { ...rest, failure } };
}

/** Whether an error is this attempt's own, as opposed to one that must stop the run. */
function isTheAttempts(error: unknown): boolean {
  if (error instanceof UserError) return error.exitCode === ExitCode.badInput || error.exitCode === ExitCode.unknown;
  return errorCode(error) !== undefined && (error as Error).name !== 'AbortError';
}
