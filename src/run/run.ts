import { ExitCode, STOPPING_SIGNALS, UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { counted } from '../common/words.ts';
import type { Journal } from '../journal/journal.ts';
import { Workflow } from '../plan/workflow.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import type { Ending } from '../schedule/types.ts';
import { fetchArtifacts } from './artifacts.ts';
import type { Checked } from './check.ts';
import { Driver } from './driver.ts';
import { EXIT_CODES, explainEnding } from './endings.ts';
import { type Folders, rememberRun } from './folders.ts';
import type { Hook, Hooks } from './hooks.ts';
import type { Observer } from './observer.ts';
import { choiceOf, type RunOptions } from './options.ts';
import { type CheckSitePolicy, type Proposal, propose } from './propose.ts';
import { asksToMove, type Question } from './questions.ts';
import { InputWatch } from './reading/watch.ts';
import {
  cancelEarlierJobs,
  chooseAdopted,
  forgetHostedProducts,
  noteHostedProducts,
  unselectedQuestion,
} from './recovery/earlier-jobs.ts';
import { recover, recoveryOf } from './recovery/recover.ts';
import { runRecordOf, withJournal } from './writing.ts';

const PUT_IN_PLACE = 'Nothing was started. Put what is missing in place, or change the recipe, and run again.';

/** Whoever shows a run. */
export interface Display {
  readonly show: Observer;
  /** Nothing is left to refuse, and the driver is about to begin. */
  start(driver: Driver): Promise<void>;
  close(): void | Promise<void>;
  /** Just before the journal gets the run's exit code. */
  finish(exitCode: ExitCode, wasSignalled: boolean): void;
  report(ending: Ending, exitCode: ExitCode): Promise<void>;
}

/** What the command line gives a run. */
export interface Caller {
  readonly hooks: Hooks;
  readonly sitePolicyOn: CheckSitePolicy;
  /** Throws unless the user agrees. */
  confirm(questions: readonly Question[]): Promise<unknown>;
  displayFor(proposal: Proposal, journal: Journal): Display;
}

/** A real run: settle what the last one left, plan, ask, drive, report. */
export function carryOut(
  request: RecipeRequest,
  checked: Checked,
  { runDir, stateDir }: Folders,
  options: RunOptions,
  { hooks, sitePolicyOn, confirm, displayFor }: Caller,
): Promise<ExitCode> {
  meetHangups();
  return withJournal(stateDir, async (journal) => {
    const workflow = await Workflow.of(checked.recipe, journal, runDir);
    const recovery = recoveryOf(workflow, journal, remark, hooks);
    let earlierJobs = await recover(recovery, options.assumeDead === true);
    noteHostedProducts(workflow, earlierJobs);
    const proposal = await propose(workflow, checked, options, sitePolicyOn);
    if (proposal.unmet.length > 0) throw new RecipeError([...proposal.unmet, { message: PUT_IN_PLACE }]);
    if (workflow.recipe.preflight && proposal.workload.total > 0)
      await (await import('./preflight.ts')).passPreflight(workflow.recipe, workflow.resolver.scopes);
    if (proposal.questions.length > 0 && !options.yes) await confirm(proposal.questions);

    const { resumed, unusable, unselected } = chooseAdopted(workflow, proposal.plan.demand, earlierJobs);
    if (unselected.length > 0 && !options.yes) await confirm([{ about: 'jobs', text: unselectedQuestion(unselected) }]);
    if (unusable.length > 0) {
      await cancelEarlierJobs(journal, unusable);
      earlierJobs = await recover(recovery, false);
      forgetHostedProducts(workflow, unusable);
    }
    if (earlierJobs.size > 0) remark(`Adopting ${counted(earlierJobs.size, 'job')} of an earlier run.`);

    await new InputWatch(workflow, remark).recordUnrecorded();
    const { recipe, resolver } = workflow;
    const frozen =
      proposal.workload.total > 0
        ? await fetchArtifacts(recipe, resolver.scopes, runDir, earlierJobs.size > 0)
        : new Map();
    if (frozen.size > 0 && !(await workflow.inputs.areUnchanged())) {
      throw new UserError(
        'An input was edited while the run was starting. Run the same command again.',
        ExitCode.conflict,
      );
    }
    const { only = [], until = [] } = choiceOf(options);
    const run = { ...runRecordOf(request, recipe, stateDir), partial: only.length + until.length > 0 || undefined };
    journal.record(run);
    // A new generation must not be forgotten once anything has been done on its strength.
    if (proposal.workload.total > 0) await journal.sync();
    rememberRun(request.cwd, stateDir);
    journal.flush();

    const display = displayFor(proposal, journal);
    const driver = new Driver(workflow, journal, proposal.plan.demand, {
      ...options,
      id: run.id,
      movesForeign: options.yes ? !options.keepForeign : asksToMove(proposal.questions),
      placement: checked.placement,
      frozen,
      observer: display.show,
      hooks,
      earlierJobs,
      resumed,
    });
    await display.start(driver);
    const { ending, exitCode } = await drive(driver, journal, display);
    if (ending === 'done' && options.only) {
      // A unit that only discovery could have listed is now known not to exist.
      const { Selector } = await import('../plan/selector.ts');
      for (const text of options.only) new Selector(text, workflow.graph).goals();
    }
    await display.report(ending, exitCode);
    remark(...explainEnding(ending, workflow, driver));
    return exitCode;
  });
}

/** Node undoes what nohup arranges, so a run that prints to no terminal is taken to be meant to outlive its own. */
function meetHangups(): void {
  const isWatched = process.stdout.isTTY || process.stderr.isTTY;
  process.on('SIGHUP', () => isWatched && process.kill(process.pid, 'SIGTERM'));
}

/** Lets the driver run to its end, or to a signal, and journals the exit code. */
async function drive(
  driver: Driver,
  journal: Journal,
  display: Display,
): Promise<{ ending: Ending; exitCode: ExitCode }> {
  let signalled: ExitCode | undefined;
  for (const [signal, exitCode] of Object.entries(STOPPING_SIGNALS)) {
    process.on(signal, () => {
      const message = signalled
        ? 'Still stopping. Killing spflow outright loses nothing either.'
        : 'Stopping; finished work is kept.';
      display.show({ type: 'notice', message });
      signalled ??= exitCode;
      driver.halt('stopped');
    });
  }
  const finish = (exitCode: ExitCode): void => {
    display.finish(exitCode, signalled !== undefined);
    journal.record({ t: 'finish', at: Date.now(), exitCode });
    journal.flush();
  };
  const ending = await driver
    .run()
    .finally(() => display.close())
    .catch((error: unknown) => {
      finish(error instanceof UserError ? error.exitCode : ExitCode.unknown);
      throw error;
    });
  const first = (ending === 'stopped' && signalled) || EXIT_CODES[ending];
  finish(first);
  const exitCode = await finishHooks(driver.hooks, first);
  if (exitCode !== first) finish(exitCode);
  return { ending, exitCode };
}

/** A signal ends their work, and a failure there fails a run that had succeeded. */
async function finishHooks(hooks: readonly Hook[], exitCode: ExitCode): Promise<ExitCode> {
  const aborter = new AbortController();
  const { signal } = aborter;
  for (const [name, code] of Object.entries(STOPPING_SIGNALS)) process.once(name, () => aborter.abort(code));
  const wasStopped = exitCode === ExitCode.interrupted || exitCode === ExitCode.terminated;
  let isFine = true;
  for (const hook of hooks) if ((await hook.finished?.(signal, wasStopped || signal.aborted)) === false) isFine = false;
  if (signal.aborted) return signal.reason;
  return isFine || exitCode !== ExitCode.done ? exitCode : ExitCode.taskFailed;
}
