import { grouped } from '../../common/words.ts';
import type { ShownState } from '../counts.ts';
import type { ScreenSize, Styler } from './style.ts';
import type { LiveView } from './watcher.ts';

/** The part of the screen that a page fills. */
export interface Canvas extends ScreenSize {
  readonly style: Styler;
  readonly now: number;
}

/** What a key asks of a page. */
export type PageCommand = 'up' | 'down' | 'page_up' | 'page_down' | 'first' | 'last' | 'open' | 'log' | 'filter';

export interface Page {
  readonly title: string;
  /** Its keys, each with what it does. */
  readonly hints: readonly string[];
  /** Which part of it is on show, as `3/120`. */
  readonly position: string;
  /** Only what holds this text is shown. A page that cannot be searched has none. */
  search?: string;
  /** Called before each drawing, with a view that has often not changed. */
  update(view: LiveView): void | Promise<void>;
  draw(canvas: Canvas): string[];
  /** Gives the page to open, if any. */
  handle(command: PageCommand): Page | undefined;
}

/** How many rows a command moves by. */
export function stepOf(command: PageCommand, rows: number): number | undefined {
  const page = Math.max(1, rows - 1);
  const steps = { up: -1, down: 1, page_up: -page, page_down: page, first: -Infinity, last: Infinity };
  return steps[command as keyof typeof steps];
}

export function matcherOf(search: string): (text: string) => boolean {
  const wanted = search.toLowerCase();
  return (text) => text.toLowerCase().includes(wanted);
}

const FILTERS: readonly ShownState[] = ['failed', 'running', 'blocked', 'pending', 'warned', 'done'];

/** What a list shows. Only the rows in view are put into words, unless there is a search. */
export interface Listing<Row> {
  readonly title: string;
  /** Said in place of an empty list. */
  readonly empty: string;
  readonly hints: readonly string[];
  rows(view: LiveView): readonly Row[];
  /** Tells a row from the others, in later views too. */
  keyOf(row: Row, view: LiveView): string;
  /** What a search looks through, if more than the key. */
  textOf?(row: Row, view: LiveView): string;
  /** Given if the list can be filtered by state. */
  stateOf?(row: Row): ShownState;
  paint(rows: readonly Row[], view: LiveView, canvas: Canvas): string[];
  /** Lines that follow the rows. */
  foot?(view: LiveView, canvas: Canvas): string[];
  open(row: Row, view: LiveView): Page;
  log?(row: Row, view: LiveView): Page;
}

/** Rows with a cursor, which stays on its row as they change. */
export class ListPage<Row> implements Page {
  search = '';
  private filter: ShownState | undefined;
  private view!: LiveView;
  private all: readonly Row[] = [];
  private shown: readonly Row[] = [];
  private criteria = '';
  private cursor = 0;
  /** Until the cursor is moved it stays at the top, where the newest rows come in. */
  private chosen: string | undefined;
  private top = 0;
  private height = 1;

  constructor(private readonly listing: Listing<Row>) {}

  get title(): string {
    return this.listing.title;
  }

  get hints(): string[] {
    return [...this.listing.hints, ...(this.listing.stateOf ? ['f filter'] : []), '/ search'];
  }

  get position(): string {
    const { length } = this.shown;
    return [this.filter, length > 0 && `${grouped(this.cursor + 1)}/${grouped(length)}`].filter(Boolean).join(' ');
  }

  update(view: LiveView): void {
    const { listing, filter, search } = this;
    const criteria = `${filter} ${search}`;
    if (view === this.view && criteria === this.criteria) return;
    if (view !== this.view) this.all = listing.rows(view);
    if (criteria !== this.criteria) this.cursor = 0;
    this.view = view;
    this.criteria = criteria;
    const matches = matcherOf(search);
    const textOf = listing.textOf ?? listing.keyOf;
    this.shown = this.all.filter(
      (row) => (!filter || listing.stateOf?.(row) === filter) && (!search || matches(textOf(row, view))),
    );
    const at = this.chosen === undefined ? -1 : this.shown.findIndex((row) => listing.keyOf(row, view) === this.chosen);
    this.cursor = at >= 0 ? at : this.within(this.cursor);
  }

  draw(canvas: Canvas): string[] {
    const { listing, view, shown, cursor } = this;
    const { style, rows, columns } = canvas;
    const facts = listing.foot?.(view, { ...canvas, columns: columns - 2 }) ?? [];
    const room = Math.max(rows - shown.length, Math.floor(rows / 3));
    const foot = facts.length > 0 && room > 1 ? ['', ...facts.map((line) => `  ${line}`)].slice(0, room) : [];
    const height = rows - foot.length;
    this.height = height;
    if (shown.length === 0)
      return [style('faint', `  ${this.all.length > 0 ? 'Nothing matches.' : listing.empty}`), ...foot];
    this.top = Math.max(0, Math.min(this.top, cursor, shown.length - height), cursor - height + 1);
    const lines = listing.paint(shown.slice(this.top, this.top + height), view, { ...canvas, columns: columns - 2 });
    return [
      ...lines.map((line, at) => (this.top + at === cursor ? style('strong', `› ${line}`) : `  ${line}`)),
      ...foot,
    ];
  }

  handle(command: PageCommand): Page | undefined {
    const { listing, view } = this;
    if (command === 'filter') this.nextFilter();
    const step = stepOf(command, this.height);
    this.cursor = this.within(this.cursor + (step ?? 0));
    const row = this.shown[this.cursor];
    this.chosen = row === undefined || command === 'filter' ? undefined : listing.keyOf(row, view);
    if (row === undefined) return undefined;
    return command === 'open' ? listing.open(row, view) : command === 'log' ? listing.log?.(row, view) : undefined;
  }

  /** Goes through the states that some row is in, and then back to all. */
  private nextFilter(): void {
    const { stateOf } = this.listing;
    const later = FILTERS.slice(this.filter ? FILTERS.indexOf(this.filter) + 1 : 0);
    this.filter = stateOf && later.find((state) => this.all.some((row) => stateOf(row) === state));
  }

  private within(row: number): number {
    return Math.max(0, Math.min(row, this.shown.length - 1));
  }
}
