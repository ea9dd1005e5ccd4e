import type { Tally } from './tally.ts';

const USUAL_MS = 20_000;
const SLOWEST_MS = 600_000;

/** When a plain line is due: soon at first, then three a minute, and ever more seldom while nothing changes. */
export class LineTimer {
  private lastAt = Date.now();
  private gapMs = 3000;
  private quietMs = 3 * USUAL_MS;
  private said = '';
  private latestFailure: string | undefined;

  /** Until it is, there is no need to count. */
  mayBeDue(now: number): boolean {
    return now - this.lastAt >= this.gapMs;
  }

  /** Whether to print this tally, which is then taken as printed. */
  takes({ counts, waits, temporaryBytes }: Tally, now: number): boolean {
    const news = JSON.stringify([counts, waits, temporaryBytes]);
    const isNews = news !== this.said;
    if (!isNews && now - this.lastAt < this.quietMs) return false;
    this.quietMs = isNews ? 3 * USUAL_MS : Math.min(2 * this.quietMs, SLOWEST_MS);
    this.gapMs = Math.min(2 * this.gapMs, USUAL_MS);
    this.lastAt = now;
    this.said = news;
    return true;
  }

  /** Whether its latest failure has yet to be told. */
  takesFailure({ failures: [latest] }: Tally): boolean {
    const isNew = latest?.instance !== this.latestFailure;
    this.latestFailure = latest?.instance;
    return isNew;
  }
}

/** Lets a loop sleep between its turns. A wake during a turn cuts the next sleep short. */
export class Sleeper {
  private isWoken = false;
  private resolve = (): void => {};

  readonly wake = (): void => {
    this.isWoken = true;
    this.resolve();
  };

  async sleep(milliseconds: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    if (!this.isWoken) {
      await new Promise<void>((resolve) => {
        this.resolve = resolve;
        timer = setTimeout(resolve, Math.max(0, milliseconds) + 1);
      });
    }
    clearTimeout(timer);
    this.isWoken = false;
  }
}

/** Keeps work that is done again and again to a share of the time, however large the campaign. */
export class Throttle {
  private dueAt = 0;

  constructor(private readonly share: number) {}

  get isDue(): boolean {
    return performance.now() >= this.dueAt;
  }

  /** Call it when the work begins, and what it gives when the work is over. */
  begin(): () => void {
    const began = performance.now();
    return () => {
      this.dueAt = Math.max(this.dueAt, began) + (performance.now() - began) / this.share;
    };
  }
}
