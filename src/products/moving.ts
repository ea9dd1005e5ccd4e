import { randomBytes } from 'node:crypto';
import { mkdirSync, renameSync } from 'node:fs';
import { chmod, lstat, readdir, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { errorCode } from '../common/errors.ts';
import { refresh } from '../common/file-cache.ts';
import { hasEntry } from '../common/files.ts';
import { counted, localStamp } from '../common/words.ts';
import type { Journal } from '../journal/journal.ts';
import type { Entry } from './contents.ts';
import type { Output, Ownership } from './ownership.ts';

/** What it takes to move or delete a user's path. */
export interface Mover {
  readonly journal: Journal;
  readonly ownership: Ownership;
  notice(message: string): void;
}

/** A hidden name beside `path`, so that moving it there is one atomic rename. */
export function hiddenNameFor(path: string, role: 'old' | 'trash'): string {
  return join(dirname(path), `.spflow-${role}-${randomBytes(6).toString('hex')}`);
}

/** Moves `from` to a new name beside `path`, where it stays until the user deletes it. */
export function keep({ journal }: Mover, path: string, from = path): string {
  const kept = keptNameFor(journal, path);
  renameSync(from, kept);
  return kept;
}

/** Takes out of a folder that is about to go the files that neither its maker nor its readers put there. */
export function keepGained({ journal, notice }: Mover, output: Output, gained: readonly Entry[]): void {
  const others = gained.filter(({ changedAt }) => output.readerAt(changedAt) === undefined);
  if (others.length === 0) return;
  const kept = keptNameFor(journal, output.path);
  for (const { name, path } of others) {
    mkdirSync(dirname(join(kept, name)), { recursive: true });
    renameSync(path, join(kept, name));
  }
  notice(`${output.path} held ${counted(others.length, 'file')} that this campaign did not make, now in ${kept}.`);
}

/** Links are removed, never followed. */
export async function remove(path: string): Promise<void> {
  const options = { recursive: true, force: true, maxRetries: 3 };
  await refresh(path);
  try {
    await rm(path, options);
  } catch (error) {
    if (errorCode(error) !== 'EACCES') throw error;
    await unlock(path);
    await rm(path, options);
  }
}

/** Nothing can be removed from a read-only folder, such as a copy of one from an archive. */
async function unlock(path: string): Promise<void> {
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isDirectory()) return;
  await chmod(path, stats.mode | 0o700);
  for (const name of await readdir(path)) await unlock(join(path, name));
}

/** Journaled first, so that `status` lists it whenever it exists. */
function keptNameFor(journal: Journal, path: string): string {
  const stem = `${path}.spflow-kept-${localStamp('-')}`;
  let kept = stem;
  for (let number = 2; hasEntry(kept); number++) kept = `${stem}-${number}`;
  journal.record({ t: 'aside', path: kept });
  journal.flush();
  return kept;
}
