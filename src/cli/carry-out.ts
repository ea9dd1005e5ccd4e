import { ExitCode, UserError } from '../common/errors.ts';
import { counted } from '../common/words.ts';
import type { Journal } from '../journal/journal.ts';
import { Layout } from '../plan/layout.ts';
import { Overview } from '../plan/overview.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import { fetchArtifacts } from '../run/artifacts.ts';
import { refreshDownloads } from '../run/downloads.ts';
import { Driver } from '../run/driver.ts';
import { type Folders, rememberRun } from '../run/folders.ts';
import { hasHooks } from '../run/hooks.ts';
import type { Observer } from '../run/observer.ts';
import { type Office, openOffice } from '../run/office.ts';
import {
  cancelInherited,
  forgetHostedProducts,
  noteHostedProducts,
  sortOut,
  unselectedQuestion,
} from '../run/recovery/inheritance.ts';
import { recover } from '../run/recovery/recover.ts';
import { closingReport } from '../views/closing.ts';
import type { Proposal } from '../views/dry-run.ts';
import { EXIT_CODES, explainEnding } from '../views/endings.ts';
import { STOPPING_SIGNALS } from '../views/live/terminal.ts';
import { print, printJson, remark, wantsJson } from '../views/print.ts';
import { ProgressDisplay } from '../views/progress.ts';
import { asksToMove, type Question } from '../views/questions.ts';
import { RunFolder } from '../views/run-folder.ts';
import { viewOfState } from '../views/view.ts';
import { waiverRowsOf } from '../views/waivers.ts';
import type { Checked } from './check.ts';
import { confirm } from './confirm.ts';
import { propose } from './propose.ts';
import { choiceOf, type RunOptions } from './run-options.ts';
import { runRecordOf, withJournal } from './writing.ts';

const PUT_IN_PLACE = 'Nothing was started. Put what is missing in place, or change the recipe, and run again.';

/** Whoever answers a run's questions, and is told when nothing is left to refuse. */
export interface Prompter {
  confirm(questions: readonly Question[]): Promise<true>;
  started?(): Promise<void>;
}

/** A real run: settle what the last one left, plan, ask, drive, report. */
export function carryOut(
  request: RecipeRequest,
  checked: Checked,
  { runDir, stateDir }: Folders,
  options: RunOptions,
  prompter: Prompter = { confirm },
): Promise<ExitCode> {
  meetHangups();
  return withJournal(stateDir, async (journal) => {
    await refreshDownloads(checked.recipe, runDir, remark);
    const layout = await Layout.of(checked.recipe, journal, runDir);
    const office = openOffice(layout, journal, remark);
    let inheritance = await recover(office, options.assumeDead === true);
    noteHostedProducts(layout, inheritance);
    const proposal = await propose(layout, checked, options);
    if (proposal.unmet.length > 0) throw new RecipeError([...proposal.unmet, { message: PUT_IN_PLACE }]);
    if (layout.recipe.preflight && proposal.workload.total > 0)
      await (await import('../run/preflight.ts')).passPreflight(layout.recipe, layout.places.scopes);
    if (proposal.questions.length > 0 && !options.yes) await prompter.confirm(proposal.questions);

    const { resumed, unusable, unselected } = sortOut(layout, proposal.plan.demand, inheritance);
    if (unselected.length > 0 && !options.yes)
      await prompter.confirm([{ about: 'jobs', text: unselectedQuestion(unselected) }]);
    if (unusable.length > 0) {
      await cancelInherited(office, unusable);
      inheritance = await recover(office, false);
      forgetHostedProducts(layout, unusable);
    }
    if (inheritance.size > 0) remark(`Adopting ${counted(inheritance.size, 'job')} of an earlier run.`);

    await office.inputs.recordUnrecorded();
    const { recipe, places } = layout;
    const frozen =
      proposal.workload.total > 0
        ? await fetchArtifacts(recipe, places.scopes, runDir, inheritance.size > 0)
        : new Map();
    if (frozen.size > 0 && !(await layout.isUnchanged())) {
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

    const drive = (office: Office, observer: Observer): Driver =>
      new Driver(office, proposal.plan.demand, {
        ...options,
        id: run.id,
        movesForeign: options.yes ? !options.keepForeign : asksToMove(proposal.questions),
        placement: checked.placement,
        frozen,
        observer,
        inheritance,
        resumed,
      });
    return supervise(proposal, journal, drive, options, prompter);
  });
}

/** Node undoes what nohup arranges, so a run that prints to no terminal is taken to be meant to outlive its own. */
function meetHangups(): void {
  const isWatched = process.stdout.isTTY || process.stderr.isTTY;
  process.on('SIGHUP', () => isWatched && process.kill(process.pid, 'SIGTERM'));
}

async function supervise(
  { plan: { layout, demand }, workload }: Proposal,
  journal: Journal,
  drive: (office: Office, observer: Observer) => Driver,
  options: RunOptions,
  prompter: Prompter,
): Promise<ExitCode> {
  const { recipe, places, identities } = layout;
  const quiet = options.logLevel === 'warning' || options.logLevel === 'error';
  const isTalkative = !quiet && !recipe.campaign && !options.tui;
  const listsEvents = isTalkative || options.verbose === true || options.logLevel === 'debug';
  const display = new ProgressDisplay({
    tui: options.tui ? { refresh: options.tuiRefresh } : undefined,
    isCampaign: recipe.campaign !== undefined,
    quiet,
    listsEvents,
    echoesOutput: (isTalkative || options.streamTaskLogs === true) && !wantsJson(options),
  });
  const folder = recipe.campaign
    ? undefined
    : new RunFolder(places, (node, replica) => identities.isInstanceCurrent(node, replica));
  const observer: Observer = (event) => {
    display.show(event);
    folder?.show(event);
  };
  const notice = (message: string): void => observer({ type: 'notice', message });
  const driver = drive(openOffice(layout, journal, notice), observer);
  if (!quiet) remark(openingLine(layout, workload.total, workload.unlisted().length > 0));

  await prompter.started?.();
  await display.start({ history: journal, demand, store: driver.scheduler.store });

  let signalled: ExitCode | undefined;
  for (const [signal, exitCode] of Object.entries(STOPPING_SIGNALS)) {
    process.on(signal, () => {
      notice(
        signalled
          ? 'Still stopping. Killing spflow outright loses nothing either.'
          : 'Stopping; finished work is kept.',
      );
      signalled ??= exitCode;
      driver.halt('stopped');
    });
  }
  const finish = (exitCode: ExitCode): void => {
    folder?.close(exitCode === ExitCode.done ? 'COMPLETED' : signalled ? 'CANCELLED' : 'FAILED');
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
  let exitCode = ending === 'stopped' ? signalled! : EXIT_CODES[ending];
  finish(exitCode);
  if (hasHooks(recipe)) {
    const last = await (await import('../views/wrap-up.ts')).wrapUp(driver.session, exitCode);
    if (last !== exitCode) finish(last);
    exitCode = last;
  }

  if (ending === 'done' && options.only) {
    // A unit that only discovery could have listed is now known not to exist.
    const { Selector } = await import('../plan/selector.ts');
    for (const text of options.only) new Selector(text, layout.graph).goals();
  }
  // Work that was left undone may need again what the driver took as finished, such as a group's products on its host.
  const isPartWay = recipe.campaign !== undefined && (ending !== 'done' || journal.state.run!.partial);
  const overview = isPartWay ? viewOfState(journal, false).overview : new Overview(demand, false);
  if (wantsJson(options))
    await printJson(
      {
        workflow: recipe.name,
        exit_code: exitCode,
        dir: places.runDir,
        counts: overview.counts(),
        waivers: waiverRowsOf({ history: journal, overview }),
      },
      options.query,
    );
  else print('', (await closingReport(journal, overview)).join('\n'));
  remark(...explainEnding(ending, layout, driver));
  return exitCode;
}

function openingLine({ recipe, places }: Layout, instances: number, mayGrow: boolean): string {
  const work =
    instances === 0
      ? 'nothing to run'
      : `${counted(instances, 'instance')} to run${mayGrow ? ', and more as units are listed' : ''}`;
  const overrides =
    recipe.overrides.length > 0
      ? ` Later files override ${counted(recipe.overrides.length, 'value')}; --dry-run lists them.`
      : '';
  return `${recipe.name}: ${work}.${recipe.campaign ? '' : ` Output: ${places.runDir}`}${instances > 0 ? overrides : ''}`;
}
