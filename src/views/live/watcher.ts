import { isDeepStrictEqual } from 'node:util';
import type { Submissions } from '../../backends/batch-system.ts';
import { messageOf, UserError } from '../../common/errors.ts';
import { currentHolder, type Holder } from '../../journal/lease.ts';
import type { State } from '../../journal/state.ts';
import { Store } from '../../schedule/store.ts';
import { runStateOf, type Status } from '../status.ts';
import { type View, viewOfState } from '../view.ts';
import { isReadError, JournalTail } from './journal-tail.ts';
import { type Tally, tallyOf } from './tally.ts';
import { Throttle } from './timing.ts';

/** Slurm is asked no more often than this, and only for what the journal cannot tell. */
const ASK_MS = 30_000;
const NO_SUBMISSIONS: Submissions = { allocations: [], shepherds: [] };

/** A campaign at one moment. It holds until the watcher gives the next. */
export interface LiveView extends View {
  readonly driver: Holder | undefined;
  readonly submissions: Submissions;
  readonly state: Status['state'];
  readonly tally: Tally;
}

/** What only a batch system can tell. */
interface JobLookups {
  liveDriver(stateDir: string): Promise<Holder | undefined>;
  submissionsOf(stateDir: string, state: State, driver: undefined): Promise<Submissions>;
}

/** Follows a state through its journal and its lease, which any host that sees the folder can do. */
export class Watcher {
  /** Why the view is not up to date. */
  trouble: string | undefined;
  private readonly throttle = new Throttle(1 / 20);
  private journal: JournalTail;
  /** The journal is damaged beyond what was read, so only a repair can bring news. */
  private damage: string | undefined;
  private view: LiveView | undefined;
  private asked = { at: 0, lease: undefined as number | undefined, isAlive: false };
  private submissions = NO_SUBMISSIONS;

  constructor(
    private readonly stateDir: string,
    private readonly lookups: JobLookups,
  ) {
    this.journal = new JournalTail(stateDir);
  }

  /**
   * The same view for as long as nothing changes. After the first, a failed read only sets `trouble`. The longer
   * `digest` takes over a new view, the later comes the next.
   */
  async look(digest?: (view: LiveView) => void | Promise<void>): Promise<LiveView> {
    const before = this.view;
    try {
      this.view = await this.read();
      this.trouble = this.damage;
    } catch (error) {
      if (!this.view || !isReadError(error)) throw error;
      this.trouble = messageOf(error);
    }
    if (digest && this.view !== before) {
      const digested = this.throttle.begin();
      await digest(this.view);
      digested();
    }
    return this.view;
  }

  private async read(): Promise<LiveView> {
    const { view, stateDir, submissions } = this;
    // Asked before reading, so that a run which ends now is not taken for one that died.
    const holder = currentHolder(stateDir);
    const asks = holder?.lease !== this.asked.lease || Date.now() - this.asked.at > ASK_MS;
    if (asks)
      this.asked = {
        at: Date.now(),
        lease: holder?.lease,
        isAlive: !!holder && !!(await this.lookups.liveDriver(stateDir)),
      };
    const driver = this.asked.isAlive ? holder : undefined;
    if (view && !asks && !this.trouble && !this.throttle.isDue) return view;

    const hasChanged = this.takeIn();
    if (driver) this.submissions = NO_SUBMISSIONS;
    else if (asks) this.submissions = await this.lookups.submissionsOf(stateDir, this.journal.state, undefined);
    const isSame =
      !hasChanged && driver?.lease === view?.driver?.lease && isDeepStrictEqual(submissions, this.submissions);
    return view && isSame ? view : this.count(driver);
  }

  /** Whether the state has changed. */
  private takeIn(): boolean {
    const change = this.journal.look();
    if (change === 'same' || (change === 'grown' && this.damage)) return false;
    if (change === 'replaced') {
      const journal = new JournalTail(this.stateDir);
      this.journal.close();
      [this.journal, this.damage] = [journal, undefined];
      return true;
    }
    try {
      this.journal.advance();
    } catch (error) {
      if (!isReadError(error)) throw error;
      if (error instanceof UserError) this.damage = error.message;
    }
    return true;
  }

  private async count(driver: Holder | undefined): Promise<LiveView> {
    const counted = this.throttle.begin();
    const { journal, submissions } = this;
    const { run } = journal.state;
    // The holder of the lease may have yet to record its run, or have recorded its end.
    const isDriving = driver !== undefined && run !== undefined && !run.finished && run.at >= driver.since;
    const fresh = viewOfState(journal, isDriving);
    const counting = tallyOf(
      fresh,
      isDriving ? 'outside' : 'none',
      new Store(fresh.overview.demand).bytes,
      this.view?.tally,
    );
    counted();
    const tally = await counting;
    return { ...fresh, driver, submissions, tally, state: runStateOf(tally.total, !!run, !!driver, submissions) };
  }
}
