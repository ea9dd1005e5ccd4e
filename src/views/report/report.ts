import { csvText } from '../../common/csv.ts';
import { sparseTable } from '../../common/table.ts';
import { indented, paragraphs, titled } from '../../common/wording.ts';
import { counted, shortened, someOf } from '../../common/words.ts';
import type { Instance } from '../../plan/graph.ts';
import { type CountsByTask, countUnits, pickCounts, progressOf, totalOf } from '../counts.ts';
import type { View } from '../view.ts';
import { requestsFragment } from './requests.ts';
import { type Cell, type ReportTable, TABLE_NAMES, TABLES, type TableName } from './tables.ts';
import { Totals } from './totals.ts';

type Rows = { readonly [Name in TableName]: ReturnType<(typeof TABLES)[Name]['rows']> };

interface Report extends Rows {
  readonly workflow: string;
  readonly counts: CountsByTask;
}

/** Of the whole campaign, or of a selection. */
export function reportOf(view: View, selection?: readonly Instance[]): Report {
  return reportFrom(new Totals(view, selection));
}

export function reportFrom(totals: Totals): Report {
  const tables = Object.fromEntries(TABLE_NAMES.map((name) => [name, TABLES[name].rows(totals)])) as Rows;
  const counts = Object.fromEntries(tables.tasks.map((row) => [row.task, pickCounts(row)]));
  // In JSON these three come last.
  const { waivers, units, requests, ...others } = tables;
  return { workflow: totals.view.overview.graph.outline.name, counts, ...others, waivers, units, requests };
}

const MOST_ROWS = { together: 10, alone: 20 };

export function reportText(report: Report, { table, all }: { table?: TableName; all: boolean }): string[] {
  const fragment = requestsFragment(report.requests);
  if (table === 'requests') {
    // All of it is YAML, to be saved and passed with -f.
    const comments = tableText(report, table, true, true).map((line) => `# ${line}`);
    return [...comments, ...(fragment.length > 0 ? fragment : ['# There is nothing to suggest.', 'workflow: {}'])];
  }
  if (table) {
    const lines = tableText(report, table, all, true);
    return lines.length > 0 ? lines : [`The table of ${table} is empty.`];
  }
  return paragraphs(
    [`${report.workflow}: ${progressOf(totalOf(report.counts))}.`, ...unitSummary(report)],
    ...TABLE_NAMES.map((name) => tableText(report, name, all, false)),
    titled('Better requests (save them with --table requests, and pass the file with -f)', fragment),
  );
}

/** A table that was asked for by name has its ordinary rows too, after the notable ones. */
function tableText(report: Report, name: TableName, all: boolean, isAsked: boolean): string[] {
  const layout = TABLES[name] as ReportTable<unknown>;
  const every: readonly unknown[] = report[name];
  const notable = all ? every : (layout.notable?.(every) ?? every);
  const rows = isAsked ? [...new Set([...notable, ...every])] : notable;
  if (rows.length === 0) return [];
  const shown = (all || layout.isUncut ? rows : rows.slice(0, MOST_ROWS[isAsked ? 'alone' : 'together'])).map(
    layout.cells,
  );
  const fit = (cell: Cell): string | number => {
    if (typeof cell === 'object') return someOf(cell, all ? cell.length : 4);
    return typeof cell === 'string' && !all ? shortened(cell, 80) : cell;
  };
  const cells = shown.map((row) => Object.values(row).map(fit));
  const left = rows.length - shown.length;
  return [
    layout.title,
    ...indented(sparseTable(Object.keys(shown[0] ?? {}), cells)),
    ...(left > 0 ? [`  ... and ${counted(left, 'more row')} (--table ${name} --all shows them)`] : []),
  ];
}

/** `  tile: 3 units, 1 done, 2 blocked` */
function unitSummary({ units }: Report): string[] {
  return [...new Set(units.map(({ kind }) => kind))].map(
    (kind) => `  ${kind} units: ${progressOf(countUnits(units.filter((row) => row.kind === kind)))}`,
  );
}

/** A list is one cell, with spaces between its items. */
export function reportCsv(report: Report, name: TableName): string {
  const { columns } = TABLES[name];
  const rows = (report[name] as readonly object[]).map((row) =>
    columns.map((column) => {
      const cell: unknown = row[column as keyof typeof row];
      return Array.isArray(cell) ? cell.join(' ') : cell;
    }),
  );
  return csvText([columns, ...rows]).slice(0, -1);
}
