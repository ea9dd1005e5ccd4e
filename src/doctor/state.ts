import { liveDriver } from '../backends/shepherds.ts';
import { type Observation, ok, problem, unknown, warning } from '../common/observations.ts';
import { quote } from '../common/shell.ts';
import { counted, someOf } from '../common/words.ts';
import { DamagedJournal, History } from '../journal/history.ts';
import { submissionsOf } from '../run/submissions.ts';
import type { Check } from './types.ts';

export const checkState: Check = async function* ({ stateDir }) {
  if (!stateDir) return;
  const command = (name: string): string => `spflow ${name} --state-dir ${quote(stateDir)}`;
  const driver = await liveDriver(stateDir);
  let history: History;
  try {
    history = new History(stateDir);
  } catch (error) {
    if (!(error instanceof DamagedJournal)) throw error;
    yield problem(error.message.replace(/\n.*/s, ''), command('repair'));
    return;
  }
  const { open, trash } = history.state;
  const { allocations, shepherds } = await submissionsOf(stateDir, history.state, driver);
  const named = (state: string): string[] =>
    [...allocations, ...shepherds].filter((one) => one.state === state).map(({ job }) => job ?? 'one with no id');
  // Between two shepherds, jobs and attempts wait to be adopted.
  const isLookedAfter = driver !== undefined || shepherds.length > 0;
  const [orphans, doubts] = [named('orphaned'), named('unknown')];
  const leftovers: (Observation | false)[] = [
    doubts.length > 0 &&
      unknown(`The fate of these jobs is unknown: ${someOf(doubts)}.`, `Once Slurm answers: ${command('status')}`),
    !isLookedAfter &&
      orphans.length > 0 &&
      problem(`A dead driver's jobs may still be running: ${someOf(orphans)}.`, `Run again, or: ${command('cancel')}`),
    !isLookedAfter &&
      open.size > 0 &&
      warning(
        `A dead driver left ${counted(open.size, 'attempt')} without a verdict: ${someOf([...open.keys()])}.`,
        'The next run judges them, and puts back final products that were set aside.',
      ),
    !isLookedAfter &&
      trash.size > 0 &&
      warning(`Waiting to be deleted: ${someOf([...trash], 3)}.`, 'The next run deletes them.'),
  ];
  const found = leftovers.flatMap((one) => one || []);
  if (driver) yield ok(`The driver is at work: pid ${driver.pid} on ${driver.host}.`);
  yield* found.length > 0
    ? found
    : [ok(history.exists ? 'The journal is whole, and nothing is left over.' : 'Nothing has been run yet.')];
};
