import { join } from 'node:path';
import type { Entry } from 'fast-glob';
import { isAbsent } from '../common/errors.ts';
import { refresh } from '../common/file-cache.ts';
import { isWithin, statIfPresent, unreadable } from '../common/files.ts';
import type { Text } from '../recipe/types.ts';
import type { Instance } from './graph.ts';
import type { Resolver } from './resolver.ts';

/** A glob, split so that the folders which spflow chose are never taken for a pattern. */
interface Glob {
  readonly base: string;
  readonly pattern: string;
  /** The product that it looks into, by index. */
  readonly product: number | undefined;
}

export function globOf(resolver: Resolver, text: Text, instance: Instance): Glob {
  const path = resolver.ownPath(text, instance);
  const products = instance.stage.products.map((_, index) => resolver.productPath(instance, index));
  const holders = products.filter((product) => isWithin(path, product)).sort((a, b) => b.length - a.length);
  const folders = [...holders, resolver.dirOf(instance), resolver.recipe.workspaceDir];
  const base = folders.find((folder) => folder !== path && isWithin(path, folder)) ?? '/';
  const product = holders[0] === undefined ? undefined : products.indexOf(holders[0]);
  return { base, pattern: path.slice(base === '/' ? 1 : base.length + 1), product };
}

/** The paths that match, as bash would find them, less dangling links. */
export async function matchesOf({ base, pattern }: Pick<Glob, 'base' | 'pattern'>): Promise<string[]> {
  const patterns = (await import('./braces.ts')).withoutBraces(pattern);
  const isDeep = (one: string): boolean => one.split('/').includes('**');
  // Parentheses and a leading ! mean nothing to a bash glob.
  const shallow = patterns.filter((one) => !isDeep(one)).map((one) => one.replace(/[()|]|^!/g, '\\$&'));
  const entries = (await entriesOf(base, shallow, true)).filter(({ dirent }) => !dirent.isSymbolicLink());
  const matches = new Set(entries.map(({ path }) => join(base, path)));
  for (const deep of patterns.filter(isDeep)) await addDeepMatches(base, deep.split('/'), matches);
  return [...matches];
}

/** Bash's `**` stops at a link. fast-glob's would follow it into an archive, or round a loop for ever. */
async function addDeepMatches(base: string, steps: readonly string[], matches: Set<string>): Promise<void> {
  const at = steps.indexOf('**');
  const [before, after] = [steps.slice(0, at).join('/'), steps.slice(at + 1).join('/')];
  for (const top of before ? await matchesOf({ base, pattern: before }) : [base]) {
    if (!(await statIfPresent(top))?.isDirectory()) continue;
    const entries = (await entriesOf(top, ['**'], false)).filter(({ dirent }) => !after || !dirent.isFile());
    for (const place of [top, ...entries.map(({ path }) => join(top, path))]) {
      if (after) for (const match of await matchesOf({ base: place, pattern: after })) matches.add(match);
      else if (await statIfPresent(place)) matches.add(place);
    }
  }
}

async function entriesOf(cwd: string, patterns: string[], followSymbolicLinks: boolean): Promise<Entry[]> {
  const { default: glob } = await import('fast-glob');
  await refresh(cwd);
  try {
    return await glob(patterns, { cwd, followSymbolicLinks, onlyFiles: false, objectMode: true, extglob: false });
  } catch (error) {
    if (isAbsent(error)) return [];
    throw unreadable(cwd, error);
  }
}
