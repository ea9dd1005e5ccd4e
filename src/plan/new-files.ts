// A set of named files also holds each glob, and each path that was absent, with the names that it matched at launch.
// That is how a plan notices a file which a fresh run would read, and the finished work did not.
import { type Stats, statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import picomatch from 'picomatch';
import { errorCode } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';

/** Begins the label of such a member, before that of its path. */
export const PRESENCE = 'the presence of ';
/** These prove that a word is no file that the script could open. */
const NO_FILE = new Set<string | undefined>(['EACCES', 'ELOOP', 'ENAMETOOLONG']);

/** The member's value: `known`, with the names of these files added. */
export function presenceOf(paths: readonly string[], known = ''): string {
  return [...known.split('/').filter(Boolean), ...paths.map((path) => basename(path))].sort().join('/');
}

/** The files at `pattern` that the value `known` lacks. */
export async function newFiles(pattern: string, known: string): Promise<string[]> {
  const names = new Set(known.split('/'));
  const found: string[] = [];
  for (const path of await matchesOf(pattern))
    if (!names.has(basename(path)) && (await statOfWord(path))?.isFile()) found.push(path);
  return found;
}

export function isGlob(pattern: string): boolean {
  const name = basename(pattern);
  return name.length <= 200 && /[*?]|\{.*,.*\}/.test(name);
}

/** The path itself, with the files that its last part matches as a glob. */
export async function matchesOf(pattern: string): Promise<string[]> {
  const glob = basename(pattern);
  if (!isGlob(pattern)) return [pattern];
  const isMatch = picomatch(glob, { noextglob: true, nonegate: true });
  const names = (await statOfWord(dirname(pattern)))?.isDirectory() ? await readdir(dirname(pattern)) : [];
  return [pattern, ...names.filter((name) => isMatch(name)).map((name) => join(dirname(pattern), name))];
}

export function statOfWord(path: string): Promise<Stats | undefined> {
  return statIfPresent(path).catch(() => {
    try {
      return statSync(path, { throwIfNoEntry: false });
    } catch (error) {
      return NO_FILE.has(errorCode(error)) ? undefined : statIfPresent(path);
    }
  });
}
