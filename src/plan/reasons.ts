import { shortened, someOf } from '../common/words.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { Basis, EndRecord, JournalRecord, StartRecord } from '../journal/records.ts';
import { type Change, changedDependencies, changedLists, describeChange, ownChanges } from './changes.ts';
import { type Demand, NOBODY } from './demand.ts';
import type { Graph, Instance, UnitTask } from './graph.ts';
import { haveSameUpstream } from './identities.ts';
import { renamesIn } from './renames.ts';
import { replicaCount, type Stage } from './stages.ts';

export { type Change, describeChange };

interface Planned {
  readonly demand: Demand;
  readonly history: History;
}

export interface RunReason {
  /** One line, which names the changes and gives their values where they are short. */
  readonly summary: string;
  readonly changes: readonly Change[];
}

const NEVER_RAN: RunReason = { summary: 'never ran', changes: [] };
const TO_SKIP: RunReason = { summary: 'only to be noted as skipped', changes: [] };
/** So many of a task's stale unit tasks are enough to tell what an edit was. */
const SAMPLE = 3000;

/** Why an instance that is outstanding has to run. */
export function reasonFor(plan: Planned, instance: Instance): RunReason {
  const { graph, identities } = plan.demand;
  const { unitTask, replica } = instance;
  if (identities.skips(unitTask) && !identities.isTentative(unitTask)) return TO_SKIP;
  if (instance.cell('flags') === 0) {
    const was = renamesIn({ graph, history: plan.history }).find(({ to }) => to === instance.stage.name)?.from;
    return was
      ? { summary: `never ran; it seems to be ${was} renamed, whose work "spflow accept" keeps`, changes: [] }
      : NEVER_RAN;
  }
  const recut = recutOf(plan, instance);
  if (recut) return { summary: `its split starts over: ${describeChange(recut)}`, changes: [recut] };
  if (identities.isInstanceCurrent(unitTask, replica)) return { summary: whyAgain(plan, instance), changes: [] };

  const { own, upstream } = staleness(plan, instance);
  const changes = [...own, ...upstreamChange(graph, upstream)];
  const phrases = changes.map(describeChange);
  if (instance.has(Flag.failed)) {
    const { failure } = plan.history.recordAt<EndRecord>(instance.cell('endAt')) ?? {};
    phrases.push(
      `failed before${failure ? `: ${shortened(failure.message.trim().replace(/\s*\n\s*/g, ' '), 200)}` : ''}`,
    );
  } else if (phrases.length === 0) {
    phrases.push(
      instance.cell('successAt') === 0 ? 'was started before, and did not finish' : 'its split was cut again',
    );
  }
  return { summary: phrases.join('; '), changes };
}

/** What has made a task's finished work stale, each change once. Upstream changes are named by task. */
export function changesOf(plan: Planned, stage: Stage): Change[] {
  const { graph, identities } = plan.demand;
  const isStale = (unitTask: UnitTask): boolean =>
    stage.rows(0).successAt.get(graph.unitOf(unitTask)) !== 0 && !identities.isCurrent(unitTask);
  const changes = new Map<string, Change>();
  const tasks = new Set<string>();
  let sample = Math.max(3, Math.floor(SAMPLE / graph.stages.length));
  for (const unitTask of graph.unitTasksOf(stage)) {
    if (!isStale(unitTask)) continue;
    if (sample-- === 0) break;
    const { own, upstream } = staleness(plan, graph.instance(unitTask));
    for (const change of own) {
      // Changes that differ only in their unit's id, path or values are one edit.
      const key =
        change.was === undefined && change.now === undefined ? change.what.split(/:| list /)[0]! : change.what;
      if (!changes.has(key)) changes.set(key, change);
    }
    for (const dependency of upstream) tasks.add(graph.stageOf(dependency).name);
  }
  const upstream: Change[] =
    tasks.size > 0 ? [{ what: `upstream ${someOf([...tasks])} changed`, isUpstream: true }] : [];
  return [...changes.values(), ...upstream];
}

/** Follows a stale instance's changed dependencies up to the first whose change is its own. */
export function originOf(plan: Planned, instance: Instance): { unitTask: UnitTask; changes: Change[] } | undefined {
  let [origin] = staleness(plan, instance).upstream;
  while (origin !== undefined) {
    const { own, upstream } = staleness(plan, plan.demand.graph.instance(origin));
    if (own.length > 0) return { unitTask: origin, changes: own };
    [origin] = upstream;
  }
  return undefined;
}

export function upstreamChange(graph: Graph, dependencies: readonly UnitTask[]): Change[] {
  const names = dependencies.map((dependency) => graph.nameOf(dependency));
  return names.length > 0 ? [{ what: `upstream ${someOf(names, 3)} changed` }] : [];
}

/** How the instance differs from its last success. Nothing, if it has had none. */
function staleness({ demand, history }: Planned, instance: Instance): { own: Change[]; upstream: UnitTask[] } {
  const { graph, identities } = demand;
  const { unitTask, stage, unit } = instance;
  const since = instance.cell('successStartAt') || instance.cell('successAt');
  if (since === 0) return { own: [], upstream: [] };
  const was: Basis | undefined = history.recordAt<StartRecord | EndRecord>(since)?.basis;
  if (!was) return { own: [{ what: 'its identity changed' }], upstream: [] };
  const now = identities.basisOf(unitTask);
  const own = ownChanges(history.state, was, now, stage.ledger.generations.get(unit));
  if (haveSameUpstream(was, now)) {
    if (own.length === 0 && stage.replicas?.salts) own.push({ what: 'the values that it sweeps changed' });
    return { own, upstream: [] };
  }
  own.push(...changedLists(graph, history, unitTask, since));
  const upstream = changedDependencies(identities, history, unitTask, since);
  if (own.length + upstream.length === 0) own.push({ what: 'the set of instances or units that it reads changed' });
  return { own, upstream };
}

/** Why a split that has been cut is to be cut again. */
function recutOf({ demand }: Planned, { unitTask, stage }: Instance): Change | undefined {
  const cut = stage.replicas?.split ? demand.identities.cutOf(unitTask) : undefined;
  if (!cut || !demand.needsCut(unitTask)) return undefined;
  const count = replicaCount(stage);
  if (cut.count === count) return { what: 'what it reads was made again' };
  return { what: 'replica count', was: String(cut.count), now: String(count) };
}

/** For an instance whose last success still stands. */
function whyAgain({ demand, history }: Planned, { unitTask, replica, stage, rows, unit }: Instance): string {
  const { graph, identities } = demand;
  if (!demand.isRestore(unitTask))
    return 'runs again only if a list, an input or an upstream result turns out to differ';
  const reader =
    graph.findDependent(unitTask, (other, { reads }) => reads.length > 0 && demand.isWanted(other)) ??
    demand.askerOf(unitTask);
  const purpose = reader === NOBODY ? '' : ` for ${graph.nameOf(reader)}`;
  if (stage.service) return `is a service, started again${purpose}`;
  const losses = stage.products.flatMap(({ name }, product) => {
    if (identities.isInPlace(unitTask, replica, product)) return [];
    const offset = rows.gone(name).get(unit);
    const record = history.recordAt<JournalRecord>(offset);
    if (record?.t === 'reclaim') return [`product ${name} was reclaimed`];
    if (record?.t === 'lost') return [record.detail];
    return [
      `product ${name} ${offset === 0 ? 'was cleared by an attempt that did not succeed' : 'is gone or incomplete'}`,
    ];
  });
  return `restored${purpose}${losses.length > 0 ? ': ' : ''}${losses.join('; ')}`;
}
