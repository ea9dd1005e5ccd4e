import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { ExitCode, isDiskFull, UserError } from '../common/errors.ts';
import { liveness } from '../common/processes.ts';
import { concealIn } from '../recipe/concealed.ts';
import { History, journalPath } from './history.ts';
import { Lease } from './lease.ts';
import { encodeLine } from './lines.ts';
import { FORMAT, type JournalRecord } from './records.ts';
import { writeSnapshot } from './snapshot.ts';
import { beginsWith, noteUntouched } from './untouched.ts';

/** Space held back, and given up when the disk fills, so that the attempts still running can be recorded. */
const RESERVE_BYTES = 128 * 1024;
const LEAST_SNAPSHOT_GAP = 4 << 20;
const BRIEF_MS = 10_000;
const syncData = promisify(fs.fdatasync);

export function diskFullError(place: string): UserError {
  return new UserError(
    `The disk or quota that holds ${place} is full. No finished work is lost: free some space and run the same command again.`,
    ExitCode.needsUser,
  );
}

/** A journal that is open for writing, under the lease. */
export class Journal extends History {
  /** Bytes of a torn last line that were dropped on opening. */
  readonly torn: number;
  /** The disk has filled, so nothing more should be started. */
  full = false;
  private readonly out: number;
  private readonly openedAt = Date.now();
  private queued: string[] = [];
  /** By offset. Reading one back must not write it, since its plan may yet be refused. */
  private readonly unflushed = new Map<number, JournalRecord>();
  private unwritten = Buffer.alloc(0);
  private length: number;
  private synced: number;
  private syncing: Promise<void> | undefined;
  private snapshotGap = LEAST_SNAPSHOT_GAP;
  private changed: boolean;

  static open(stateDir: string): Journal {
    let lease: Lease | undefined;
    try {
      lease = Lease.take(stateDir);
      return new Journal(stateDir, lease);
    } catch (error) {
      lease?.release();
      throw isDiskFull(error) ? diskFullError(stateDir) : error;
    }
  }

  private constructor(
    stateDir: string,
    readonly lease: Lease,
  ) {
    super(stateDir);
    this.checkLastDriverIsGone();
    this.out = fs.openSync(journalPath(stateDir), 'a+');
    this.fd ??= this.out;
    this.length = this.synced = this.extent.length;
    this.changed = this.length - this.snapshotExtent.length > 65_536;
    this.torn = fs.fstatSync(this.out).size - this.length;
    if (this.torn > 0) fs.ftruncateSync(this.out, this.length);
    try {
      // Random, or a filesystem that compresses would hold nothing back.
      fs.writeFileSync(this.reserve, randomBytes(RESERVE_BYTES));
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      this.giveUpReserve();
    }
    // Also in a journal of an earlier format, so that the release which wrote it refuses what follows.
    if (this.state.format < FORMAT) this.record({ t: 'journal', format: FORMAT });
    if (this.move) this.append(this.move);
    if (this.putBack) this.append(this.putBack);
    this.flush();
  }

  get inode(): number {
    return fs.fstatSync(this.out).ino;
  }

  /** Takes effect in the state at once, and on disk with the next `flush`. */
  override record(given: JournalRecord): void {
    const record =
      given.t === 'end' && (given.failure || given.reasons)
        ? { ...given, ...concealIn({ failure: given.failure, reasons: given.reasons }) }
        : given;
    this.state.apply(record, this.length);
    this.append(record);
  }

  private append(record: JournalRecord): void {
    const line = encodeLine(record);
    this.queued.push(line);
    this.unflushed.set(this.length, record);
    this.length += Buffer.byteLength(line);
    if (record.t !== 'run' && record.t !== 'finish') this.changed = true;
  }

  override recordAt<T extends JournalRecord>(offset: number): T | undefined {
    return (offset > 0 && (this.unflushed.get(offset) as T | undefined)) || super.recordAt(offset);
  }

  /** After this the records survive the death of this process. What a full disk refuses is kept for the next try. */
  flush(): void {
    this.lease.confirm();
    if (this.queued.length > 0) {
      this.unwritten = Buffer.concat([this.unwritten, Buffer.from(this.queued.join(''))]);
      this.queued = [];
    }
    while (this.unwritten.length > 0) {
      try {
        const written = fs.writeSync(this.out, this.unwritten);
        const checksum = crc32(this.unwritten.subarray(0, written), this.extent.checksum);
        this.extent = { length: this.extent.length + written, checksum };
        this.unwritten = this.unwritten.subarray(written);
      } catch (error) {
        if (!isDiskFull(error)) throw error;
        if (this.full) throw diskFullError(this.stateDir);
        this.giveUpReserve();
      }
    }
    this.unflushed.clear();
  }

  /** After this the records survive the death of this machine. Callers that overlap share one sync. */
  async sync(): Promise<void> {
    const wanted = this.length;
    while (this.synced < wanted) {
      this.syncing ??= this.syncOnce().finally(() => {
        this.syncing = undefined;
      });
      await this.syncing;
    }
  }

  /** Call now and then during a run. The gap grows with the snapshot, so that writing them costs a fixed share. */
  async checkpoint(): Promise<void> {
    this.checkIsInPlace();
    this.lease.confirm();
    await this.sync();
    if (this.length - this.snapshotExtent.length > this.snapshotGap) this.snapshot();
  }

  /** Drops what was recorded since the last flush: a plan that was refused. Only `close` may follow. */
  abandon(): void {
    this.queued = [];
    this.changed = false;
  }

  close(): void {
    try {
      this.checkIsInPlace();
      this.lease.confirm();
      fs.rmSync(this.reserve, { force: true });
      if (this.changed) this.snapshot();
      else this.flush();
      // The longer it was open, the likelier that something else has written to it meanwhile.
      if (Date.now() - this.openedAt < BRIEF_MS || beginsWith(this.out, this.snapshotExtent))
        noteUntouched(this.stateDir, this.out, this.snapshotExtent);
    } finally {
      this.lease.release();
    }
  }

  /** A driver whose lease was removed goes on writing until it notices. */
  private checkLastDriverIsGone(): void {
    const { run } = this.state;
    if (!run || run.finished || this.move || run.driver.pid === process.pid || liveness(run.driver) !== 'alive') return;
    throw new UserError(
      `The driver with pid ${run.driver.pid} has lost its lease on ${this.stateDir}, but has not stopped yet. ` +
        'Run the same command again once it has.',
      ExitCode.conflict,
    );
  }

  private checkIsInPlace(): void {
    if (fs.fstatSync(this.out).nlink > 0) return;
    throw new UserError(
      `The state in ${this.stateDir} was deleted during the run, so this driver stops. "spflow adopt" takes back what is finished.`,
      ExitCode.leaseEnded,
    );
  }

  private get reserve(): string {
    return join(this.stateDir, 'reserve');
  }

  private giveUpReserve(): void {
    this.full = true;
    fs.rmSync(this.reserve, { force: true });
  }

  private async syncOnce(): Promise<void> {
    this.flush();
    const { length } = this.extent;
    try {
      await syncData(this.out);
    } catch (error) {
      // NFS only reports a full disk here.
      if (!isDiskFull(error)) throw error;
      this.giveUpReserve();
      throw diskFullError(this.stateDir);
    }
    this.synced = length;
  }

  private snapshot(): void {
    this.flush();
    fs.fdatasyncSync(this.out);
    this.snapshotGap = Math.max(LEAST_SNAPSHOT_GAP, writeSnapshot(this.stateDir, this.state, this.extent) / 2);
    this.snapshotExtent = this.extent;
    this.changed = false;
  }
}
