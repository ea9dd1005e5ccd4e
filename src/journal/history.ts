import { fstatSync, openSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ExitCode, UserError } from '../common/errors.ts';
import { ifPresent } from '../common/files.ts';
import { quote } from '../common/shell.ts';
import { checksumOf, decodeLine, forEachLine } from './lines.ts';
import { moved, moveOf } from './moves.ts';
import { putBackOf } from './put-back.ts';
import { FORMAT, type JournalRecord, type MoveRecord, type PutBackRecord, type Recorder } from './records.ts';
import { type Extent, readSnapshot } from './snapshot.ts';
import { State } from './state.ts';
import { beginsWith, isUntouched } from './untouched.ts';

export function journalPath(stateDir: string): string {
  return join(stateDir, 'journal.jsonl');
}

/**
 * A journal as it stood when it was read. Reading takes no lease and writes nothing: `record` only changes the state
 * in memory, which is how a plan tries out what a run would record.
 */
export class History implements Recorder {
  readonly state: State;
  /** Up to the end of the last whole line. */
  protected extent: Extent;
  /** What the snapshot on disk saw. */
  protected snapshotExtent: Extent;
  protected fd: number | undefined;
  /** Applied to the state, and not yet in the journal. */
  readonly move: MoveRecord | undefined;
  protected readonly putBack: PutBackRecord | undefined;

  /** The verdicts that were recorded only in memory. The first has the offset -2. */
  private readonly inMemory: JournalRecord[] = [];

  constructor(readonly stateDir: string) {
    // The snapshot is read first, since a running driver may replace it with one of a longer journal.
    const snapshot = readSnapshot(stateDir);
    const path = journalPath(stateDir);
    this.fd = ifPresent(path, () => openSync(path, 'r'));
    this.snapshotExtent = { length: snapshot?.length ?? 0, checksum: snapshot?.checksum ?? 0 };
    const isAsLeft = this.fd !== undefined && isUntouched(stateDir, this.fd, this.snapshotExtent);
    if (snapshot && !isAsLeft && (this.fd === undefined || !beginsWith(this.fd, snapshot))) {
      this.scan(() => {});
      throw this.damage(this.fd === undefined ? 'it is missing' : 'it has lost records that its snapshot saw');
    }
    this.state = new State(snapshot?.state);
    const from = snapshot?.length ?? 0;
    const length = this.scan((record, offset) => this.state.apply(record, offset), from);
    const checksum = this.fd === undefined ? 0 : checksumOf(this.fd, from, length, snapshot?.checksum)!;
    this.extent = { length, checksum };
    this.move = this.state.run && moveOf(this.state.run.stateDir, stateDir, basename(path));
    if (this.move) this.state.apply(this.move, -1);
    this.putBack = this.fd === undefined || isAsLeft ? undefined : putBackOf(this.state, fstatSync(this.fd), this.move);
    if (this.putBack) this.state.apply(this.putBack, length);
  }

  get exists(): boolean {
    return this.extent.length > 0;
  }

  /** Whether both have read or written just the same records. */
  isLevelWith({ extent }: History): boolean {
    return extent.length === this.extent.length && extent.checksum === this.extent.checksum;
  }

  record(record: JournalRecord): void {
    // Any offset will do that is not 0 and holds no other record.
    this.state.apply(record, record.t === 'end' || record.t === 'checked' ? -1 - this.inMemory.push(record) : -1);
  }

  /** The record at an offset that the state gave; nothing for 0, or where a repair removed it. */
  recordAt<T extends JournalRecord>(offset: number): T | undefined {
    if (offset < -1) return this.inMemory[-2 - offset] as T | undefined;
    if (offset <= 0 || this.fd === undefined) return undefined;
    let found = undefined as T | undefined;
    const take = (line: Buffer): boolean => {
      found = decodeLine<T>(line);
      return false;
    };
    forEachLine(this.fd, offset, take, 2048);
    return found?.t === 'start' ? { ...found, log: this.state.moves.reduce(moved, found.log) } : found;
  }

  /** Visits the records that hold `text`, which spares decoding the others. */
  search(text: string, visit: (record: JournalRecord, offset: number) => void): void {
    if (this.fd === undefined) return;
    const wanted = Buffer.from(text);
    forEachLine(this.fd, 0, (line, offset) => {
      const record = line.includes(wanted) ? decodeLine<JournalRecord>(line) : undefined;
      if (record) visit(record, offset);
      return offset + line.length + 1 < this.extent.length;
    });
  }

  /** A last line with no newline was torn by a crash, or is being written, and is left out. */
  private scan(visit: (record: JournalRecord, offset: number) => void, from = 0): number {
    const { fd } = this;
    if (fd === undefined) return 0;
    return forEachLine(fd, from, (line, offset) => {
      if (isBlanked(line)) return true;
      const record = decodeLine<JournalRecord>(line);
      if (!record) {
        const zeros = line.includes(0) ? 'holds a block of zeros' : 'fails its checksum';
        throw this.damage(`line ${lineNumberAt(fd, offset)} (byte ${offset}) ${zeros}`);
      }
      checkFormat(record, this.stateDir);
      visit(record, offset);
      return true;
    });
  }

  private damage(what: string): DamagedJournal {
    return new DamagedJournal(
      `The journal ${journalPath(this.stateDir)} is damaged: ${what}. Nothing was changed.\n` +
        `Keep all that can still be read with: spflow repair --state-dir ${quote(this.stateDir)}`,
      ExitCode.unknown,
    );
  }
}

/** Only `repair` can go on from here. */
export class DamagedJournal extends UserError {}

function lineNumberAt(fd: number, target: number): number {
  let lines = 0;
  forEachLine(fd, 0, (_, offset) => {
    lines++;
    return offset < target;
  });
  return lines;
}

/** A later format may change anything but the line that announces it, so nothing after that line can be judged. */
export function checkFormat(record: JournalRecord, stateDir: string): void {
  if (record.t !== 'journal' || record.format <= FORMAT) return;
  throw new UserError(
    `${journalPath(stateDir)} is in format ${record.format}, from a newer spflow. Upgrade spflow to open it.`,
  );
}

/** A repair overwrites damage with spaces, so that every other record keeps its offset. */
export function isBlanked(line: Buffer): boolean {
  return line.every((byte) => byte === 32);
}
