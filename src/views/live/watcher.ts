import { isDeepStrictEqual } from 'node:util';
import { liveDriver } from '../../backends/shepherds.ts';
import { messageOf, UserError } from '../../common/errors.ts';
import { currentHolder, type Holder } from '../../journal/lease.ts';
import type { State } from '../../journal/state.ts';
import type { Submissions } from '../../run/submissions.ts';
import { Store } from '../../schedule/store.ts';
import { stateOf, type Status } from '../status.ts';
import { type View, viewOfState } from '../view.ts';
import { Feed, isForeseen } from './journal-tail.ts';
import { type Tally, tallyOf } from './tally.ts';
import { Throttle } from './timing.ts';

/** Slurm is asked no more often than this, and only for what the journal cannot tell. */
const ASK_MS = 30_000;
const NO_SUBMISSIONS: Submissions = { allocations: [], shepherds: [] };

/** A campaign at one moment. It holds until the watcher gives the next. */
export interface Scene extends View {
  readonly driver: Holder | undefined;
  readonly submissions: Submissions;
  readonly state: Status['state'];
  readonly tally: Tally;
}

/** What only a batch system can tell. */
export interface JobLookups {
  liveDriver(stateDir: string): Promise<Holder | undefined>;
  submissionsOf(stateDir: string, state: State, driver: undefined): Promise<Submissions>;
}

/** Follows a state through its journal and its lease, which any host that sees the folder can do. */
export class Watcher {
  /** Why the scene is not up to date. */
  trouble: string | undefined;
  private readonly throttle = new Throttle(1 / 20);
  private feed: Feed;
  /** The journal is damaged beyond what the feed has read, so only a repair can bring news. */
  private damage: string | undefined;
  private scene: Scene | undefined;
  private asked = { at: 0, lease: undefined as number | undefined, isAlive: false };
  private submissions = NO_SUBMISSIONS;

  constructor(
    private readonly stateDir: string,
    private readonly lookups: JobLookups,
  ) {
    this.feed = new Feed(stateDir);
  }

  /**
   * The same scene for as long as nothing changes. After the first, a failed read only sets `trouble`. The longer
   * `digest` takes over a new scene, the later comes the next.
   */
  async look(digest?: (scene: Scene) => void | Promise<void>): Promise<Scene> {
    const before = this.scene;
    try {
      this.scene = await this.read();
      this.trouble = this.damage;
    } catch (error) {
      if (!this.scene || !isForeseen(error)) throw error;
      this.trouble = messageOf(error);
    }
    if (digest && this.scene !== before) {
      const digested = this.throttle.begin();
      await digest(this.scene);
      digested();
    }
    return this.scene;
  }

  private async read(): Promise<Scene> {
    const { scene, stateDir, submissions } = this;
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
    if (scene && !asks && !this.trouble && !this.throttle.isDue) return scene;

    const hasChanged = this.takeIn();
    if (driver) this.submissions = NO_SUBMISSIONS;
    else if (asks) this.submissions = await this.lookups.submissionsOf(stateDir, this.feed.state, undefined);
    const isSame =
      !hasChanged && driver?.lease === scene?.driver?.lease && isDeepStrictEqual(submissions, this.submissions);
    return scene && isSame ? scene : this.count(driver);
  }

  /** Whether the state has changed. */
  private takeIn(): boolean {
    const change = this.feed.look();
    if (change === 'same' || (change === 'grown' && this.damage)) return false;
    if (change === 'replaced') {
      const feed = new Feed(this.stateDir);
      this.feed.close();
      [this.feed, this.damage] = [feed, undefined];
      return true;
    }
    try {
      this.feed.advance();
    } catch (error) {
      if (!isForeseen(error)) throw error;
      if (error instanceof UserError) this.damage = error.message;
    }
    return true;
  }

  private async count(driver: Holder | undefined): Promise<Scene> {
    const counted = this.throttle.begin();
    const { feed, submissions } = this;
    const { run } = feed.state;
    // The holder of the lease may have yet to record its run, or have recorded its end.
    const isDriving = driver !== undefined && run !== undefined && !run.finished && run.at >= driver.since;
    const view = viewOfState(feed, isDriving);
    const counting = tallyOf(
      view,
      isDriving ? 'outside' : 'none',
      new Store(view.overview.demand).bytes,
      this.scene?.tally,
    );
    counted();
    const tally = await counting;
    return { ...view, driver, submissions, tally, state: stateOf(tally.total, !!run, !!driver, submissions) };
  }
}
