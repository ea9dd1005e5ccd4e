import { someOf } from '../common/words.ts';
import type { History } from '../journal/history.ts';
import type { Generation } from '../journal/ledger.ts';
import type { Facts } from '../journal/outline.ts';
import type { Basis, GenerationCause, ListRecord, StartRecord } from '../journal/records.ts';
import { State } from '../journal/state.ts';
import type { Graph, UnitTask } from './graph.ts';
import { haveSameUpstream, type Identities } from './identities.ts';
import { isAtOrBelow, type Kind } from './kinds.ts';
import { Relations } from './relations.ts';

/** A value that is absent was added or removed. With neither, `what` says it all. */
export interface Change {
  readonly what: string;
  readonly was?: string;
  readonly now?: string;
  /** It is a change of the tasks before it. */
  readonly isUpstream?: true;
}

/** Said when no fact differs, as after a change of the task's name. */
export const OTHER_DEFINITION = 'its definition changed';

const RENEWALS: Record<GenerationCause, string> = {
  forced: 'forced with --force',
  cleaned: 'cleared with "spflow clean"',
  final_gone: 'a final product was lost',
  floor_raised: 'a floor was raised',
  check_unmet: 'its results fail a check that is new or edited',
  adopted: 'a changed product was adopted',
  read_other_version: 'what it read was made again',
  restore_differs: 'a restore gave other results',
};

/** One line. Values too long for it are left out. */
export function describeChange({ what, was, now }: Change): string {
  if (was === undefined && now === undefined) return what;
  const verb = was === undefined ? 'was added' : now === undefined ? 'was removed' : 'changed';
  const values = [was, now].filter((value) => value !== undefined);
  if (hasLongValues({ was, now })) return `${what} ${verb}`;
  return `${what} ${verb} (${values.map((value) => value || '""').join(' -> ')})`;
}

/** How two identities of one unit task differ, leaving aside what is upstream. `renewal` gave `now` its generation. */
export function ownChanges(state: State, was: Basis, now: Basis, renewal: Generation | undefined): Change[] {
  const changes = changedFacts(was.unit, now.unit);
  const unknown = was.definition === now.definition ? ['a file that it names'] : [];
  if (was.revision !== now.revision)
    changes.push(...(now.edited ?? unknown).map((label) => ({ what: `${label} changed` })));
  if (was.upstream !== now.upstream && haveSameUpstream(was, now))
    changes.push({ what: 'the columns or names of its units changed' });
  if (was.definition !== now.definition) {
    const [before, after] = [was, now].map(({ definition }) => state.definitions.get(definition));
    const edits = before && after ? changedFacts(before, after) : [];
    changes.unshift(...(edits.length > 0 ? edits : [{ what: OTHER_DEFINITION }]));
  }
  if (was.when !== now.when)
    changes.push({
      what: `its "when" ${now.when === 'error' ? 'cannot be evaluated' : `is now ${now.when ?? 'true'}`}`,
    });
  if (renewal && was.generation !== now.generation) {
    changes.unshift({ what: RENEWALS[renewal.cause] + (renewal.detail ? `: ${renewal.detail}` : '') });
  }
  return changes;
}

/** The dependencies that have another identity than they had at this offset of the journal. */
export function changedDependencies(
  identities: Identities,
  history: History,
  unitTask: UnitTask,
  since: number,
): UnitTask[] {
  const { graph } = identities;
  const changed: UnitTask[] = [];
  const restored: UnitTask[] = [];
  graph.forEachDependency(unitTask, (dependency, { orderOnly }) => {
    if (orderOnly) return;
    const later = graph.instancesOf(dependency, identities).find((instance) => instance.cell('successAt') > since);
    if (!identities.isCurrent(dependency)) changed.push(dependency);
    else if (later) {
      const start = history.recordAt<StartRecord>(later.cell('successStartAt'));
      (start?.restore ? restored : changed).push(dependency);
    }
  });
  // A restore keeps its identity, but may hide a rerun before it.
  return changed.length > 0 ? changed : restored;
}

/** How the lists of units that the unit task reads differ from those at this offset of the journal. */
export function changedLists(graph: Graph, history: History, unitTask: UnitTask, since: number): Change[] {
  const { of, links, unitLists } = graph.stageOf(unitTask);
  const read = [
    ...links.filter(({ orderOnly }) => !orderOnly).map(({ to }) => to.of),
    ...unitLists.map(({ kind }) => kind),
  ];
  return [...new Set(read)]
    .filter((kind) => !isAtOrBelow(of, kind) || of.refs.length > 0)
    .filter((kind) => kind !== of && [...kind.above, ...of.above].some(({ units }) => units.isRelisted))
    .flatMap((kind) => {
      const before = new Set(relatedAt(graph, history, unitTask, kind, since));
      const after = new Set(graph.related(of, graph.unitOf(unitTask), kind).map((unit) => kind.units.keyOf(unit)));
      const differences = Object.entries({
        gained: [...after].filter((id) => !before.has(id)),
        lost: [...before].filter((id) => !after.has(id)),
      }).flatMap(([verb, units]) => (units.length > 0 ? [`${verb} ${someOf(units)}`] : []));
      return differences.length > 0 ? [{ what: `its ${kind.name} list ${differences.join(' and ')}` }] : [];
    });
}

function changedFacts(was: Facts = {}, now: Facts = {}): Change[] {
  return Object.keys({ ...was, ...now })
    .filter((what) => was[what] !== now[what])
    .map((what) => ({ what, was: was[what], now: now[what] }));
}

/** `describeChange` then leaves its values out. */
export function hasLongValues({ was = '', now = '' }: Pick<Change, 'was' | 'now'>): boolean {
  return [was, now].some((value) => value.length > 60 || value.includes('\n'));
}

/** The state keeps only the latest lists, so the earlier ones are read once from the journal. */
class PastLists {
  private readonly records: { record: ListRecord; offset: number; replaces: boolean }[] = [];
  private past: { relations: Relations; state: State; applied: number; lastReplaced: number } | undefined;

  constructor(history: History) {
    const seen = new Set<string>();
    history.search('"t":"list"', (record, offset) => {
      if (record.t !== 'list') return;
      const replaces = seen.size === seen.add(`${record.kind}/${record.parent}`).size;
      this.records.push({ record, offset, replaces });
    });
  }

  /** A list that first came later is left in if it is there, which spares most questions a replay. */
  at({ outline }: Graph, offset: number): Relations {
    if (!this.past || this.past.lastReplaced >= offset) {
      const state = new State();
      this.past = { relations: new Relations(outline, state), state, applied: 0, lastReplaced: -1 };
    }
    const { past, records } = this;
    for (let next = records[past.applied]; next && next.offset < offset; next = records[++past.applied]) {
      past.state.apply(next.record, next.offset);
      if (next.replaces) past.lastReplaced = next.offset;
    }
    return past.relations;
  }
}

const pastLists = new WeakMap<History, PastLists>();

/** The keys of the units of `kind` that were related to the unit task's at this offset of the journal. */
function relatedAt(graph: Graph, history: History, unitTask: UnitTask, kind: Kind, offset: number): string[] {
  const lists = pastLists.get(history) ?? new PastLists(history);
  pastLists.set(history, lists);
  const past = lists.at(graph, offset);
  const key = graph.keyOf(unitTask);
  const [from, to] = [past.kindNamed(key.kind), past.kindNamed(kind.name)];
  if (!from || !to) return [];
  return past.related(from, from.units.findOrAdd(key.unit), to).map((unit) => to.units.keyOf(unit));
}
