import { sum } from '../common/collections.ts';
import { grouped } from '../common/words.ts';
import type { Counts, InstanceState } from '../plan/overview.ts';

export type CountsByTask = Readonly<Record<string, Counts>>;

export const COUNTED = ['total', 'done', 'warned', 'failed', 'blocked', 'running', 'pending'] as const;

export type ShownState = InstanceState | 'warned';

/** A unit or a task is shown in the worst state of its instances. */
export const SEVERITY = { done: 0, warned: 1, pending: 2, blocked: 3, running: 4, failed: 5 } as const;

export function pickCounts(row: Partial<Counts>): Counts {
  return Object.fromEntries(COUNTED.map((column) => [column, row[column] ?? 0])) as Counts;
}

export function totalOf(counts: CountsByTask): Counts {
  const tasks = Object.values(counts);
  return Object.fromEntries(COUNTED.map((column) => [column, sum(tasks.map((task) => task[column]))])) as Counts;
}

/** `12 of 40 done (2 with warnings), 1 failed, 27 blocked` */
export function progressOf(counts: Counts): string {
  const number = (column: keyof Counts): string => grouped(counts[column]);
  const warned = counts.warned > 0 ? ` (${number('warned')} with warnings)` : '';
  const rest = COUNTED.slice(3).flatMap((column) => (counts[column] > 0 ? [`${number(column)} ${column}`] : []));
  return [`${number('done')} of ${number('total')} done${warned}`, ...rest].join(', ');
}

/** As for instances, `warned` is part of `done`. */
export function countUnits(rows: readonly { state: ShownState }[]): Counts {
  const counts = pickCounts({ total: rows.length });
  for (const { state } of rows) counts[state]++;
  return { ...counts, done: counts.done + counts.warned };
}
