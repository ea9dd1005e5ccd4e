import { mkdirSync } from 'node:fs';
import { batchSystem, kindOf } from '../backends/index.ts';
import { backendNamed, pollIntervalOf } from '../backends/needs.ts';
import { ExitCode, messageOf, UserError } from '../common/errors.ts';
import { removeAfresh } from '../common/file-cache.ts';
import { formatDuration } from '../common/quantities.ts';
import type { Journal } from '../journal/journal.ts';
import { instanceName } from '../journal/records.ts';
import type { Demand } from '../plan/demand.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Placement } from '../plan/placement/index.ts';
import { checkReturnedWork } from '../plan/plan.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Mover } from '../products/moving.ts';
import { type ForeignPath, ForeignPathsError } from '../products/ownership.ts';
import { Trash } from '../products/reclaiming.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import type { Artifact } from '../recipe/types.ts';
import { endLeftoverProcesses } from '../runner/records.ts';
import { runnersDir } from '../runner/runner.ts';
import { Scheduler } from '../schedule/scheduler.ts';
import type { Action, Attempt, Ending, GroupGrant, Preparation } from '../schedule/types.ts';
import { type AttemptTools, Execution } from './attempt/execution.ts';
import { Judge } from './attempt/judge.ts';
import { ResultFiles } from './attempt/result-files.ts';
import { Reads, Starter } from './attempt/start.ts';
import { VerdictRecorder } from './attempt/verdict-recorder.ts';
import { cutSplit } from './cut.ts';
import { Executors, Inspections, waitingFor } from './executors/executors.ts';
import { GroupRuns } from './executors/group-runs.ts';
import { HostWait } from './executors/host-wait.ts';
import type { Hook, Hooks, Observer } from './hooks.ts';
import { type ListWatch, watchLists } from './list-watch.ts';
import { type PolicyOptions, policyOf } from './policy.ts';
import { InputWatch } from './reading/watch.ts';
import { cancelEarlierJobs, type EarlierJobs } from './recovery/earlier-jobs.ts';
import { recover } from './recovery/recover.ts';
import { skip } from './skip.ts';
import { longTimeout } from './timers.ts';
import { Underway } from './underway.ts';

const CHECKPOINT_MS = 1000;
/** How often Slurm is asked about an allocation that shows no sign of trouble: its end can be moved, or it can go. */
const INSPECTION_MS = 60_000;

interface DriverSettings extends PolicyOptions {
  readonly id: string;
  /** The user has agreed that what is not ours may be moved aside. */
  readonly movesForeign: boolean;
  readonly placement: Placement | undefined;
  readonly frozen: ReadonlyMap<Artifact, string>;
  readonly observer: Observer;
  readonly hooks: Hooks;
  readonly watch?: boolean;
  /** The batch jobs of an earlier driver that this run adopts, and the work that they hold. */
  readonly earlierJobs: EarlierJobs;
  readonly resumed: readonly UnitTask[];
}

/** Carries out the scheduler's actions and brings their outcomes back to it, until it says that the run is over. */
export class Driver {
  readonly scheduler: Scheduler;
  /** What has stood in an attempt's way, by path. */
  readonly foreign = new Map<string, ForeignPath>();
  readonly hooks: Hook[] = [];
  private readonly notice: (message: string) => void;
  private readonly executors: Executors;
  private readonly mover: Mover;
  private readonly tools: AttemptTools;
  private runners = 0;
  private readonly aborter = new AbortController();
  private readonly pending = new Set<Promise<unknown>>();
  private readonly timers = new Set<() => void>();
  readonly inspections: Inspections;
  /** The first error that is no one task's, which ends the run. */
  private fatal: { error: unknown } | undefined;
  private finish: (ending: Ending) => void = () => {};
  private wasShort = false;
  private isPumping = false;
  /** Until then all is as the plan saw it. */
  private hasActed = false;
  private listWatch: ListWatch | undefined;

  constructor(
    private readonly workflow: Workflow,
    private readonly journal: Journal,
    demand: Demand,
    private readonly settings: DriverSettings,
  ) {
    const { recipe, resolver, ownership } = workflow;
    const { observer: tell, placement, frozen, movesForeign } = settings;
    const { signal } = this.aborter;
    const notice = (message: string): void => tell({ type: 'notice', message });
    const scheduler = new Scheduler(demand, policyOf(workflow, placement, settings), settings.resumed);
    const { survivesOutages } = recipe.settings;
    const nextRunnerName = (): string => `${settings.id}-${++this.runners}`;
    const onRequest = (argv: readonly string[]): void => tell({ type: 'request', argv });
    const options = { journal, survivesOutages, signal, notice, onRequest, nextRunnerName };
    const pace = { seconds: pollIntervalOf(recipe), signal };
    workflow.inspector.stopsAtForeign = !movesForeign;
    this.notice = notice;
    this.scheduler = scheduler;
    this.executors = new Executors(recipe, settings.jobs, options, settings.earlierJobs);
    this.inspections = new Inspections(this.executors, scheduler, notice, pace);
    this.mover = { journal, ownership, notice };

    const inputs = new InputWatch(workflow, notice, frozen);
    const trash = new Trash(this.mover);
    const judge = new Judge(workflow, inputs, trash);
    this.tools = {
      workflow,
      reads: new Reads(workflow, notice, () => scheduler.identitiesChanged()),
      groupRuns: new GroupRuns(resolver),
      trash,
      inputs,
      starter: new Starter(workflow, this.mover, movesForeign),
      underway: new Underway(workflow, this.executors, placement, frozen),
      hostWait: new HostWait(notice, signal),
      checkExit: batchSystem().exitCheck((why) => notice(waitingFor(why)), pace),
      signal,
      judge,
      results: new ResultFiles(resolver),
      hooks: this.hooks,
      verdicts: new VerdictRecorder(workflow, this.mover, judge, trash),
      tell,
      onProgress: (attempt, event) => {
        scheduler[event](attempt);
        this.pump();
      },
      onInputEdited: () => scheduler.halt('edited'),
      onShortage: () => {
        if (!this.wasShort)
          notice('This machine is out of processes or open files, so some tasks wait. See "spflow doctor".');
        this.wasShort = true;
      },
      onForeign: (paths) => {
        for (const foreign of paths) this.foreign.set(foreign.path, foreign);
      },
      onSuccess: (attempt, difference) => this.takeUpSuccess(attempt, difference),
    };
  }

  async run(): Promise<Ending> {
    const { journal, workflow, notice, executors, settings } = this;
    const { timeout } = workflow.recipe;
    mkdirSync(runnersDir(journal.stateDir), { recursive: true });
    // A hook may refuse the run, and no timer must then be left to keep the process alive.
    const { underway, signal, inputs } = this.tools;
    this.hooks.push(...(await settings.hooks.forRun({ id: settings.id, workflow, underway, signal, notice })));
    const inspectionMs = Math.max(INSPECTION_MS, pollIntervalOf(workflow.recipe) * 1000);
    const intervals = [
      setInterval(() => this.track(journal.checkpoint()), CHECKPOINT_MS),
      setInterval(() => executors.ids.map((id) => this.track(this.inspections.inspect(id))), inspectionMs),
    ];
    if (timeout) {
      this.after(timeout, () => {
        notice(`The workflow's timeout of ${formatDuration(timeout)} has passed.`);
        this.halt('failed');
      });
    }
    const onChange = (): void => {
      this.scheduler.identitiesChanged();
      this.pump();
    };
    if (settings.watch) this.listWatch = await watchLists(workflow, notice, onChange, (error) => this.abort(error));
    const ending = await new Promise<Ending>((resolve) => {
      this.finish = resolve;
      this.pump();
    });
    for (const interval of intervals) clearInterval(interval);
    for (const cancel of this.timers) cancel();
    this.aborter.abort();
    await this.listWatch?.close();
    await this.windUp();
    await workflow.fileSets.noteNewFiles();
    return ending === 'done' && (await inputs.hasMissedEdits()) ? 'edited' : ending;
  }

  halt(ending: Ending): void {
    this.scheduler.halt(ending);
    this.aborter.abort();
    this.pump();
  }

  /** Gives back what is held, and leaves nothing of the run that the next would have to settle. */
  private async windUp(): Promise<void> {
    const { workflow, journal, executors, notice, settings } = this;
    for (const hook of this.hooks) await hook.finishing?.().catch((error: unknown) => this.abort(error));
    for (const id of executors.ids) this.track(executors.release(id));
    this.track(executors.releaseEarlier());
    while (this.pending.size > 0) await Promise.all(this.pending);
    if (this.runners > 0) await endLeftoverProcesses(`${this.settings.id}-`, 0);
    if (this.fatal) throw this.fatal.error;
    if (this.settings.earlierJobs.size > 0) await cancelEarlierJobs(journal, [...this.settings.earlierJobs.values()]);
    if (journal.state.open.size > 0) {
      const onLateSuccess = settings.hooks.forRecovery(workflow, notice);
      await recover({ ...this.tools, journal, notice, onLateSuccess }, false, { leavesUnsent: true });
    }
    journal.flush();
    removeAfresh(runnersDir(journal.stateDir));
  }

  private pump(): void {
    if (this.isPumping) return;
    this.isPumping = true;
    const { journal } = this;
    try {
      if (journal.full) this.scheduler.halt('disk_full');
      this.scheduler.tick(Date.now() / 1000);
      for (let action = this.scheduler.next(); action; action = this.scheduler.next()) this.perform(action);
      if (!this.fatal) journal.flush();
    } catch (error) {
      // After a second failure the scheduler cannot be trusted to wind down, and closing the runners must do.
      if (this.fatal) this.finish('failed');
      else queueMicrotask(() => this.abort(error));
    } finally {
      this.isPumping = false;
    }
  }

  private perform(action: Action): void {
    const { scheduler, tools } = this;
    this.hasActed ||= action.type !== 'finish';
    if (action.type === 'acquire') this.track(this.acquire(action));
    else if (action.type === 'shrink') this.track(this.shrink(action));
    else if (action.type === 'release') this.track(this.executors.release(action.allocation));
    else if (action.type === 'start') this.track(this.execute(action.attempt));
    else if (action.type === 'stop')
      tools.underway.attempts.get(action.attempt)?.stop('interrupted', 'the run was stopped');
    else if (action.type === 'wait') this.after(action.seconds, () => scheduler.waited(action.attempt));
    else if (action.type === 'reclaim') this.track(this.reclaim(action));
    else if (action.type === 'release_group') this.track(this.releaseGroup(action.groupGrant));
    else if (action.type === 'finish') this.track(this.end(action.ending));
    else this.track(this.prepare(action.type, action.unitTask));
  }

  private async end(ending: Ending): Promise<void> {
    let outcome: Ending | 'reopened' = ending;
    try {
      outcome = await this.lookForMoreWork(ending);
    } catch (error) {
      if (!(error instanceof ForeignPathsError)) throw error;
      this.tools.onForeign(error.paths);
      outcome = 'foreign';
    } finally {
      if (outcome !== 'reopened') this.finish(outcome);
    }
  }

  /** A line added to a watched list at the last moment is still taken up, and so is old work that turns out not to be finished. */
  private async lookForMoreWork(ending: Ending): Promise<Ending | 'reopened'> {
    const { scheduler, listWatch } = this;
    const { signal } = this.aborter;
    if ((ending !== 'done' && ending !== 'failed') || signal.aborted) return ending;
    await listWatch?.check();
    if (scheduler.reopen()) return 'reopened';
    if (ending === 'failed' || !(this.hasActed || listWatch)) return ending;
    if (!(await checkReturnedWork(this.workflow))) return ending;
    if (signal.aborted) return 'stopped';
    scheduler.identitiesChanged();
    return scheduler.reopen() ? 'reopened' : ending;
  }

  private async acquire({ type, allocation, backend, ...size }: Action & { type: 'acquire' }): Promise<void> {
    const capacity = await this.executors.acquire(allocation, backend, size);
    const held = this.executors.get(allocation)?.allocation;
    if (held && backendNamed(this.workflow.recipe, backend).prefetchesImages) {
      const { plannedPulls, prefetch } = await import('./prefetch.ts');
      const pulls = plannedPulls(this.workflow, this.settings.placement).filter(
        (pull) => pull.backend.name === backend,
      );
      await prefetch(pulls, held, this.aborter.signal, this.notice);
    }
    this.scheduler.tick(Date.now() / 1000);
    if (capacity) this.scheduler.granted(allocation, capacity);
  }

  private async shrink(action: Action & { type: 'shrink' }): Promise<void> {
    const kept = await this.executors.get(action.allocation)?.shrink?.(action.hosts);
    this.scheduler.shrunk(action, kept ?? action.hosts);
  }

  private async reclaim(action: Action & { type: 'reclaim' }): Promise<void> {
    let freed = false;
    try {
      const { outputs, graph } = this.workflow;
      const output = outputs.product(graph.instance(action.unitTask, action.replica), action.product);
      freed = await this.tools.trash.reclaim(output, action.why);
    } catch (error) {
      if (!(error instanceof RecipeError)) throw error;
      this.notice(error.message);
    } finally {
      this.scheduler.reclaimed(action, freed);
    }
  }

  private async releaseGroup(groupGrant: GroupGrant): Promise<void> {
    try {
      await this.tools.groupRuns.leave(groupGrant, (executor) => this.executors.holds(executor));
    } finally {
      this.scheduler.groupReleased(groupGrant);
    }
  }

  private async prepare(what: Preparation, unitTask: UnitTask): Promise<void> {
    const { workflow } = this;
    const { underway, verdicts, trash, tell } = this.tools;
    let succeeded = false;
    try {
      if (what === 'cut')
        await cutSplit(workflow, this.mover, trash, underway.context(), unitTask, this.settings.movesForeign);
      for (const record of what === 'skip'
        ? await skip(workflow, this.mover, trash, unitTask, this.settings.movesForeign)
        : [])
        tell({ type: 'ended', name: instanceName(record), record });
      const [missing] =
        what !== 'read_inputs' ? [] : (await workflow.inputs.read(unitTask, underway.context().resolver)).missing;
      if (missing) throw new UserError(`its input ${missing} does not exist`);
      succeeded = true;
    } catch (error) {
      if (error instanceof ForeignPathsError) {
        this.tools.onForeign(error.paths);
        // It has not failed: it waits, as all else does, until the run has ended.
        this.scheduler.halt('foreign');
        succeeded = true;
        return;
      }
      if (!(error instanceof UserError) || error.exitCode !== ExitCode.badInput) throw error;
      const instance = workflow.graph.instance(unitTask);
      const record = verdicts.recordFailure(instance, { failure: { cause: 'launch', message: messageOf(error) } });
      tell({ type: 'ended', name: instance.name, record });
    } finally {
      this.scheduler.prepared(unitTask, succeeded);
    }
  }

  private async execute(attempt: Attempt): Promise<void> {
    const { scheduler, tools } = this;
    const execution = new Execution(tools, attempt, this.executors.get(attempt.allocation)!);
    tools.underway.attempts.set(attempt, execution);
    const outcome = await execution.run().catch((error: unknown) => {
      this.abort(error);
      return 'interrupted' as const;
    });
    const said = execution.complaints ? batchSystem().readComplaints(execution.complaints) : undefined;
    if (said?.noMoreSteps) scheduler.observed(attempt.allocation, { full: true });
    if (said?.hostUnreachable && attempt.grant.hosts.length === 1)
      scheduler.observed(attempt.allocation, { lostHosts: attempt.grant.hosts });
    if (outcome === 'lost' || outcome === 'continued' || said?.hostsNotReady)
      await this.inspections.inspect(attempt.allocation).catch((error: unknown) => this.abort(error));
    const { instance } = attempt;
    const { resolver } = this.workflow;
    for (const loss of kindOf(resolver.taskOf(instance.stage).backend.type).takeLosses?.(resolver.dirOf(instance)) ??
      [])
      this.notice(`Warning: files of ${instance.name} are lost. They were ${loss}`);
    for (const hook of this.hooks) hook.ended?.(execution);
    tools.underway.attempts.delete(attempt);
    scheduler.ended(attempt, outcome);
  }

  /** Between the journal's and the scheduler's hearing of a success. */
  private async takeUpSuccess({ instance }: Attempt, difference: string | undefined): Promise<void> {
    const { lists, identities } = this.workflow;
    for (const kind of instance.stage.lists) {
      await lists.takeIn(kind, instance.unit, (lister) => identities.isCurrent(lister));
      if (lists.missing[0]) throw new RecipeError(lists.missing);
    }
    if (difference === undefined) return;
    this.notice(
      `Restoring ${instance.name} gave something else (${difference}), so all that depends on it runs again.`,
    );
    this.scheduler.identitiesChanged();
  }

  private abort(error: unknown): void {
    const isEcho = this.aborter.signal.aborted && (error as Error).name === 'AbortError';
    if (!isEcho) this.fatal ??= { error };
    this.halt('failed');
  }

  private track(work: Promise<unknown>): void {
    const tracked = work
      .catch((error: unknown) => this.abort(error))
      .then(() => {
        this.pending.delete(tracked);
        this.pump();
      });
    this.pending.add(tracked);
  }

  private after(seconds: number, fire: () => void): void {
    const cancel = longTimeout(seconds, () => {
      this.timers.delete(cancel);
      fire();
      this.pump();
    });
    this.timers.add(cancel);
  }
}
