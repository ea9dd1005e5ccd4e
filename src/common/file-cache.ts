// NFS and FUSE answer from this host's cache for up to a minute after another host has made, changed or removed a file.
// Lustre and GPFS keep their caches true. The same in bash, for the nodes, is operators/shared-files.sh.

import * as fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { getOrCreate } from './collections.ts';
import { openInTurn } from './shortage.ts';
import { orNothing } from './system-errors.ts';

/** By what `statfs` calls the type. NFS asks its server at an open, and FUSE before it would create a name. */
const REFRESHED_BY = new Map<number, Call['is']>([
  [0x6969, 'open'],
  [0x65735546, 'link'],
]);
/** An automounter may bring one later. */
const CACHING_MOUNT = /^\S+ (?!\/(proc|sys|run\/user)\/)\S+ (nfs4?|fuse(\.\S+)?|virtiofs|autofs) /m;
const MOST_LINKS = 8;
const READING = fs.constants.O_RDONLY | fs.constants.O_NONBLOCK;

interface Call {
  readonly is: 'open' | 'link';
  readonly path: string;
}

const callByDevice = new Map<number, Call['is'] | null>();
let hasCachingMount: boolean | undefined;

/** False where `refresh` has nothing to do. */
export function mayBeCached(): boolean {
  hasCachingMount ??= CACHING_MOUNT.test(orNothing(() => fs.readFileSync('/proc/self/mounts', 'latin1')) ?? '');
  return hasCachingMount;
}

/** Makes the next look at `path` give what the file server has now. It changes nothing, and leaves errors to that look. */
export function refreshSync(path: string): void {
  if (!mayBeCached()) return;
  for (const call of callsFor(resolve(path))) {
    // A folder cannot be linked to, so this always fails, but only after the new name has been looked up.
    if (call.is === 'link') orNothing(() => fs.linkSync('/', call.path));
    else orNothing(() => fs.closeSync(fs.openSync(call.path, READING)));
  }
}

/** The same, with the waits in a thread. */
export async function refresh(path: string): Promise<void> {
  if (!mayBeCached()) return;
  const { lstat, link } = fs.promises;
  // After this, `callsFor` is answered from the cache.
  await lstat(path).catch(() => {});
  for (const call of callsFor(resolve(path))) {
    const done =
      call.is === 'link' ? link('/', call.path) : openInTurn(call.path, READING).then((file) => file.close());
    await done.catch(() => {});
  }
}

function* callsFor(path: string, links = 0): Generator<Call> {
  const folder = dirname(path);
  if (folder === path) return;
  // It may be a folder above whose absence is remembered.
  if (!fs.existsSync(folder)) yield* callsFor(folder, links);
  const device = orNothing(() => fs.statSync(folder, { throwIfNoEntry: false }))?.dev;
  if (device === undefined) return;
  const typeOf = (): number => orNothing(() => fs.statfsSync(folder).type) ?? 0;
  const is = getOrCreate(callByDevice, device, () => REFRESHED_BY.get(typeOf()) ?? null);
  if (is) yield { is, path: is === 'open' ? folder : path };
  const entry = orNothing(() => fs.lstatSync(path, { throwIfNoEntry: false }));
  if (is === 'open' && (entry?.isFile() || entry?.isDirectory())) yield { is, path };
  if (!entry?.isSymbolicLink() || links === MOST_LINKS) return;
  const target = orNothing(() => resolve(fs.realpathSync.native(folder), fs.readlinkSync(path)));
  if (target) yield* callsFor(target, links + 1);
}

/** Removes a file or folder of spflow's own, in which other hosts may have made what this one takes for absent. */
export function removeAfresh(path: string): void {
  refreshSync(path);
  for (const name of (mayBeCached() && orNothing(() => fs.readdirSync(path))) || []) refreshSync(resolve(path, name));
  fs.rmSync(path, { recursive: true, force: true });
}
