import { createReadStream, readlinkSync, type Stats } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import glob, { type Entry } from 'fast-glob';
import { sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';
import { matchesOf } from '../plan/globs.ts';
import { ZipFile } from './libraries.ts';
import { isFolderKey } from './plan.ts';

/** The bytes of one object. */
export interface ObjectSource {
  readonly key: string;
  /** For a zip file, that of its contents. */
  readonly size: number;
  open(): Readable;
}

export interface FileSource extends ObjectSource {
  readonly path: string;
  readonly modified: number;
}

/** What a file, a folder or a glob stands for. A name that exists is never taken for a pattern. */
export async function sourcesOf(path: string, to: string): Promise<FileSource[]> {
  const named = await statIfPresent(path);
  const name = isFolderKey(to) ? to + basename(path) : to;
  if (named?.isFile()) return [fileSource(path, named, name)];
  let base = path;
  while (!(await statIfPresent(base))) base = dirname(base);
  const pattern = relative(base, path);
  if (!named && !glob.isDynamicPattern(pattern)) throw new UserError(`${path} does not exist`);
  if (!named && !isFolderKey(to)) throw new UserError(`${path} is a glob, so "to" must end in "/"`);
  if (named && !named.isDirectory()) throw new UserError(`${path} is neither a file nor a folder`);

  const matches = named
    ? (await entriesIn(path)).map((entry) => join(path, entry.path))
    : await matchesOf({ base, pattern });
  const sources: FileSource[] = [];
  for (const match of matches.sort()) {
    const stats = await statIfPresent(match);
    if (stats?.isFile()) sources.push(fileSource(match, stats, `${named ? `${name}/` : to}${relative(base, match)}`));
  }
  if (sources.length === 0) throw new UserError(named ? `${path} holds no file` : `no file matches ${path}`);
  return sources;
}

/** Links are stored as links: one may lead to a model of a terabyte, or to somebody's keys. */
export async function zipOf(folder: string, key: string): Promise<ObjectSource> {
  const entries = (await entriesIn(folder)).sort((a, b) => (a.path < b.path ? -1 : 1));
  const open = (): Readable => {
    const zip = new ZipFile();
    const output = new PassThrough();
    const fail = (error: Error): void => void output.destroy(error);
    zip.on('error', fail).outputStream.pipe(output);
    for (const { path: name, stats } of entries) {
      if (!stats) continue;
      const path = join(folder, name);
      const options = { mtime: stats.mtime, mode: stats.mode };
      if (stats.isDirectory()) zip.addEmptyDirectory(name, options);
      else if (stats.isSymbolicLink()) zip.addBuffer(readlinkSync(path, 'buffer'), name, options);
      else if (stats.isFile())
        zip.addReadStreamLazy(name, options, (give) => give(null, createReadStream(path).on('error', fail)));
    }
    zip.end();
    return output;
  };
  return { key, size: sum(entries.map(({ stats }) => stats?.size ?? 0)), open };
}

function entriesIn(folder: string): Promise<Entry[]> {
  return glob('**', { cwd: folder, dot: true, onlyFiles: false, followSymbolicLinks: false, stats: true });
}

/** A file that is still growing is sent as far as it went. */
export function fileSource(path: string, { size, mtimeMs }: Stats, key: string): FileSource {
  const range = { start: 0, end: size - 1, highWaterMark: Math.min(size, 1 << 20) };
  const open = (): Readable => (size === 0 ? Readable.from([Buffer.alloc(0)]) : createReadStream(path, range));
  return { key, size, path, modified: mtimeMs, open };
}
