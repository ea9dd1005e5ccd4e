import { findColumn } from '../common/columns.ts';
import { didYouMean } from '../common/nearest.ts';
import { grouped } from '../common/words.ts';
import type { ListedUnit } from '../journal/records.ts';
import { idInKey } from '../journal/unit-keys.ts';
import { fail, RecipeError } from '../recipe/diagnostics.ts';
import { joined } from '../recipe/kind-graph.ts';
import type { Diagnostic, Position, UnitKind } from '../recipe/types.ts';
import { idPartOf, keyMeantBy, safeId } from '../recipe/unit-ids.ts';

// From the rows of a list, whatever its source, to its units.

const LONGEST_ID = 200;

export interface ListEntry {
  readonly name: string;
  readonly columns?: Readonly<Record<string, string>>;
  /** The cells that its name is made of, by column. */
  readonly parts?: Readonly<Record<string, string>>;
  /** The cells of `refs`, by the names that the recipe gives their columns. */
  readonly refs?: Readonly<Record<string, string>>;
  /** In a file. */
  readonly line?: number;
  at(): Position;
}

export interface Table {
  /** For messages: a file, or `the grid`. */
  readonly place: string;
  readonly header: readonly string[];
  /** What names a row if the recipe does not say. Without it, the column `id` or the first. */
  readonly usualIds?: readonly string[];
  readonly rows: readonly (Pick<ListEntry, 'line' | 'at'> & { readonly cells: readonly string[] })[];
}

export function entriesOfTable(kind: UnitKind, { place, header, usualIds, rows }: Table): ListEntry[] {
  const indexOf = (column: string): number => {
    const index = findColumn(header, column);
    if (index >= 0) return index;
    const hint = didYouMean(column, header);
    return fail(`${place} has no column "${column}"; its header is: ${header.join(', ')}.${hint}`, kind.at);
  };
  const named = kind.idColumns.length > 0 ? kind.idColumns : usualIds;
  const ids = named?.map(indexOf) ?? [Math.max(0, findColumn(header, 'id'))];
  const refs = Object.keys(kind.refs ?? {}).map((column) => [column, indexOf(column)] as const);
  return rows.map(({ cells, line, at }) => ({
    name: joined(ids.map((index) => cells[index] ?? '')),
    columns: Object.fromEntries(header.map((column, index) => [column, cells[index] ?? ''])),
    parts: Object.fromEntries(ids.map((index) => [header[index], cells[index] ?? ''])),
    refs: kind.refs && Object.fromEntries(refs.map(([column, index]) => [column, cells[index] ?? ''])),
    line,
    at,
  }));
}

/** A sorted set. Repeats are dropped, and rows that differ under one id are refused, unless the kind is `distinct`. */
export function unitsOf(entries: readonly ListEntry[], kind: UnitKind, kinds: readonly UnitKind[]): ListedUnit[] {
  const errors: Diagnostic[] = [];
  const found = new Map<string, { first: ListEntry; unit: ListedUnit }>();
  const hasOneList = !kind.of || kind.shared === false;
  const keysIn = (cells: NonNullable<ListEntry['refs']>): ListedUnit['refs'] =>
    Object.fromEntries(
      Object.entries(cells).map(([column, cell]) => {
        const target = kinds.find(({ name }) => name === kind.refs?.[column]);
        return [column, keyMeantBy(target ?? {}, cell)];
      }),
    );
  for (const entry of entries) {
    const { name, columns, refs, line } = entry;
    const part = idPartOf(kind, name);
    const id = safeId(part ?? '');
    const flaw = flawOf(entry, part, id, kind);
    const twin = found.get(id);
    const clash = twin && clashOf(twin.first, entry, id, kind);
    if (flaw || clash) errors.push({ message: flaw ?? clash ?? '', at: entry.at() });
    else if (twin) twin.unit = withRow(twin.unit, twin.first, entry);
    else {
      const unit = { id, name: name === id ? undefined : name, columns, row: hasOneList ? found.size + 1 : undefined };
      found.set(id, { first: entry, unit: refs ? { ...unit, refs: keysIn(refs), line } : unit });
    }
  }
  if (errors.length > 0) throw new RecipeError(errors);
  return [...found.values()].map(({ unit }) => unit).sort((a, b) => (a.id < b.id ? -1 : 1));
}

export function unitDifference(a: ListedUnit, b: ListedUnit): string | undefined {
  if (a.name !== b.name) return `as "${a.name ?? idInKey(a.id)}" and as "${b.name ?? idInKey(b.id)}"`;
  const column = differingIn(a.columns, b.columns)[0];
  return column && `with ${column} "${a.columns?.[column]}" and "${b.columns?.[column] ?? ''}"`;
}

function differingIn(a: ListEntry['columns'] = {}, b: ListEntry['columns'] = {}): string[] {
  return Object.keys(a).filter((column) => a[column] !== b[column]);
}

/** The unit with one more row. It loses the columns in which that row disagrees. */
function withRow(unit: ListedUnit, first: ListEntry, row: ListEntry): ListedUnit {
  const differing = differingIn(unit.columns, row.columns);
  if (differing.length === 0) return unit;
  const lines = [first.line ?? [], row.line ?? []].flat();
  return {
    ...unit,
    columns: Object.fromEntries(Object.entries(unit.columns ?? {}).filter(([column]) => !differing.includes(column))),
    mixed: { ...unit.mixed, ...Object.fromEntries(differing.map((column) => [column, lines])) },
  };
}

function flawOf(
  { name, parts, refs }: ListEntry,
  part: string | undefined,
  id: string,
  kind: UnitKind,
): string | undefined {
  const idColumn = parts && emptyIn(parts);
  const refColumn = refs && emptyIn(refs);
  if (idColumn) return `this ${kind.name} has no id: its "${idColumn}" is empty`;
  if (refColumn) return `"${refColumn}" is empty in this row, and must name a ${kind.refs?.[refColumn]}`;
  if (part === undefined) return `"${name}" does not match the id pattern of ${kind.name}, ${kind.idPattern?.source}`;
  if (part === '') return invalid(kind, part, 'it is empty');
  if (id.length > LONGEST_ID) return invalid(kind, part, `it is longer than ${LONGEST_ID} characters`);
  if (id === part) return undefined;
  if (/^\/|(^|\/)\.\.?\//.test(part))
    return invalid(kind, part, 'it is a path. To pick the id out of it, give the kind an "id" pattern');
  if (/\p{Cc}/u.test(part)) return invalid(kind, part, 'it holds a line break or another control character');
  return /[\p{L}\p{N}]/u.test(part) ? undefined : invalid(kind, part, 'it has no letter or digit');
}

function emptyIn(cells: Readonly<Record<string, string>>): string | undefined {
  return Object.keys(cells).find((column) => cells[column] === '');
}

function invalid(kind: UnitKind, id: string, why: string): string {
  return `${JSON.stringify(id)} is not a valid ${kind.name} id: ${why}`;
}

function clashOf(first: ListEntry, entry: ListEntry, id: string, kind: UnitKind): string | undefined {
  const where = first.line ? ` (also on line ${first.line})` : '';
  const twice = `${kind.name} ${id} is listed twice`;
  if (first.name !== entry.name) {
    const remedy = kind.idPattern ? '' : '. Both names give this id, so rename one';
    return `${twice}, as "${first.name}" and as "${entry.name}"${where}${remedy}`;
  }
  const fixed = { ...first.parts, ...first.refs };
  const [vital] = differingIn(fixed, { ...entry.parts, ...entry.refs });
  if (vital && (kind.distinct || vital in (first.parts ?? {}))) {
    const [was, now] = [fixed[vital], entry.parts?.[vital] ?? entry.refs?.[vital]];
    return `the rows of ${kind.name} ${id} must agree in ${vital}, and have "${was}" and "${now}"${where}`;
  }
  const [column] = kind.distinct ? [] : differingIn(first.columns, entry.columns);
  if (!column) return undefined;
  return (
    `${twice}, with ${column} "${first.columns?.[column]}" and "${entry.columns?.[column]}"${where}. ` +
    `If both rows are meant, add one of these lines to the unit kind:\n` +
    `    id_column: [${[...Object.keys(first.parts ?? {}), column].join(', ')}]   # each row is a unit\n` +
    `    distinct: true   # the rows of one id are one ${kind.name}`
  );
}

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
