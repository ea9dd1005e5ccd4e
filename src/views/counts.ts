import { sum } from '../common/collections.ts';
import { grouped } from '../common/words.ts';
import type { Counts, InstanceState } from '../plan/overview.ts';

export type CountsByTask = Readonly<Record<string, Counts>>;

export const COUNTED = ['total', 'done', 'warned', 'failed', 'blocked', 'running', 'pending'] as const;

/** `skipped` is counted only where there is any. */
export const SHOWN = [...COUNTED, 'skipped'] as const;

export type ShownState = InstanceState | 'warned';

/** Where there is room to set skipped work apart from the rest that is done. */
export type DrawnState = ShownState | 'skipped';

/** A unit or a task is shown in the worst state of its instances. */
export const SEVERITY = { done: 0, warned: 1, pending: 2, blocked: 3, running: 4, failed: 5 } as const;

export function pickCounts(row: Partial<Counts>): Counts {
  const counts = Object.fromEntries(COUNTED.map((column) => [column, row[column] ?? 0])) as Counts;
  return row.skipped ? { ...counts, skipped: row.skipped } : counts;
}

export function totalOf(counts: CountsByTask): Counts {
  const tasks = Object.values(counts);
  return pickCounts(Object.fromEntries(SHOWN.map((column) => [column, sum(tasks.map((task) => task[column] ?? 0))])));
}

/** `12 of 40 done (2 with warnings), 1 failed, 27 blocked` */
export function progressOf(counts: Counts): string {
  const number = (column: keyof Counts): string => grouped(counts[column] ?? 0);
  const notes = [
    counts.skipped && `${number('skipped')} skipped`,
    counts.warned && `${number('warned')} with warnings`,
  ].filter(Boolean);
  const among = notes.length > 0 ? ` (${notes.join(', ')})` : '';
  const rest = COUNTED.slice(3).flatMap((column) => (counts[column] > 0 ? [`${number(column)} ${column}`] : []));
  return [`${number('done')} of ${number('total')} done${among}`, ...rest].join(', ');
}

/** As for instances, `warned` is part of `done`. */
export function countUnits(rows: readonly { state: ShownState }[]): Counts {
  const counts = pickCounts({ total: rows.length });
  for (const { state } of rows) counts[state]++;
  return { ...counts, done: counts.done + counts.warned };
}
