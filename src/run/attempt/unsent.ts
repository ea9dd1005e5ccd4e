import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { textIfPresent, writeWhole } from '../../common/files.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { Failure } from './diagnose.ts';

// An attempt whose upload is stopped or turned away stays open, and the next run judges it and sends its files. Its
// runner's record goes with the run, so how it ended is kept here.

/** A failure of the storage and not of the task, which would gain nothing by running again. */
export class Undelivered implements Failure {
  readonly cause = 'upload';
  constructor(readonly message: string) {}
}

export const UNDELIVERED_ADVICE =
  'Run again once the storage takes files, or give the upload "on_error: warn" to go on without it.';

const pathOf = (stateDir: string, attemptId: string): string => join(stateDir, 'unsent', attemptId);

export function keepUnsent(stateDir: string, attemptId: string, completion: Completion): void {
  writeWhole(pathOf(stateDir, attemptId), JSON.stringify(completion));
}

export function readUnsent(stateDir: string, attemptId: string): Completion | undefined {
  const path = pathOf(stateDir, attemptId);
  const text = textIfPresent(path);
  return text ? (JSON.parse(text, (_, value) => value ?? undefined) as Completion) : undefined;
}

export function forgetUnsent(stateDir: string): void {
  rmSync(join(stateDir, 'unsent'), { recursive: true, force: true });
}
