import { readFileSync } from 'node:fs';
import { ifPresent, readIfPresent } from '../common/files.ts';
import { decodeText } from '../common/text-file.ts';
import { grouped } from '../common/words.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Position, UnitKind } from '../recipe/types.ts';
import { entriesOfTable, type ListEntry } from './list-entries.ts';
import { MOST_INSTANCES } from './size-limit.ts';

export const LARGEST_LIST_BYTES = 256 << 20;
const LINE_END = /\r\n|\r|\n/;

export async function readEntries(path: string, kind: UnitKind): Promise<ListEntry[]> {
  const text = decodeText((await readIfPresent(path)) ?? fail(`${path} has just been removed`, kind.at), path);
  const lines = text.split(LINE_END, MOST_INSTANCES + 2);
  if (lines.length > MOST_INSTANCES + 1)
    fail(`${path} is over the limit of ${grouped(MOST_INSTANCES)} lines for a list of units`, kind.at);
  const at = (line: number) => (): Position => ({ file: path, line, column: 1, sourceLine: lines[line - 1] ?? '' });
  if (!/\.[ct]sv$/i.test(path)) {
    if (kind.idColumns.length > 0 || kind.refs)
      fail(`${kind.refs ? 'refs' : 'id_column'} needs a .csv or .tsv file, and this is ${path}`, kind.at);
    const entries = lines
      .map((line, index) => ({
        name: (line.includes('#') ? line.replace(/(^|\s)#.*/, '') : line).trim(),
        at: at(index + 1),
      }))
      .filter(({ name }) => name !== '');
    if (!kind.idPattern) checkOneNameALine(entries, kind.name);
    return entries;
  }
  const { parseTable } = await import('../common/table-file.ts');
  const known = kind.idColumns.length > 0 ? kind.idColumns : ['id', kind.name, ...Object.keys(kind.refs ?? {})];
  const { header, rows } = parseTable(text, path, known);
  const placed = rows.map(({ cells, line }) => ({ cells, line, at: at(line) }));
  return entriesOfTable(kind, { place: path, header, rows: placed });
}

/** For a message about a row of a list that was read earlier. */
export function rowPosition(path: string, line: number): Position {
  const bytes = ifPresent(path, () => readFileSync(path));
  const sourceLine = bytes && decodeText(bytes, path).split(LINE_END, line)[line - 1];
  return { file: path, line, column: 1, sourceLine: sourceLine ?? '' };
}

/** A name may hold spaces, but a title, a row of a table or several numbers must not pass for one. */
function checkOneNameALine(entries: readonly ListEntry[], kind: string): void {
  const spaced = entries.filter(({ name }) => /\s/.test(name));
  const [first] = spaced.length === 1 && spaced[0] === entries[0] ? spaced : [];
  // `WT rep1` is no title, but `Tiles of March` and `Sample list` may be.
  const mayBeTitle = first && !/^\S+ \S*\d\S*$/.test(first.name) ? first : undefined;
  const doubtful = entries.find(({ name }) => /[\t,;]|^[\d.+-]+( +[\d.+-]+)+$/.test(name)) ?? mayBeTitle;
  if (!doubtful) return;
  const doubt = doubtful === mayBeTitle ? 'may be a title' : 'holds a comma, a semicolon, a tab or several numbers';
  fail(
    `${JSON.stringify(doubtful.name)} ${doubt}. A list has one ${kind} a line: begin a title with "#", and name a table ` +
      '.csv or .tsv. If this is one name, put the names in a .csv, under a header.',
    doubtful.at(),
  );
}
