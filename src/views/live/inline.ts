import escapes from 'ansi-escapes';
import truncate from 'cli-truncate';
import { sum } from '../../common/collections.ts';
import { counted } from '../../common/words.ts';
import { barPainter, factLines, summaryLines, type TaskCounts } from './panel.ts';
import { sizeOf, stylerFor, widthOf } from './style.ts';
import type { Tally } from './tally.ts';
import { isInBackground, type TerminalWriter } from './terminal.ts';

/** The lines that `run` keeps up to date at the foot of the terminal. The cursor rests below them. */
export class InlineView {
  private readonly style = stylerFor(process.stderr);
  private lines: readonly string[] = [];
  /** What they were drawn from. */
  private source: readonly unknown[] = [];

  constructor(private readonly writer: TerminalWriter) {
    // The shell has written since, so the lines are no longer where they were.
    process.on('SIGCONT', () => (this.lines = []));
  }

  paint(tally: Tally, now: number): void {
    const { style, source, writer } = this;
    if (writer.isBusy) return;
    this.source = [tally.counts, Math.floor((now - (tally.began ?? 0)) / 1000)];
    if (this.source.every((part, at) => part === source[at]) || isInBackground()) return;
    const { columns, rows } = sizeOf(process.stderr);
    const facts = [...summaryLines(tally, now, columns, style), ...factLines(tally, columns, style)];
    // What has scrolled off the top can no longer be redrawn.
    const foot = facts.slice(0, Math.floor(rows / 2));
    this.replace(
      [...this.bars(tally, columns, rows - 1 - foot.length), ...foot].map((line) => truncate(line, columns)),
    );
  }

  clear(): void {
    this.replace([]);
    this.source = [];
  }

  private replace(lines: readonly string[]): void {
    const { columns } = sizeOf(process.stderr);
    // In a window made narrower, tmux and screen wrap the lines anew. Other terminals may not, and keep what is above.
    const rewraps = /^(tmux|screen)/.test(process.env.TERM ?? '');
    const height = sum(this.lines.map((line) => (rewraps ? Math.ceil(widthOf([line]) / columns) : 1)));
    const text = (height > 0 ? escapes.eraseLines(height + 1) : '') + lines.map((line) => `${line}\n`).join('');
    this.lines = lines;
    this.writer.write(process.stderr, text);
  }

  /** Of more tasks than fit, those that are running, then those that have failures, then the next to come. */
  private bars(tally: Tally, columns: number, room: number): string[] {
    const tasks = Object.entries(tally.counts);
    const paint = barPainter(tally, columns, this.style);
    if (tasks.length <= room) return tasks.map(paint);
    if (room < 2) return [];
    const rankOf = ([, { running, failed, pending }]: TaskCounts): number =>
      running > 0 ? 0 : failed > 0 ? 1 : pending > 0 ? 2 : 3;
    const shown = new Set(tasks.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, room - 1));
    const rest = this.style('faint', `and ${counted(tasks.length - shown.size, 'more task')}`);
    return [...tasks.filter((task) => shown.has(task)).map(paint), rest];
  }
}
