import { removeAll } from '../../clean/clean.ts';
import { type Removable, type Survey, survey } from '../../clean/survey.ts';
import { amountOf, leftLines, removableTable } from '../../clean/text.ts';
import { confirm } from '../../common/confirm.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { printResult } from '../../common/print.ts';
import { paragraphs } from '../../common/wording.ts';
import { instanceName } from '../../journal/records.ts';
import { renamesIn } from '../../plan/renames.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { Mover } from '../../products/moving.ts';
import type { AmendOptions } from '../../run/amend.ts';
import { readWorkflow, withLease } from '../../run/beside.ts';
import { withRecipe } from '../../run/locate.ts';
import { HOOKS } from '../hooks.ts';
import { openState } from '../reading.ts';

interface CleanOptions extends AmendOptions {
  readonly all?: boolean;
  readonly kept?: boolean;
}

export async function main(selectors: string[], options: CleanOptions): Promise<ExitCode> {
  if (options.all && selectors.length > 0) throw new UserError('--all takes in every selector. Give one or the other.');
  const { located: found, history } = await openState(options);
  const located = await withRecipe(found, history, options);
  if (options.dryRun || !history.exists)
    return clean(await readWorkflow(located, history), undefined, selectors, options);
  return withLease(located, HOOKS, (workflow, mover) => clean(workflow, mover, selectors, options), history);
}

/** Without `mover` it only lists. */
async function clean(
  workflow: Workflow,
  mover: Mover | undefined,
  selectors: string[],
  options: CleanOptions,
): Promise<ExitCode> {
  const { all = false, kept = false } = options;
  const found = await survey(workflow, selectors, all);
  const isChosen = ({ why }: Removable): boolean => kept || why !== 'kept_copy';
  const [chosen, spared] = [found.removable.filter(isChosen), found.removable.filter((one) => !isChosen(one))];
  const notes = [
    ...renamesIn(workflow).map(
      ({ from, to }) => `Task ${to} seems to be ${from} renamed. "spflow accept" keeps its work.`,
    ),
    ...(spared.length > 0
      ? [`Kept copies take ${amountOf(spared)}. They may hold your own work, and --kept removes them too.`]
      : []),
  ];
  const listing = (last: string): string[] => paragraphs(removableTable(chosen), leftLines(found), [...notes, last]);
  const sequel = all ? ' The next run starts over.' : '';
  const isIdle = chosen.length === 0 && !all;
  if (!mover || isIdle) {
    const last = isIdle ? 'Nothing to remove.' : `Would remove ${amountOf(chosen)}.`;
    await printResult(options, jsonOf(found, chosen, spared), () => listing(last));
    return ExitCode.done;
  }
  if (!options.yes)
    await confirm([{ text: listing(`This removes ${amountOf(chosen)}.${sequel}`).join('\n') }], 'Nothing was removed.');
  const remaining = new Set(await removeAll(workflow, mover, chosen, all));
  const removed = chosen.filter((one) => !remaining.has(one));
  for (const { path } of remaining) found.left.push({ path, why: 'could not be removed' });
  const last = `Removed ${amountOf(removed)}.${sequel}`;
  await printResult(options, jsonOf(found, removed, spared), () =>
    options.yes ? paragraphs(removableTable(removed), leftLines(found), [...notes, last]) : [last],
  );
  return remaining.size > 0 ? ExitCode.unknown : ExitCode.done;
}

function jsonOf({ left, unfound }: Survey, removed: readonly Removable[], spared: readonly Removable[]): object {
  const row = ({ output, ...rest }: Removable): object => ({ ...rest, instance: output && instanceName(output.key) });
  return { removed: removed.map(row), kept: spared.map(row), left, unfound };
}
