import { resolve } from 'node:path';
import type FastGlob from 'fast-glob';
import { getOrCreate } from '../common/collections.ts';
import { isAbsent, messageOf } from '../common/errors.ts';
import { hasEntry, isWithin } from '../common/files.ts';
import { type Mapping, wordsOf } from '../expression/index.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Recipe, Text } from '../recipe/types.ts';

/** One path or glob under `inputs`. A glob that matches nothing is a path that does not exist. */
export interface InputEntry {
  readonly path: string;
  /** Of a glob, sorted. */
  readonly matches?: readonly string[];
}

const GLOB = /[*?[{]/;

let fastGlob: typeof FastGlob | undefined;
/** A glob is expanded once in a run, so that identities and scripts agree on its files. */
const expansions = new Map<Recipe, Map<string, InputEntry>>();

/** Expressions cannot wait, so the library is loaded beforehand, and only for a recipe that may need it. */
export async function prepareGlobs({ tasks }: Recipe): Promise<void> {
  if (tasks.some(({ inputs }) => inputs.some(({ source }) => GLOB.test(source))))
    fastGlob ??= (await import('fast-glob')).default;
}

/** An expression may give a list. An empty cell names no input. */
export function inputEntriesOf(recipe: Recipe, text: Text, scope: Mapping): InputEntry[] {
  return wordsOf(text.evaluate(scope))
    .filter((written) => written.trim() !== '')
    .map((written) => {
      const path = resolve(recipe.workspaceDir, written);
      if (!GLOB.test(written)) return { path };
      const known = getOrCreate(expansions, recipe, () => new Map<string, InputEntry>());
      return getOrCreate(known, path, () => expand(path, recipe.workspaceDir, text));
    });
}

export function pathsIn(entries: readonly InputEntry[]): string[] {
  return entries.flatMap(({ path, matches }) => matches ?? path);
}

/** A file that has just this name is no glob. */
function expand(path: string, workspaceDir: string, { at }: Text): InputEntry {
  const cwd = isWithin(path, workspaceDir) ? workspaceDir : '/';
  // Parentheses and a leading ! mean nothing to a bash glob.
  const pattern = path.slice(cwd === '/' ? 1 : cwd.length + 1).replace(/[()|]|^!/g, '\\$&');
  if (!fastGlob || hasEntry(path) || !GLOB.test(pattern)) return { path };
  try {
    const options = { cwd, onlyFiles: false, extglob: false, followSymbolicLinks: !pattern.includes('**') };
    const matches = fastGlob.sync(pattern, options).map((match) => resolve(cwd, match));
    return matches.length > 0 ? { path, matches: matches.sort() } : { path };
  } catch (error) {
    return isAbsent(error) ? { path } : fail(`The files of ${path} cannot be listed: ${messageOf(error)}`, at);
  }
}
