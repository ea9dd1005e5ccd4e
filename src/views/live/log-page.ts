import { messageOf } from '../../common/errors.ts';
import { stampOf, statIfPresent } from '../../common/files.ts';
import { printable } from '../../common/wording.ts';
import { shortened } from '../../common/words.ts';
import { type InstanceKey, instanceName } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import { chunksOf, logSplitter } from '../../probes/log-lines.ts';
import { recordedSettings } from '../../recipe/settings.ts';
import { logOf } from '../logs.ts';
import type { View } from '../view.ts';
import { type Explanation, explain } from '../why.ts';
import { whyText } from '../why-text.ts';
import { type Canvas, matcherOf, type Page, type PageCommand } from './page.ts';
import { Pager } from './pager.ts';
import type { LiveView } from './watcher.ts';

/** Only the end of a log is read, so one of any size or speed costs the same. */
const MOST_BYTES = 1 << 20;
const MOST_LINE_LENGTH = 4000;

/** Unit tasks are numbered anew in each view, so a page knows its instance by its key. */
export function findInstance({ overview: { graph, demand } }: View, key: InstanceKey): Instance | undefined {
  return graph.findInstance(key, demand.identities);
}

/** An instance's log, followed as it grows. It stands still while it is scrolled back. */
export class LogPage implements Page {
  readonly title: string;
  readonly hints = ['G follow', '/ search'];
  search = '';
  private readonly pager = new Pager(true, forScreen);
  private lines: string[] = [];
  private searched = '';
  private stamp: string | undefined;
  /** Why there is nothing to show. */
  private silence = '';

  constructor(private readonly key: InstanceKey) {
    this.title = `log of ${instanceName(key)}`;
  }

  get position(): string {
    return this.pager.isFollowing ? 'following' : this.pager.position;
  }

  async update(view: LiveView): Promise<void> {
    const before = this.lines;
    if (this.search !== this.searched) this.pager.isFollowing = true;
    if (this.pager.isFollowing) await this.read(view);
    if (this.lines === before && this.search === this.searched) return;
    this.searched = this.search;
    this.pager.setLines(this.search ? this.lines.filter(matcherOf(this.search)) : this.lines);
  }

  draw({ columns, rows, style }: Canvas): string[] {
    const lines = this.pager.draw(columns, rows);
    return lines.length > 0 ? lines : [style('faint', this.lines.length > 0 ? 'Nothing matches.' : this.silence)];
  }

  handle(command: PageCommand): undefined {
    this.pager.handle(command);
  }

  private async read(view: LiveView): Promise<void> {
    const instance = findInstance(view, this.key);
    const path = instance && logOf(view, instance);
    this.silence = path ? printable(`Nothing is in ${path}.`) : 'It has not been started.';
    try {
      const stats = path ? await statIfPresent(path) : undefined;
      const stamp = stats && `${path} ${stampOf(stats)}`;
      if (stamp === this.stamp) return;
      const { prefixesLogs } = recordedSettings(view.overview.graph.outline);
      this.lines = path && stats ? await endOf(path, stats.size, prefixesLogs) : [];
      this.stamp = stamp;
    } catch (error) {
      this.silence = printable(messageOf(error));
    }
  }
}

async function endOf(path: string, size: number, prefixed: boolean): Promise<string[]> {
  const lines: string[] = [];
  const splitter = logSplitter(prefixed, (line) => lines.push(line));
  const from = Math.max(0, size - MOST_BYTES);
  for await (const chunk of chunksOf(path, () => [from, size])) splitter.push(chunk);
  splitter.end();
  // The first line has lost its beginning.
  return from === 0 ? lines : [`(Earlier lines are in ${path})`, ...lines.slice(lines.length > 1 ? 1 : 0)];
}

function forScreen(line: string): string {
  const text = printable(shortened(line, MOST_LINE_LENGTH));
  return text.replace(/([^\t]*)\t/g, (_, before: string) => before + ' '.repeat(8 - (before.length % 8)));
}

/** What `spflow why` says of an instance, above the end of its log. */
export class WhyPage implements Page {
  readonly title: string;
  readonly hints = ['enter log'];
  private readonly pager = new Pager();
  private readonly log: LogPage;
  private view: LiveView | undefined;
  private explanation: Explanation | undefined;
  private text = '';

  constructor(private readonly key: InstanceKey) {
    this.title = instanceName(key);
    this.log = new LogPage(key);
  }

  get position(): string {
    return this.pager.position;
  }

  async update(view: LiveView): Promise<void> {
    await this.log.update(view);
    if (view === this.view) return;
    const instance = findInstance(view, this.key);
    [this.explanation] = instance ? await explain(view, [instance]) : [];
    this.view = view;
  }

  draw(canvas: Canvas): string[] {
    const { columns, rows, style } = canvas;
    const { explanation } = this;
    if (!explanation) return [style('faint', 'The campaign no longer has this instance.')];
    // The log below takes the place of a failure's last lines.
    const failure = explanation.failure && { ...explanation.failure, last_lines: undefined };
    const text = whyText([{ ...explanation, failure }], 1, false)
      .join('\n')
      .replaceAll('\t', ' ');
    if (text !== this.text) this.pager.setLines(text.split('\n'));
    this.text = text;
    const lines = this.pager.draw(columns, rows);
    const room = rows - lines.length - 2;
    if (room < 1 || explanation.attempts.length === 0) return lines;
    return [...lines, '', style('faint', '── log '.padEnd(columns, '─')), ...this.log.draw({ ...canvas, rows: room })];
  }

  handle(command: PageCommand): Page | undefined {
    this.pager.handle(command);
    return command === 'open' || command === 'log' ? new LogPage(this.key) : undefined;
  }
}
