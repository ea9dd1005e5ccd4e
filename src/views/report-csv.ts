import { csvText } from '../common/csv.ts';
import type { Report } from './report.ts';
import { COLUMNS, type TableName } from './report-tables.ts';

/** A list is one cell, with spaces between its items. */
export function reportCsv(report: Report, name: TableName): string {
  const columns = COLUMNS[name];
  const rows = (report[name] as readonly object[]).map((row) =>
    columns.map((column) => {
      const cell: unknown = row[column as keyof typeof row];
      return Array.isArray(cell) ? cell.join(' ') : cell;
    }),
  );
  return csvText([columns, ...rows]).slice(0, -1);
}
