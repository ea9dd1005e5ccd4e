import { existsSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isWithin } from '../common/files.ts';
import type { MoveRecord } from './records.ts';

/** In a file's stamp, in place of the times that a copy does not keep. */
export const MOVED_STAMP = 'moved';

/** How a state has come from where its last run knew it. Nothing if it is still there, perhaps by another name. */
export function moveOf(before: string, stateDir: string, journalName: string): MoveRecord | undefined {
  if (before === stateDir) return undefined;
  const old = join(before, journalName);
  const isCopy = existsSync(old);
  const [was, now] = [isCopy ? statSync(old) : undefined, statSync(join(stateDir, journalName))];
  if ((was?.ino === now.ino && was.dev === now.dev) || (isCopy && realpathSync(before) === realpathSync(stateDir)))
    return undefined;
  // What the two paths end in alike has come along, as when a whole workspace is renamed.
  let [from, to] = [before, stateDir];
  const mayHaveCome = (parent: string): boolean => parent !== '/' && (isCopy || !existsSync(parent));
  while (basename(from) === basename(to) && mayHaveCome(dirname(from)) && dirname(to) !== '/')
    [from, to] = [dirname(from), dirname(to)];
  return { t: 'move', from, to, isCopy };
}

export function moved(path: string, { from, to }: MoveRecord): string {
  return isWithin(path, from) ? to + path.slice(from.length) : path;
}

/** What a copy has left outside itself belongs to the original. */
export function isStillOurs(path: string, move: MoveRecord): boolean {
  return !move.isCopy || isWithin(path, move.from);
}
