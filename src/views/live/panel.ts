import { sum } from '../../common/collections.ts';
import { labelled, printable } from '../../common/wording.ts';
import { grouped } from '../../common/words.ts';
import type { Counts } from '../../plan/overview.ts';
import { diskOf, durationSince, paceOf } from './figures.ts';
import { fitted, packed, padded, type Styler, widthOf } from './style.ts';
import type { Tally } from './tally.ts';

/** They differ in shape, so that a bar reads without colour too. */
export const MARKS = { done: '█', running: '▒', failed: '×', blocked: '░', pending: '·' } as const;
const LEAST_BAR = 6;
const MOST_BAR = 32;
/** Room for `8 running  1 failed`, which the bar gives up as the window narrows. */
const NOTES_WIDTH = 22;

const LABEL_WIDTH = 'Waiting  '.length;

export type TaskCounts = readonly [task: string, counts: Counts];
type Part = keyof typeof MARKS;

/** Draws each task's line, at widths that suit them all. */
export function barPainter({ counts, growing }: Tally, columns: number, style: Styler): (row: TaskCounts) => string {
  const tasks = Object.entries(counts);
  const totalOf = ([task, { total }]: TaskCounts): string => grouped(total) + (growing.has(task) ? '+' : '');
  const doneWidth = widthOf(tasks.map(([, { total }]) => grouped(total)));
  const totalWidth = widthOf(tasks.map(totalOf));
  const room = columns - doneWidth - totalWidth - 5;
  const nameWidth = Math.min(widthOf(Object.keys(counts).map(printable)), Math.max(4, Math.floor(room * 0.55)));
  const barWidth = Math.min(room - nameWidth, MOST_BAR, Math.max(LEAST_BAR, room - nameWidth - NOTES_WIDTH));
  return ([task, own]) => {
    const fraction = `${grouped(own.done).padStart(doneWidth)}/${totalOf([task, own]).padEnd(totalWidth)}`;
    const cells = [padded(printable(task), nameWidth), barWidth >= 4 ? bar(own, barWidth, style) : '', fraction];
    const start = cells.filter(Boolean).join('  ');
    const notes = notesOf(own, style).join('  ');
    const fits = widthOf([`${start}  ${notes}`]) <= columns;
    return `${start}  ${fits ? notes : notesOf(own, style, true).join(' ')}`.trimEnd();
  };
}

/** The counts, the pace and the time so far. */
export function summaryLines(tally: Tally, now: number, columns: number, style: Styler): string[] {
  const { total, growing, began } = tally;
  const parts = [
    style('strong', `${grouped(total.done)} of ${grouped(total.total)}${growing.size > 0 ? '+' : ''} done`),
    ...paceOf(tally, now),
    ...notesOf(total, style),
    ...(began ? [style('faint', `${durationSince(began, now)} so far`)] : []),
  ];
  return packed(parts, columns, style('faint', ' · '));
}

/** The disk, what allocations wait for, and the latest failures. */
export function factLines(tally: Tally, columns: number, style: Styler): string[] {
  const { temporaryBytes, diskBudget, waits, failures } = tally;
  const gauge = diskBudget && columns >= 40 ? `${diskGauge(temporaryBytes / diskBudget, style)}  ` : '';
  return labelled({
    Disk: gauge + diskOf(tally),
    Waiting: waits.slice(0, 3).map((wait) => style('warned', wait)),
    Failed: failures.map(
      ({ instance, message }) =>
        `${style('failed', printable(instance))}: ${fitted(message, columns - LABEL_WIDTH - widthOf([`${instance}: `]))}`,
    ),
  });
}

/** In brief, a state is its mark. */
function notesOf(counts: Counts, style: Styler, isBrief = false): string[] {
  return (['running', 'failed', 'blocked', 'warned'] as const).flatMap((state) => {
    const word = isBrief ? (state === 'warned' ? '!' : MARKS[state]) : ` ${state}`;
    return counts[state] > 0 ? style(state, grouped(counts[state]) + word) : [];
  });
}

/** One instance in a state is enough for a mark, so a bar is only full when its task is done. */
function bar(counts: Counts, width: number, style: Styler): string {
  if (counts.total === 0) return style('pending', MARKS.pending.repeat(width));
  const parts = (Object.keys(MARKS) as Part[])
    .filter((part) => counts[part] > 0)
    .map((part) => ({ part, size: Math.max(1, Math.floor((counts[part] / counts.total) * width)) }));
  for (let spare = width - sum(parts.map(({ size }) => size)); spare !== 0; spare -= Math.sign(spare))
    parts.reduce((widest, next) => (next.size > widest.size ? next : widest)).size += Math.sign(spare);
  return parts.map(({ part, size }) => style(part, MARKS[part].repeat(size))).join('');
}

function diskGauge(share: number, style: Styler): string {
  const filled = Math.min(10, Math.ceil(share * 10));
  return (
    style(share > 0.9 ? 'warned' : 'done', MARKS.done.repeat(filled)) +
    style('faint', MARKS.pending.repeat(10 - filled))
  );
}
