import type { History } from '../journal/history.ts';
import type { ListRecord } from '../journal/records.ts';
import { State } from '../journal/state.ts';
import type { Graph, UnitTask } from './graph.ts';
import type { Kind } from './kinds.ts';
import { Relations } from './relations.ts';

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
export function relatedAt(graph: Graph, history: History, unitTask: UnitTask, kind: Kind, offset: number): string[] {
  const lists = pastLists.get(history) ?? new PastLists(history);
  pastLists.set(history, lists);
  const past = lists.at(graph, offset);
  const key = graph.keyOf(unitTask);
  const [from, to] = [past.kindNamed(key.kind), past.kindNamed(kind.name)];
  if (!from || !to) return [];
  return past.related(from, from.units.findOrAdd(key.unit), to).map((unit) => to.units.keyOf(unit));
}
