import { sum } from '../common/collections.ts';
import { longTable } from '../common/table.ts';
import { grouped } from '../common/words.ts';
import type { Counts } from '../plan/overview.ts';

export type CountsByTask = Readonly<Record<string, Counts>>;

export const COUNTED = ['total', 'done', 'warned', 'failed', 'blocked', 'running', 'pending'] as const;

export function totalOf(counts: CountsByTask): Counts {
  const tasks = Object.values(counts);
  return Object.fromEntries(COUNTED.map((column) => [column, sum(tasks.map((task) => task[column]))])) as Counts;
}

/** Zeros are left blank and columns of zeros left out, so that the eye falls on what is there. */
export function countsTable(counts: CountsByTask): string[] {
  const total = totalOf(counts);
  const isKept = (column: string): boolean => column === 'total' || column === 'done';
  const columns = COUNTED.filter((column) => isKept(column) || total[column] > 0);
  const rows = Object.entries(counts).map(([task, row]) => [
    task,
    ...columns.map((column) => row[column] || (isKept(column) ? 0 : '')),
  ]);
  return rows.length > 0 ? longTable(['task', ...columns], rows) : [];
}

/** `12 of 40 done (2 with warnings), 1 failed, 27 blocked` */
export function progressOf(counts: Counts): string {
  const number = (column: keyof Counts): string => grouped(counts[column]);
  const warned = counts.warned > 0 ? ` (${number('warned')} with warnings)` : '';
  const rest = COUNTED.slice(3).flatMap((column) => (counts[column] > 0 ? [`${number(column)} ${column}`] : []));
  return [`${number('done')} of ${number('total')} done${warned}`, ...rest].join(', ');
}
