import { createHash, randomUUID } from 'node:crypto';
import {
  accessSync,
  constants,
  createReadStream,
  linkSync,
  lstatSync,
  mkdirSync,
  promises,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { delimiter, dirname, join, relative, resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { ExitCode, errorCode, isAbsent, messageOf, UserError } from './errors.ts';
import { mayBeCached, refresh, refreshSync } from './file-cache.ts';
import { isShortage, readInTurn } from './shortage.ts';

const SLOW_MS = 0.1;
let pace = 0;
let threadedCalls = 0;

/**
 * Where a call takes microseconds, handing it to a thread costs many times the call. Where it takes a millisecond, as
 * on NFS, threads let many wait at once. So calls are made directly until they prove slow, and tried so again later.
 * The benchmark needs it: 50,000 local stats take 0.2 s of CPU directly and 1.2 s through threads.
 */
async function paced<T>(path: string, direct: () => T, threaded: () => Promise<T>): Promise<T | undefined> {
  try {
    if (threadedCalls-- > 0) return await (mayBeCached() ? refresh(path).then(threaded) : threaded());
    const began = performance.now();
    refreshSync(path);
    const result = direct();
    pace += (Math.min(performance.now() - began, 5 * SLOW_MS) - pace) / 8;
    threadedCalls = pace > SLOW_MS ? 100 : 0;
    return result;
  } catch (error) {
    if (isAbsent(error)) return undefined;
    if (!isShortage(error)) throw unreadable(path, error);
    // The threaded way waits until a file can be opened.
    threadedCalls = 100;
    return paced(path, direct, threaded);
  }
}

/** Follows links. Resolves with nothing only when the path is provably not there. */
export function statIfPresent(path: string): Promise<Stats | undefined> {
  return paced(
    path,
    () => statSync(path, { throwIfNoEntry: false }),
    () => promises.stat(path),
  );
}

export function lstatIfPresent(path: string): Promise<Stats | undefined> {
  return paced(
    path,
    () => lstatSync(path, { throwIfNoEntry: false }),
    () => promises.lstat(path),
  );
}

export function readIfPresent(path: string): Promise<Buffer | undefined> {
  return paced(
    path,
    () => readFileSync(path),
    () => readInTurn(path),
  );
}

/** Whether anything has this name, a dangling link included. */
export function hasEntry(path: string): boolean {
  return ifPresent(path, () => lstatSync(path, { throwIfNoEntry: false })) !== undefined;
}

/** What `read` gives, or nothing when `path` is provably not there. No look in this file is answered from a cache. */
export function ifPresent<T>(path: string, read: () => T): T | undefined {
  try {
    refreshSync(path);
    return read();
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw unreadable(path, error);
  }
}

export function unreadable(path: string, error: unknown): UserError {
  if (error instanceof UserError) return error;
  return new UserError(`Cannot read ${path}, so what it holds is unknown: ${messageOf(error)}`, ExitCode.unknown);
}

interface Writing {
  /** On the disk before it has its name, so that a crash of the machine cannot leave it empty. */
  readonly flush?: boolean;
  readonly mode?: number;
}

/**
 * A reader sees the old file or the new one, whole, however many write it at once. Makes the folder.
 * write-file-atomic 6 will not do: it takes a short write, as on a full disk, for success, and it writes through a link.
 */
export function writeWhole(path: string, content: string | Uint8Array, writing: Writing = {}): void {
  const draft = draftOf(path);
  mkdirSync(dirname(path), { recursive: true });
  try {
    writeFileSync(draft, content, writing);
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

/** As `writeWhole`, but a file that exists already is left alone, which gives false. */
export function writeOnce(path: string, content: string | Uint8Array, writing: Writing): boolean {
  const draft = draftOf(path);
  writeWhole(draft, content, writing);
  try {
    return linkIfAbsent(draft, path);
  } finally {
    rmSync(draft);
  }
}

/** Of two callers at once only one succeeds, on NFS too. */
export function linkIfAbsent(draft: string, path: string): boolean {
  try {
    linkSync(draft, path);
    return true;
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
    // NFS reports a link that it made as a failure when its first reply was lost.
    return statSync(draft).nlink > 1 && statSync(draft).ino === ifPresent(path, () => statSync(path).ino);
  }
}

/** A name beside `path` that no other writer uses, on any host. */
export function draftOf(path: string): string {
  return `${path}.${randomUUID().slice(0, 8)}`;
}

/** Whether `path` is `folder` or lies under it. Both are absolute and normalised. */
export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder === '/' ? '/' : `${folder}/`);
}

/** The path as seen from the folder, if it lies there. */
export function relativeIfWithin(path: string, folder: string): string {
  return isWithin(path, folder) ? relative(folder, path) : path;
}

/** Changes whenever the content may have. */
export function stampOf(stats: Stats): string {
  return `${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}`;
}

export function isOnPath(program: string): boolean {
  const folders = program.includes('/') ? ['.'] : (process.env.PATH ?? '').split(delimiter);
  return folders.some((folder) => {
    try {
      accessSync(resolve(folder, program), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, homedir);
}

/** Puts `text` in a file that only this user can read, and that lasts as long as `use`. */
export async function withPrivateFile<T>(
  purpose: string,
  name: string,
  text: string,
  use: (path: string) => Promise<T>,
): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), `spflow-${purpose}-`));
  try {
    const path = join(folder, name);
    await writeFile(path, text);
    return await use(path);
  } finally {
    await rm(folder, { recursive: true });
  }
}

export async function sha256OfFile(path: string): Promise<string> {
  const digest = createHash('sha256');
  await pipeline(createReadStream(path), digest);
  return digest.digest('hex');
}

export function textIfPresent(path: string): string | undefined {
  return ifPresent(path, () => readFileSync(path, 'utf8'));
}
