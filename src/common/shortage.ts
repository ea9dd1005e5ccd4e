import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { setTimeout as pause } from 'node:timers/promises';
import pLimit from 'p-limit';
import { errorCode } from './errors.ts';

// Login nodes limit a user's processes and open files. A shortage of either passes as other work ends.

const CODES = new Set<unknown>(['EAGAIN', 'EMFILE', 'ENFILE']);
/** As Node, bash and the C library put it. */
const WORDS = /\b(EAGAIN|EMFILE|ENFILE)\b|Resource temporarily unavailable|Too many open files/;

/** Both ends of three pipes, and of the one by which a failed exec is told. */
const DESCRIPTORS_TO_START = 8;

export const isShortage = (error: unknown): boolean =>
  CODES.has(errorCode(error)) || (error instanceof Error && isShortage(error.cause));

/** Whether a program that failed to start has given that as its reason. */
export const tellsOfShortage = (words: string): boolean => WORDS.test(words);

/** Call just before execa, which does not survive a start that fails for want of descriptors. Throws in its place. */
export function checkDescriptors(): void {
  const open: number[] = [];
  try {
    while (open.length < DESCRIPTORS_TO_START) open.push(openSync('/dev/null', 'r'));
  } finally {
    for (const fd of open) closeSync(fd);
  }
}

/** Tries again for as long as it fails for want of processes or open files. It needs neither to wait. */
export async function despiteShortage<T>(attempt: () => Promise<T>): Promise<T> {
  for (let waitMs = 20; ; waitMs = Math.min(2 * waitMs, 2000)) {
    try {
      return await attempt();
    } catch (error) {
      if (!isShortage(error)) throw error;
    }
    await pause(waitMs);
  }
}

/** Thousands of attempts may end at once, and must leave descriptors for the calls that cannot wait. */
const oneOfFew = pLimit(48);

/** As `open`, but it waits while too many files are open. Close the file before opening another. */
export function openInTurn(path: string, flags: string | number = 'r'): Promise<FileHandle> {
  return new Promise((resolve, reject) => {
    const hold = async (): Promise<void> => {
      const file = await despiteShortage(() => open(path, flags));
      resolve(file);
      await once(file as unknown as NodeJS.EventEmitter, 'close');
    };
    oneOfFew(hold).catch(reject);
  });
}

export async function readInTurn(path: string): Promise<Buffer> {
  const file = await openInTurn(path);
  return file.readFile().finally(() => file.close());
}
