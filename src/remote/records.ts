import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { ExitCode, UserError } from '../common/errors.ts';
import { ifPresent, writeOnce, writeWhole } from '../common/files.ts';
import { retry } from '../common/retry.ts';
import { Lease } from '../journal/lease.ts';

/** Of each line of the ledger, and of each file that remote work keeps at either end. They outlive an upgrade. */
export const RECORD_FORMAT = 1;

export function refuseNewer(path: string, { format = RECORD_FORMAT }: { readonly format?: number }): void {
  if (format <= RECORD_FORMAT) return;
  const message = `${resolve(path)} is in format ${format}, from a newer spflow. Upgrade spflow to open it.`;
  throw new UserError(message, ExitCode.unknown);
}

export function readRecord<T extends object>(path: string): T | undefined {
  return ifPresent(path, () => {
    const { format, ...record } = JSON.parse(readFileSync(path, 'utf8'));
    refuseNewer(path, { format });
    return record as T;
  });
}

const lineOf = (record: object): string => `${JSON.stringify({ format: RECORD_FORMAT, ...record })}\n`;

export function writeRecord(path: string, record: object): void {
  writeWhole(path, lineOf(record), { flush: true });
}

/** False when the file exists already. Of two writers at once only one succeeds, on NFS too. */
export function writeRecordOnce(path: string, record: object): boolean {
  return writeOnce(path, lineOf(record), { flush: true });
}

const PATIENCE_MS = 60_000;

/** Waits for its turn, where a driver would exit 6 at once. */
export async function withLock<T>(dir: string, work: () => T | Promise<T>): Promise<T> {
  const giveUpAt = Date.now() + PATIENCE_MS;
  const lease = await retry(async () => Lease.take(dir), {
    // By chance, so that those who wait do not keep in step.
    firstMs: 10 + Math.random() * 15,
    mostMs: 25 + Math.random() * 25,
    onFailure(error) {
      if (!(error instanceof UserError) || error.exitCode !== ExitCode.conflict) throw error;
      if (Date.now() > giveUpAt)
        throw new UserError(`Another spflow has held ${dir} for a minute. Try again.`, ExitCode.conflict);
    },
  });
  try {
    return await work();
  } finally {
    lease.release();
  }
}
