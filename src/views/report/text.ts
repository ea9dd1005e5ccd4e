import { csvText } from '../../common/csv.ts';
import { formatCoreTime, formatDuration, formatSize } from '../../common/quantities.ts';
import { longTable } from '../../common/table.ts';
import { indented, paragraphs } from '../../common/wording.ts';
import { counted, grouped, percent, shortened, someOf } from '../../common/words.ts';
import { instanceName } from '../../journal/records.ts';
import { COUNTED, progressOf, totalOf } from '../counts.ts';
import { countUnits, GRAVITY, type Report } from './report.ts';
import { requestsFragment } from './requests.ts';
import { COLUMNS, TABLE_NAMES, type TableName } from './tables.ts';

const MOST_ROWS = { together: 10, alone: 20 };

type Cell = string | number | readonly string[];

interface Layout<Row> {
  readonly title: string;
  /** Without `--all`, the rows worth a look, the gravest first. */
  notable?(rows: readonly Row[]): readonly Row[];
  /** By heading. A column that is empty throughout is left out. */
  cells(row: Row): Record<string, Cell>;
}

const LAYOUTS: { [Name in TableName]: Layout<Report[Name][number]> } = {
  tasks: {
    title: 'Tasks',
    cells: (row) => ({
      task: row.task,
      total: row.total,
      done: row.done,
      ...Object.fromEntries(COUNTED.slice(2).map((column) => [column, row[column] || ''])),
      waived: row.waived || '',
      reclaimed: row.reclaimed || '',
      'core time reserved': row.core_seconds > 0 ? formatCoreTime(row.core_seconds) : '',
    }),
  },
  failures: { title: 'Failures', cells: ({ instance, cause, message }) => ({ instance, cause, message }) },
  waivers: { title: 'Waivers', cells: ({ instance, shortfall, reason }) => ({ instance, shortfall, reason }) },
  blocked: {
    title: 'Units blocked by a failure elsewhere',
    cells: (row) => ({
      failed: instanceName(row),
      blocks: row.blocked_units.length,
      kind: row.blocked_kind,
      units: row.blocked_units,
    }),
  },
  reasons: {
    title: 'Reasons, each the first of a group of alike lines',
    cells: ({ task, failed, warned, reason, units }) => ({
      task,
      failed: failed || '',
      warned: warned || '',
      reason,
      units,
    }),
  },
  losses: {
    title: 'Losses, among instances that succeeded',
    notable: (rows) => rows.filter(({ lost }) => lost > 0),
    cells: (row) => ({
      task: row.task,
      floor: row.floor,
      expected: row.expected,
      lost: row.lost,
      rate: percent(row.loss_rate),
      'instances short': `${grouped(row.short)} of ${grouped(row.instances)}`,
    }),
  },
  parts: {
    title: 'Parts lost, among instances that succeeded',
    cells: ({ task, floor, part, lost, loss_rate, units }) => ({
      task,
      floor,
      part,
      lost,
      rate: percent(loss_rate),
      units,
    }),
  },
  shortfalls: {
    title: 'Floors that were not met',
    notable: (rows) =>
      rows.toSorted((a, b) => GRAVITY[b.state] - GRAVITY[a.state] || a.found / a.min - b.found / b.min),
    cells: ({ instance, state, floor, found, min, missing }) => ({ instance, state, floor, found, of: min, missing }),
  },
  checks: {
    title: 'Checks that were not met',
    notable: (rows) => rows.toSorted((a, b) => GRAVITY[b.state] - GRAVITY[a.state]),
    cells: ({ instance, state, check, expression, values }) => ({ instance, state, check, expression, values }),
  },
  units: {
    title: 'Units',
    notable: (rows) =>
      rows
        .filter(({ state }) => state !== 'done' && state !== 'pending')
        .sort((a, b) => GRAVITY[b.state] - GRAVITY[a.state]),
    cells: ({ kind, unit, state, done, total, task, detail }) => ({
      kind,
      unit,
      state,
      done,
      of: total,
      at: task,
      detail,
    }),
  },
  requests: {
    title: 'Asked for, and the most that a finished instance used',
    notable: (rows) => rows.filter(({ sampled }) => sampled > 0),
    cells: (row) => ({
      task: row.task,
      instances: row.instances,
      cpus: usedOf(row.cpus_used, row.cpus_asked, String),
      memory: usedOf(row.memory_used, row.memory_asked, formatSize),
      time: usedOf(row.seconds_used, row.seconds_asked, formatDuration),
    }),
  },
};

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
    fragment.length > 0
      ? ['Better requests (save them with --table requests, and pass the file with -f)', ...indented(fragment)]
      : [],
  );
}

/** A table that was asked for by name has its ordinary rows too, after the notable ones. */
function tableText(report: Report, name: TableName, all: boolean, isAsked: boolean): string[] {
  const layout = LAYOUTS[name] as Layout<unknown>;
  const every: readonly unknown[] = report[name];
  const notable = all ? every : (layout.notable?.(every) ?? every);
  const rows = isAsked ? [...new Set([...notable, ...every])] : notable;
  if (rows.length === 0) return [];
  const shown = (
    all || name === 'tasks' || name === 'requests' ? rows : rows.slice(0, MOST_ROWS[isAsked ? 'alone' : 'together'])
  ).map(layout.cells);
  const head = Object.keys(shown[0]!).filter((heading) => shown.some((cells) => String(cells[heading]) !== ''));
  const fit = (cell: Cell): string | number => {
    if (typeof cell === 'object') return someOf(cell, all ? cell.length : 4);
    return typeof cell === 'string' && !all ? shortened(cell, 80) : cell;
  };
  const left = rows.length - shown.length;
  return [
    layout.title,
    ...indented(
      longTable(
        head,
        shown.map((cells) => head.map((heading) => fit(cells[heading]!))),
      ),
    ),
    ...(left > 0 ? [`  ... and ${counted(left, 'more row')} (--table ${name} --all shows them)`] : []),
  ];
}

/** `  tile: 3 units, 1 done, 2 blocked` */
function unitSummary({ units }: Report): string[] {
  return [...new Set(units.map(({ kind }) => kind))].map(
    (kind) => `  ${kind} units: ${progressOf(countUnits(units.filter((row) => row.kind === kind)))}`,
  );
}

/** `1.2G of 16G` */
function usedOf(used: number | null, asked: number | null, format: (value: number) => string): string {
  return `${used === null ? '?' : format(used)}${asked === null ? '' : ` of ${format(asked)}`}`;
}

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
