import { hash } from 'node:crypto';
import { lstatSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import fastGlob from 'fast-glob';
import picomatch from 'picomatch';
import { getOrCreate } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { hasEntry, ifPresent, sha256OfFile } from '../common/files.ts';
import { decodeText } from '../common/text-file.ts';
import { grouped } from '../common/words.ts';
import { journalPath } from '../journal/history.ts';
import { readRecord, writeRecord } from './records.ts';

const MOST_FILES = 100_000;
const IGNORE_FILE = '.spflowignore';
const NEVER = ['.git', '.spflow', '.spflow-*', 'sflow_output', 'node_modules'];
/** What `pull` has brought, and its size and time then. None of it is sent back unless it is edited. */
const PULLED = '.spflow/.pulled';

export interface SourceFile {
  readonly path: string;
  readonly digest: string;
  /** A copy keeps it, and a task that makes the same bytes again does not. */
  readonly modified: number;
}

export function modifiedAt(path: string): number {
  return Math.floor(lstatSync(path).mtimeMs / 1000);
}

export function sizeAndTimeOf(path: string): string | undefined {
  const stats = ifPresent(path, () => lstatSync(path));
  return stats && `${stats.size} ${stats.mtimeMs}`;
}

export function pulledFiles(): Map<string, string | undefined> {
  return new Map(readRecord<{ files: [string, string][] }>(PULLED)?.files);
}

export function notePulled(files: ReadonlyMap<string, string | undefined>): void {
  writeRecord(PULLED, { files: [...files] });
}

export async function contentDigest(path: string): Promise<string> {
  const stats = lstatSync(path);
  if (!stats.isFile()) return stats.isSymbolicLink() ? `-> ${readlinkSync(path)}` : 'not a file';
  const mode = stats.mode & 0o100 ? '+x' : '';
  if (stats.size < 1 << 20) return hash('sha256', readFileSync(path)) + mode;
  return (await sha256OfFile(path)) + mode;
}

/** The files of this folder that a target gets, unless only some are named. */
export async function sourceFiles(only?: readonly string[]): Promise<SourceFile[]> {
  const paths = only ? [...new Set(only)] : await projectFiles();
  if (paths.length > MOST_FILES) {
    throw new UserError(
      `This folder holds ${grouped(paths.length)} files, and a sync takes ${grouped(MOST_FILES)}. Name the data in ${IGNORE_FILE}.`,
    );
  }
  const files: SourceFile[] = [];
  for (const path of paths.sort()) files.push({ path, digest: await contentDigest(path), modified: modifiedAt(path) });
  return files;
}

/** These paths of this folder, with each folder replaced by its files, whatever git ignores. */
export async function filesUnder(paths: readonly string[]): Promise<string[]> {
  const ignore = [...NEVER, '.venv', '__pycache__'].flatMap((name) => [`**/${name}`, `**/${name}/**`]);
  const lists = await Promise.all(
    paths.map((path) =>
      ifPresent(path, () => lstatSync(path || '.'))?.isDirectory()
        ? listed(path || '.', ignore, false)
        : [path].filter(hasEntry),
    ),
  );
  return lists.flat();
}

async function projectFiles(): Promise<string[]> {
  const patterns = [...NEVER, ...ignoredByUser()].map((line) => {
    const pattern = line.replace(/\/$/, '');
    return pattern.includes('/') ? pattern.replace(/^\//, '') : `**/${pattern}`;
  });
  const ignore = patterns.flatMap((pattern) => [pattern, `${pattern}/**`]);
  const isIgnored = picomatch(ignore, { dot: true });
  const pulled = pulledFiles();
  const isAsPulled = (path: string): boolean => pulled.has(path) && pulled.get(path) === sizeAndTimeOf(path);
  const folders = new Map([['.', false]]);
  // A state, or the products that a state lies among.
  const isOutput = (folder: string): boolean =>
    getOrCreate(folders, folder, () => isOutput(dirname(folder)) || [folder, join(folder, '.spflow')].some(isState));
  return (await listed('.', ignore)).filter(
    (path) => !isIgnored(path) && !isAsPulled(path) && !isOutput(dirname(path)),
  );
}

function isState(folder: string): boolean {
  return hasEntry(journalPath(folder)) && fastGlob.sync('lease.*', { cwd: folder }).length > 0;
}

function ignoredByUser(): string[] {
  const text = ifPresent(IGNORE_FILE, () => decodeText(readFileSync(IGNORE_FILE), IGNORE_FILE)) ?? '';
  const lines = text.split('\n').map((line) => line.trim());
  const negated = lines.findIndex((line) => line.startsWith('!'));
  if (negated >= 0) throw new UserError(`${IGNORE_FILE}:${negated + 1}: a pattern cannot begin with "!".`);
  return lines.filter((line) => /^\/*[^#/]/.test(line));
}

/** In a git checkout, what git does not ignore. */
async function listed(folder: string, ignore: string[], asksGit = true): Promise<string[]> {
  const inGit = asksGit ? await git(folder, 'ls-files', '-z', '--cached', '--others', '--exclude-standard') : undefined;
  const names =
    inGit?.split('\0').filter((name) => name !== '' && name !== './') ??
    (await fastGlob('**', { cwd: folder, dot: true, onlyFiles: false, followSymbolicLinks: false, ignore }));
  const paths: string[][] = [];
  for (const path of new Set(names.map((name) => join(folder, name)))) {
    const stats = ifPresent(path, () => lstatSync(path));
    if (stats?.isFile() || stats?.isSymbolicLink()) paths.push([path]);
    else if (stats?.isDirectory() && inGit !== undefined) paths.push(await listed(path, ignore));
  }
  return paths.flat();
}

/** Nothing outside a checkout. Any other failure must not let ignored files travel. */
export async function git(folder: string, ...args: string[]): Promise<string | undefined> {
  const result = await execa('git', args, { cwd: folder, reject: false, stdin: 'ignore', env: { LC_ALL: 'C' } });
  if (!result.failed) return result.stdout;
  const isNoCheckout =
    result.code === 'ENOENT' ? !hasEntry(join(folder, '.git')) : /not a git repository/.test(result.stderr);
  if (isNoCheckout) return undefined;
  throw new UserError(`git cannot list this folder: ${result.stderr || result.shortMessage}`);
}
