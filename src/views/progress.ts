import { messageOf } from '../common/errors.ts';
import { formatDuration } from '../common/quantities.ts';
import { oneLine, printable } from '../common/wording.ts';
import { shortened } from '../common/words.ts';
import type { History } from '../journal/history.ts';
import { instanceName } from '../journal/records.ts';
import type { Demand } from '../plan/demand.ts';
import { Overview } from '../plan/overview.ts';
import type { RunEvent } from '../run/hooks.ts';
import { summariseFailure } from './failures.ts';
import { plainLine } from './live/figures.ts';
import type { InlineView } from './live/inline.ts';
import { isReadError } from './live/journal-tail.ts';
import { type Tally, tallyOf, waitsOf } from './live/tally.ts';
import { BrowserProcess, canBrowse, isInBackground, isTerminal, TerminalWriter } from './live/terminal.ts';
import { LineTimer, Throttle } from './live/timing.ts';

interface ProgressOptions {
  readonly prefixesLogs: boolean;
  /** Each start and end, as opposed to a summary now and then. */
  readonly listsEvents: boolean;
  readonly echoesOutput: boolean;
  /** Only failures and notices. */
  readonly quiet: boolean;
  /** The browser, where there is a terminal for it. */
  readonly tui?: { readonly refresh?: number };
}

interface Progressing {
  readonly history: History;
  readonly demand: Demand;
  readonly store: { readonly bytes: number };
}

const MOST_ECHOED_A_SECOND = 500;
const MOST_FAILURES_LISTED = 50;
const MOST_HELD = 200;
const SKIPPED = '... (lines are left out here, as the terminal took none for a while)';

/** Shows a run as it goes: bars or the browser on a terminal, and otherwise a few plain lines a minute. */
export class ProgressDisplay {
  private readonly lineTimer = new LineTimer();
  private readonly throttle = new Throttle(1 / 50);
  private readonly writer = new TerminalWriter();
  private inline: InlineView | undefined;
  /** While it has the terminal, what is to be said is held back. */
  private browsing: { readonly browser: BrowserProcess; readonly held: string[] } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private tally: Tally | undefined;
  private hasNews = false;
  private hasWarned = false;
  private isSkipping = false;
  private failures = 0;
  /** Failures whose logs are being read, in their order. */
  private telling = Promise.resolve();
  private echoed = { second: 0, lines: 0 };

  constructor(private readonly options: ProgressOptions) {}

  async start(run: Progressing): Promise<void> {
    const { listsEvents, echoesOutput, quiet, tui } = this.options;
    // Output that reaches the terminal through a pipe, as with tee, would land among the bars.
    if (isTerminal(process.stderr) && !quiet && (!echoesOutput || process.stdout.isTTY))
      this.inline = new (await import('./live/inline.ts')).InlineView(this.writer);
    if (tui && canBrowse(process.stderr) && !isInBackground()) this.browse(run.history.stateDir, tui.refresh);
    if (this.inline || !(quiet || listsEvents))
      this.timer = setInterval(() => this.tick(run).catch(this.warnOnce), this.inline ? 200 : 1000).unref();
  }

  show(event: RunEvent): void {
    const { listsEvents, echoesOutput } = this.options;
    this.hasNews ||= event.type !== 'output' && event.type !== 'trace';
    if (event.type === 'notice') {
      this.browsing?.browser.tell({ notice: event.message });
      this.say(event.message);
    } else if (event.type === 'output' && echoesOutput) this.echo(event.name, event.lines);
    else if (event.type === 'ended') this.ended(event);
    else if (listsEvents && (event.type === 'started' || event.type === 'ready'))
      this.say(`${event.type.padEnd(7)}  ${instanceName(event.start)}`);
  }

  /** Resolves once the terminal is free. */
  async close(): Promise<void> {
    clearInterval(this.timer);
    this.timer = undefined;
    await this.telling;
    this.browsing?.browser.close();
    await this.browsing?.browser.closed;
    this.inline?.clear();
    await this.writer.drain();
  }

  private browse(stateDir: string, refresh: number | undefined): void {
    const browser = new BrowserProcess(stateDir, refresh);
    const held: string[] = [];
    this.browsing = { browser, held };
    void browser.closed.then((signal) => {
      this.browsing = undefined;
      this.write(process.stderr, held);
      // To the whole job, as the terminal would have sent it.
      if (signal) process.kill(0, signal);
      else if (this.timer && browser.wasLeft)
        this.say('The run goes on; Ctrl-C stops it. To browse it again: spflow status --watch');
    });
  }

  private ended({ name, record, start }: RunEvent & { type: 'ended' }): void {
    const { listsEvents, prefixesLogs } = this.options;
    const { failure, seconds = 0 } = record ?? {};
    if (!record || failure?.cause === 'interrupted') {
      if (listsEvents) this.say(`stopped  ${name}`);
    } else if (!failure) {
      if (listsEvents) this.say(record.skipped ? `skipped  ${name}` : `done     ${name} in ${formatDuration(seconds)}`);
    } else {
      const attempt = start && !(start.lastTry && start.attempt === 1) ? ` (attempt ${start.attempt})` : '';
      const isPaused = failure.cause === 'continued';
      const again = start?.fitted && !isPaused ? ' with a fitted request, so it runs again with its own' : attempt;
      const tell = (what: string): void => this.say(`${isPaused ? 'paused' : 'failed'}   ${name}${again}: ${what}`);
      if (listsEvents) tell(shortened(oneLine(failure.message), 300));
      // The bars list the failures that stand, and not those that a retry may mend.
      else if (!(this.inline && start?.lastTry) && ++this.failures <= MOST_FAILURES_LISTED)
        this.telling = this.telling.then(() => summariseFailure(record, start, prefixesLogs)).then(tell);
    }
  }

  private echo(name: string, lines: readonly string[]): void {
    const second = Math.floor(Date.now() / 1000);
    if (this.echoed.second !== second) this.echoed = { second, lines: 0 };
    const room = MOST_ECHOED_A_SECOND - this.echoed.lines;
    if (room <= 0 || (this.browsing && process.stdout.isTTY)) return;
    this.echoed.lines += lines.length;
    const shown = lines.slice(0, room).map((line) => printable(shortened(line, 2000)));
    if (lines.length >= room) shown.push('... (the rest is only in its log)');
    this.write(
      process.stdout,
      shown.map((line) => `[${name}] ${line}`),
    );
  }

  private say(line: string): void {
    if (this.browsing) {
      const { held } = this.browsing;
      if (held.push(line) > MOST_HELD) held.shift();
    } else {
      this.write(process.stderr, [line]);
    }
  }

  private write(stream: typeof process.stdout | typeof process.stderr, lines: readonly string[]): void {
    const { writer, isSkipping } = this;
    this.isSkipping = writer.isFull;
    if (isSkipping && writer.isFull) return;
    this.inline?.clear();
    writer.write(stream, (writer.isFull ? [SKIPPED] : lines).map((line) => `${line}\n`).join(''));
  }

  /** No fault of the view may end the run. Reading a record may flush the journal; if that fails, the driver meets it too. */
  private readonly warnOnce = (error: unknown): void => {
    if (isReadError(error) || this.hasWarned) return;
    this.hasWarned = true;
    this.say(`warning: the progress cannot be shown: ${messageOf(error)}`);
  };

  private async tick(run: Progressing): Promise<void> {
    const { inline, lineTimer } = this;
    if (this.browsing || !(inline || lineTimer.mayBeDue(Date.now()))) return;
    // No event tells of a batch job that leaves the queue.
    const isStale = this.hasNews || this.tally?.waits.join() !== waitsOf(run.history.state).join();
    if (isStale && this.throttle.isDue) this.tally = await this.count(run);
    if (this.timer) this.draw(run);
  }

  private count({ history, demand, store }: Progressing): Promise<Tally> {
    const counted = this.throttle.begin();
    this.hasNews = false;
    const counting = tallyOf({ history, overview: new Overview(demand, true) }, 'inside', store.bytes, this.tally);
    counted();
    return counting;
  }

  private draw({ store }: Progressing): void {
    const { inline, lineTimer } = this;
    const tally = this.tally && { ...this.tally, temporaryBytes: store.bytes };
    const now = Date.now();
    if (!tally) return;
    if (inline) inline.paint(this.options.listsEvents ? { ...tally, failures: [] } : tally, now);
    else if (lineTimer.mayBeDue(now) && lineTimer.takes(tally, now))
      this.say(printable(plainLine(tally, now, lineTimer.takesFailure(tally) && this.failures > MOST_FAILURES_LISTED)));
  }
}
