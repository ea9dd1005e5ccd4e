import { renameSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname } from 'node:path';
import pLimit from 'p-limit';
import { forEachConcurrently } from '../common/collections.ts';
import { errorCode } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import { despiteShortage } from '../common/shortage.ts';
import type { Finals } from './clearing.ts';
import { type Contents, contentsOf } from './contents.ts';
import { examineCopy } from './copies.ts';
import { keep, type Mover, remove } from './moving.ts';

/** However many attempts end together, syncing holds this many descriptors. */
const oneOfFew = pLimit(16);
const syncedFolders = new Set<string>();

/**
 * Leaves each final product as it was before an attempt that failed, and keeps what that attempt made beside it.
 * Safe to repeat, wherever an earlier try or the attempt itself stopped. `isForeign` paths are left where they are.
 */
export async function putBack(mover: Mover, finals: Finals, isForeign: (path: string) => boolean): Promise<void> {
  for (const { path, aside } of finals) {
    if (aside && !hasEntry(aside)) continue;
    if (isForeign(path)) {
      if (aside) mover.notice(`Something else is now at ${path}. The version before is ${keep(mover, path, aside)}.`);
      continue;
    }
    await keepFailed(mover, path);
    if (aside) await restoreOld(path, aside);
  }
}

/** For a restore, which leaves the final products of the success that it repeats. */
export async function discardNew(finals: Finals): Promise<void> {
  for (const { path, aside } of finals) {
    if (!aside || !hasEntry(aside)) continue;
    await remove(path);
    await restoreOld(path, aside);
  }
}

/** Deletes what a failed attempt made of this final product, unless someone has worked on it since. */
export async function dropFailed({ journal }: Mover, final: string): Promise<void> {
  const path = failedNameFor(final);
  if (!journal.state.aside.get(path)) return;
  if ((await examineCopy(journal, path)).is === 'kept') {
    journal.record({ t: 'aside', path });
    return;
  }
  await remove(path);
  journal.record({ t: 'swept', path });
}

/** The old version, and what it was made from, are deleted on the strength of the new one. */
export async function makeDurable(path: string, { entries }: Contents): Promise<void> {
  const folders = new Set([dirname(path)]);
  for (const entry of entries)
    for (let folder = dirname(entry.path); !folders.has(folder); folder = dirname(folder)) folders.add(folder);
  // The folders above may be new too.
  const above: string[] = [];
  for (let folder = dirname(path); folder !== '/' && !syncedFolders.has(folder); folder = dirname(folder))
    above.push(folder);
  const files = entries.filter(({ link, size }) => !link && size > 0).map((entry) => entry.path);
  await forEachConcurrently([...files, ...new Set([...folders, ...above.map((folder) => dirname(folder))])], sync);
  for (const folder of above) syncedFolders.add(folder);
}

async function keepFailed(mover: Mover, final: string): Promise<void> {
  const { journal, ownership } = mover;
  const made = await contentsOf(final).catch(() => 'unreadable' as const);
  if (made === undefined) return;
  if (made !== 'unreadable' && made.entries.length === 0) return remove(final);
  await dropFailed(mover, final);
  const path = failedNameFor(final);
  if (made === 'unreadable' || hasEntry(path)) return void keep(mover, final);
  journal.record({ t: 'aside', path, stamp: await ownership.stamp(made) });
  journal.flush();
  renameSync(final, path);
}

/** Once the verdict is journaled, nothing remembers the hidden name. */
async function restoreOld(path: string, aside: string): Promise<void> {
  renameSync(aside, path);
  await sync(dirname(path));
}

function failedNameFor(final: string): string {
  return `${final}.spflow-failed`;
}

function sync(path: string): Promise<void> {
  return oneOfFew(async () => {
    try {
      const file = await despiteShortage(() => open(path, 'r'));
      await file.sync().finally(() => file.close());
    } catch (error) {
      // A container may leave a file that is not ours to read, and some filesystems have no such call.
      if (!['EACCES', 'EINVAL', 'ENOTSUP', 'EROFS'].includes(errorCode(error) ?? '')) throw error;
    }
  });
}
