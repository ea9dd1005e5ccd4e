import { labelled, printable } from '../../common/wording.ts';
import { grouped } from '../../common/words.ts';
import type { Counts } from '../../plan/overview.ts';
import { diskOf, durationSince, paceOf } from './figures.ts';
import { fitted, type Ink, packed, padded, widthOf } from './style.ts';
import type { Tally } from './tally.ts';

/** They differ in shape, so that a bar reads without colour too. */
export const MARKS = { done: '█', running: '▒', failed: '×', blocked: '░', pending: '·' } as const;
const LEAST_BAR = 6;
const MOST_BAR = 32;
/** Room for `8 running  1 failed`, which the bar gives up as the window narrows. */
const NOTES_WIDTH = 22;

const LABEL_WIDTH = 'Waiting  '.length;

type Part = keyof typeof MARKS;

/** Draws each task's line, at widths that suit them all. */
export function barPainter({ counts, growing }: Tally, columns: number, ink: Ink): (task: string) => string {
  const tasks = Object.keys(counts);
  const totalOf = (task: string): string => grouped(counts[task]!.total) + (growing.has(task) ? '+' : '');
  const doneWidth = widthOf(tasks.map((task) => grouped(counts[task]!.total)));
  const totalWidth = widthOf(tasks.map(totalOf));
  const room = columns - doneWidth - totalWidth - 5;
  const nameWidth = Math.min(widthOf(tasks.map(printable)), Math.max(4, Math.floor(room * 0.55)));
  const barWidth = Math.min(room - nameWidth, MOST_BAR, Math.max(LEAST_BAR, room - nameWidth - NOTES_WIDTH));
  return (task) => {
    const own = counts[task]!;
    const fraction = `${grouped(own.done).padStart(doneWidth)}/${totalOf(task).padEnd(totalWidth)}`;
    const cells = [padded(printable(task), nameWidth), barWidth >= 4 ? bar(own, barWidth, ink) : '', fraction];
    const start = cells.filter(Boolean).join('  ');
    const notes = notesOf(own, ink).join('  ');
    const fits = widthOf([`${start}  ${notes}`]) <= columns;
    return `${start}  ${fits ? notes : notesOf(own, ink, true).join(' ')}`.trimEnd();
  };
}

/** The counts, the pace and the time so far. */
export function summaryLines(tally: Tally, now: number, columns: number, ink: Ink): string[] {
  const { total, growing, began } = tally;
  const parts = [
    ink('strong', `${grouped(total.done)} of ${grouped(total.total)}${growing.size > 0 ? '+' : ''} done`),
    ...paceOf(tally, now),
    ...notesOf(total, ink),
    ...(began ? [ink('faint', `${durationSince(began, now)} so far`)] : []),
  ];
  return packed(parts, columns, ink('faint', ' · '));
}

/** The disk, what allocations wait for, and the latest failures. */
export function factLines(tally: Tally, columns: number, ink: Ink): string[] {
  const { temporaryBytes, diskBudget, waits, failures } = tally;
  const gauge = diskBudget && columns >= 40 ? `${diskGauge(temporaryBytes / diskBudget, ink)}  ` : '';
  return labelled({
    Disk: gauge + diskOf(tally),
    Waiting: waits.slice(0, 3).map((wait) => ink('warned', wait)),
    Failed: failures.map(
      ({ instance, message }) =>
        `${ink('failed', printable(instance))}: ${fitted(message, columns - LABEL_WIDTH - widthOf([`${instance}: `]))}`,
    ),
  });
}

/** In brief, a state is its mark. */
function notesOf(counts: Counts, ink: Ink, isBrief = false): string[] {
  return (['running', 'failed', 'blocked', 'warned'] as const).flatMap((state) => {
    const word = isBrief ? (state === 'warned' ? '!' : MARKS[state]) : ` ${state}`;
    return counts[state] > 0 ? ink(state, grouped(counts[state]) + word) : [];
  });
}

/** One instance in a state is enough for a mark, so a bar is only full when its task is done. */
function bar(counts: Counts, width: number, ink: Ink): string {
  if (counts.total === 0) return ink('pending', MARKS.pending.repeat(width));
  const parts = (Object.keys(MARKS) as Part[]).filter((part) => counts[part] > 0);
  const sizes = parts.map((part) => Math.max(1, Math.floor((counts[part] / counts.total) * width)));
  for (let spare = sizes.reduce((rest, size) => rest - size, width); spare !== 0; spare -= Math.sign(spare))
    sizes[sizes.indexOf(Math.max(...sizes))]! += Math.sign(spare);
  return parts.map((part, at) => ink(part, MARKS[part].repeat(sizes[at]!))).join('');
}

function diskGauge(share: number, ink: Ink): string {
  const filled = Math.min(10, Math.ceil(share * 10));
  return (
    ink(share > 0.9 ? 'warned' : 'done', MARKS.done.repeat(filled)) + ink('faint', MARKS.pending.repeat(10 - filled))
  );
}
