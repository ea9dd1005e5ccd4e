import { CsvError, parse } from 'csv-parse/sync';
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
const ABOVE_HEADER = 'If that line is a title, remove it or start it with "#".';

/** The text of a .csv or .tsv file. Every row has one cell for each name in the header, where one of `known` is likely. */
export function parseTable(text: string, file: string, known: readonly string[] = ['id']): Table {
  const lines = text.replace(/\r\n?/g, '\n');
  const hinted = DELIMITER_HINT.exec(lines)?.slice(1);
  const delimiters = hinted ?? delimitersOf(FIRST_ROW.exec(lines)?.[0] ?? '');
  const [head, ...body] = readRows(lines, delimiters, file);
  if (!head) throw new UserError(`${file}: the file is empty; it needs a header row that names its columns.`);
  const top = lines.split('\n', head.line);
  const marked = findHashHeader(top, head, { delimitersOf: (line) => hinted ?? delimitersOf(line), known, file });
  if (marked !== undefined) {
    // A lone "#" is the name of a column of row numbers.
    const unmarked = top.map((line, index) =>
      index === marked ? line.replace(/# *([,;\t]?)/, (_, end) => end && `"#"${end}`) : line,
    );
    return parseTable(unmarked.join('\n') + lines.slice(top.join('\n').length), file, known);
  }
  const columns = namedColumns(head, file);
  const named = (row: Row): string[] => columns.map((column) => row.cells[column]!);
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

/** By its exact name, or else in any letter case. -1 if there is none. */
export function findColumn(header: readonly string[], name: string): number {
  return header.includes(name)
    ? header.indexOf(name)
    : header.findIndex((column) => plainName(column) === plainName(name));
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
  if (cells.length < width) {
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
function plainName(column: string): string {
  return column.replace(/^#\s*(?=\S)/, '').toLowerCase();
}

function cellsOf(line: string, delimiter: string[]): string[] | undefined {
  const rows: string[][] = parse(line, { delimiter, relax_quotes: true, skip_records_with_error: true });
  return rows[0]?.map((cell) => cell.trim());
}

function widthOf(cells: readonly string[]): number {
  return cells.findLastIndex(Boolean) + 1;
}
