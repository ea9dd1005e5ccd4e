import { emitKeypressEvents, type Key } from 'node:readline';
import escapes from 'ansi-escapes';
import truncate from 'cli-truncate';
import { type Size, sizeOf } from './style.ts';

/** With wrapping off, a character that the terminal takes for wider than we do cannot push the rows below it. */
const [NO_WRAP, WRAP] = ['\x1b[?7l', '\x1b[?7h'];
export const LEAVE_SCREEN = WRAP + escapes.cursorShow + escapes.exitAlternativeScreen;

/** The whole terminal, for as long as it is entered. */
export class Screen {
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

  get size(): Size {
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
