import { readFileSync } from 'node:fs';
import { ExitCode } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import { parseStat } from '../../common/processes.ts';

/** The signals that ask a command to stop, and its exit code then. */
export const STOPPING_SIGNALS = { SIGINT: ExitCode.interrupted, SIGTERM: ExitCode.terminated } as const;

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
