import wrapAnsi from 'wrap-ansi';
import { getOrCreate } from '../../common/collections.ts';
import { labelled } from '../../common/wording.ts';
import { type Canvas, type Page, type PageCommand, stepOf } from './page.ts';
import { MARKS } from './panel.ts';

/** A row of the screen: a line, and which of the rows that it is wrapped into. */
type Place = readonly [line: number, part: number];

/** Scrolls through lines, wrapping only those in view. */
export class Pager {
  private lines: readonly string[] = [];
  private top: Place = [0, 0];
  private columns = 80;
  private rows = 1;
  private readonly wrapped = new Map<number, string[]>();

  /** One that `mayFollow` keeps to the end whenever it is there. `show` makes a line fit to be shown. */
  constructor(
    private readonly mayFollow = false,
    private readonly show = (line: string): string => line,
    public isFollowing = mayFollow,
  ) {}

  get position(): string {
    const isWhole = this.top[0] === 0 && this.lastTop()[0] === 0;
    return isWhole ? '' : `line ${this.top[0] + 1}/${this.lines.length}`;
  }

  setLines(lines: readonly string[]): void {
    this.lines = lines;
    this.wrapped.clear();
  }

  draw(columns: number, rows: number): string[] {
    if (columns !== this.columns) this.wrapped.clear();
    [this.columns, this.rows] = [columns, rows];
    this.moveTo(this.isFollowing ? this.lastTop() : this.top);
    const [first, part] = this.top;
    const shown = this.partsOf(first).slice(part);
    for (let line = first + 1; shown.length < rows && line < this.lines.length; line++)
      shown.push(...this.partsOf(line));
    return shown.slice(0, rows);
  }

  handle(command: PageCommand): void {
    const step = stepOf(command, this.rows);
    if (step === undefined) return;
    const end: Place = step < 0 ? [0, 0] : this.lastTop();
    const isAtEnd = this.moveTo(Number.isFinite(step) ? this.stepped(this.top, step) : end);
    this.isFollowing = this.mayFollow && isAtEnd;
  }

  /** Goes no further than the end, and says whether it is there. */
  private moveTo(place: Place): boolean {
    const last = this.lastTop();
    const isAtEnd = (place[0] - last[0] || place[1] - last[1]) >= 0;
    this.top = isAtEnd ? last : place;
    return isAtEnd;
  }

  private lastTop(): Place {
    return this.stepped([this.lines.length, 0], -this.rows);
  }

  private stepped([from, offset]: Place, by: number): Place {
    let [line, part] = [from, offset + by];
    while (part < 0 && line > 0) part += this.partsOf(--line).length;
    while (line < this.lines.length && part >= this.partsOf(line).length) part -= this.partsOf(line++).length;
    return [line, Math.max(0, part)];
  }

  private partsOf(line: number): string[] {
    const text = this.lines[line];
    if (text === undefined) return [];
    const wrap = (): string[] => wrapAnsi(this.show(text), this.columns, { hard: true, trim: false }).split('\n');
    return getOrCreate(this.wrapped, line, wrap);
  }
}

export class HelpPage implements Page {
  readonly title = 'Keys';
  readonly hints = [];
  private readonly pager = new Pager();

  /** `isInRun`: the browser belongs to `run --tui`. */
  constructor(isInRun: boolean) {
    const keys = labelled({
      '1-5, tab': 'tasks, units, running, failures, reasons',
      '↑ ↓, k j': 'a row up or down',
      'pgup pgdn': 'a page; also b and space',
      'home end': 'the first or last row; also g and G',
      'enter, →': 'open: instances, then why, then the log',
      'esc, ←': 'clear the search, or go back',
      l: 'the log of an instance',
      f: 'show one state after another',
      '/': 'show only what holds a text',
      q: isInRun ? 'leave the browser; the run goes on' : 'quit; the run is left alone',
      'ctrl-c': isInRun ? 'stop the run; finished work is kept' : 'quit; the run is left alone',
    });
    const marks = Object.entries(MARKS).map(([state, mark]) => `${mark} ${state}`);
    this.pager.setLines([...keys, '', [...marks, '! warned'].join('  '), 'A total with + grows as units are listed.']);
  }

  get position(): string {
    return this.pager.position;
  }

  update(): void {}

  draw({ columns, rows }: Canvas): string[] {
    return this.pager.draw(columns, rows);
  }

  handle(command: PageCommand): undefined {
    this.pager.handle(command);
  }
}
