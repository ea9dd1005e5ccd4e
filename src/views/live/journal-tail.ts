import { closeSync, fstatSync, openSync } from 'node:fs';
import { errorCode, UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import { History, journalPath } from '../../journal/history.ts';
import { decodeLine, forEachLine } from '../../journal/lines.ts';
import type { JournalRecord } from '../../journal/records.ts';

/** What a file system or a journal can do to a reader, as opposed to a fault in spflow. */
export function isReadError(error: unknown): boolean {
  return error instanceof UserError || errorCode(error) !== undefined;
}

/** A history that can take in what was appended since it was read. */
export class JournalTail extends History {
  /** The length of the file when it was last read, with any torn line. */
  private seen = this.extent.length;

  /** A repair puts another file in the journal's place, and so does a campaign that is begun afresh. */
  look(): 'same' | 'grown' | 'replaced' {
    const path = journalPath(this.stateDir);
    // Opening the file makes NFS fetch its size anew.
    const fd = ifPresent(path, () => openSync(path, 'r'));
    if (fd === undefined) return this.fd === undefined ? 'same' : 'replaced';
    const { ino, size } = fstatSync(fd);
    closeSync(fd);
    if (this.fd === undefined || ino !== fstatSync(this.fd).ino || size < this.extent.length) return 'replaced';
    return size === this.seen ? 'same' : 'grown';
  }

  /** Throws if it meets damage, having taken in all that came before. */
  advance(visit: (record: JournalRecord) => void = () => {}): void {
    if (this.fd === undefined) return;
    const { size } = fstatSync(this.fd);
    let unreadableAt: number | undefined;
    const end = forEachLine(this.fd, this.extent.length, (line, offset) => {
      const record = decodeLine<JournalRecord>(line);
      if (record) {
        this.state.apply(record, offset);
        visit(record);
      } else unreadableAt = offset;
      return record !== undefined;
    });
    this.extent = { ...this.extent, length: unreadableAt ?? end };
    // NFS can show zeros for what is being written. If it is damage, a new reading throws and says where.
    if (unreadableAt === undefined) this.seen = Math.max(size, end);
    else new JournalTail(this.stateDir).close();
  }

  close(): void {
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
  }
}
