import type { Key } from 'node:readline';
import truncate from 'cli-truncate';
import { oneLine, printable } from '../../common/wording.ts';
import { HEADLINES } from '../status-text.ts';
import type { Canvas, Page, PageCommand } from './page.ts';
import { HelpPage } from './pager.ts';
import { summaryLines } from './panel.ts';
import { packed, padded, type Styler, widthOf } from './style.ts';
import { makeTabs } from './tabs.ts';
import type { LiveView } from './watcher.ts';

const KEYS: Readonly<Record<PageCommand, readonly string[]>> = {
  up: ['up', 'k'],
  down: ['down', 'j'],
  page_up: ['pageup', 'b'],
  page_down: ['pagedown', ' '],
  first: ['home', 'g'],
  last: ['end', 'G'],
  open: ['return', 'enter', 'right'],
  log: ['l'],
  filter: ['f'],
};
const COMMANDS = new Map(
  Object.entries(KEYS).flatMap(([command, keys]) => keys.map((key) => [key, command as PageCommand])),
);
const BACK = new Set(['escape', 'left', 'backspace', '?']);
const TONES = {
  not_started: 'pending',
  queued: 'pending',
  running: 'running',
  done: 'done',
  failed: 'failed',
  unfinished: 'warned',
  unknown: 'warned',
} as const;

/** The pages that are open, what keys do to them, and the lines around them. It knows nothing of the terminal. */
export class Browser {
  /** Each tab's own page, and those that were opened from it. */
  private readonly tabs = makeTabs().map((root) => ({ root, opened: [] as Page[] }));
  private tab = 0;
  private isTyping = false;
  private readonly help: Page;

  constructor(private readonly isInRun: boolean) {
    this.help = new HelpPage(isInRun);
  }

  get page(): Page {
    return this.current.opened.at(-1) ?? this.current.root;
  }

  private get current(): { root: Page; opened: Page[] } {
    return this.tabs[this.tab]!;
  }

  /** Whether to go on. */
  press(key: Key): boolean {
    const { page, tabs } = this;
    const { opened } = this.current;
    const text = key.sequence !== undefined && !/\p{Cc}/u.test(key.sequence) ? key.sequence : undefined;
    const name = text ?? (key.ctrl ? '' : (key.name ?? ''));
    const command = COMMANDS.get(name);
    if (this.isTyping) this.type(name, text !== undefined);
    else if (name === 'q') return false;
    else if (name === '/') this.isTyping = page.search !== undefined;
    else if (name === '?' && page !== this.help) opened.push(this.help);
    else if (name === 'tab') this.tab = (this.tab + (key.shift ? tabs.length - 1 : 1)) % tabs.length;
    else if (tabs[Number(name) - 1]) {
      this.tab = Number(name) - 1;
      this.current.opened.length = 0;
    } else if (name === 'escape' && page.search) page.search = '';
    else if (BACK.has(name)) opened.pop();
    else if (command) opened.push(...[page.handle(command) ?? []].flat());
    return true;
  }

  /** One line for each row. In a low window the page keeps its rows, and what is around it gives way. */
  draw(view: LiveView, canvas: Canvas, alert: string | undefined): string[] {
    const { columns, rows, style, now } = canvas;
    const summary = summaryLines(view.tally, now, columns, style).slice(0, rows >= 16 ? 2 : 1);
    const gap = rows >= 16 ? [''] : [];
    const head = [...(rows >= 9 ? [headline(view, style)] : []), ...(rows >= 6 ? summary : []), ...gap];
    const alerts = (alert?.split('\n') ?? []).flatMap((line) => packed(oneLine(line).split(' '), columns, ' '));
    const foot = [
      ...alerts.slice(0, Math.floor(rows / 5)).map((line) => style('warned', line)),
      ...(rows >= 2 ? [this.footer(columns, style)] : []),
    ];
    const hasHeading = rows >= 4;
    const room = rows - head.length - (hasHeading ? 1 + gap.length : 0) - foot.length;
    const body = this.page.draw({ ...canvas, rows: room }).slice(0, room);
    // The page's position is known once it has been drawn.
    if (hasHeading) head.push(this.heading(columns, style), ...gap);
    return [...head, ...body, ...new Array<string>(room - body.length).fill(''), ...foot];
  }

  private type(name: string, isText: boolean): void {
    const { page } = this;
    if (isText) page.search += name;
    else if (name === 'backspace') page.search = [...(page.search ?? '')].slice(0, -1).join('');
    else this.isTyping = false;
    if (name === 'escape') page.search = '';
  }

  /** The tabs, or the way to the page that is open; and where in it we are. */
  private heading(columns: number, style: Styler): string {
    const { page } = this;
    const trail = [this.current.root, ...this.current.opened];
    const right = [page.search && !this.isTyping && `/${printable(page.search)}`, page.position]
      .filter(Boolean)
      .join('  ');
    const room = columns - (right ? widthOf([right]) + 2 : 0);
    const tabs = this.tabs.map(({ root }, at) =>
      at === this.tab ? style('chosen', `[${at + 1} ${root.title}]`) : ` ${style('faint', `${at + 1}`)} ${root.title} `,
    );
    const path = truncate(printable(trail.map(({ title }) => title).join(' › ')), room, { position: 'start' });
    const left = trail.length === 1 && widthOf([tabs.join(' ')]) <= room ? tabs.join(' ') : style('strong', path);
    return right ? `${padded(left, room)}  ${style('faint', right)}` : left;
  }

  /** Of more hints than fit, the last are kept, since they lead to all the others. */
  private footer(columns: number, style: Styler): string {
    const { page } = this;
    if (this.isTyping) return truncate(`/${printable(page.search ?? '')}█`, columns, { position: 'start' });
    const back = this.current.opened.length > 0 ? 'esc back' : 'tab next view';
    const always = ['? keys', this.isInRun ? 'q leave' : 'q quit'];
    const hints = [...page.hints, back];
    while (hints.length > 0 && [...hints, ...always].join('  ').length > columns) hints.pop();
    return [...hints, ...always]
      .map((hint) =>
        hint.replace(/^(\S+)(.*)/, (_, key: string, what: string) => style('strong', key) + style('faint', what)),
      )
      .join('  ');
  }
}

function headline({ overview, history, state, driver }: LiveView, style: Styler): string {
  const { run } = history.state;
  const where = driver ? ` on ${driver.host}, pid ${driver.pid}` : run && !run.finished ? '; its driver died' : '';
  const name = printable(overview.graph.outline.name || 'The workflow');
  return `${style('strong', name)} ${style(TONES[state], HEADLINES[state])}${style('faint', printable(where))}`;
}
