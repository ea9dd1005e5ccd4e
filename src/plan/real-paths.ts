import { existsSync, lstatSync, readdirSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { getOrCreate } from '../common/collections.ts';
import { ifPresent } from '../common/files.ts';
import { orNothing } from '../common/system-errors.ts';

/** Once so many names in one folder have been looked at, one listing answers for the rest. */
const LOOKS_BEFORE_LISTING = 16;

/** What is known of a folder: that it is not there, how many names in it were looked at, or those that are no links. */
type Known = 'absent' | number | ReadonlySet<string>;

/** Resolves the links in a campaign's many paths, at no more than one call for each folder. */
export class RealPaths {
  private readonly paths = new Map([['/', '/']]);
  private folders: Map<string, Known> | undefined;

  of(path: string): string {
    return getOrCreate(this.paths, path, () => {
      const beside = this.ofFolder(path);
      return this.isLink(beside) ? realPath(beside) : beside;
    });
  }

  /** With only the links above it resolved. */
  ofFolder(path: string): string {
    const folder = dirname(path);
    const real = this.of(folder);
    return real === folder ? path : join(real, basename(path));
  }

  /** While `work` runs, what was seen of a folder is trusted for the names in it. */
  atOnce(work: () => void): void {
    this.folders = new Map();
    try {
      work();
    } finally {
      this.folders = undefined;
    }
  }

  private isLink(path: string): boolean {
    const folder = dirname(path);
    const known = this.folders?.get(folder) ?? 0;
    if (typeof known === 'object' && known.has(basename(path))) return false;
    if (typeof known === 'number')
      this.folders?.set(folder, known < LOOKS_BEFORE_LISTING ? known + 1 : unlinkedIn(folder));
    const stats = known === 'absent' ? undefined : ifPresent(path, () => lstatSync(path, { throwIfNoEntry: false }));
    if (!stats) this.folders?.set(path, 'absent');
    return stats?.isSymbolicLink() ?? false;
  }
}

/** A folder that cannot be listed leaves each name to be looked at. */
function unlinkedIn(folder: string): Set<string> {
  const entries = orNothing(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  return new Set(entries.flatMap((entry) => (entry.isSymbolicLink() ? [] : entry.name)));
}

/** With links resolved as far as the path exists. */
export function realPath(path: string): string {
  return (
    (existsSync(path) && ifPresent(path, () => realpathSync.native(path))) ||
    join(realPath(dirname(path)), basename(path))
  );
}
