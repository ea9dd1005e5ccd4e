import { hash } from 'node:crypto';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { dirname, join, posix, resolve } from 'node:path';
import fastGlob from 'fast-glob';
import { UserError } from '../../common/errors.ts';
import { installation } from '../installation.ts';
import type { Answers, RemoteRequest } from '../protocol.ts';
import type { SourceVersion, SyncAnswer, SyncRequest } from '../server/sync.ts';
import { git, notePulled, pulledFiles, sizeAndTimeOf, sourceFiles } from '../sources.ts';
import type { Target } from '../targets.ts';
import { callThere, Halted, installedAt, rsync, rsyncAddressOf } from './ssh.ts';

export interface SyncOptions {
  readonly delete?: boolean;
  readonly takeOver?: boolean;
  readonly overwrite?: boolean;
  /** These files, in place of the whole folder. */
  readonly only?: readonly string[];
}

const SECONDS = 300;

/** Makes the request once this spflow is whole on the target. */
async function withSpflow<R extends RemoteRequest>(target: Target, request: R): Promise<NonNullable<Answers[R['op']]>> {
  const { id, files } = installation();
  const call = async () => (await callThere(target, request, { seconds: SECONDS, prepares: true })).value;
  const first = await call().catch((error: unknown) => {
    if (error instanceof Halted && error.stage === 'spflow') return null;
    throw error;
  });
  if (first) return first;
  const staged = mkdtempSync(join(tmpdir(), 'spflow-'));
  try {
    for (const [place, path] of files) {
      mkdirSync(dirname(join(staged, place)), { recursive: true });
      symlinkSync(path, join(staged, place));
    }
    // Not --perms, which would clear the setgid bit by which a project's folders keep their group and its quota.
    const flags = ['--recursive', '--copy-links', '--executability', '--checksum', '--delay-updates'];
    await rsync(target, [...flags, '--chmod=Da+rx', `${staged}/`, rsyncAddressOf(target, installedAt())]);
  } finally {
    rmSync(staged, { recursive: true });
  }
  const second = await call();
  if (second) return second;
  throw new UserError(
    `The spflow on ${target.name} is not ${id}. Remove ${target.dir}/${installedAt()} there, and sync again.`,
  );
}

export async function install(target: Target): Promise<void> {
  await withSpflow(target, { op: 'check', id: installation().id });
}

export async function sync(target: Target, options: SyncOptions): Promise<SyncAnswer & { stamp: SourceVersion }> {
  const [files, state] = await Promise.all([
    sourceFiles(options.only),
    git('.', 'status', '--porcelain=v2', '--branch', '--', '.', ':!.spflow'),
  ]);
  const stamp: SourceVersion = {
    checkout: `${hostname()}:${realpathSync('.')}`,
    commit: /^# branch\.oid (\w+)$/m.exec(state ?? '')?.[1] ?? null,
    dirty: /^[^#\n]/m.test(state ?? ''),
    digest: hash('sha256', JSON.stringify(files.map(({ path, digest }) => [path, digest]))),
  };
  const { takeOver, overwrite } = options;
  const source: SyncRequest = { stamp, files, policy: target.policy, delete: options.delete, takeOver, overwrite };
  const answer = await withSpflow(target, { op: 'receive', source, id: installation().id });
  if (answer.wanted.length > 0) {
    // Without implied folders, a link that stands for a folder there stays a link.
    const flags = ['--links', '--perms', '--ignore-times', '--no-implied-dirs', '--from0', '--files-from=-'];
    await rsync(target, [...flags, './', rsyncAddressOf(target)], answer.wanted.map((path) => `./${path}`).join('\0'));
  }
  return { ...answer, stamp };
}

export interface Pulled {
  readonly pulled: string[];
  /** Where the local files that were replaced now are. */
  readonly replaced: string[];
}

// A state that came here would be taken for this machine's own.
const STATES = ['.spflow', '.spflow-*', 'journal.jsonl', 'lease.[0-9]*'].map((name) => `--exclude=${name}`);
const FLAGS = ['--recursive', '--links', '--safe-links', '--update', '--8-bit-output', '--out-format=%i %n', '--from0'];

/** Copies paths of the target's folder to the same place under `to`. It needs only the transfer host. */
export async function pull(
  target: Target,
  paths: readonly string[],
  to: string,
  filters: readonly string[] = [],
): Promise<Pulled> {
  const inside = paths.map((path) => posix.normalize(path).replace(/\/+$/, ''));
  const outside = inside.findIndex((path) => /^(\/|\.\.(\/|$)|\.?$)/.test(path));
  if (outside >= 0)
    throw new UserError(`Cannot pull ${JSON.stringify(paths[outside])}: name a path inside the target's folder.`);
  mkdirSync(to, { recursive: true });
  const backups = resolve(to, '.spflow/.replaced', `${Date.now()}-${process.pid}`);
  const args = [...FLAGS, ...STATES, ...filters, '--backup', `--backup-dir=${backups}`, '--files-from=-'];
  const list = inside.map((path) => `./${path}`).join('\0');
  const output = await rsync(target, [...args, rsyncAddressOf(target), `${realpathSync(to)}/`], list);
  const pulled = output.split('\n').flatMap((line) => /^(?:>f|cL)\S+ (.+)/.exec(line)?.[1] ?? []);

  const known = pulledFiles();
  const fromHere = (path: string): string => posix.relative('.', join(to, path));
  const replaced: string[] = [];
  for (const path of await fastGlob('**', { cwd: backups, dot: true, followSymbolicLinks: false })) {
    // What an earlier pull brought is nobody's work.
    if (known.get(fromHere(path)) === sizeAndTimeOf(join(backups, path))) rmSync(join(backups, path));
    else replaced.push(join(backups, path));
  }
  // A source that was edited there and pulled is still a source.
  const tracked = new Set((await git('.', 'ls-files', '-z'))?.split('\0'));
  for (const path of pulled.map(fromHere)) if (!tracked.has(path)) known.set(path, sizeAndTimeOf(path));
  notePulled(known);
  return { pulled, replaced };
}
