import { ExitCode } from '../common/errors.ts';
import { print, printJson, remark, wantsJson } from '../common/print.ts';
import { counted } from '../common/words.ts';
import type { Journal } from '../journal/journal.ts';
import { Overview } from '../plan/overview.ts';
import { describeRename, renamesIn } from '../plan/renames.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { RunOptions } from '../run/options.ts';
import type { Proposal } from '../run/propose.ts';
import type { Display } from '../run/run.ts';
import { closingReport } from './closing.ts';
import { ProgressDisplay } from './progress.ts';
import { RunFolder } from './run-folder.ts';
import { viewOfState } from './view.ts';
import { waiverRowsOf } from './waivers.ts';

/** A run on the terminal, and in a plain recipe's run folder. `onOpened` is awaited after its first line. */
export function runDisplay(
  { plan: { workflow, demand }, workload }: Proposal,
  journal: Journal,
  options: RunOptions,
  onOpened?: () => Promise<void>,
): Display {
  const { recipe, resolver, identities } = workflow;
  const renamed = renamesIn(workflow);
  const quiet = options.logLevel === 'warning' || options.logLevel === 'error';
  const isTalkative = !quiet && recipe.settings.listsInstances && !options.tui;
  const listsEvents = isTalkative || options.verbose === true || options.logLevel === 'debug';
  const progress = new ProgressDisplay({
    tui: options.tui ? { refresh: options.tuiRefresh } : undefined,
    prefixesLogs: recipe.settings.prefixesLogs,
    quiet,
    listsEvents,
    echoesOutput: (isTalkative || options.streamTaskLogs === true) && !wantsJson(options),
  });
  const folder = recipe.settings.stateDir
    ? undefined
    : new RunFolder(resolver, (unitTask, replica) => identities.isInstanceCurrent(unitTask, replica));
  return {
    show(event) {
      progress.show(event);
      folder?.show(event);
    },
    async start({ scheduler }) {
      if (!quiet) remark(openingLine(workflow, workload.total, workload.unlisted().length > 0));
      if (!quiet)
        remark(
          ...renamed.map((one) => `${describeRename(one)} Next time, run "spflow accept" first to keep such work.`),
        );
      await onOpened?.();
      await progress.start({ history: journal, demand, store: scheduler.store });
    },
    close: () => progress.close(),
    finish: (exitCode, wasSignalled) =>
      folder?.close(exitCode === ExitCode.done ? 'COMPLETED' : wasSignalled ? 'CANCELLED' : 'FAILED'),
    async report(ending, exitCode) {
      // Work that was left undone may need again what the driver took as finished, such as a group's products on its host.
      const isPartWay = recipe.settings.stateDir !== undefined && (ending !== 'done' || journal.state.run?.partial);
      const overview = isPartWay ? viewOfState(journal, false).overview : new Overview(demand, false);
      if (!wantsJson(options)) return print('', (await closingReport(journal, overview)).join('\n'));
      const result = { workflow: recipe.name, exit_code: exitCode, dir: resolver.runDir, counts: overview.counts() };
      await printJson({ ...result, waivers: waiverRowsOf({ history: journal, overview }) }, options.query);
    },
  };
}

function openingLine({ recipe, resolver }: Workflow, instances: number, mayGrow: boolean): string {
  const work =
    instances === 0
      ? 'nothing to run'
      : `${counted(instances, 'instance')} to run${mayGrow ? ', and more as units are listed' : ''}`;
  const overrides =
    recipe.overrides.length > 0
      ? ` Later files override ${counted(recipe.overrides.length, 'value')}; --dry-run lists them.`
      : '';
  return `${recipe.name}: ${work}.${recipe.settings.stateDir ? '' : ` Output: ${resolver.runDir}`}${instances > 0 ? overrides : ''}`;
}
