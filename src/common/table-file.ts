import { CsvError, parse } from 'csv-parse/sync';
import { plainName } from './columns.ts';
import { UserError } from './errors.ts';

export interface Table {
  header: string[];
  rows: Row[];
  delimiter: string;
}

export interface Row {
  cells: string[];
  /** Where the row begins, counted from 1. */
  line: number;
}

/** A comma is the likeliest of these to be part of a name, so it loses a tie. */
const DELIMITERS = ['\t', ';', ','];
const DELIMITER_HINT = /^"?sep=(.)"?[,;\t ]*(?=\n|$)/i;
const FIRST_ROW = /^(?![,;\t ]*"?#).*[^\s,;"].*$/m;
const MOST_TITLE_LINES = 10;
const ABOVE_HEADER = 'If that line is a title, remove it or start it with "#".';

/** The text of a .csv or .tsv file. Every row has one cell for each name in the header, where one of `known` is likely. */
export function parseTable(text: string, file: string, known: readonly string[] = ['id']): Table {
  const whole = text.replace(/\r\n?/g, '\n');
  const hinted = DELIMITER_HINT.exec(whole)?.slice(1);
  const lines = withoutTitle(whole, hinted, known);
  const delimiters = hinted ?? delimitersOf(FIRST_ROW.exec(lines)?.[0] ?? '');
  const [first, ...below] = readRows(lines, delimiters, file);
  if (!first) throw new UserError(`${file}: the file is empty; it needs a header row that names its columns.`);
  const top = lines.split('\n', first.line);
  const marked = findHashHeader(top, first, { delimitersOf: (line) => hinted ?? delimitersOf(line), known, file });
  if (marked !== undefined) {
    // A lone "#" is the name of a column of row numbers.
    const unmarked = top.map((line, index) =>
      index === marked ? line.replace(/# *([,;\t]?)/, (_, end) => end && `"#"${end}`) : line,
    );
    return parseTable(unmarked.join('\n') + lines.slice(top.join('\n').length), file, known);
  }
  let split: string[] | undefined;
  // R quotes all text, the header's too, so NA without quotes is no text.
  const isBare = (line: number, column: number): boolean => {
    split ??= lines.split('\n');
    const cells = split[line - 1]?.replace(/"[^"]*"/g, 'x').split(delimiters.at(-1) ?? ',');
    return split[first.line - 1]?.startsWith('"') === true && cells?.[column]?.trim() === 'NA';
  };
  const { head, body } = withRowNamesSettled(first, below, { known, file, isBare });
  const columns = namedColumns(head, file);
  const named = (row: Row): string[] => columns.map((column) => row.cells[column] ?? '');
  const header = named(head);
  for (const row of body) checkShape(row, head, columns, file);
  const rows = body.map((row) => ({ cells: named(row), line: row.line }));
  const last = rows.at(-1);
  if (rows.length > 2 && last?.cells[0]?.match(/^(Grand )?Totals?:?$/i)) {
    throw new UserError(
      `${file}:${last.line}: this looks like a row of totals. Remove it or, if it is data, move it up.`,
    );
  }
  // Files that were joined end to end repeat their header.
  return {
    header,
    rows: rows.filter(({ cells }) => cells.some((cell, column) => cell !== header[column])),
    delimiter: delimiters.at(-1)!,
  };
}

/** Blanks the lines above a header that has one of `known`, if each holds a single cell. */
function withoutTitle(text: string, hinted: string[] | undefined, known: readonly string[]): string {
  const lines = text.split('\n', MOST_TITLE_LINES + 1);
  const filled = lines.map((line) =>
    DELIMITER_HINT.test(line) || /^\s*"?#/.test(line)
      ? []
      : (cellsOf(line, hinted ?? delimitersOf(line)) ?? []).filter(Boolean),
  );
  const header = filled.findIndex((cells) => hasOneOf(known, cells));
  const width = filled[header]?.length ?? 0;
  // A title with a comma in it is still narrower than a table that has another delimiter.
  const isTitle = (line: string, at: number): boolean =>
    (filled[at]?.length ?? 0) < 2 ||
    (cellsOf(line, delimitersOf(lines[header] ?? ''))?.filter(Boolean).length ?? 0) < 2;
  const above = lines.slice(0, Math.max(0, header));
  if (width < 2 || !above.every(isTitle)) return text;
  return above.map((line, at) => (filled[at]?.length ? '' : line)).join('\n') + text.slice(above.join('\n').length);
}

/**
 * R and pandas write the rows' own names first, in a column without a name. Numbers there are dropped, and other names
 * become the column `rowname`. Such a file also spells an empty cell NA.
 */
function withRowNamesSettled(
  first: Row,
  rows: Row[],
  { known, file, isBare }: { known: readonly string[]; file: string; isBare(line: number, column: number): boolean },
): { head: Row; body: Row[] } {
  const names = rows.map(({ cells }) => cells[0] ?? '');
  const isCounted = names.every((name, at) => name === String(at + Number(names[0]))) && /^[01]$/.test(names[0] ?? '');
  // R's write.table leaves the header one cell short.
  const isShifted =
    isCounted &&
    first.cells.length > 1 &&
    rows.every(({ cells }) => cells.length === first.cells.length + 1) &&
    rows.some(({ cells }) => cells.at(-1));
  const header = isShifted ? ['', ...first.cells] : first.cells;
  if (header[0] !== '' || names.length === 0 || names.includes('')) return { head: first, body: rows };
  const areNumbers = names.every((name) => /^\d+$/.test(name));
  if (areNumbers && !isCounted && !hasOneOf(known, header)) {
    throw new UserError(
      `${file}:${first.line}: the first column has no name, and its numbers may be ids or only count rows. ` +
        'If they are ids, name the column. If not, remove it, or say with "id_column" where the ids are.',
    );
  }
  const from = areNumbers ? 1 : 0;
  const isMissing = (cell: string, column: number, line: number): boolean => cell === 'NA' && isBare(line, column);
  return {
    head: { ...first, cells: ['rowname', ...header.slice(1)].slice(from) },
    body: rows.map(({ cells, line }) => ({
      line,
      cells: cells.map((cell, at) => (isMissing(cell, at, line) ? '' : cell)).slice(from),
    })),
  };
}

function hasOneOf(known: readonly string[], cells: readonly string[]): boolean {
  return cells.some((cell) => known.map(plainName).includes(plainName(cell)));
}

function readRows(text: string, delimiters: string[], file: string): Row[] {
  const rows: Row[] = [];
  let lastLine = 0;
  try {
    parse(text.replace(DELIMITER_HINT, ''), {
      delimiter: delimiters,
      record_delimiter: '\n',
      comment: '#',
      comment_no_infix: true,
      relax_column_count: true,
      relax_quotes: true,
      trim: true,
      on_record(record: string[], { lines }) {
        const cells = record.map((cell) => cell.trim());
        const filled = cells.filter(Boolean);
        // A spreadsheet puts quotes around a comment that holds the delimiter.
        const isComment = filled.length === 1 && cells[0]?.startsWith('#');
        if (filled.length > 0 && !isComment) rows.push({ cells, line: lines - record.join('').split('\n').length + 1 });
        lastLine = lines;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    if (error.code === 'CSV_QUOTE_NOT_CLOSED') {
      const line = text.split('\n').findIndex((row, index) => index >= lastLine && /^(?!\s*#).*"/.test(row)) + 1;
      throw new UserError(
        `${file}:${line}: a quote opens in this row and never closes. Close it, or write a quote inside a cell as "".`,
      );
    }
    throw new UserError(`${file}:${error.lines}: text follows a closing quote. Write a quote inside a cell as "".`);
  }
  return rows;
}

/** A lone name shows no delimiter and may be a title, so any delimiter below it must count. */
function delimitersOf(headerLine: string): string[] {
  const bare = headerLine.replace(/"[^"]*"/g, 'x').replace(/(?<=[,;])\s+|\s(?=[,;])/g, '');
  const countOf = (delimiter: string): number => bare.split(delimiter).length - 1;
  const likeliest = DELIMITERS.reduce((best, other) => (countOf(other) > countOf(best) ? other : best));
  return countOf(likeliest) === 0 ? DELIMITERS : [likeliest];
}

function namedColumns({ cells, line }: Row, file: string): number[] {
  const columns = new Map<string, number>();
  for (const [column, name] of cells.entries()) {
    const earlier = columns.get(name);
    if (earlier !== undefined) {
      throw new UserError(`${file}:${line}: columns ${earlier + 1} and ${column + 1} are both "${name}". Rename one.`);
    }
    if (columns.size === 0 && /^[-+]?\d[\d.]*$/.test(name)) {
      throw new UserError(`${file}:${line}: "${name}" is no column name. Add a header row, with no "#" before it.`);
    }
    if (name) columns.set(name, column);
  }
  return [...columns.values()];
}

function checkShape({ cells, line }: Row, head: Row, columns: readonly number[], file: string): void {
  const width = columns.at(-1)! + 1;
  // Empty cells at the end may be left off, but not where the row seems to have another delimiter or to be a remark.
  const isDoubtful =
    cells.some((cell) => /[\t;]| {2}/.test(cell)) || (cells.length === 1 && /[\s,]/.test(cells[0] ?? ''));
  if (cells.length < width && isDoubtful) {
    throw new UserError(
      `${file}:${line}: this row has ${cells.length} of the ${width} cells that the header on line ${head.line} names. ` +
        'Give every row the same delimiters, even around empty cells.',
    );
  }
  const stray = cells.findIndex((cell, column) => cell && !head.cells[column]);
  if (stray >= 0) {
    throw new UserError(
      `${file}:${line}: "${cells[stray]}" is in column ${stray + 1}, which has no name in the header on line ${head.line}. ` +
        (columns.length === 1 ? `${ABOVE_HEADER} Otherwise name` : 'Name') +
        ' the column, or put quotes around a cell that holds a delimiter.',
    );
  }
}

/**
 * Many programs write a header as `#name,ra` or `# name,ra`, which looks like a comment. Gives the index of the line
 * above `first` that is the header, if one is. Only a name among `known` settles which of two such lines it is.
 */
function findHashHeader(
  lines: readonly string[],
  first: Row,
  { delimitersOf, known, file }: { delimitersOf(line: string): string[]; known: readonly string[]; file: string },
): number | undefined {
  const hasKey = (cells: readonly string[]): boolean => hasOneOf(known, cells);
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

function cellsOf(line: string, delimiter: string[]): string[] | undefined {
  const rows: string[][] = parse(line, { delimiter, relax_quotes: true, skip_records_with_error: true });
  return rows[0]?.map((cell) => cell.trim());
}

function widthOf(cells: readonly string[]): number {
  return cells.findLastIndex(Boolean) + 1;
}
