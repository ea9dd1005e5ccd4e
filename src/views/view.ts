import { getOrCreate, range } from '../common/collections.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { Outline } from '../journal/outline.ts';
import type { CheckedRecord, EndRecord, StartRecord } from '../journal/records.ts';
import { Demand } from '../plan/demand.ts';
import { Graph, type Instance, type InstanceId, type UnitTask } from '../plan/graph.ts';
import { Identities } from '../plan/identities.ts';
import type { Kind } from '../plan/kinds.ts';
import { type InstanceState, Overview } from '../plan/overview.ts';
import { LIFE } from '../products/lives.ts';
import type { Recipe } from '../recipe/types.ts';
import type { ShownState } from './counts.ts';

/** A campaign or run at one moment. */
export interface View {
  readonly history: History;
  readonly overview: Overview;
}

/** How an instance is named in JSON. */
export interface InstanceFields {
  readonly instance: string;
  readonly task: string;
  readonly kind: string;
  readonly unit: string;
}

/** Stands in while a first run has taken the lease and has yet to record its plan. */
const NO_PLAN: Outline = { name: '', campaign: true, kinds: [], tasks: [] };

/** From the journal alone: no recipe is read and no product is looked at. */
export function viewOfState(history: History, isLive: boolean): View {
  const demand = new Demand(new Identities(new Graph(history.state.outline ?? NO_PLAN, history.state)));
  if (isLive) for (const unitTask of readyServices(demand.graph)) demand.serving.add(unitTask);
  if (isLive) assumeHostedProducts(demand.identities);
  demand.pull();
  return { history, overview: new Overview(demand, isLive) };
}

/** Only the driver knows what a group still has on its host. Nearly always it is what this run has made. */
function assumeHostedProducts(identities: Identities): void {
  const { graph } = identities;
  const since = graph.state.run?.offset ?? 0;
  identities.workAll();
  for (const stage of graph.stages.filter(({ products }) => products.some(({ life }) => LIFE[life].isOnHost))) {
    for (const unitTask of graph.unitTasksOf(stage)) {
      for (const replica of range(identities.widthOf(unitTask))) {
        const instance = graph.instance(unitTask, replica);
        if (instance.cell('successAt') > since && !instance.has(Flag.cleared))
          identities.arriveOnHost(unitTask, replica);
      }
    }
  }
}

/** A service's success is recorded when it becomes ready, and counts for that run alone. */
function readyServices(graph: Graph): UnitTask[] {
  const since = graph.state.run?.offset ?? 0;
  const isReady = (instance: Instance): boolean => instance.cell('successAt') > since && !instance.has(Flag.failed);
  return graph.stages.flatMap((stage) => {
    const replicas = range(stage.replicas?.suffixes.length ?? 1);
    const unitTasks = stage.service ? graph.unitTasksOf(stage) : [];
    return unitTasks.filter((unitTask) => replicas.every((replica) => isReady(graph.instance(unitTask, replica))));
  });
}

/** What a run would find now, with the recipe's files, inputs and products as they are. Nothing is written. */
export async function viewOfRecipe(
  { recipe, runDir }: { recipe: Recipe; runDir: string },
  history: History,
): Promise<View> {
  const [{ Workflow }, { makePlan }] = await Promise.all([import('../plan/workflow.ts'), import('../plan/plan.ts')]);
  const { demand } = await makePlan(await Workflow.of(recipe, history, runDir));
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
    .flatMap(([unitTask, replicas]) => [...replicas].map((replica) => graph.instance(unitTask, replica)))
    .sort((a, b) => a.stage.depth - b.stage.depth);
}

export function named({ name, key: { task, kind, unit } }: Instance): InstanceFields {
  return { instance: name, task, kind, unit };
}

export function instancesIn(overview: Overview, state: InstanceState, unitTasks: readonly UnitTask[]): Instance[] {
  return unitTasks.flatMap((unitTask) =>
    overview
      .statesOf(unitTask)
      .flatMap((own, replica) => (own === state ? overview.graph.instance(unitTask, replica) : [])),
  );
}

export function instanceStateOf(overview: Overview, { unitTask, replica }: InstanceId): InstanceState {
  return overview.statesOf(unitTask)[replica]!;
}

/** Sets a success with a warning apart from the others. */
export function shownStateOf(
  overview: Overview,
  instance: InstanceId,
  state = instanceStateOf(overview, instance),
): ShownState {
  return state === 'done' && overview.isWarned(instance.unitTask, instance.replica) ? 'warned' : state;
}

/** The start of the instance's latest attempt. One that was adopted or could not be launched has none. */
export function lastStart({ history }: View, instance: Instance): StartRecord | undefined {
  // A service that dies after it was ready has a second verdict for the same start.
  return history.recordAt(instance.cell('startAt') || (instance.stage.service ? instance.cell('successStartAt') : 0));
}

/** The verdict of its last success, or with `endAt` that of the last attempt to have ended. */
export function verdictOf({ history }: View, instance: Instance, column: 'successAt' | 'endAt'): EndRecord | undefined {
  const verdict = history.recordAt<EndRecord>(instance.cell(column));
  if (!verdict || verdict.failure) return verdict;
  // A success is judged by today's checks.
  const checked = history.recordAt<CheckedRecord>(instance.cell('checkedAt')) ?? verdict;
  const nans =
    instance.cell('hasNan') > 0 ? Object.entries(verdict.checks ?? {}).filter(([, { isNan }]) => isNan) : undefined;
  return { ...verdict, checks: instance.stage.requires ? checked.checks : nans && Object.fromEntries(nans) };
}

/** The units that an instance's unit is a cross of, as `A` and `chr1` for `A+chr1`. None for any other unit. */
export function factorsOf(graph: Graph, { stage: { of }, unit }: Instance): { kind: Kind; unit: number }[] {
  return of.cross ? of.steps.flatMap(({ name }) => graph.namedUnit(of, unit, name) ?? []) : [];
}
