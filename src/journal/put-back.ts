import type { Stats } from 'node:fs';
import type { PutBackRecord } from './records.ts';
import type { State } from './state.ts';

/** How far a file server's clock may run ahead of the driver's. */
const CLOCK_SKEW_MS = 60_000;

/**
 * Nothing if the journal is the file that its last writer left. Each way of putting a backup in its place leaves one sign:
 * it is another file, its time was set back, or it was written long after its last record.
 */
export function putBackOf({ run, lastAt }: State, { ino, ctimeMs, mtimeMs }: Stats): PutBackRecord | undefined {
  if (!run) return undefined;
  const since = lastAt ?? mtimeMs;
  const isPutBack = ino !== (run.inode ?? ino) || ctimeMs > mtimeMs || mtimeMs > since + CLOCK_SKEW_MS;
  return isPutBack ? { t: 'put_back', at: Date.now(), since, inode: ino } : undefined;
}
