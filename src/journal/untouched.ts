// A long campaign's journal is hundreds of megabytes, and reading it only for its checksum would slow every command.
import { fstatSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ifKnown } from '../common/errors.ts';
import { stampOf, textIfPresent } from '../common/files.ts';
import { orNothing } from '../common/system-errors.ts';
import { checksumOf } from './lines.ts';
import type { Extent } from './snapshot.ts';

/** Reads all those bytes. */
export function beginsWith(fd: number, { length, checksum }: Extent): boolean {
  return checksumOf(fd, 0, length) === checksum;
}

function noteOf(fd: number, { length, checksum }: Extent): string {
  const stats = fstatSync(fd);
  return `${stats.ino}:${stampOf(stats)} ${length} ${checksum}\n`;
}

/** For a writer that is done, and knows that the journal begins with what `snapshot` saw. The note may be lost. */
export function noteUntouched(stateDir: string, fd: number, snapshot: Extent): void {
  orNothing(() => writeFileSync(join(stateDir, 'untouched'), noteOf(fd, snapshot)));
}

/** Whether nothing has been written to the journal since that note. */
export function isUntouched(stateDir: string, fd: number, snapshot: Extent): boolean {
  return ifKnown(() => textIfPresent(join(stateDir, 'untouched'))) === noteOf(fd, snapshot);
}
