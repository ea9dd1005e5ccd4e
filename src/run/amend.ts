import { UserError } from '../common/errors.ts';
import { type JsonOptions, remark } from '../common/print.ts';
import { History } from '../journal/history.ts';
import { Demand } from '../plan/demand.ts';
import type { UnitTask } from '../plan/graph.ts';
import { noLongerKeptIn, observe } from '../plan/plan.ts';
import { Selector } from '../plan/selector.ts';
import { Workflow } from '../plan/workflow.ts';
import { Workload } from '../plan/workload.ts';
import { requestOf } from '../recipe/request.ts';
import { refreshDownloads } from './artifacts.ts';
import type { VerdictRecorder } from './attempt/verdict-recorder.ts';
import { rememberRun } from './folders.ts';
import type { Hooks } from './hooks.ts';
import { type CampaignOptions, locate, withRecipe } from './locate.ts';
import { type Question, reclaimQuestion } from './questions.ts';
import { InputWatch } from './reading/watch.ts';
import { recover, recoveryOf } from './recovery/recover.ts';
import { runRecordOf, withJournal } from './writing.ts';

export interface AmendOptions extends CampaignOptions, JsonOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

/** What the command line gives an amendment. */
export interface Amender {
  readonly hooks: Hooks;
  /** Throws unless the user agrees. */
  ask(questions: readonly Question[]): Promise<void>;
}

/** A dry-run has no `verdicts`. */
type Change<T> = (
  workflow: Workflow,
  isChosen: (unitTask: UnitTask) => boolean,
  verdicts: VerdictRecorder | undefined,
) => T | Promise<T>;

/** Lets `change` record things about a campaign without running any of it. Gives its result and the work then left. */
export async function amend<T>(
  selectors: readonly string[],
  options: AmendOptions,
  { hooks, ask }: Amender,
  change: Change<T>,
  /** Records what must be in the state before the recipe is laid over it, and says whether there was any. */
  prepare?: (workflow: Workflow) => boolean,
): Promise<{ result: T; workflow: Workflow; toRun: number }> {
  const located = await locate(options);
  const apply = async (first: Workflow, verdicts?: VerdictRecorder) => {
    const workflow = prepare?.(first) ? await Workflow.of(first.recipe, first.history, first.resolver.runDir) : first;
    await ask(reclaimQuestion(noLongerKeptIn(workflow)));
    await observe(workflow);
    const chosen = selectors.map((text) => new Selector(text, workflow.graph));
    const result = await change(
      workflow,
      (unitTask) => chosen.length === 0 || chosen.some((selector) => selector.includes(unitTask)),
      verdicts,
    );
    workflow.identities.forget();
    const demand = new Demand(workflow.identities);
    demand.pull();
    return { result, workflow, toRun: new Workload(demand).total };
  };
  const workflowOver = async (history: History): Promise<Workflow> => {
    const { recipe, runDir } = await withRecipe(located, history, options);
    if (!recipe.settings.stateDir && !history.exists)
      throw new UserError(`${recipe.name} has no run to change. Run it first.`);
    if (!options.dryRun) await refreshDownloads(recipe, runDir, remark);
    return Workflow.of(recipe, history, runDir);
  };
  if (options.dryRun) return apply(await workflowOver(new History(located.stateDir)));

  return withJournal(located.stateDir, async (journal) => {
    const workflow = await workflowOver(journal);
    const recovery = recoveryOf(workflow, journal, remark, hooks);
    await recover(recovery, false);
    const outcome = await apply(workflow, recovery.verdicts);
    await new InputWatch(workflow, remark).recordUnrecorded();
    // Later commands load the recipe as it was last named.
    if (options.file) {
      journal.record(runRecordOf(requestOf(options), workflow.recipe, journal));
      journal.record({ t: 'finish', at: Date.now(), exitCode: 0 });
      rememberRun(process.cwd(), located.stateDir);
    }
    await journal.sync();
    return outcome;
  });
}

/** How many there are of each task, in the order of the recipe. */
export function countByTask({ graph }: Workflow, unitTasks: readonly UnitTask[]): Record<string, number> {
  const counts = new Map(graph.declared.map(({ name }) => [name, 0]));
  for (const { name } of unitTasks.map((unitTask) => graph.stageOf(unitTask)))
    counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries([...counts].filter(([, count]) => count > 0));
}
