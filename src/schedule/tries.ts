import { getOrCreate } from '../common/collections.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Attempt, Needs, Outcome } from './types.ts';

/** How often an instance may be lost, or find its inputs gone, before that counts as its own failure. */
export const MOST_FREE_RETRIES = 8;
const POSTPONED_SECONDS = 2;

interface Tally {
  started: number;
  retries: number;
  freeRetries: number;
  memoryGrowth: number;
  timeGrowth: number;
  /** How an attempt with a fitted request failed. The next ones get what the recipe asks for. */
  unfittedBy?: Outcome;
}

const FRESH: Readonly<Tally> = { started: 0, retries: 0, freeRetries: 0, memoryGrowth: 1, timeGrowth: 1 };

export function mayBeTheFits(outcome: Outcome): boolean {
  return ['exit', 'incomplete', 'timeout', 'memory', 'probe', 'launch', 'lost'].includes(outcome);
}

/** What each instance's attempts have cost so far in this run, and what that means for the next. */
export class Tries {
  private readonly tallies = new Map<string, Tally>();

  of(unitTask: UnitTask, replica: number): Readonly<Tally> {
    return (this.tallies.size > 0 && this.tallies.get(`${unitTask}/${replica}`)) || FRESH;
  }

  succeeded({ unitTask, replica }: Attempt): void {
    if (this.tallies.size > 0) this.tallies.delete(`${unitTask}/${replica}`);
  }

  /** The seconds to wait before the next attempt, or nothing if there is to be none. */
  afterFailure(attempt: Attempt, outcome: Outcome, { retries }: Needs): number | undefined {
    const tally = getOrCreate(this.tallies, `${attempt.unitTask}/${attempt.replica}`, () => ({ ...FRESH }));
    if (outcome === 'postponed') return POSTPONED_SECONDS;
    // Too little memory can look like any failure. The attempt is not even counted, since scripts can read its number.
    if (attempt.fittedFrom && mayBeTheFits(outcome) && !tally.unfittedBy) {
      tally.unfittedBy = outcome;
      return 0;
    }
    if (outcome === 'continued') {
      tally.started++;
      tally.freeRetries = 0;
      return 0;
    }
    if (outcome !== 'unread') tally.started++;
    if (outcome === 'lost' || outcome === 'unread' || outcome === 'edited')
      return tally.freeRetries++ < MOST_FREE_RETRIES ? 0 : undefined;
    if (outcome === 'probe' || outcome === 'launch' || outcome === 'upload' || tally.retries >= retries.count)
      return undefined;
    tally.retries++;
    if (outcome === 'memory') tally.memoryGrowth = tally.retries + 1;
    if (outcome === 'timeout') tally.timeGrowth = tally.retries + 1;
    return retries.interval * retries.backoff ** (tally.retries - 1);
  }
}
