import { createHash } from 'node:crypto';
import { createReadStream, type Stats } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { getOrCreate } from '../common/collections.ts';
import { digestOf, fold, foldText } from '../common/digest.ts';
import { errorCode } from '../common/errors.ts';
import { stampOf, statIfPresent, unreadable } from '../common/files.ts';
import type { History } from '../journal/history.ts';
import { MOVED_STAMP } from '../journal/moves.ts';

/** What tools leave in a folder of code or configuration without changing it. */
const LITTER = /^(\.git|__pycache__|\.DS_Store|\..*\.sw[a-p]|.*~)$/;
/** A file that nobody declared as an input is not read beyond this size. */
const LARGE = 16 * 2 ** 20;
/** Ends the path under which the journal knows a file by its size and time alone. */
const UNREAD = '//unread';

/** One look at a file or a folder. */
export interface FileState {
  readonly digest: string;
  readonly isFile: boolean;
  /** Digests of sizes and times of writing, of times of any change, and of modes and link counts. */
  readonly stamp: readonly [written: number, changed: number, modes: number];
}

/** Digests of files and folders by content. A file is read again only when its size or times have moved. */
export class FileHasher {
  /** What the plan stands on: the first look at each path, and whether a large file was read. */
  readonly planned = new Map<string, { seen: Promise<FileState | undefined>; isExact: boolean }>();
  private readonly reading = new Map<string, Promise<string>>();

  constructor(private readonly history: History) {}

  /** Nothing when it is not there. Each path is looked at once in the life of this object. */
  async digestOf(path: string, isExact = true): Promise<string | undefined> {
    const key = isExact ? path : path + UNREAD;
    return (await getOrCreate(this.planned, key, () => ({ seen: this.look(path, isExact), isExact })).seen)?.digest;
  }

  /** The paths that no longer hold what `digestOf` gave. One that has been purged is not among them. */
  async changedPaths(includes: (path: string) => boolean): Promise<string[]> {
    const changed: string[] = [];
    for (const [key, { seen, isExact }] of this.planned) {
      const path = isExact ? key : key.slice(0, -UNREAD.length);
      const now = includes(path) ? await this.look(path, isExact) : undefined;
      if (now && now.digest !== ((await seen)?.digest ?? now.digest)) changed.push(path);
    }
    return changed;
  }

  /** What it held when last seen. A raw input that was purged after use does not make its work stale. */
  lastDigestOf(path: string, isExact = true): string | undefined {
    const { files } = this.history.state;
    const known = (isExact ? undefined : files.get(path + UNREAD)) ?? files.get(path);
    return isExact || known?.stamp ? known?.digest : undefined;
  }

  /** Unless `isExact`, only a file is seen, and a large one counts by its size and time. */
  async look(path: string, isExact: boolean, above: readonly Stats[] = []): Promise<FileState | undefined> {
    const stats = await statIfPresent(path);
    if (!stats) return undefined;
    if (stats.isFile()) return this.lookAtFile(path, stats, isExact);
    if (!isExact) return undefined;
    const hash = createHash('sha256');
    const stamp: [number, number, number] = [1, 1, 1];
    if (stats.isDirectory()) hash.update(await this.listing(path, stats, above, stamp));
    return { digest: this.remember(path, '', hash.digest().toString('hex', 0, 8)), isFile: false, stamp };
  }

  async lookAtFile(path: string, stats: Stats, isExact: boolean): Promise<FileState> {
    const stamp = [
      foldText(1, `${stats.size}:${stats.mtimeMs}`),
      foldText(1, String(stats.ctimeMs)),
      fold(stats.mode, stats.nlink),
    ] as const;
    try {
      const digest = isExact || stats.size <= LARGE ? await this.read(path, stats) : this.unread(path, stats);
      return { digest, isFile: true, stamp };
    } catch (error) {
      // A program may be allowed to run and not to be read.
      if (isExact || errorCode(error) !== 'EACCES') throw unreadable(path, error);
      return { digest: this.unread(path, stats), isFile: true, stamp };
    }
  }

  private read(path: string, stats: Stats): string | Promise<string> {
    const stamp = stampOf(stats);
    const known = this.history.state.files.get(path);
    if (known?.stamp === stamp) return known.digest;
    const digest = async (): Promise<string> => {
      const hash = createHash('sha256');
      await pipeline(createReadStream(path, { highWaterMark: Math.min(1 << 20, stats.size + 1024) }), hash);
      return this.remember(path, stamp, (hash.read() as Buffer).toString('hex', 0, 8));
    };
    const key = `${stamp} ${path}`;
    return getOrCreate(this.reading, key, () => digest().finally(() => this.reading.delete(key)));
  }

  /** A copy of the workspace has other times, so there the size alone tells that it is the same file. */
  private unread(path: string, { size, mtimeMs }: Stats): string {
    const stamp = `${size}:${Math.floor(mtimeMs)}`;
    const known = this.history.state.files.get(path + UNREAD);
    const isSame = known?.stamp === stamp || known?.stamp === `${size}:${MOVED_STAMP}`;
    return this.remember(path + UNREAD, stamp, isSame ? known.digest : digestOf(stamp).toString(16));
  }

  /** Journals a digest, for `lastDigestOf`. */
  remember(path: string, stamp: string, digest: string): string {
    const known = this.history.state.files.get(path);
    if (known?.stamp !== stamp || known.digest !== digest) this.history.record({ t: 'file', path, stamp, digest });
    return digest;
  }

  /** Folds the stamps of the folder's files into `stamp`. */
  private async listing(path: string, stats: Stats, above: readonly Stats[], stamp: number[]): Promise<string> {
    if (above.some(({ dev, ino }) => dev === stats.dev && ino === stats.ino)) return 'a loop of links';
    const names = await readdir(path).catch((error: unknown) => Promise.reject(unreadable(path, error)));
    const entries: string[] = [];
    for (const name of names.filter((entry) => !LITTER.test(entry)).sort()) {
      const seen = await this.look(join(path, name), true, [...above, stats]);
      entries.push(name, seen?.digest ?? 'a dangling link');
      for (const [part, value] of seen?.stamp.entries() ?? []) stamp[part] = fold(stamp[part] ?? 1, value);
    }
    return JSON.stringify(entries);
  }
}
