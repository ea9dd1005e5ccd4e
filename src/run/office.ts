import type { Journal } from '../journal/journal.ts';
import type { Layout } from '../plan/layout.ts';
import type { Mover } from '../products/moving.ts';
import { Trash } from '../products/reclaiming.ts';
import { Judge } from './attempt/judge.ts';
import { VerdictRecorder } from './attempt/verdict-recorder.ts';
import { InputWatch } from './reading/watch.ts';

/** What every command that writes a campaign's state works with. */
export interface Office extends Mover {
  readonly layout: Layout;
  readonly judge: Judge;
  readonly inputs: InputWatch;
  readonly verdicts: VerdictRecorder;
  readonly trash: Trash;
}

export function openOffice(layout: Layout, journal: Journal, notice: (message: string) => void): Office {
  const inputs = new InputWatch(layout, notice);
  const judge = new Judge(layout, inputs);
  const mover = { journal, ownership: layout.ownership, notice };
  const trash = new Trash(mover);
  return { ...mover, layout, judge, inputs, trash, verdicts: new VerdictRecorder(layout, mover, judge, trash) };
}
