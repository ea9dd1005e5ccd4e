import { explainSystemError, isSystemError } from './system-errors.ts';

export const ExitCode = {
  done: 0,
  taskFailed: 1,
  badInput: 2,
  refused: 3,
  needsUser: 4,
  unknown: 5,
  conflict: 6,
  leaseEnded: 7,
  unplaceable: 8,
  interrupted: 130,
  terminated: 143,
} as const;
export type ExitCode = (typeof ExitCode)[keyof typeof ExitCode];

/** A foreseen failure. Its message is all the user sees, so it names the cause and what to do. */
export class UserError extends Error {
  constructor(
    message: string,
    readonly exitCode: ExitCode = ExitCode.badInput,
  ) {
    super(message);
  }
}

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** Only these prove that a path is not there. Any other failed read means "unknown". */
export function isAbsent(error: unknown): boolean {
  return errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR';
}

export function isDiskFull(error: unknown): boolean {
  // Older libuv has no name for EDQUOT (122 on Linux).
  const { code, errno } = (error ?? {}) as NodeJS.ErrnoException;
  return code === 'ENOSPC' || code === 'EDQUOT' || errno === -122;
}

/** Every error that a user sees passes through here, so that none is a bare errno. */
export function messageOf(error: unknown): string {
  if (isSystemError(error)) return explainSystemError(error);
  return error instanceof Error ? error.message : String(error);
}

/** The signals that ask a command to stop, and its exit code then. */
export const STOPPING_SIGNALS = { SIGINT: ExitCode.interrupted, SIGTERM: ExitCode.terminated } as const;

/** Nothing where working it out meets a foreseen failure. */
export function ifKnown<T>(workOut: () => T): T | undefined {
  try {
    return workOut();
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}
