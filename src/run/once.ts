import { join } from 'node:path';
import { hasEntry, writeWhole } from '../common/files.ts';
import type { RunOptions } from './options.ts';

/**
 * Of the runs that share the token of `--once`, only the first to start takes `--force` and `--assume-dead`. Call `started`
 * once its plan is safe in the journal: a crash before that repeats them, when no work has been done on their strength.
 */
export function onlyOnce(options: RunOptions, stateDir: string): { options: RunOptions; started(): Promise<void> } {
  const mark = options.once && join(stateDir, 'once', encodeURIComponent(options.once));
  const isSpent = mark && hasEntry(mark);
  return {
    options: isSpent ? { ...options, force: undefined, assumeDead: undefined } : options,
    async started() {
      if (mark && !isSpent) writeWhole(mark, '', { flush: true });
    },
  };
}
