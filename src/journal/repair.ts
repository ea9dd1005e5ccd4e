import * as fs from 'node:fs';
import { join } from 'node:path';
import { bytesOf } from '../common/cells.ts';
import { ifPresent } from '../common/files.ts';
import { checkFormat, isBlanked, journalPath } from './history.ts';
import { Lease } from './lease.ts';
import { decodeLine, encodeLine, forEachLine } from './lines.ts';
import type { JournalRecord } from './records.ts';
import { readSnapshot, snapshotPath } from './snapshot.ts';
import { State } from './state.ts';
import { beginsWith } from './untouched.ts';

interface Repair {
  /** Where the damaged journal is kept. */
  readonly keptAt: string;
  /** Damaged bytes whose effect the snapshot no longer knew. */
  readonly lostBytes: number;
}

/** Rebuilds a damaged journal from its snapshot and every line that still checks. Nothing when it is whole. */
export function repairJournal(stateDir: string): Repair | undefined {
  const lease = Lease.take(stateDir);
  const draft = join(stateDir, 'journal.new');
  try {
    const path = journalPath(stateDir);
    fs.writeFileSync(draft, '');
    ifPresent(path, () => fs.copyFileSync(path, draft));
    const fd = fs.openSync(draft, 'r+');
    const damage = mend(fd, stateDir);
    fs.fsyncSync(fd);
    fs.closeSync(fd);
    if (!damage) return undefined;
    const keptAt = `${path}.damaged-${Date.now()}`;
    ifPresent(path, () => fs.linkSync(path, keptAt));
    fs.renameSync(draft, path);
    fs.rmSync(snapshotPath(stateDir), { force: true });
    return { keptAt, ...damage };
  } finally {
    fs.rmSync(draft, { force: true });
    lease.release();
  }
}

function mend(fd: number, stateDir: string): Omit<Repair, 'keptAt'> | undefined {
  const snapshot = readSnapshot(stateDir);
  const covered = snapshot?.length ?? 0;
  const state = new State(snapshot?.state);
  let isDamaged = snapshot !== undefined && !beginsWith(fd, snapshot);
  let lostBytes = 0;
  const blank = (from: number, to: number): void => {
    fs.writeSync(fd, `${' '.repeat(Math.max(to - from - 1, 0))}\n`, from);
    isDamaged = true;
    lostBytes += Math.max(0, to - Math.max(from, covered));
    if (to > covered) state.voidCuts();
  };

  let end = forEachLine(fd, 0, (line, offset) => {
    if (isBlanked(line)) return true;
    // Damage that swallows a newline joins the next record to it, and that record is still good.
    const start = decodeLine(line) ? 0 : line.lastIndexOf('{"crc":"');
    const record = start < 0 ? undefined : decodeLine<JournalRecord>(line.subarray(start));
    if (record) checkFormat(record, stateDir);
    if (!record) blank(offset, offset + line.length + 1);
    else if (start > 0) blank(offset, offset + start);
    if (record && offset + start >= covered) state.apply(record, offset + start);
    return true;
  });
  if (end < covered) {
    blank(end, covered);
    end = covered;
  }
  if (!isDamaged) return undefined;
  fs.ftruncateSync(fd, end);
  const { data, columns } = state.pack();
  fs.writeSync(
    fd,
    encodeLine({ t: 'restate', data, numbers: Buffer.concat(columns.map(bytesOf)).toString('base64') }),
    end,
  );
  return { lostBytes };
}
