import { relative, resolve } from 'node:path';
import { isWithin } from '../common/files.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Position } from '../recipe/types.ts';
import { matchesOf } from './globs.ts';
import type { Table } from './list-entries.ts';

/** A capture, or a wildcard. All else in a kind's `glob` stands for itself. */
const SPECIAL = /(\{[A-Za-z_]\w*\}|(?<=^|\/)\*\*\/|\*|\?)/;
const WILDCARDS: Readonly<Record<string, string>> = { '**/': '(?:[^/]+/)*', '*': '[^/]*', '?': '[^/]' };

/** A row for each path that matches, in the order of their names. Its columns are the captures and `path`. */
export async function tableOfGlob(written: string, workspaceDir: string, at: Position): Promise<Table> {
  // A workspace may be moved whole, so paths inside it count from there.
  const shown = (path: string): string => (isWithin(path, workspaceDir) ? relative(workspaceDir, path) : path);
  const pieces = shown(resolve(workspaceDir, written)).split(SPECIAL);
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
  const base = pattern.startsWith('/') ? '/' : workspaceDir;
  const paths = (await matchesOf({ base, pattern: pattern.replace(/^\//, '') })).map(shown).sort();
  const matcher = new RegExp(`^${regex}$`, 's');
  const rows = paths.flatMap((path) => {
    const groups = matcher.exec(path)?.groups;
    return groups ? { cells: [...captures.map((name) => groups[name] ?? ''), path], at: () => at } : [];
  });
  const usualIds = captures.includes('id') ? ['id'] : captures;
  return { place: `the glob ${written}`, header: [...captures, 'path'], usualIds, rows };
}
