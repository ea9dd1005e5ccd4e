import { readdirSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { sum } from '../../common/collections.ts';
import { messageOf } from '../../common/errors.ts';
import { MEGABYTE } from '../../common/quantities.ts';
import { fail } from '../limits.ts';

type KnownSizes = (path: string) => number | undefined;

let known: KnownSizes | undefined;

/** While `evaluate` runs, `size_mb` asks `sizes` before the disk, so that it can weigh what has since been deleted. */
export function withKnownSizes<T>(sizes: KnownSizes, evaluate: () => T): T {
  const outer = known;
  known = sizes;
  try {
    return evaluate();
  } finally {
    known = outer;
  }
}

/** Rounded up, so that only what is empty weighs 0. */
export function megabytesOf(paths: readonly string[]): number {
  return Math.ceil(sum(paths.map(bytesAt)) / MEGABYTE);
}

function bytesAt(path: string): number {
  if (!isAbsolute(path)) fail(`size_mb takes whole paths, such as inputs.NAME or products.TASK.NAME, not "${path}".`);
  try {
    return known?.(path) ?? bytesOnDisk(path);
  } catch (error) {
    return fail(`size_mb cannot measure ${path}: ${messageOf(error)}`);
  }
}

function bytesOnDisk(path: string): number {
  const stats = statSync(path);
  if (!stats.isDirectory()) return stats.size;
  // A link to a folder is not followed, since it may lead in a circle.
  const sizes = readdirSync(path, { withFileTypes: true }).map((entry) => {
    if (entry.isDirectory()) return bytesOnDisk(join(path, entry.name));
    const file = statSync(join(path, entry.name), { throwIfNoEntry: false });
    return file?.isFile() ? file.size : 0;
  });
  return sum(sizes);
}
