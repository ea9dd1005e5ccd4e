import Table from 'cli-table3';
import { grouped } from './words.ts';

const NO_BORDERS = Object.fromEntries(
  ['top', 'bottom', 'left', 'right', 'mid']
    .flatMap((side) => [side, `${side}-mid`, `${side}-left`, `${side}-right`])
    .map((part) => [part, '']),
);

/** Columns of numbers are set to the right. Its time grows with the square of the rows, so cut long tables first. */
export function table(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  const drawn = new Table({
    head: [...head],
    chars: { ...NO_BORDERS, middle: '  ' },
    colAligns: head.map((_, column) => (rows.some((row) => typeof row[column] === 'number') ? 'right' : 'left')),
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  for (const row of rows) drawn.push(row.map((cell) => (typeof cell === 'number' ? grouped(cell) : cell)));
  return drawn.toString().replace(/ +$/gm, '');
}

const PAGE = 100;

/** Drawn a page at a time, which keeps its cost in step with its length. */
export function longTable(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string[] {
  const lines: string[] = [];
  for (let from = 0; from < rows.length; from += PAGE) {
    lines.push(...(from > 0 ? [''] : []), ...table(head, rows.slice(from, from + PAGE)).split('\n'));
  }
  return lines;
}

/** Leaves out the columns that are empty throughout. */
export function sparseTable(head: readonly string[], rows: readonly (readonly (string | number)[])[]): string[] {
  const isUsed = (_: unknown, column: number): boolean => rows.some((row) => String(row[column]) !== '');
  const kept = rows.map((row) => row.filter(isUsed));
  return longTable(head.filter(isUsed), kept);
}
