import type { Stats } from 'node:fs';
import type { MoveRecord, PutBackRecord } from './records.ts';
import type { State } from './state.ts';

/** How far a file server's clock may run ahead of the driver's. */
const CLOCK_SKEW_MS = 60_000;

/**
 * For a journal that is not just as a writer left it, which may only mean that the writer died. Each way of putting a
 * backup in its place leaves one sign: it is another file, its time was set back, or it was written long after its last record.
 */
export function putBackOf(
  { run, lastAt }: State,
  { ino, ctimeMs, mtimeMs }: Stats,
  move: MoveRecord | undefined,
): PutBackRecord | undefined {
  if (!run) return undefined;
  const since = lastAt ?? mtimeMs;
  const isAnother = ino !== (run.inode ?? ino);
  if (!isAnother && ctimeMs <= mtimeMs && mtimeMs <= since + CLOCK_SKEW_MS) return undefined;
  const at = Date.now();
  // Renaming its folder leaves no time on the file.
  return {
    t: 'put_back',
    at,
    since,
    until: isAnother ? at : Math.max(ctimeMs, mtimeMs),
    inode: ino,
    movedTo: move?.to,
  };
}
