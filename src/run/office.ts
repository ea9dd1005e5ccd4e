import type { Journal } from '../journal/journal.ts';
import type { Layout } from '../plan/layout.ts';
import { Clerk } from './attempt/clerk.ts';
import { Judge } from './attempt/judge.ts';
import { InputWatch } from './reading/watch.ts';
import { Sweeper } from './sweeper.ts';

/** What every command that writes a campaign's state works with. */
export interface Office {
  readonly layout: Layout;
  readonly journal: Journal;
  readonly judge: Judge;
  readonly inputs: InputWatch;
  readonly clerk: Clerk;
  readonly sweeper: Sweeper;
  notice(message: string): void;
}

export function openOffice(layout: Layout, journal: Journal, notice: (message: string) => void): Office {
  const inputs = new InputWatch(layout, notice);
  const judge = new Judge(layout, inputs);
  const sweeper = new Sweeper(layout, journal, notice);
  return { layout, journal, judge, inputs, sweeper, clerk: new Clerk(layout, journal, judge, sweeper), notice };
}
