import type { SharedFiles } from './types.ts';

const NONE: SharedFiles = { reads: [], stale: [], writes: [] };

/** The variables that shared-files.sh reads. */
export function sharedFileSettings(files: SharedFiles | undefined, word: (text: string) => string): string {
  return Object.entries(files ?? NONE)
    .map(([name, paths]) => `_sp_${name}=(${paths.map(word).join(' ')})`)
    .join(' ');
}
