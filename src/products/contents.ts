import type { Stats } from 'node:fs';
import { readdir, readlink } from 'node:fs/promises';
import { forEachConcurrently } from '../common/collections.ts';
import { addDigests, fold, foldText } from '../common/digest.ts';
import { isAbsent } from '../common/errors.ts';
import { lstatIfPresent, statIfPresent, unreadable } from '../common/files.ts';

/** A file or a link. */
export interface Entry {
  /** Relative to the product; empty when it is the product. */
  readonly name: string;
  readonly path: string;
  readonly size: number;
  readonly modifiedAt: number;
  /** Unlike the modification time, no program can set this back. */
  readonly changedAt: number;
  readonly link?: { readonly target: string; readonly dangles: boolean };
}

/** What is at a product's path. Links are never followed. */
export interface Contents {
  readonly isFolder: boolean;
  readonly entries: readonly Entry[];
  /** The same only while nothing in it has been written, moved or copied. */
  readonly key: number;
}

/** Nothing when the path is provably not there. */
export async function contentsOf(path: string): Promise<Contents | undefined> {
  const stats = await lstatIfPresent(path);
  if (!stats) return undefined;
  if (stats.isFile()) return contentsFrom(false, [plainEntryOf('', path, stats)]);
  if (!stats.isDirectory()) return contentsFrom(false, [await entryOf('', path, stats)]);
  const entries: Entry[] = [];
  for (let folders = ['']; folders.length > 0; ) {
    const names: string[] = [];
    await forEachConcurrently(folders, async (folder) => {
      for (const name of await namesIn(`${path}/${folder}`)) names.push(folder + name);
    });
    folders = [];
    await forEachConcurrently(names, async (name) => {
      const inside = await lstatIfPresent(`${path}/${name}`);
      if (inside?.isDirectory()) folders.push(`${name}/`);
      else if (inside) entries.push(await entryOf(name, `${path}/${name}`, inside));
    });
  }
  return contentsFrom(true, entries);
}

export function contentsFrom(isFolder: boolean, entries: readonly Entry[]): Contents {
  let key = Number(isFolder);
  for (const { name, size, modifiedAt, changedAt, link } of entries) {
    const times = fold(Math.floor(modifiedAt * 1000), Math.floor(changedAt * 1000));
    key = addDigests(key, foldText(fold(times, link?.dangles ? 0 : size + 1), name));
  }
  return { isFolder, entries, key };
}

function plainEntryOf(name: string, path: string, { size, mtimeMs, ctimeMs }: Stats): Entry {
  return { name, path, size, modifiedAt: mtimeMs, changedAt: ctimeMs };
}

async function entryOf(name: string, path: string, stats: Stats): Promise<Entry> {
  const entry = plainEntryOf(name, path, stats);
  if (!stats.isSymbolicLink()) return entry;
  const target = await readlink(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
  // A loop, or an archive that is closed to us, is not known to be gone.
  const dangles = await statIfPresent(path).then(
    (end) => end === undefined,
    () => false,
  );
  return { ...entry, link: { target, dangles } };
}

function namesIn(folder: string): Promise<string[]> {
  return readdir(folder).catch((error: unknown) => (isAbsent(error) ? [] : Promise.reject(unreadable(folder, error))));
}
