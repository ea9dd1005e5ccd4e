import { getOrCreate } from '../../common/collections.ts';
import { shortened } from '../../common/words.ts';
import type { PositionOutline } from '../../journal/outline.ts';
import type { UnitTable } from '../../journal/units.ts';
import type { Graph } from '../../plan/graph.ts';
import { placerOf } from '../../plan/positions.ts';
import { countUnits, type UnitRow } from '../report.ts';
import { oneLine } from '../../common/wording.ts';
import type { Redact } from './redaction.ts';
import type { KindData, UnitMap, UnitStatus } from './types.ts';

const IDS_SHOWN = 5;

export function kindsOf(graph: Graph, units: readonly UnitRow[], redact: Redact): KindData[] {
  return graph.outline.kinds.flatMap(({ name, position }) => {
    const rows = units.filter(({ kind }) => kind === name);
    if (rows.length === 0) return [];
    const map = position && mapOf(position, graph.kindNamed(name)!.units, rows, redact);
    return [{ name, counts: countUnits(rows), map }];
  });
}

function mapOf(position: PositionOutline, table: UnitTable, rows: readonly UnitRow[], redact: Redact): UnitMap {
  const place = placerOf(position, table);
  const standings: UnitStatus[] = [];
  const numbers = new Map<string, number>();
  const units: UnitMap['units'][number][] = [];
  const unplaced = new Map<string, { problem: string; count: number; ids: string[] }>();
  for (const { unit: id, state, done, total, task, detail } of rows) {
    const placed = place(table.find(id)!);
    if ('problem' in placed) {
      const group = getOrCreate(unplaced, placed.problem.replace(/["'].*["']/s, ''), () => ({
        problem: shortened(redact(oneLine(placed.problem)), 200),
        count: 0,
        ids: [],
      }));
      if (group.count++ < IDS_SHOWN) group.ids.push(id);
      continue;
    }
    const add = (): number => standings.push({ state, done, total, task, detail: redact(detail) }) - 1;
    units.push([id, placed.x, placed.y, getOrCreate(numbers, `${state} ${done} ${total} ${task} ${detail}`, add)]);
  }
  return { standings, units, unplaced: [...unplaced.values()] };
}
