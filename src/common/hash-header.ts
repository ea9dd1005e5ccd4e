import { parse } from 'csv-parse/sync';
import { UserError } from './errors.ts';

interface FirstRow {
  readonly cells: readonly string[];
  readonly line: number;
}

/**
 * Many programs write a header as `#name,ra` or `# name,ra`, which looks like a comment. Gives the index of the line
 * above `first` that is the header, if one is. Only a name among `known` settles which of two such lines it is.
 */
export function findHashHeader(
  lines: readonly string[],
  first: FirstRow,
  { delimitersOf, known, file }: { delimitersOf(line: string): string[]; known: readonly string[]; file: string },
): number | undefined {
  const hasKey = (cells: readonly string[]): boolean =>
    cells.some((cell) => known.map(plainName).includes(plainName(cell)));
  if (hasKey(first.cells)) return undefined;
  const fitting = lines.slice(0, first.line - 1).flatMap((text, index) => {
    if (!/^\s*#(?!#)/.test(text)) return [];
    // If it is the header, then it and not the row below shows the delimiter.
    const delimiters = delimitersOf(text);
    const cells = cellsOf(text, delimiters);
    const below = cellsOf(lines[first.line - 1] ?? '', delimiters) ?? first.cells;
    const width = widthOf(cells ?? []);
    const isSentence = width === 1 && /^#(\s+\S+\s|$)/.test(cells?.[0] ?? '');
    return cells && width >= widthOf(below) && width <= below.length && !isSentence ? [{ cells, index }] : [];
  });
  const [doubtful] = fitting.slice(-1);
  const header = fitting.findLast(({ cells }) => hasKey(cells));
  if (header || !doubtful) return header?.index;
  throw new UserError(
    `${file}:${doubtful.index + 1}: this line begins with "#" but has the shape of a header, so line ${first.line} may be ` +
      'the header or the first row. If this line is the header, remove its "#". If it is a comment, begin it with "##".',
  );
}

/** Without letter case, and without the mark of a header. */
export function plainName(column: string): string {
  return column.replace(/^#\s*(?=\S)/, '').toLowerCase();
}

function cellsOf(line: string, delimiter: string[]): string[] | undefined {
  const rows: string[][] = parse(line, { delimiter, relax_quotes: true, skip_records_with_error: true });
  return rows[0]?.map((cell) => cell.trim());
}

function widthOf(cells: readonly string[]): number {
  return cells.findLastIndex(Boolean) + 1;
}
