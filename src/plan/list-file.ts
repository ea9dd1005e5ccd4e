import { readIfPresent } from '../common/files.ts';
import { didYouMean } from '../common/nearest.ts';
import { decodeText } from '../common/text-file.ts';
import { grouped } from '../common/words.ts';
import type { ListedUnit } from '../journal/records.ts';
import { idInKey } from '../journal/unit-keys.ts';
import { fail, Problems } from '../recipe/diagnostics.ts';
import type { Position, UnitKind } from '../recipe/types.ts';
import { MOST_INSTANCES } from './size-limit.ts';

const ID = /^[A-Za-z0-9_][A-Za-z0-9_.+-]*$/;
const ID_RULE = 'ids hold only ASCII letters, digits and _ . + -, and begin with a letter, digit or _';
const LONGEST_ID = 200;
export const LARGEST_LIST_BYTES = 256 << 20;

export interface ListEntry {
  readonly name: string;
  readonly columns?: Readonly<Record<string, string>>;
  at(): Position;
}

export async function readEntries(path: string, kind: UnitKind): Promise<ListEntry[]> {
  const text = decodeText((await readIfPresent(path)) ?? fail(`${path} has just been removed`, kind.at), path);
  const lines = text.split(/\r\n|\r|\n/, MOST_INSTANCES + 2);
  if (lines.length > MOST_INSTANCES + 1)
    fail(`${path} is over the limit of ${grouped(MOST_INSTANCES)} lines for a list of units`, kind.at);
  const at = (line: number) => (): Position => ({ file: path, line, column: 1, sourceLine: lines[line - 1] ?? '' });
  if (!/\.[ct]sv$/i.test(path)) {
    if (kind.idColumn) fail(`id_column needs a .csv or .tsv file, and this is ${path}`, kind.at);
    const entries = lines.map((line, index) => ({
      name: (line.includes('#') ? line.replace(/(^|\s)#.*/, '') : line).trim(),
      at: at(index + 1),
    }));
    return entries.filter(({ name }) => name !== '');
  }
  const { findColumn, parseTable } = await import('../common/table-file.ts');
  const { header, rows } = parseTable(text, path, kind.idColumn ? [kind.idColumn] : ['id', kind.name]);
  const idColumn = columnOfIds(header, kind, path, findColumn(header, kind.idColumn ?? 'id'));
  return rows.map(({ cells, line }) => ({
    name: cells[idColumn] ?? '',
    columns: Object.fromEntries(header.map((column, index) => [column, cells[index] ?? ''])),
    at: at(line),
  }));
}

/** A sorted set: repeats are dropped, and two different entries for one id are refused. */
export function unitsOf(entries: readonly ListEntry[], { name: kind, idPattern }: UnitKind): ListedUnit[] {
  const problems = new Problems();
  const units = new Map<string, ListedUnit>();
  for (const { name, columns, at } of entries) {
    const match = idPattern?.exec(name);
    const id = idPattern ? (match?.[1] ?? match?.[0]) : name;
    if (id === undefined) {
      problems.error(`"${name}" does not match the id pattern of ${kind}, ${idPattern?.source}`, at());
    } else if (!ID.test(id) || id.length > LONGEST_ID) {
      problems.error(`${JSON.stringify(id)} is not a valid ${kind} id: ${flawOf(id, columns !== undefined)}`, at());
    } else {
      const unit = { id, name: name === id ? undefined : name, columns };
      const twin = units.get(id);
      const clash = twin && unitDifference(twin, unit);
      if (clash) problems.error(`${kind} ${id} is listed twice, ${clash}`, at());
      units.set(id, unit);
    }
  }
  problems.throwIfAny();
  return [...units.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
}

export function unitDifference(a: ListedUnit, b: ListedUnit): string | undefined {
  if (a.name !== b.name) return `as "${a.name ?? idInKey(a.id)}" and as "${b.name ?? idInKey(b.id)}"`;
  const [column, cell] = Object.entries(a.columns ?? {}).find(([name, text]) => text !== b.columns?.[name]) ?? [];
  return column && `with ${column} "${cell}" and "${b.columns?.[column] ?? ''}"`;
}

function columnOfIds(header: readonly string[], { idColumn, at }: UnitKind, path: string, found: number): number {
  if (found >= 0 || idColumn === undefined) return Math.max(0, found);
  return fail(
    `${path} has no column "${idColumn}"; its header is: ${header.join(', ')}.${didYouMean(idColumn, header)}`,
    at,
  );
}

function flawOf(id: string, isInTable: boolean): string {
  if (id === '') return 'it is empty';
  if (id.length > LONGEST_ID) return `it is longer than ${LONGEST_ID} characters`;
  if (isInTable) return `${ID_RULE}. Choose another column with "id_column", or pick the id out with an "id" pattern`;
  if (/[\s,;]/.test(id))
    return 'it holds a space, comma or semicolon. A list has one unit a line and no title; a table must be named .csv or .tsv';
  return `${ID_RULE}. To pick the id out of a longer name, give the kind an "id" pattern`;
}
