import { closeSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { bytesOf, doublesOf } from '../common/cells.ts';
import { isDiskFull } from '../common/errors.ts';
import { ifPresent } from '../common/files.ts';
import { decodeLine, encodeLine } from './lines.ts';
import { FORMAT } from './records.ts';
import type { PackedState, State, StateData } from './state.ts';

// A snapshot is one journal line, padded to a multiple of eight bytes, and then the state's columns as raw doubles,
// which are used where they lie. Parsing them would take longer than all the rest of a run with nothing to do.

/** The first `length` bytes of the journal, whose CRC-32 is `checksum`. */
export interface Extent {
  readonly length: number;
  readonly checksum: number;
}

interface Head extends Extent {
  readonly format: number;
  readonly data: StateData;
  readonly numbersChecksum: number;
}

export function snapshotPath(stateDir: string): string {
  return join(stateDir, 'snapshot');
}

/** A snapshot only saves time, so a missing or damaged one is no error. */
export function readSnapshot(stateDir: string): (Extent & { readonly state: PackedState }) | undefined {
  const bytes = ifPresent(snapshotPath(stateDir), () => readFileSync(snapshotPath(stateDir)));
  if (!bytes) return undefined;
  const end = bytes.indexOf(10);
  const head = end > 0 ? decodeLine<Head>(bytes.subarray(0, end)) : undefined;
  if (!head || head.format > FORMAT) return undefined;
  const tail = bytes.subarray(Math.ceil((end + 1) / 8) * 8);
  if (crc32(tail) !== head.numbersChecksum) return undefined;
  return { length: head.length, checksum: head.checksum, state: { data: head.data, numbers: doublesOf(tail) } };
}

/** `extent` must be on disk for good. Gives the snapshot's size. */
export function writeSnapshot(stateDir: string, state: State, extent: Extent): number {
  const draft = `${snapshotPath(stateDir)}.new`;
  const { data, columns } = state.pack();
  const parts = columns.map(bytesOf);
  const numbersChecksum = parts.reduce((crc, part) => crc32(part, crc), 0);
  const line = Buffer.from(encodeLine({ format: FORMAT, ...extent, numbersChecksum, data }));
  parts.unshift(line, Buffer.alloc(-line.length & 7));
  try {
    const fd = openSync(draft, 'w');
    try {
      // Many replicas make many small columns, and a large state is not worth copying.
      for (const part of parts.length > 1000 ? [Buffer.concat(parts)] : parts) writeFileSync(fd, part);
    } finally {
      closeSync(fd);
    }
    renameSync(draft, snapshotPath(stateDir));
  } catch (error) {
    rmSync(draft, { force: true });
    if (!isDiskFull(error)) throw error;
  }
  return parts.reduce((size, { length }) => size + length, 0);
}
