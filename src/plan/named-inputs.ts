import { dirname, join } from 'node:path';
import { readIfPresent, statIfPresent } from '../common/files.ts';

/** A larger file is data, which names no others. */
const MOST_BYTES = 1 << 20;

/** For `follow_inputs`: what an input names, and what that names in turn, as paths from the input's folder. */
export async function namesIn(input: string, pattern: RegExp): Promise<string[]> {
  const everywhere = new RegExp(pattern, `${pattern.flags}g`);
  const names = new Set<string>();
  const paths = new Set([input]);
  for (const path of paths) {
    const stats = await statIfPresent(path);
    const text = stats?.isFile() && stats.size <= MOST_BYTES ? await readIfPresent(path) : undefined;
    for (const [, name] of text?.toString().matchAll(everywhere) ?? []) {
      if (!name) continue;
      names.add(name);
      paths.add(join(dirname(input), name));
    }
  }
  return [...names];
}
