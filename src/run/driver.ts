import { mkdirSync, rmSync } from 'node:fs';
import { ExitCode, messageOf, UserError } from '../common/errors.ts';
import { formatDuration } from '../common/quantities.ts';
import type { Demand } from '../plan/demand.ts';
import type { UnitTask } from '../plan/graph.ts';
import { ForeignPathsError } from '../products/ownership.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import { Scheduler } from '../schedule/scheduler.ts';
import type { Action, Attempt, Booking, Ending } from '../schedule/types.ts';
import { HOST_UNREACHABLE, NO_MORE_STEPS } from './attempt/causes.ts';
import { Execution } from './attempt/execution.ts';
import { cutSplit } from './cut.ts';
import { Inspections } from './executors/inspections.ts';
import { hooksOf } from './hooks.ts';
import type { Office } from './office.ts';
import { policyOf } from './policy.ts';
import { cancelInherited } from './recovery/inheritance.ts';
import { recover } from './recovery/recover.ts';
import { endLeftoverProcesses } from './runner/records.ts';
import { runnersDir } from './runner/runner.ts';
import { type RunSettings, Session } from './session.ts';
import { longTimeout } from './timers.ts';

const CHECKPOINT_MS = 1000;
/** How often Slurm is asked about an allocation that shows no sign of trouble: its end can be moved, or it can go. */
const INSPECTION_MS = 60_000;

/** Carries out the scheduler's actions and brings their outcomes back to it, until it says that the run is over. */
export class Driver {
  readonly scheduler: Scheduler;
  readonly session: Session;
  private readonly aborter = new AbortController();
  private readonly underway = new Set<Promise<unknown>>();
  private readonly timers = new Set<() => void>();
  private readonly inspections: Inspections;
  /** The first error that is no one task's, which ends the run. */
  private fatal: { error: unknown } | undefined;
  private finish: (ending: Ending) => void = () => {};
  private isPumping = false;
  private beforeFinishing: (() => Promise<boolean>) | undefined;

  constructor(
    private readonly office: Office,
    demand: Demand,
    private readonly settings: RunSettings,
  ) {
    this.scheduler = new Scheduler(demand, policyOf(office.layout, settings.placement, settings), settings.resumed);
    this.session = new Session(office, settings, this.aborter.signal, () => this.scheduler.identitiesChanged());
    this.session.onInputEdited = () => this.scheduler.halt('edited');
    this.inspections = new Inspections(this.session.executors, this.scheduler, office.notice, this.aborter.signal);
  }

  /** How the last allocation that was lost had ended. */
  get lastLoss(): string | undefined {
    return this.inspections.lastLoss;
  }

  async run(): Promise<Ending> {
    const { journal, layout, notice } = this.office;
    const { executors } = this.session;
    const { timeout } = layout.recipe;
    mkdirSync(runnersDir(journal.stateDir), { recursive: true });
    this.session.hooks = await hooksOf(this.session);
    const intervals = [
      setInterval(() => this.track(journal.checkpoint()), CHECKPOINT_MS),
      setInterval(() => executors.ids.map((id) => this.track(this.inspections.inspect(id))), INSPECTION_MS),
    ];
    if (timeout) {
      this.after(timeout, () => {
        notice(`The workflow's timeout of ${formatDuration(timeout)} has passed.`);
        this.halt('failed');
      });
    }
    const watch = this.settings.watch ? await this.watchLists() : undefined;
    const ending = await new Promise<Ending>((resolve) => {
      this.finish = resolve;
      this.pump();
    });
    for (const interval of intervals) clearInterval(interval);
    for (const cancel of this.timers) cancel();
    this.aborter.abort();
    await watch?.close();
    await this.windUp();
    await layout.fileSets.noteNewFiles();
    return ending === 'done' && (await this.office.inputs.hasMissedEdits()) ? 'edited' : ending;
  }

  halt(ending: Ending): void {
    this.scheduler.halt(ending);
    this.aborter.abort();
    this.pump();
  }

  /** Gives back what is held, and leaves nothing of the run that the next would have to settle. */
  private async windUp(): Promise<void> {
    const { journal } = this.office;
    const { executors } = this.session;
    for (const hook of this.session.hooks) await hook.finishing?.().catch((error: unknown) => this.abort(error));
    for (const id of executors.ids) this.track(executors.release(id));
    while (this.underway.size > 0) await Promise.all(this.underway);
    if (this.session.hasRunners) await endLeftoverProcesses(`${this.settings.id}-`, 0);
    if (this.fatal) throw this.fatal.error;
    if (this.settings.inheritance.size > 0) await cancelInherited(this.office, [...this.settings.inheritance.values()]);
    if (journal.state.open.size > 0) await recover(this.office, false, { leavesUnsent: true });
    journal.flush();
    rmSync(runnersDir(journal.stateDir), { recursive: true, force: true });
  }

  private async watchLists(): Promise<{ close(): Promise<void> }> {
    const { watchLists } = await import('./list-watch.ts');
    const onChange = (): void => {
      this.scheduler.identitiesChanged();
      this.pump();
    };
    const watch = await watchLists(this.office, onChange, (error) => this.abort(error));
    this.beforeFinishing = watch.check;
    return watch;
  }

  private pump(): void {
    if (this.isPumping) return;
    this.isPumping = true;
    const { journal } = this.office;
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
    const { scheduler, session } = this;
    if (action.type === 'acquire') this.track(this.acquire(action));
    else if (action.type === 'release') this.track(session.executors.release(action.allocation));
    else if (action.type === 'start') this.track(this.execute(action.attempt));
    else if (action.type === 'stop') session.executions.get(action.attempt)?.stop('interrupted', 'the run was stopped');
    else if (action.type === 'wait') this.after(action.seconds, () => scheduler.waited(action.attempt));
    else if (action.type === 'reclaim') this.track(this.reclaim(action));
    else if (action.type === 'unbook') this.track(this.unbook(action.booking));
    else if (action.type === 'finish') this.track(this.end(action.ending));
    else this.track(this.prepare(action.type, action.unitTask));
  }

  /** A line added to a watched list at the last moment is still taken up. */
  private async end(ending: Ending): Promise<void> {
    const mayGoOn = (ending === 'done' || ending === 'failed') && !this.aborter.signal.aborted;
    let goesOn = false;
    try {
      if (mayGoOn) await this.beforeFinishing?.();
      goesOn = mayGoOn && this.scheduler.reopen();
    } finally {
      if (!goesOn) this.finish(ending);
    }
  }

  private async acquire({ allocation, backend, nodes }: Action & { type: 'acquire' }): Promise<void> {
    const capacity = await this.session.executors.acquire(allocation, backend, nodes);
    this.scheduler.tick(Date.now() / 1000);
    if (capacity) this.scheduler.granted(allocation, capacity);
  }

  private async reclaim(action: Action & { type: 'reclaim' }): Promise<void> {
    let freed = false;
    try {
      const { trash, layout } = this.office;
      freed = await trash.reclaim(layout.outputs.product(action.unitTask, action.replica, action.product), action.why);
    } catch (error) {
      if (!(error instanceof RecipeError)) throw error;
      this.office.notice(error.message);
    } finally {
      this.scheduler.reclaimed(action, freed);
    }
  }

  private async unbook(booking: Booking): Promise<void> {
    const { groupRuns, executors } = this.session;
    try {
      await groupRuns.leave(booking, (executor) => executors.holds(executor));
    } finally {
      this.scheduler.unbooked(booking);
    }
  }

  private async prepare(what: 'read_inputs' | 'cut', unitTask: UnitTask): Promise<void> {
    const { office, session } = this;
    let succeeded = false;
    try {
      if (what === 'cut') await cutSplit(office, session.context(), unitTask, session.settings.movesForeign);
      const [missing] =
        what === 'cut' ? [] : (await office.layout.readInputs(unitTask, session.context().places)).missing;
      if (missing) throw new UserError(`its input ${missing} does not exist`);
      succeeded = true;
    } catch (error) {
      if (error instanceof ForeignPathsError) {
        for (const foreign of error.paths) session.foreign.set(foreign.path, foreign);
        // It has not failed: it waits, as all else does, until the run has ended.
        this.scheduler.halt('foreign');
        succeeded = true;
        return;
      }
      if (!(error instanceof UserError) || error.exitCode !== ExitCode.badInput) throw error;
      const record = session.recordFailure(
        { unitTask, replica: 0 },
        { failure: { cause: 'launch', message: messageOf(error) } },
      );
      session.tell({ type: 'ended', name: office.layout.graph.nameOf(unitTask, 0), record });
    } finally {
      this.scheduler.prepared(unitTask, succeeded);
    }
  }

  private async execute(attempt: Attempt): Promise<void> {
    const { scheduler, session } = this;
    const execution = new Execution(session, attempt, session.executors.get(attempt.allocation)!, (event) => {
      scheduler[event](attempt);
      this.pump();
    });
    session.executions.set(attempt, execution);
    const outcome = await execution.run().catch((error: unknown) => {
      this.abort(error);
      return 'interrupted' as const;
    });
    if (NO_MORE_STEPS.test(execution.lastWords)) scheduler.observed(attempt.allocation, { full: true });
    if (HOST_UNREACHABLE.test(execution.lastWords) && attempt.grant.hosts.length === 1)
      scheduler.observed(attempt.allocation, { lostHosts: attempt.grant.hosts });
    if (outcome === 'lost')
      await this.inspections.inspect(attempt.allocation).catch((error: unknown) => this.abort(error));
    for (const hook of session.hooks) hook.ended?.(execution);
    session.executions.delete(attempt);
    scheduler.ended(attempt, outcome);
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
        this.underway.delete(tracked);
        this.pump();
      });
    this.underway.add(tracked);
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
