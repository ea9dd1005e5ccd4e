import type { ProbeCheck } from '../recipe/types.ts';
import {
  chunksOf,
  everyMatch,
  excerpt,
  type LineSplitter,
  type LogRange,
  logSplitter,
  MAX_LINE_LENGTH,
  matchesIn,
} from './log-lines.ts';
import type { Check, CheckResult } from './watch.ts';

type LogWatch = Extract<ProbeCheck, { type: 'log_watch' }>;

/** Passes once the logs together hold enough matches. Each byte is read once. */
export class LogCheck implements Check {
  readonly label: string;
  private tallies = new Map<string, Tally>();

  constructor(
    private readonly watch: LogWatch,
    private readonly logs: () => readonly LogRange[],
  ) {
    this.label = `log_watch /${watch.pattern.source}/${watch.logger ? ` in the log of ${watch.logger}` : ''}`;
  }

  async run(signal: AbortSignal, exited: boolean): Promise<CheckResult> {
    const { matchCount, logger } = this.watch;
    this.followCurrentLogs();
    let found = 0;
    for (const tally of this.tallies.values()) {
      await tally.readOn(matchCount - found, signal);
      if (exited && logger === undefined) tally.finish();
      found += tally.count;
      if (found >= matchCount) return { passed: true, detail: `matched "${tally.lastMatch}"` };
    }
    return { passed: false, detail: `${found} of ${matchCount} matches` };
  }

  /** A new attempt of the watched task begins at another byte, and so is counted afresh. */
  private followCurrentLogs(): void {
    const known = this.tallies;
    this.tallies = new Map();
    for (const log of this.logs()) {
      const key = `${log.from} ${log.path}`;
      this.tallies.set(key, known.get(key) ?? new Tally(log, everyMatch(this.watch.pattern)));
    }
  }
}

class Tally {
  count = 0;
  lastMatch = '';
  private position: number;
  private readonly splitter: LineSplitter;
  /** The unmatched end of the last line, if that was long enough to be a piece of a longer one. */
  private carried = '';

  constructor(
    private readonly log: LogRange,
    private readonly pattern: RegExp,
  ) {
    this.position = log.from;
    this.splitter = logSplitter(log.prefixed, (line) => this.take(line));
  }

  async readOn(enough: number, signal: AbortSignal): Promise<void> {
    if (this.count >= enough) return;
    for await (const chunk of chunksOf(this.log.path, (size) => [this.position, size])) {
      signal.throwIfAborted();
      this.position += chunk.length;
      this.splitter.push(chunk);
      if (this.count >= enough) return;
    }
  }

  finish(): void {
    this.splitter.end();
  }

  private take(piece: string): void {
    const line = this.carried + piece;
    const matches = matchesIn(line, this.pattern, this.log);
    const last = matches.at(-1);
    this.count += matches.length;
    if (last) this.lastMatch = excerpt(last.input.slice(Math.max(0, last.index - 150)));
    this.carried = '';
    if (piece.length > MAX_LINE_LENGTH / 2) {
      const unmatched = last ? last.input.slice(last.index + last[0].length) : line;
      // A literal is never longer than the source of its pattern.
      this.carried = unmatched.slice(-this.pattern.source.length);
    }
  }
}
