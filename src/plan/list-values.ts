import { grouped } from '../common/words.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { UnitKind } from '../recipe/types.ts';
import { entriesOfTable, type ListEntry } from './list-entries.ts';

const MOST_GRID_POINTS = 1_000_000;

/** The units that the recipe spells out, as `values` or as a `grid` whose last column changes fastest. */
export function entriesOfRecipe(kind: UnitKind): ListEntry[] {
  const { source } = kind;
  if ('values' in source) return source.values.map((name) => ({ name, at: () => source.at }));
  if (!('grid' in source)) return [];
  const columns = [...source.grid.values()];
  const size = columns.reduce((product, { length }) => product * length, 1);
  if (size > MOST_GRID_POINTS) {
    const limit = `This grid has ${grouped(size)} points, over the limit of ${grouped(MOST_GRID_POINTS)}.`;
    fail(`${limit} Make two kinds of it, and cross them with "for_each: [a, b]".`, source.at);
  }
  const points = columns.reduce<string[][]>(
    (rows, values) => rows.flatMap((row) => values.map((value) => [...row, value])),
    [[]],
  );
  const header = [...source.grid.keys()];
  const rows = points.map((cells) => ({ cells, at: () => source.at }));
  return entriesOfTable(kind, { place: 'the grid', header, usualIds: header, rows });
}
