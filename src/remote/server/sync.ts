import { hash } from 'node:crypto';
import { rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { ExitCode, UserError } from '../../common/errors.ts';
import { hasEntry, writeWhole } from '../../common/files.ts';
import { counted, someOf } from '../../common/words.ts';
import { REMOTE_DIR, SYNCED_POLICY } from '../paths.ts';
import type { SitePolicy } from '../policy.ts';
import { readRecord, writeRecord } from '../records.ts';
import { contentDigest, modifiedAt, type SourceFile } from '../sources.ts';
import { isActive, launchStatuses } from './launch-records.ts';

// The target's end of a sync. It replaces and deletes only files that a sync put there and that nothing has touched
// since, which is what keeps products, state and logs safe wherever a recipe puts them.

export interface SourceVersion {
  readonly checkout: string;
  readonly commit: string | null;
  readonly dirty: boolean;
  /** Of the files' names and content. */
  readonly digest: string;
}

export interface SyncRequest {
  readonly stamp: SourceVersion;
  readonly files: readonly SourceFile[];
  readonly policy?: SitePolicy;
  readonly delete?: boolean;
  readonly takeOver?: boolean;
  readonly overwrite?: boolean;
}

export interface SyncAnswer {
  readonly wanted: readonly string[];
  readonly deleted: readonly string[];
}

const STAMP = `${REMOTE_DIR}/source.json`;
const SENT = `${REMOTE_DIR}/sent.json`;

interface Sent {
  readonly modified: number;
  /** Those that it may have. There are two while a copy may be unfinished. */
  readonly digests: readonly string[];
}

export async function receive(source: SyncRequest): Promise<SyncAnswer> {
  const owner = readRecord<SourceVersion>(STAMP)?.checkout;
  if (owner && owner !== source.stamp.checkout && !source.takeOver) {
    const message = `${process.cwd()} is synced from another checkout, ${owner}. To sync it from this one: spflow sync --take-over`;
    throw new UserError(message, ExitCode.conflict);
  }
  const sent = sentFiles();
  const wanted: string[] = [];
  const foreign: string[] = [];
  const replaced: string[] = [];
  for (const { path, digest, modified } of source.files) {
    const found = await digestIfPresent(path);
    const before = sent.get(path);
    if (found === digest) {
      if (before) sent.set(path, { ...before, digests: [digest] });
      continue;
    }
    if (found !== undefined && !before?.digests.includes(found)) foreign.push(path);
    wanted.push(path);
    if (found !== undefined) replaced.push(path);
    sent.set(path, { modified, digests: found === undefined ? [digest] : [found, digest] });
  }
  if (foreign.length > 0 && !source.overwrite) {
    throw new UserError(
      `The sync would replace ${counted(foreign.length, 'file')} made or edited there: ${someOf(foreign)}. ` +
        'Pull them, name them in .spflowignore, or replace them with: spflow sync --overwrite',
      ExitCode.conflict,
    );
  }

  const offered = new Set(source.files.map(({ path }) => path));
  const deleted: string[] = [];
  for (const [path, { modified, digests }] of source.delete ? sent : []) {
    if (offered.has(path)) continue;
    if (digests.includes((await digestIfPresent(path)) ?? '') && modifiedAt(path) === modified) deleted.push(path);
    sent.delete(path);
  }
  await spareLiveRuns([...wanted, ...deleted], source.overwrite ? [] : [...replaced, ...deleted]);
  for (const path of deleted) rmSync(path);
  writeRecord(SENT, { files: [...sent] });
  writeRecord(STAMP, source.stamp);
  if (source.policy) writeWhole(SYNCED_POLICY, JSON.stringify(source.policy), { flush: true });
  else rmSync(SYNCED_POLICY, { force: true });
  return { wanted, deleted };
}

/** A digest of the synced files as they are here and now, so that an edit at either end changes the plan. */
export async function sourcesHere(): Promise<{ stamp: SourceVersion | undefined; digest: string }> {
  const found: unknown[] = [];
  for (const path of sentFiles().keys()) found.push([path, await digestIfPresent(path)]);
  const stamp = readRecord<SourceVersion>(STAMP);
  return { stamp, digest: hash('sha256', JSON.stringify([stamp?.digest, found])) };
}

function sentFiles(): Map<string, Sent> {
  return new Map(readRecord<{ files: [string, Sent][] }>(SENT)?.files);
}

async function digestIfPresent(path: string): Promise<string | undefined> {
  return hasEntry(path) ? contentDigest(path) : undefined;
}

/** A live run must go on with the code that was authorised, and each shepherd of a chain reads the recipe anew. */
async function spareLiveRuns(changing: readonly string[], maybeInUse: readonly string[]): Promise<void> {
  if (changing.length === 0) return;
  const paths = new Set(changing.map((path) => resolve(path)));
  for (const launch of (await launchStatuses()).filter(isActive)) {
    const read = launch.shepherdFiles?.filter((file) => paths.has(file)) ?? [];
    if (read.length + maybeInUse.length === 0) continue;
    const why =
      read.length > 0
        ? `its next shepherd would read the edited ${someOf(read)}. Cancel it first, or wait for its end.`
        : `may be using ${someOf(maybeInUse)}. Cancel it, wait for its end, or change them under it with: spflow sync --overwrite`;
    throw new UserError(`The run "${launch.name}" is ${launch.state}, and ${why}`, ExitCode.conflict);
  }
}

export function sourceText({ commit, dirty }: SourceVersion): string {
  return commit ? `commit ${commit.slice(0, 12)}${dirty ? ' with uncommitted changes' : ''}` : 'files of no commit';
}
