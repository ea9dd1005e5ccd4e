import { batchSystem } from '../backends/index.ts';
import { needsOf } from '../backends/needs.ts';
import { getOrCreate, sum } from '../common/collections.ts';
import { ExitCode, STOPPING_SIGNALS, UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { formatSize } from '../common/quantities.ts';
import { indented } from '../common/wording.ts';
import { counted, someOf } from '../common/words.ts';
import { diskFullError, type Journal } from '../journal/journal.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Stage } from '../plan/stages.ts';
import { Workflow } from '../plan/workflow.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import type { Ending } from '../schedule/types.ts';
import { fetchArtifacts, refreshDownloads } from './artifacts.ts';
import { UNDELIVERED_ADVICE } from './attempt/unsent.ts';
import { Driver } from './driver.ts';
import { type Folders, rememberRun } from './folders.ts';
import { waitForGpus } from './gpu-wait.ts';
import type { Hook, Hooks, Observer } from './hooks.ts';
import { choiceOf, type RunOptions } from './options.ts';
import type { Checked } from './preconditions.ts';
import { type CheckSitePolicy, type Proposal, propose } from './propose.ts';
import { asksToMove, describeForeign, type Question } from './questions.ts';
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
    await refreshDownloads(checked.recipe, runDir, remark);
    const workflow = await Workflow.of(checked.recipe, journal, runDir);
    const recovery = recoveryOf(workflow, journal, remark, hooks);
    let earlierJobs = await recover(recovery, options.assumeDead === true, { keepsAllocations: true });
    noteHostedProducts(workflow, earlierJobs);
    const proposal = await propose(workflow, checked, options, sitePolicyOn);
    if (proposal.unmet.length > 0) throw new RecipeError([...proposal.unmet, { message: PUT_IN_PLACE }]);
    if (workflow.recipe.preflight && proposal.workload.total > 0)
      await (await import('./preflight.ts')).passPreflight(workflow.recipe, workflow.resolver.scopes);
    if (proposal.questions.length > 0 && !options.yes) await confirm(proposal.questions);
    if (workflow.recipe.tasks.some(({ conda }) => conda) && proposal.workload.total > 0)
      await (await import('../conda/build.ts')).buildEnvironments(workflow.recipe);

    const { resumed, unusable, unselected } = chooseAdopted(workflow, proposal.plan.demand, earlierJobs);
    if (unselected.length > 0 && !options.yes) await confirm([{ about: 'jobs', text: unselectedQuestion(unselected) }]);
    if (unusable.length > 0) {
      await cancelEarlierJobs(journal, unusable);
      earlierJobs = await recover(recovery, false, { keepsAllocations: true });
      forgetHostedProducts(workflow, unusable);
    }
    if (earlierJobs.size > 0) remark(`Adopting ${counted(earlierJobs.size, 'job')} of an earlier run.`);

    if (proposal.workload.total > 0) await waitForGpus(checked, options.waitForGpus, remark);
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
    const { only = [], until = [], readsOf = [] } = choiceOf(options);
    const run = {
      ...runRecordOf(request, recipe, journal),
      partial: only.length + until.length + readsOf.length > 0 || undefined,
    };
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
    journal.record({ t: 'finish', at: Date.now(), exitCode, coreSeconds: driver.scheduler.coreSeconds });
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
  let soFar = exitCode;
  for (const hook of hooks) {
    const isFine = await hook.finished?.(signal, wasStopped || signal.aborted, soFar);
    if (signal.aborted) soFar = signal.reason;
    else if (isFine === false && soFar === ExitCode.done) soFar = ExitCode.taskFailed;
  }
  return soFar;
}

const EXIT_CODES: Readonly<Record<Ending, ExitCode>> = {
  done: ExitCode.done,
  failed: ExitCode.taskFailed,
  stopped: ExitCode.interrupted,
  disk_full: ExitCode.needsUser,
  undelivered: ExitCode.taskFailed,
  edited: ExitCode.needsUser,
  foreign: ExitCode.needsUser,
  no_room: ExitCode.unplaceable,
  unplaceable: ExitCode.unplaceable,
  barren: ExitCode.unplaceable,
  expired: ExitCode.unplaceable,
};

/** Why a run stopped short, where no task's failure says it. */
function explainEnding(ending: Ending, workflow: Workflow, { scheduler, foreign, inspections }: Driver): string[] {
  const { lastLoss } = inspections;
  const { stuck, store } = scheduler;
  const { graph, resolver, recipe } = workflow;
  if (ending === 'disk_full') return [diskFullError("the run's files").message];
  if (ending === 'undelivered') return [`An upload failed, so nothing more was started. ${UNDELIVERED_ADVICE}`];
  if (ending === 'foreign')
    return [
      ...describeForeign([...foreign.values()], 'spflow adopt'),
      'Nothing more was started. To go ahead, run again with --yes.',
    ];
  if (ending === 'edited')
    return [
      'Work that used the earlier content is out of date. Run again to redo it or, if the edit cannot change a product, first run: spflow accept',
      'If a task writes to that file, keep it out of "inputs", and name it through a variable or an artifact with "tracked: false".',
    ];
  if (ending === 'barren')
    return [
      `An allocation finished nothing${lastLoss ? ` (${lastLoss})` : ''}, so no other was asked for. If the tasks need longer, raise the backend's time.`,
    ];
  if (ending === 'expired')
    return [
      `The ${batchSystem().name} job that spflow runs in ${lastLoss ? `has ended (${lastLoss})` : 'has too little time or too few steps left'}. Run the same command again to carry on.`,
    ];
  const [unitTask] = stuck;
  if (unitTask === undefined) return [];
  const stage = graph.stageOf(unitTask);
  if (ending === 'unplaceable') {
    const { cpus, memory, gpus, hostCount, backend } = {
      ...needsOf(resolver.taskOf(stage), undefined),
      ...workflow.settings.knownRequestOf(graph.instance(unitTask)),
    };
    const each = [
      cpus > 0 && counted(cpus, 'CPU'),
      memory > 0 && formatSize(memory),
      gpus > 0 && counted(gpus, 'GPU'),
    ].filter(Boolean);
    return [
      `${graph.nameOf(unitTask)} needs ${each.join(', ')} on ${counted(hostCount, 'node')}, which backend "${backend}" cannot give it.`,
      'Ask for less in its resources, or for more in the backend.',
    ];
  }
  const budget = recipe.settings.diskBudget!;
  if (store.estimate(stage) > budget)
    return [
      `${graph.nameOf(unitTask)} needs an estimated ${formatSize(store.estimate(stage))}, more than the whole disk budget of ${formatSize(budget)}. Raise disk_budget, or correct the sizes of its products.`,
    ];
  const held = new Map<Stage, UnitTask[]>();
  for (const holder of store.unitTasks) getOrCreate(held, graph.stageOf(holder), () => []).push(holder);
  const holders = [...held].map(([{ name }, unitTasks]) => {
    const items = unitTasks.flatMap((holder) => store.itemsOf(holder));
    const readers = new Set(items.flatMap((item) => store.holderOf(item) ?? []));
    const why =
      readers.size > 0
        ? `, held for ${someOf(
            [...readers].map((reader) => graph.nameOf(reader)),
            3,
          )}`
        : '';
    const how = items.every((item) => store.isMeasured(item)) ? '' : 'an estimated ';
    return `${name}: ${how}${formatSize(sum(items.map(({ bytes }) => bytes)))} in ${counted(unitTasks.length, 'unit')}${why}`;
  });
  return [
    `${graph.nameOf(unitTask)} needs an estimated ${formatSize(store.estimate(stage))}, and ${formatSize(store.bytes)} of the disk budget of ${formatSize(budget)} is taken by products that must stay:`,
    ...indented(holders),
    'Raise disk_budget, or correct the sizes of the products.',
  ];
}
