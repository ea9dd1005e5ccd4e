import type { Key } from 'node:readline';
import { ExitCode, STOPPING_SIGNALS } from '../../common/errors.ts';
import { Browser } from './browser.ts';
import { type FromBrowser, IN_RUN_VARIABLE, type ToBrowser } from './browser-process.ts';
import { Screen } from './screen.ts';
import { stylerFor } from './style.ts';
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
