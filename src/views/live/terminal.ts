import { type ChildProcess, fork } from 'node:child_process';
import { readFileSync, writeFile } from 'node:fs';
import { ifPresent } from '../../common/files.ts';
import { launcher } from '../../common/package-root.ts';
import { parseStat } from '../../common/processes.ts';

/** Whether lines on it can be drawn anew. */
export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== 'dumb';
}

/** Whether there is a screen for the browser, and a keyboard. */
export function canBrowse(stream: NodeJS.WriteStream): boolean {
  return isTerminal(stream) && process.stdin.isTTY === true;
}

/** Whether the shell has the terminal, as after `&` or `bg`. Only Linux tells. */
export function isInBackground(): boolean {
  const stat = ifPresent('/proc/self/stat', () => readFileSync('/proc/self/stat', 'latin1')) ?? '';
  const { group, foreground } = parseStat(stat);
  return foreground !== '-1' && foreground !== group;
}

const MOST_WAITING = 1 << 20;

type Stream = typeof process.stdout | typeof process.stderr;

/**
 * What a run writes while it drives. Node waits for a terminal, so Ctrl-S or a stalled ssh would hold up the driver
 * until its runners gave it up for dead. Here another thread does the waiting.
 */
export class TerminalWriter {
  private readonly waiting: { readonly fd: number; text: string }[] = [];
  private length = 0;
  private writing: Promise<void> | undefined;

  get isBusy(): boolean {
    return this.writing !== undefined;
  }

  /** The terminal has taken nothing for so long that no more should be kept for it. */
  get isFull(): boolean {
    return this.length > MOST_WAITING;
  }

  write(stream: Stream, text: string): void {
    if (!text) return;
    if (!stream.isTTY) return void stream.write(text);
    const last = this.waiting.at(-1);
    if (last?.fd === stream.fd) last.text += text;
    else this.waiting.push({ fd: stream.fd, text });
    this.length += text.length;
    this.writing ??= this.writeAll();
  }

  async drain(): Promise<void> {
    await this.writing;
  }

  private async writeAll(): Promise<void> {
    for (let next = this.waiting.shift(); next; next = this.waiting.shift()) {
      const { fd, text } = next;
      // A terminal that has gone is no reason to stop.
      await new Promise((resolve) => writeFile(fd, text, resolve));
      this.length -= text.length;
    }
    this.writing = undefined;
  }
}

/** What a run tells its browser. */
export type ToBrowser = { readonly notice: string } | { readonly refresh: number };
/** The signal that the key which closed the browser stands for. */
export type FromBrowser = 'SIGINT' | 'SIGTSTP';

/** Tells `status --watch` that it shows the run which started it. */
export const IN_RUN_VARIABLE = 'SPFLOW_BROWSES_PARENT';

/**
 * The browser of `run --tui`. It is `status --watch` in a process of its own, so it can neither slow nor end the driver,
 * and it restores the terminal even if the driver is killed outright.
 */
export class BrowserProcess {
  /** Resolves once the terminal is free again. */
  readonly closed: Promise<FromBrowser | undefined>;
  private readonly child: ChildProcess;

  constructor(stateDir: string, refresh: number | undefined) {
    this.child = fork(launcher(), ['status', '--watch', `--state-dir=${stateDir}`], {
      env: { ...process.env, [IN_RUN_VARIABLE]: '1' },
      // The run's stdout may be a pipe that waits for JSON.
      stdio: [0, 2, 2, 'ipc'],
    });
    this.closed = new Promise((resolve) => {
      let signal: FromBrowser | undefined;
      this.child.on('message', (sent: FromBrowser) => (signal = sent));
      this.child.on('close', () => resolve(signal)).on('error', () => resolve(undefined));
    });
    if (refresh) this.tell({ refresh });
  }

  /** The user closed it, as opposed to a signal or a fault. */
  get wasLeft(): boolean {
    return this.child.exitCode === 0;
  }

  tell(message: ToBrowser): void {
    if (this.child.connected) this.child.send(message, () => {});
  }

  close(): void {
    this.child.kill('SIGTERM');
    this.child.kill('SIGCONT');
  }
}
