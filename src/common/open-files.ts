import { once } from 'node:events';
import { type FileHandle, open } from 'node:fs/promises';
import pLimit from 'p-limit';
import { despiteShortage } from './shortage.ts';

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
