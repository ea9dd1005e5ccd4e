import { forEachConcurrently, getOrCreate } from '../common/collections.ts';
import type { Outline } from '../journal/outline.ts';
import type { UnitTaskKey } from '../journal/records.ts';
import { LIFE } from '../products/lives.ts';
import { Demand } from './demand.ts';
import type { Goal } from './goals.ts';
import type { UnitTask } from './graph.ts';
import { isAtOrBelow } from './kinds.ts';
import type { Stage } from './stages.ts';
import type { Workflow } from './workflow.ts';

export interface Choice {
  readonly only?: readonly string[];
  readonly until?: readonly string[];
  readonly force?: readonly string[];
  /** In place of any goal: have ready what these read, and do not run them. */
  readonly readsOf?: readonly UnitTaskKey[];
}

export interface Plan {
  readonly workflow: Workflow;
  readonly demand: Demand;
  /** The recipe, its inputs or its lists differ from the journal's in a way that can make finished work stale. */
  readonly edited: 'recipe' | 'data' | undefined;
  /** Finished work no longer meets its floors or checks. */
  readonly fallShort: boolean;
  readonly finalsGone: number;
  /** The name of the workflow that last used this state, if it was another. */
  readonly formerName: string | undefined;
  readonly noLongerKept: readonly string[];
}

/** Brings the journal up to date with the recipe, the lists and the inputs. Says what had been edited. */
export async function observe(workflow: Workflow): Promise<Plan['edited']> {
  const { graph, history, lists } = workflow;
  const before = history.state.outline;
  if (JSON.stringify(before) !== JSON.stringify(graph.outline)) history.record({ t: 'plan', outline: graph.outline });
  await lists.observeAll();
  const inputsChanged = await workflow.inputs.observe();
  const filesChanged = await workflow.fileSets.observe();
  workflow.identities.forget();
  lists.checkAll((lister) => workflow.identities.isCurrent(lister));
  if (filesChanged || (before && essenceOf(before) !== essenceOf(graph.outline))) return 'recipe';
  return inputsChanged || lists.changed ? 'data' : undefined;
}

/** The products on disk that an edit has made temporary, as `TASK.NAME`. Call before `observe`. */
export function noLongerKeptIn({ graph, history }: Workflow): string[] {
  const before = new Map(history.state.outline?.tasks.map(({ name, products }) => [name, products]));
  return graph.declared.flatMap(({ name: task, products, ledger, of }) => {
    const was = before.get(task) ?? [];
    const isStillKept = (name: string): boolean =>
      products.some((now) => now.name === name && !LIFE[now.life].isReclaimed);
    const wasKept = was.some(({ name, life }) => !LIFE[life].isReclaimed && !LIFE[life].isOnHost && !isStillKept(name));
    const isOnDisk = (name: string): boolean =>
      [...ledger.rows.values()].some((rows) =>
        graph.known(of).some((unit) => rows.successAt.get(unit) !== 0 && rows.gone(name).get(unit) === 0),
      );
    // It may have been renamed in the same edit.
    const wasTemporary = (name: string): boolean =>
      was.some((product) => product.name === name && LIFE[product.life].isReclaimed);
    return products
      .filter(({ name, life }) => wasKept && LIFE[life].isReclaimed && !wasTemporary(name) && isOnDisk(name))
      .map(({ name }) => `${task}.${name}`);
  });
}

/** Works out what must run. All that it finds on the way is recorded in the workflow's history. */
export async function makePlan(workflow: Workflow, choice: Choice = {}): Promise<Plan> {
  const { identities, inspector } = workflow;
  const lastName = workflow.history.state.outline?.name;
  const formerName = lastName === workflow.recipe.name ? undefined : lastName;
  const noLongerKept = noLongerKeptIn(workflow);
  const edited = await observe(workflow);
  if (workflow.recipe.settings.usesUnitDirs) workflow.guard.checkSample();
  const { goals, forced } = await select(workflow, choice);
  identities.workAll();
  await inspector.catchUp();
  const fallShort = await renewShortfalls(workflow, () => true);
  let finalsGone = await inspector.checkTargets(() => true);
  for (const unitTask of forced) inspector.renew(unitTask, 'forced');
  if (edited === 'recipe' || fallShort || finalsGone + forced.length > 0) identities.forget();
  for (;;) {
    const demand = new Demand(identities, choice.readsOf ? [] : goals);
    if (await pullAndInspect(workflow, demand, choice))
      return { workflow, demand, edited, fallShort, finalsGone, formerName, noLongerKept };
    finalsGone++;
  }
}

/**
 * The plan cannot judge old work that counts as finished only later, as when a list that the run makes brings a unit back.
 * Says whether any of it must run again, and identities have then been forgotten.
 */
export async function checkReturnedWork(workflow: Workflow): Promise<boolean> {
  const { graph, identities, inspector, history } = workflow;
  const began = history.state.run?.offset ?? 0;
  const isOld = (unitTask: UnitTask): boolean =>
    graph.instancesOf(unitTask, identities).some((instance) => instance.cell('successAt') < began);
  const before = inspector.faults;
  await renewShortfalls(workflow, isOld);
  await inspector.checkTargets((unitTask) => !inspector.hasChecked(unitTask) && isOld(unitTask));
  if (inspector.faults === before) return false;
  identities.forget();
  return true;
}

/** Says whether any finished work no longer meets its floors or checks. */
async function renewShortfalls(
  { inspector, requirements }: Workflow,
  isDue: (unitTask: UnitTask) => boolean,
): Promise<boolean> {
  const short = await inspector.checkFloors(isDue);
  const unmet = [...requirements.recheck()].filter(([unitTask]) => isDue(unitTask));
  for (const [unitTask, fault] of unmet) inspector.renew(unitTask, 'check_unmet', fault);
  return short + unmet.length > 0;
}

/** False when a final product turns out to be damaged, which changes identities. */
async function pullAndInspect(
  { inspector, graph }: Workflow,
  demand: Demand,
  { readsOf = [] }: Choice,
): Promise<boolean> {
  const seen = new Map<UnitTask, Set<number>>();
  let unseen: [UnitTask, number[]][] = [];
  let isSound = true;
  demand.onRead = (unitTask, { reads }) => {
    const products = getOrCreate(seen, unitTask, () => new Set<number>());
    const fresh = reads.filter((product) => !products.has(product));
    for (const product of fresh) products.add(product);
    if (fresh.length > 0) unseen.push([unitTask, fresh]);
  };
  demand.pull();
  demand.needReadsOf(readsOf.flatMap((key) => graph.find(key) ?? []));
  while (unseen.length > 0 && isSound) {
    const batch = unseen;
    unseen = [];
    await forEachConcurrently(batch, async ([unitTask, products]) => {
      const finding = await inspector.checkProducts(unitTask, products);
      if (finding === 'gone') demand.restore(unitTask, products);
      if (finding === 'final') isSound = false;
    });
  }
  demand.onRead = () => {};
  return isSound;
}

async function select(
  { graph, identities }: Workflow,
  choice: Choice,
): Promise<{ goals?: Goal[]; forced: UnitTask[] }> {
  const { only = [], until = [], force = [] } = choice;
  if (only.length + until.length + force.length === 0) return { forced: [] };
  const { Selector } = await import('./selector.ts');
  const parse = (text: string) => new Selector(text, graph);
  const last = until.length > 0 ? until.flatMap((text) => parse(text).stages) : undefined;
  const goals =
    only.length > 0 ? only.flatMap((text) => parse(text).goals(last)) : until.flatMap((text) => parse(text).goals());
  const named = force.flatMap((text) => parse(text).unitTasks());

  // Adopted work that is tied only to the recipe would not notice a new generation upstream.
  const forced = new Set(named.filter((unitTask) => graph.instance(unitTask).cell('successAt') !== 0));
  for (const unitTask of named) {
    const { stage: from, unit } = graph.instance(unitTask);
    for (const stage of downstreamOf(from).filter(({ ledger }) => ledger.aliases.byLineage.isUsed)) {
      const units = isDirect(from, stage) ? graph.related(from.of, unit, stage.of) : graph.active(stage.of);
      for (const other of units.map((one) => graph.unitTask(stage, one)))
        if (identities.isTiedByLineage(other)) forced.add(other);
    }
  }
  return { goals: only.length + until.length > 0 ? goals : undefined, forced: [...forced] };
}

function isDirect({ of: a }: Stage, { of: b }: Stage): boolean {
  return isAtOrBelow(a, b) || isAtOrBelow(b, a);
}

function downstreamOf(stage: Stage): Stage[] {
  const stages = new Set([stage]);
  for (const { dependents } of stages) for (const { from, orderOnly } of dependents) if (!orderOnly) stages.add(from);
  return [...stages].slice(1);
}

function essenceOf({ kinds, tasks }: Outline): string {
  return JSON.stringify([
    kinds.map(({ position: _, shared: __, ...kind }) => kind),
    tasks.map(({ definition, replicas, when, earlyCutoff }) => [
      definition,
      replicas?.split || replicas?.suffixes,
      when,
      earlyCutoff,
    ]),
  ]);
}
