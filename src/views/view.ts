import { getOrCreate, range } from '../common/collections.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { Outline } from '../journal/outline.ts';
import type { CheckedRecord, EndRecord, InstanceKey, StartRecord } from '../journal/records.ts';
import { Demand } from '../plan/demand.ts';
import { Graph, type UnitTask } from '../plan/graph.ts';
import { Identities } from '../plan/identities.ts';
import { Overview } from '../plan/overview.ts';
import type { Recipe } from '../recipe/types.ts';

/** A campaign or run at one moment. */
export interface View {
  readonly history: History;
  readonly overview: Overview;
}

export interface Instance {
  readonly unitTask: UnitTask;
  readonly replica: number;
}

/** How an instance is named in JSON. */
export interface Named {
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
  for (const stage of graph.stages.filter(({ products }) => products.some(({ life }) => life === 'local'))) {
    for (const unitTask of graph.unitTasksOf(stage)) {
      const unit = graph.unitOf(unitTask);
      for (const replica of range(identities.widthOf(unitTask))) {
        const rows = stage.rows(replica);
        if (rows.successAt.get(unit) > since && !rows.has(unit, Flag.cleared))
          identities.arriveOnHost(unitTask, replica);
      }
    }
  }
}

/** A service's success is recorded when it becomes ready, and counts for that run alone. */
function readyServices(graph: Graph): UnitTask[] {
  const since = graph.state.run?.offset ?? 0;
  const isReady = (unitTask: UnitTask): boolean => {
    const stage = graph.stageOf(unitTask);
    const unit = graph.unitOf(unitTask);
    return range(stage.replicas?.suffixes.length ?? 1)
      .map(stage.rows)
      .every((rows) => rows.successAt.get(unit) > since && !rows.has(unit, Flag.failed));
  };
  return graph.stages.flatMap((stage) => (stage.service ? graph.unitTasksOf(stage).filter(isReady) : []));
}

export function named(graph: Graph, { unitTask, replica }: Instance): Named {
  const { task, kind, unit }: InstanceKey = graph.keyOf(unitTask);
  return { instance: graph.nameOf(unitTask, replica), task, kind, unit };
}

/** The start of the instance's latest attempt. One that was adopted or could not be launched has none. */
export function lastStart(
  { history, overview: { graph } }: View,
  { unitTask, replica }: Instance,
): StartRecord | undefined {
  const { rows, service } = graph.stageOf(unitTask);
  const unit = graph.unitOf(unitTask);
  // A service that dies after it was ready has a second verdict for the same start.
  return history.recordAt(rows(replica).startAt.get(unit) || (service ? rows(replica).successStartAt.get(unit) : 0));
}

/** The verdict of its last success, or with `endAt` that of the last attempt to have ended. */
export function verdictOf(
  { history, overview: { graph } }: View,
  { unitTask, replica }: Instance,
  column: 'successAt' | 'endAt',
): EndRecord | undefined {
  const stage = graph.stageOf(unitTask);
  const [rows, unit] = [stage.rows(replica), graph.unitOf(unitTask)];
  const verdict = history.recordAt<EndRecord>(rows[column].get(unit));
  if (!verdict || verdict.failure) return verdict;
  // A success is judged by today's checks.
  const checked = history.recordAt<CheckedRecord>(rows.checkedAt.get(unit)) ?? verdict;
  return { ...verdict, checks: stage.requires && checked.checks };
}

/** What a run would find now, with the recipe's files, inputs and products as they are. Nothing is written. */
export async function viewOfRecipe(
  { recipe, runDir }: { recipe: Recipe; runDir: string },
  history: History,
): Promise<View> {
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
