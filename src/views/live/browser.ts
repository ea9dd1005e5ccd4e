import type { Key } from 'node:readline';
import truncate from 'cli-truncate';
import { oneLine, printable } from '../../common/wording.ts';
import { HEADLINES } from '../status-text.ts';
import type { Canvas, Command, Page } from './page.ts';
import { HelpPage } from './pager.ts';
import { summaryLines } from './panel.ts';
import { type Ink, packed, padded, widthOf } from './style.ts';
import { makeTabs } from './tabs.ts';
import type { Scene } from './watcher.ts';

const KEYS: Readonly<Record<Command, readonly string[]>> = {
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
  Object.entries(KEYS).flatMap(([command, keys]) => keys.map((key) => [key, command as Command])),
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
  /** For each tab, the pages that were opened from it. */
  private readonly trails = makeTabs().map((tab) => [tab]);
  private tab = 0;
  private isTyping = false;
  private readonly help: Page;

  constructor(private readonly isInRun: boolean) {
    this.help = new HelpPage(isInRun);
  }

  get page(): Page {
    return this.trail.at(-1)!;
  }

  private get trail(): Page[] {
    return this.trails[this.tab]!;
  }

  /** Whether to go on. */
  press(key: Key): boolean {
    const { page, trail, trails } = this;
    const isText = key.sequence !== undefined && !/\p{Cc}/u.test(key.sequence);
    const name = isText ? key.sequence! : key.ctrl ? '' : (key.name ?? '');
    if (this.isTyping) this.type(name, isText);
    else if (name === 'q') return false;
    else if (name === '/') this.isTyping = page.search !== undefined;
    else if (name === '?' && page !== this.help) trail.push(this.help);
    else if (name === 'tab') this.tab = (this.tab + (key.shift ? trails.length - 1 : 1)) % trails.length;
    else if (trails[Number(name) - 1]) {
      this.tab = Number(name) - 1;
      this.trail.length = 1;
    } else if (name === 'escape' && page.search) page.search = '';
    else if (BACK.has(name)) trail.length = Math.max(1, trail.length - 1);
    else if (COMMANDS.has(name)) trail.push(...[page.obey(COMMANDS.get(name)!) ?? []].flat());
    return true;
  }

  /** One line for each row. In a low window the page keeps its rows, and what is around it gives way. */
  draw(scene: Scene, canvas: Canvas, alert: string | undefined): string[] {
    const { columns, rows, ink, now } = canvas;
    const summary = summaryLines(scene.tally, now, columns, ink).slice(0, rows >= 16 ? 2 : 1);
    const gap = rows >= 16 ? [''] : [];
    const head = [...(rows >= 9 ? [headline(scene, ink)] : []), ...(rows >= 6 ? summary : []), ...gap];
    const alerts = (alert?.split('\n') ?? []).flatMap((line) => packed(oneLine(line).split(' '), columns, ' '));
    const foot = [
      ...alerts.slice(0, Math.floor(rows / 5)).map((line) => ink('warned', line)),
      ...(rows >= 2 ? [this.footer(columns, ink)] : []),
    ];
    const hasHeading = rows >= 4;
    const room = rows - head.length - (hasHeading ? 1 + gap.length : 0) - foot.length;
    const body = this.page.draw({ ...canvas, rows: room }).slice(0, room);
    // The page's position is known once it has been drawn.
    if (hasHeading) head.push(this.heading(columns, ink), ...gap);
    return [...head, ...body, ...new Array<string>(room - body.length).fill(''), ...foot];
  }

  private type(name: string, isText: boolean): void {
    const { page } = this;
    if (isText) page.search += name;
    else if (name === 'backspace') page.search = [...page.search!].slice(0, -1).join('');
    else this.isTyping = false;
    if (name === 'escape') page.search = '';
  }

  /** The tabs, or the way to the page that is open; and where in it we are. */
  private heading(columns: number, ink: Ink): string {
    const { page, trail, trails } = this;
    const right = [page.search && !this.isTyping && `/${printable(page.search)}`, page.position]
      .filter(Boolean)
      .join('  ');
    const room = columns - (right ? widthOf([right]) + 2 : 0);
    const tabs = trails.map(([tab], at) =>
      at === this.tab ? ink('chosen', `[${at + 1} ${tab!.title}]`) : ` ${ink('faint', `${at + 1}`)} ${tab!.title} `,
    );
    const path = truncate(printable(trail.map(({ title }) => title).join(' › ')), room, { position: 'start' });
    const left = trail.length === 1 && widthOf([tabs.join(' ')]) <= room ? tabs.join(' ') : ink('strong', path);
    return right ? `${padded(left, room)}  ${ink('faint', right)}` : left;
  }

  /** Of more hints than fit, the last are kept, since they lead to all the others. */
  private footer(columns: number, ink: Ink): string {
    const { page, trail } = this;
    if (this.isTyping) return truncate(`/${printable(page.search!)}█`, columns, { position: 'start' });
    const back = trail.length > 1 ? 'esc back' : 'tab next view';
    const always = ['? keys', this.isInRun ? 'q leave' : 'q quit'];
    const hints = [...page.hints, back];
    while (hints.length > 0 && [...hints, ...always].join('  ').length > columns) hints.pop();
    return [...hints, ...always]
      .map((hint) =>
        hint.replace(/^(\S+)(.*)/, (_, key: string, what: string) => ink('strong', key) + ink('faint', what)),
      )
      .join('  ');
  }
}

function headline({ overview, history, state, driver }: Scene, ink: Ink): string {
  const { run } = history.state;
  const where = driver ? ` on ${driver.host}, pid ${driver.pid}` : run && !run.finished ? '; its driver died' : '';
  const name = printable(overview.graph.outline.name || 'The workflow');
  return `${ink('strong', name)} ${ink(TONES[state], HEADLINES[state])}${ink('faint', printable(where))}`;
}
