import { randomBytes } from 'node:crypto';
import type { StatsFs } from 'node:fs';
import { open, rm, stat, statfs } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isDiskFull } from '../common/errors.ts';

/** More than the crumbs that a failed write or a reclaim leaves free. */
const TRIAL_BYTES = 2 ** 20;

/** Says which of these places takes no more data. Only a write can tell, since a quota shows nowhere else. */
export async function fullPlace(paths: readonly string[]): Promise<string | undefined> {
  for (const folder of new Set(await Promise.all(paths.map(folderAt)))) {
    if (await tryWriting(folder).then(() => false, isDiskFull)) return `the disk or quota that holds ${folder} is full`;
  }
  return undefined;
}

/** A quick look, which sees no quota. */
export async function looksFull(path: string): Promise<boolean> {
  const disk = await statfs(dirname(path)).catch(() => undefined);
  return disk !== undefined && disk.blocks > 0 && disk.bavail * disk.bsize < trialBytesOf(disk);
}

function trialBytesOf({ blocks, bsize }: StatsFs): number {
  return Math.min(TRIAL_BYTES, Math.ceil((blocks * bsize) / 16) || TRIAL_BYTES);
}

async function folderAt(path: string): Promise<string> {
  const found = await stat(path).catch(() => undefined);
  return found?.isDirectory() || path === dirname(path) ? path : folderAt(dirname(path));
}

/** The bytes are random so that they cannot be compressed, and synced because NFS may refuse them only then. */
async function tryWriting(folder: string): Promise<void> {
  const bytes = trialBytesOf(await statfs(folder));
  const path = join(folder, `.spflow-trial-${randomBytes(6).toString('hex')}`);
  const file = await open(path, 'wx', 0o600);
  try {
    await rm(path);
    await file.writeFile(randomBytes(bytes));
    await file.sync();
  } finally {
    await file.close();
  }
}
