import { resolve } from 'node:path';
import { ifKnown } from '../common/errors.ts';
import { relativeIfWithin } from '../common/files.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Position, Text } from '../recipe/types.ts';
import { matchesOf } from './globs.ts';
import type { ListedKind } from './kinds.ts';
import type { Table } from './list-entries.ts';
import type { Resolver } from './resolver.ts';

/** A capture, or a wildcard. All else in a kind's `glob` stands for itself. */
const SPECIAL = /(\{[A-Za-z_]\w*\}|(?<=^|\/)\*\*\/|\*|\?)/;
const WILDCARDS: Readonly<Record<string, string>> = { '**/': '(?:[^/]+/)*', '*': '[^/]*', '?': '[^/]' };

/** A row for each path that matches, in the order of their names. Its columns are the captures and `path`. */
export async function tableOfGlob(written: string, workspaceDir: string, at: Position): Promise<Table> {
  const { pattern, matcher, captures } = compile(written, workspaceDir, at);
  const base = pattern.startsWith('/') ? '/' : workspaceDir;
  const found = await matchesOf({ base, pattern: pattern.replace(/^\//, '') });
  const rows = found
    .map((path) => relativeIfWithin(path, workspaceDir))
    .sort()
    .flatMap((path) => {
      const groups = matcher.exec(path)?.groups;
      return groups ? { cells: [...captures.map((name) => groups[name] ?? ''), path], at: () => at } : [];
    });
  const usualIds = captures.includes('id') ? ['id'] : captures;
  return { place: `the glob ${written}`, header: [...captures, 'path'], usualIds, rows };
}

/** A glob that matches a product would list more units on each run. The first instance of each task shows it. */
export function checkGlob(resolver: Resolver, kind: ListedKind, glob: Text): void {
  const { graph, recipe } = resolver;
  const [parent] = graph.active(kind.parent);
  if (parent === undefined) return;
  const { matcher } = compile(resolver.listPath(kind, parent, glob), recipe.workspaceDir, glob.at);
  for (const stage of graph.stages) {
    const [unit] = graph.related(kind.parent, parent, stage.of);
    if (unit === undefined) continue;
    const instance = graph.instance(graph.unitTask(stage, unit));
    for (const [index, { name }] of stage.products.entries()) {
      const path = ifKnown(() => resolver.productPath(instance, index));
      if (path === undefined || !matcher.test(relativeIfWithin(path, recipe.workspaceDir))) continue;
      fail(
        `This glob matches ${path}, the product "${name}" of ${instance.name}, so the next run would find other units. ` +
          'Narrow it, or move the product. For units that a task finds, use "listed_by" and a "file".',
        glob.at,
      );
    }
  }
}

function compile(
  written: string,
  workspaceDir: string,
  at: Position,
): { pattern: string; matcher: RegExp; captures: string[] } {
  const pieces = relativeIfWithin(resolve(workspaceDir, written), workspaceDir).split(SPECIAL);
  const captures: string[] = [];
  let [pattern, regex] = ['', ''];
  for (const [index, piece] of pieces.entries()) {
    const capture = piece.slice(1, -1);
    if (index % 2 === 0) {
      if (/[{}]/.test(piece)) fail(`Braces in "glob" hold the name of one capture, as in {id}: ${written}`, at);
      pattern += piece.replace(/[[\]\\]/g, '\\$&');
      regex += piece.replace(/\W/g, '\\$&');
    } else {
      pattern += WILDCARDS[piece] ? piece : pattern.endsWith('*') ? '' : '*';
      regex += WILDCARDS[piece] ?? (captures.includes(capture) ? `\\k<${capture}>` : `(?<${capture}>[^/]+)`);
      if (!WILDCARDS[piece] && !captures.includes(capture)) captures.push(capture);
    }
  }
  if (captures.length === 0) fail(`"glob" needs a capture that names the unit, as in raw/{id}.fits: ${written}`, at);
  if (captures.includes('path')) fail('"path" is the whole path that matched. Give this capture another name.', at);
  return { pattern, matcher: new RegExp(`^${regex}$`, 's'), captures };
}
