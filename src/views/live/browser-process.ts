import { type ChildProcess, fork } from 'node:child_process';
import { launcher } from '../../common/package-root.ts';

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
