import { formatCoreTime, formatDuration, formatSize } from '../../common/quantities.ts';
import { grouped, percent } from '../../common/words.ts';
import { instanceName } from '../../journal/records.ts';
import { COUNTED, SEVERITY } from '../counts.ts';
import type { Totals } from './totals.ts';

export type Cell = string | number | readonly string[];

export interface ReportTable<Row> {
  readonly title: string;
  /** As they stand in JSON. */
  rows(totals: Totals): readonly Row[];
  /** Those of CSV. */
  readonly columns: readonly NoInfer<keyof Row>[];
  /** It is printed whole even without `--all`. */
  readonly isUncut?: true;
  /** Without `--all`, the rows worth a look, the worst first. */
  notable?(rows: readonly Row[]): readonly Row[];
  /** As printed, by heading. A column that is empty throughout is left out. */
  cells(row: Row): Record<string, Cell>;
}

const define = <Row>(table: ReportTable<Row>): ReportTable<Row> => table;

const REQUEST_COLUMNS = (['cpus', 'memory', 'seconds'] as const).flatMap((what) =>
  (['asked', 'used', 'suggested'] as const).map((which) => `${what}_${which}` as const),
);

/** The tables of `spflow report`, in the order printed. An entry here gives its `--table`, its text, JSON and CSV. */
export const TABLES = {
  tasks: define({
    title: 'Tasks',
    rows: (totals: Totals) => totals.taskRows(),
    columns: ['task', 'kind', ...COUNTED, 'reclaimed', 'core_seconds', 'waived', 'skipped'],
    isUncut: true,
    cells: (row) => ({
      task: row.task,
      total: row.total,
      done: row.done,
      ...Object.fromEntries(COUNTED.slice(2).map((column) => [column, row[column] || ''])),
      skipped: row.skipped ?? '',
      waived: row.waived || '',
      reclaimed: row.reclaimed || '',
      'core time reserved': row.core_seconds > 0 ? formatCoreTime(row.core_seconds) : '',
    }),
  }),
  failures: define({
    title: 'Failures',
    rows: (totals: Totals) => totals.failures,
    columns: ['instance', 'task', 'kind', 'unit', 'cause', 'message', 'exit_code', 'attempt', 'host', 'log'],
    cells: ({ instance, cause, message }) => ({ instance, cause, message }),
  }),
  waivers: define({
    title: 'Waivers',
    rows: (totals: Totals) => totals.waivers,
    columns: ['instance', 'task', 'kind', 'unit', 'at', 'reason', 'shortfall'],
    cells: ({ instance, shortfall, reason }) => ({ instance, shortfall, reason }),
  }),
  blocked: define({
    title: 'Units blocked by a failure elsewhere',
    rows: (totals: Totals) => totals.blockedRows(),
    columns: ['task', 'kind', 'unit', 'blocked_kind', 'blocked_units'],
    cells: (row) => ({
      failed: instanceName(row),
      blocks: row.blocked_units.length,
      kind: row.blocked_kind,
      units: row.blocked_units,
    }),
  }),
  reasons: define({
    title: 'Reasons, each the first of a group of alike lines',
    rows: (totals: Totals) => totals.losses.reasonRows(),
    columns: ['task', 'reason', 'failed', 'warned', 'lines', 'parts', 'units'],
    cells: ({ task, failed, warned, reason, units }) => ({
      task,
      failed: failed || '',
      warned: warned || '',
      reason,
      units,
    }),
  }),
  losses: define({
    title: 'Losses, among instances that succeeded',
    rows: (totals: Totals) => totals.losses.lossRows(),
    columns: ['task', 'floor', 'instances', 'short', 'expected', 'lost', 'loss_rate'],
    notable: (rows) => rows.filter(({ lost }) => lost > 0),
    cells: (row) => ({
      task: row.task,
      floor: row.floor,
      expected: row.expected,
      lost: row.lost,
      rate: percent(row.loss_rate),
      'instances short': `${grouped(row.short)} of ${grouped(row.instances)}`,
    }),
  }),
  parts: define({
    title: 'Parts lost, among instances that succeeded',
    rows: (totals: Totals) => totals.losses.partRows(),
    columns: ['task', 'floor', 'part', 'instances', 'lost', 'loss_rate', 'units'],
    cells: ({ task, floor, part, lost, loss_rate, units }) => ({
      task,
      floor,
      part,
      lost,
      rate: percent(loss_rate),
      units,
    }),
  }),
  shortfalls: define({
    title: 'Floors that were not met',
    rows: (totals: Totals) => totals.losses.shortfalls,
    columns: ['instance', 'task', 'kind', 'unit', 'state', 'floor', 'found', 'min', 'missing'],
    notable: (rows) =>
      rows.toSorted((a, b) => SEVERITY[b.state] - SEVERITY[a.state] || a.found / a.min - b.found / b.min),
    cells: ({ instance, state, floor, found, min, missing }) => ({ instance, state, floor, found, of: min, missing }),
  }),
  checks: define({
    title: 'Checks that were not met',
    rows: (totals: Totals) => totals.losses.checks,
    columns: ['instance', 'task', 'kind', 'unit', 'state', 'check', 'expression', 'values'],
    notable: (rows) => rows.toSorted((a, b) => SEVERITY[b.state] - SEVERITY[a.state]),
    cells: ({ instance, state, check, expression, values }) => ({ instance, state, check, expression, values }),
  }),
  units: define({
    title: 'Units',
    rows: (totals: Totals) => totals.unitRows(),
    columns: ['kind', 'unit', 'state', 'total', 'done', 'reclaimed', 'task', 'detail'],
    notable: (rows) =>
      rows
        .filter(({ state }) => state !== 'done' && state !== 'pending')
        .sort((a, b) => SEVERITY[b.state] - SEVERITY[a.state]),
    cells: ({ kind, unit, state, done, total, task, detail }) => ({
      kind,
      unit,
      state,
      done,
      of: total,
      at: task,
      detail,
    }),
  }),
  requests: define({
    title: 'Asked for, and the most that a finished instance used',
    rows: (totals: Totals) => totals.requestRows(),
    columns: ['task', 'instances', 'sampled', ...REQUEST_COLUMNS],
    isUncut: true,
    notable: (rows) => rows.filter(({ sampled }) => sampled > 0),
    cells: (row) => ({
      task: row.task,
      instances: row.instances,
      cpus: usedOf(row.cpus_used, row.cpus_asked, String),
      memory: usedOf(row.memory_used, row.memory_asked, formatSize),
      time: usedOf(row.seconds_used, row.seconds_asked, formatDuration),
    }),
  }),
};

export type TableName = keyof typeof TABLES;

export const TABLE_NAMES = Object.keys(TABLES) as TableName[];

/** `1.2G of 16G` */
function usedOf(used: number | null, asked: number | null, format: (value: number) => string): string {
  return `${used === null ? '?' : format(used)}${asked === null ? '' : ` of ${format(asked)}`}`;
}
