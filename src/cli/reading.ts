import { shepherdsOf } from '../backends/slurm/shepherd/records.ts';
import { getOrCreate } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { History } from '../journal/history.ts';
import { currentHolder, type Holder } from '../journal/lease.ts';
import type { UnitTask } from '../plan/graph.ts';
import { Overview } from '../plan/overview.ts';
import { type CampaignOptions, type Located, locate } from '../run/locate.ts';
import { liveDriver } from '../run/recovery/stopping.ts';
import { type Instance, type View, viewOfState } from '../views/view.ts';

export interface Opened {
  readonly located: Located;
  readonly history: History;
  readonly driver: Holder | undefined;
}

export async function openState(options: CampaignOptions): Promise<Opened> {
  const located = await locate(options);
  // Asked first, so that a run which ends in between is not taken for one that died.
  const first = currentHolder(located.stateDir);
  const before = first && (await liveDriver(located.stateDir));
  const history = new History(located.stateDir);
  const driver = first ? before : currentHolder(located.stateDir);
  if (!history.exists && !driver && !located.recipe && shepherdsOf(located.stateDir).length === 0) {
    throw new UserError(
      `${located.stateDir} holds no journal. Name the recipe with -f, or its state with --state-dir.`,
    );
  }
  return { located, history, driver };
}

/** By the recipe of `-f`, if there is one. A live run keeps to the plan it began with, so then the state alone counts. */
export async function openView(options: CampaignOptions): Promise<View & Opened> {
  if (!options.file && (options.set || options.artifact))
    throw new UserError('--set and --artifact need the recipe: add -f.');
  const opened = await openState(options);
  const { located, history, driver } = opened;
  const { recipe } = located;
  const isPlanned = recipe && !(driver && history.state.outline);
  return {
    ...opened,
    ...(isPlanned ? await viewOfRecipe({ ...located, recipe }, history) : viewOfState(history, !!driver)),
  };
}

/** What a run would find now, with the recipe's files, inputs and products as they are. Nothing is written. */
export async function viewOfRecipe({ recipe, runDir }: Required<Located>, history: History): Promise<View> {
  const [{ Layout }, { makePlan }] = await Promise.all([import('../plan/layout.ts'), import('../plan/plan.ts')]);
  const { demand } = await makePlan(await Layout.of(recipe, history, runDir));
  return { history, overview: new Overview(demand, false) };
}

/** Each once, and each after those that it depends on. */
export async function select({ overview }: View, selectors: readonly string[]): Promise<Instance[]> {
  const { Selector } = await import('../plan/selector.ts');
  const { graph, demand } = overview;
  const chosen = new Map<UnitTask, Set<number>>();
  for (const text of selectors) {
    for (const { unitTask, replica } of new Selector(text, graph).instances(demand.identities)) {
      getOrCreate(chosen, unitTask, () => new Set()).add(replica);
    }
  }
  return [...chosen]
    .sort(([a], [b]) => graph.stageOf(a).depth - graph.stageOf(b).depth)
    .flatMap(([unitTask, replicas]) => [...replicas].map((replica) => ({ unitTask, replica })));
}
