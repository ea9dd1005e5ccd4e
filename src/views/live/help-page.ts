import { labelled } from '../../common/wording.ts';
import type { Canvas, Command, Page } from './page.ts';
import { Pager } from './pager.ts';
import { MARKS } from './panel.ts';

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

  obey(command: Command): undefined {
    this.pager.obey(command);
  }
}
