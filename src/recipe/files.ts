import { readdirSync, readFileSync, realpathSync, type Stats, statSync } from 'node:fs';
import { basename, delimiter, dirname, join, relative, resolve } from 'node:path';
import { isAbsent, messageOf, UserError } from '../common/errors.ts';
import { refreshSync } from '../common/file-cache.ts';
import { didYouMean } from '../common/nearest.ts';
import { packageRoot } from '../common/package-root.ts';
import { formatSize } from '../common/quantities.ts';
import { orNothing } from '../common/system-errors.ts';
import { decodeText } from '../common/text-file.ts';
import { fail, type Problems } from './diagnostics.ts';
import { childOf, type MapNode, withChild } from './tree.ts';
import type { Position, RecipeRequest } from './types.ts';
import { parseYaml } from './yaml-file.ts';

const MAX_FILE_SIZE = 4 * 1024 * 1024;
const MAX_INCLUDE_DEPTH = 100;

interface RecipeSource {
  readonly path: string;
  /** Without its `include`. */
  readonly tree: MapNode;
}

/** The folders in which a recipe is sought, in order. */
export function searchPathFrom(cwd: string): string[] {
  return [
    cwd,
    ...(process.env.SPFLOW_PATH ?? '').split(delimiter).map((folder) => resolve(cwd, folder)),
    join(packageRoot, 'recipes'),
    join(packageRoot, 'fragments'),
  ];
}

/** The requested files and those they include, each once, in the order in which they merge. */
export function readFiles({ cwd, files }: RecipeRequest, problems: Problems): RecipeSource[] {
  const searchPath = searchPathFrom(cwd);
  const sources: RecipeSource[] = [];
  const seen = new Set<string>();

  function visit(name: string, includers: readonly Found[], at?: Position): void {
    const beside = includers.slice(-1).map(({ path }) => dirname(path));
    const file = find(name, [...new Set([...beside, ...searchPath])], at);
    const chain = [...includers, file];
    const start = includers.findIndex(({ identity }) => identity === file.identity);
    if (start >= 0) {
      const loop = chain.slice(start).map(({ path }) => shownPath(path, cwd));
      fail(`These files include each other in a loop: ${loop.join(' -> ')}.`, at);
    }
    if (includers.length > MAX_INCLUDE_DEPTH) fail(`Includes nest past the limit of ${MAX_INCLUDE_DEPTH} files.`, at);
    if (seen.has(file.identity)) return;
    seen.add(file.identity);

    const tree = readTree(file, shownPath(file.path, cwd), problems, at);
    const include = childOf(tree, 'include');
    for (const item of include?.kind === 'list' ? include.items : [include]) {
      if (item?.kind === 'scalar') problems.attempt(() => visit(item.text, chain, item.at));
      else if (item && item.kind !== 'null') problems.error('"include" takes a list of file names.', item.at);
    }
    sources.push({ path: file.path, tree: withChild(tree, ['include'], undefined) });
  }

  if (files.length === 0) fail('No recipe was given. Name one with -f FILE.');
  for (const name of files) problems.attempt(() => visit(name, []));
  return sources;
}

interface Found {
  readonly path: string;
  /** The same for every way of naming one file. */
  readonly identity: string;
  readonly stats: Stats;
}

function find(name: string, folders: readonly string[], at?: Position): Found {
  const candidates = [...new Set(folders.map((folder) => resolve(folder, name)))];
  let folder: string | undefined;
  for (const path of candidates) {
    try {
      const stats = statSync(path);
      if (stats.isFile()) return { path, identity: realpathSync(path), stats };
      if (stats.isFIFO()) return { path, identity: path, stats };
      folder ??= `${path} is a ${stats.isDirectory() ? 'folder' : 'device'}, not a recipe file.`;
    } catch (error) {
      if (!isAbsent(error)) fail(`Cannot read ${path}: ${messageOf(error)}`, at);
    }
  }
  const searched = candidates.map(dirname);
  const names = searched.flatMap((place) => orNothing(() => readdirSync(place)) ?? []);
  const recipes = names.filter((other) => /\.ya?ml$/i.test(other));
  const hint = didYouMean(basename(name), recipes);
  const advice = at ? '' : '\nName a recipe with -f FILE, or copy one to start from: "spflow sample" lists them.';
  fail(`${folder ?? `Recipe file "${name}" was not found in ${searched.join(', ')}.${hint}`}${advice}`, at);
}

function readTree({ path, stats }: Found, name: string, problems: Problems, at?: Position): MapNode {
  const checkSize = (size: number): void => {
    if (size > MAX_FILE_SIZE)
      throw new UserError(
        `${name} is over the limit of ${formatSize(MAX_FILE_SIZE)} for a recipe file. Keep long lists in a unit kind's "file".`,
      );
  };
  let text: string;
  try {
    checkSize(stats.size);
    refreshSync(path);
    const bytes = readFileSync(path);
    checkSize(bytes.length); // A pipe has no size until it is read.
    text = decodeText(bytes, name);
  } catch (error) {
    fail(error instanceof UserError ? error.message : `Cannot read ${name}: ${messageOf(error)}`, at);
  }
  const tree = parseYaml({ name, dir: dirname(path), text }, problems);
  if (tree.kind === 'null') return { kind: 'map', entries: new Map(), at: tree.at };
  return tree.kind === 'map' ? tree : fail('A recipe is a YAML mapping, with keys such as "workflow".', tree.at);
}

function shownPath(path: string, cwd: string): string {
  const inside = relative(cwd, path);
  return inside.startsWith('../') ? path : inside;
}
