import { UserError } from '../common/errors.ts';
import { History } from '../journal/history.ts';
import { Demand } from '../plan/demand.ts';
import type { UnitTask } from '../plan/graph.ts';
import { Layout } from '../plan/layout.ts';
import { noLongerKeptIn, observe } from '../plan/plan.ts';
import { Selector } from '../plan/selector.ts';
import { Workload } from '../plan/workload.ts';
import { refreshDownloads } from '../run/downloads.ts';
import { rememberRun } from '../run/folders.ts';
import { type Office, openOffice } from '../run/office.ts';
import { recover } from '../run/recovery/recover.ts';
import { remark } from '../views/print.ts';
import { type Question, reclaimQuestion } from '../views/questions.ts';
import { confirm } from './confirm.ts';
import { locate, withRecipe } from './locate.ts';
import type { CampaignOptions, JsonOptions } from './options.ts';
import { requestOf } from './request.ts';
import { runRecordOf, withJournal } from './writing.ts';

export interface AmendOptions extends CampaignOptions, JsonOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

/** Lets `change` record things about a campaign without running any of it. Gives its result and the work then left. */
export async function amend<T>(
  selectors: readonly string[],
  options: AmendOptions,
  change: (layout: Layout, isChosen: (unitTask: UnitTask) => boolean, office: Office | undefined) => T | Promise<T>,
): Promise<{ result: T; layout: Layout; toRun: number }> {
  const located = await locate(options);
  const apply = async (layout: Layout, office?: Office) => {
    await ask(reclaimQuestion(noLongerKeptIn(layout)), options);
    await observe(layout);
    const chosen = selectors.map((text) => new Selector(text, layout.graph));
    const result = await change(
      layout,
      (unitTask) => chosen.length === 0 || chosen.some((selector) => selector.includes(unitTask)),
      office,
    );
    layout.identities.forget();
    const demand = new Demand(layout.identities);
    demand.pull();
    return { result, layout, toRun: new Workload(demand).total };
  };
  const layoutOver = async (history: History): Promise<Layout> => {
    const { recipe, runDir } = await withRecipe(located, history, options);
    if (!recipe.campaign && !history.exists) throw new UserError(`${recipe.name} has no run to change. Run it first.`);
    if (!options.dryRun) await refreshDownloads(recipe, runDir, remark);
    return Layout.of(recipe, history, runDir);
  };
  if (options.dryRun) return apply(await layoutOver(new History(located.stateDir)));

  return withJournal(located.stateDir, async (journal) => {
    const layout = await layoutOver(journal);
    const office = openOffice(layout, journal, remark);
    await recover(office, false);
    const outcome = await apply(layout, office);
    await office.inputs.recordUnrecorded();
    // Later commands load the recipe as it was last named.
    if (options.file) {
      journal.record(runRecordOf(requestOf(options), layout.recipe, located.stateDir));
      journal.record({ t: 'finish', at: Date.now(), exitCode: 0 });
      rememberRun(process.cwd(), located.stateDir);
    }
    await journal.sync();
    return outcome;
  });
}

export async function ask(questions: readonly Question[], { dryRun, yes }: AmendOptions): Promise<void> {
  if (dryRun) remark(...questions.map(({ text }) => text));
  else if (questions.length > 0 && !yes) await confirm(questions, 'Nothing was changed.');
}

/** How many there are of each task, in the order of the recipe. */
export function countByTask({ graph }: Layout, unitTasks: readonly UnitTask[]): Record<string, number> {
  const counts = new Map(graph.declared.map(({ name }) => [name, 0]));
  for (const { name } of unitTasks.map((unitTask) => graph.stageOf(unitTask))) counts.set(name, counts.get(name)! + 1);
  return Object.fromEntries([...counts].filter(([, count]) => count > 0));
}
