import { emitKeypressEvents, type Key } from 'node:readline';
import escapes from 'ansi-escapes';
import truncate from 'cli-truncate';
import { ExitCode, STOPPING_SIGNALS } from '../../common/errors.ts';
import { Browser } from './browser.ts';
import { type ScreenSize, sizeOf, stylerFor } from './style.ts';
import { type FromBrowser, IN_RUN_VARIABLE, type ToBrowser } from './terminal.ts';
import { Sleeper } from './timing.ts';
import type { LiveView, Watcher } from './watcher.ts';

const NOTICE_MS = 15_000;
/** Counting a large campaign holds up keys, so it waits for a pause between them. */
const KEY_PAUSE_MS = 300;
const ENDINGS = { ...STOPPING_SIGNALS, SIGQUIT: ExitCode.interrupted, SIGHUP: ExitCode.terminated } as const;

/** Shows the browser until it is left. The terminal is restored on every way out. */
export async function browse(watcher: Watcher): Promise<ExitCode> {
  return new BrowserLoop().run(watcher, await watcher.look());
}

/** Brings keys, signals and the passing of time to the browser, one thing at a time. */
class BrowserLoop {
  private readonly isInRun = process.env[IN_RUN_VARIABLE] !== undefined && process.send !== undefined;
  private readonly browser = new Browser(this.isInRun);
  private readonly style = stylerFor(process.stdout);
  private readonly sleeper = new Sleeper();
  private readonly keys: Key[] = [];
  private readonly screen = new Screen((key) => this.change(() => this.keys.push(key)), this.sleeper.wake);
  private pollMs = 500;
  private notice: { text: string; until: number } | undefined;
  private exitCode: ExitCode | undefined;

  async run(watcher: Watcher, first: LiveView): Promise<ExitCode> {
    const { browser, screen, style } = this;
    let view = first;
    let lookAt = 0;
    this.listen();
    screen.enter();
    try {
      while (this.exitCode === undefined) {
        const key = this.keys.shift();
        if (key) {
          this.press(key);
          lookAt = Math.max(lookAt, Date.now() + KEY_PAUSE_MS);
        } else if (Date.now() >= lookAt) {
          view = await watcher.look((fresh) => browser.page.update(fresh));
          lookAt = Date.now() + this.pollMs;
        }
        await browser.page.update(view);
        const now = Date.now();
        const alert = watcher.trouble ?? (this.notice && now < this.notice.until ? this.notice.text : undefined);
        screen.paint(browser.draw(view, { ...screen.size, style, now }, alert));
        if (this.keys.length === 0) await this.sleeper.sleep(lookAt - Date.now());
      }
      return this.exitCode;
    } finally {
      screen.leave();
      if (this.isInRun && process.connected) process.disconnect();
    }
  }

  private listen(): void {
    for (const [signal, exitCode] of Object.entries(ENDINGS)) process.on(signal, () => this.end(exitCode));
    process.stdin.on('end', () => this.end(ExitCode.terminated));
    process.once('SIGTSTP', () => this.suspend());
    process.on('SIGCONT', () => this.change(() => this.screen.forget()));
    if (!this.isInRun) return;
    if (!process.connected) this.end(ExitCode.done);
    process.on('disconnect', () => this.end(ExitCode.done));
    process.on('message', (message: ToBrowser) => {
      if ('refresh' in message) this.pollMs = 1000 / message.refresh;
      else this.change(() => (this.notice = { text: message.notice, until: Date.now() + NOTICE_MS }));
    });
  }

  /** In raw mode the terminal sends no signals, so their keys are met here. */
  private press(key: Key): void {
    const control = key.ctrl ? key.name : undefined;
    if (control === 'l') this.screen.forget();
    else if (control === 'z') this.suspend();
    else if (control === 'c') this.end(ExitCode.interrupted, 'SIGINT');
    else if (!this.browser.press(key)) this.end(ExitCode.done);
  }

  private suspend(): void {
    // A run may be resumed in the background, where a browser would stop it again.
    if (this.isInRun) {
      this.end(ExitCode.done, 'SIGTSTP');
      return;
    }
    this.screen.leave();
    process.removeAllListeners('SIGTSTP');
    process.kill(0, 'SIGTSTP');
    process.once('SIGTSTP', () => this.suspend());
    this.screen.enter();
    this.sleeper.wake();
  }

  private end(exitCode: ExitCode, signal?: FromBrowser): void {
    if (this.isInRun && signal && process.connected) process.send?.(signal);
    this.change(() => (this.exitCode ??= exitCode));
  }

  private change(apply: () => void): void {
    apply();
    this.sleeper.wake();
  }
}

/** With wrapping off, a character that the terminal takes for wider than we do cannot push the rows below it. */
const [NO_WRAP, WRAP] = ['\x1b[?7l', '\x1b[?7h'];
export const LEAVE_SCREEN = WRAP + escapes.cursorShow + escapes.exitAlternativeScreen;

/** The whole terminal, for as long as it is entered. */
class Screen {
  private shown: readonly string[] = [];
  private isEntered = false;

  constructor(onKey: (key: Key) => void, onResize: () => void) {
    // A lone Esc is told from the start of a sequence by a pause, which readline takes from this object.
    emitKeypressEvents(process.stdin, { escapeCodeTimeout: 50 } as never);
    process.stdin.on('keypress', (_, key: Key) => onKey(key)).on('error', () => {});
    process.stdout.on('resize', () => {
      this.forget();
      onResize();
    });
    process.on('exit', () => this.leave());
  }

  get size(): ScreenSize {
    return sizeOf(process.stdout);
  }

  enter(): void {
    process.stdin.setRawMode(true).resume();
    process.stdout.write(escapes.enterAlternativeScreen + escapes.cursorHide + NO_WRAP);
    this.isEntered = true;
    this.forget();
  }

  leave(): void {
    if (!this.isEntered) return;
    this.isEntered = false;
    process.stdout.write(LEAVE_SCREEN);
    process.stdin.setRawMode(false).pause();
  }

  /** The next painting is of every row. */
  forget(): void {
    this.shown = [];
  }

  /** Writes only the rows that have changed, which suits a slow connection. */
  paint(lines: readonly string[]): void {
    if (!this.isEntered) return;
    const { columns, rows } = this.size;
    const changes = lines
      .slice(0, rows)
      .map((line, row) =>
        line === this.shown[row] ? '' : escapes.cursorTo(0, row) + escapes.eraseLine + truncate(line, columns),
      );
    this.shown = lines;
    if (changes.some(Boolean)) process.stdout.write(changes.join(''));
  }
}
