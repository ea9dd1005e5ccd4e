import { forEachConcurrently, sum } from '../common/collections.ts';
import { addDigests, digestOf, fold, foldText } from '../common/digest.ts';
import { readIfPresent } from '../common/files.ts';
import type { Stamp } from '../journal/records.ts';
import type { Contents, Entry } from './contents.ts';

/** The driver often runs on a login node, so it reads no product that is larger than this. */
const MOST_DIGESTED = { bytes: 4 << 20, files: 1000 };

/** In a folder's stamp each file has two marks of this many characters: of its name, and of its version. */
const MARK = 4;

export type StampComparison =
  | { readonly is: 'same' | 'thinned'; readonly gained: readonly Entry[]; readonly missing: number }
  /** `mayBeSame`: only times differ, and no digest can tell. */
  | {
      readonly is: 'changed';
      readonly gained: readonly Entry[];
      readonly changed: readonly Entry[];
      readonly mayBeSame: boolean;
    };

export async function stampContents({ isFolder, entries, key }: Contents): Promise<Stamp> {
  const counted = countedOf(isFolder, entries);
  const size = sum(counted.map((entry) => entry.size));
  const isSmall = size <= MOST_DIGESTED.bytes && counted.length <= MOST_DIGESTED.files;
  const digests = isSmall ? await digestsOf(counted) : undefined;
  const digest = digests && joined(counted, (entry) => digests.get(entry) ?? 0);
  const time = latestTimeOf(counted);
  if (!isFolder) return { key, size, time, digest };
  const marks = counted.map((entry) => nameMark(entry) + mark(digests?.get(entry) ?? sizeAndTime(entry)));
  return { key, size, time, digest, shape: shapeOf(counted), files: marks.join('') };
}

/** `ignoresTimes`: the product may have been copied since, so names and sizes must do where there is no digest. */
export async function compareWithStamp(stamp: Stamp, now: Contents, ignoresTimes: boolean): Promise<StampComparison> {
  if (now.key === stamp.key) return { is: 'same', gained: [], missing: 0 };
  if (now.isFolder !== (stamp.files !== undefined))
    return { is: 'changed', gained: [], changed: now.entries, mayBeSame: false };
  return now.isFolder ? compareFolder(stamp, now.entries, ignoresTimes) : compareFile(stamp, now, ignoresTimes);
}

/** Whether both are proven to hold the same bytes. */
export function haveSameDigest(a: Stamp | null | undefined, b: Stamp | null | undefined): boolean {
  return a?.digest !== undefined && a.digest === b?.digest;
}

export function latestTimeOf(entries: readonly Entry[]): number {
  return entries.reduce((latest, { modifiedAt }) => Math.max(latest, Math.floor(modifiedAt)), 0);
}

async function compareFile(stamp: Stamp, { entries }: Contents, ignoresTimes: boolean): Promise<StampComparison> {
  const [entry] = entries;
  const changed = (mayBeSame: boolean): StampComparison => ({ is: 'changed', gained: [], changed: entries, mayBeSame });
  if (entry?.size !== stamp.size) return changed(false);
  const digests = stamp.digest === undefined ? undefined : await digestsOf(entries);
  if (digests && joined(entries, () => digests.get(entry) ?? 0) !== stamp.digest) return changed(false);
  if (!digests && !ignoresTimes && Math.floor(entry.modifiedAt) !== stamp.time) return changed(true);
  return entry.link?.dangles ? { is: 'thinned', gained: [], missing: 1 } : { is: 'same', gained: [], missing: 0 };
}

async function compareFolder(stamp: Stamp, entries: readonly Entry[], ignoresTimes: boolean): Promise<StampComparison> {
  const marks = stamp.files?.match(new RegExp(`.{${2 * MARK}}`, 'g')) ?? [];
  const [versions, names] = [new Set(marks), new Set(marks.map((both) => both.slice(0, MARK)))];
  const known: Entry[] = [];
  const gained: Entry[] = [];
  for (const entry of countedOf(true, entries)) (names.has(nameMark(entry)) ? known : gained).push(entry);

  const hasDigests = stamp.digest !== undefined;
  const digests = hasDigests ? await digestsOf(known.filter(({ size }) => size <= stamp.size)) : undefined;
  const versionOf = (entry: Entry): number => (hasDigests ? (digests?.get(entry) ?? 0) : sizeAndTime(entry));
  const changed = known.filter((entry) => !versions.has(nameMark(entry) + mark(versionOf(entry))));
  const mayBeSame = !digests && shapeOf(known) === stamp.shape;
  if (changed.length > 0 && !(mayBeSame && ignoresTimes)) return { is: 'changed', gained, changed, mayBeSame };
  const missing = marks.length - known.length;
  return { is: missing > 0 ? 'thinned' : 'same', gained, missing };
}

/** In a folder, a link that leads nowhere is as good as gone. */
function countedOf(isFolder: boolean, entries: readonly Entry[]): readonly Entry[] {
  return isFolder ? entries.filter(({ link }) => !link?.dangles) : entries;
}

/** Nothing if one cannot be read: a container may leave a file that is closed to us. */
async function digestsOf(entries: readonly Entry[]): Promise<Map<Entry, number> | undefined> {
  const digests = new Map<Entry, number>();
  await forEachConcurrently(entries, async (entry) => {
    const { link, size, path } = entry;
    // A pipe or a socket has no size either, and reading it could block.
    const content = link ? `link to ${link.target}` : size === 0 ? '' : await readIfPresent(path).catch(() => {});
    if (content !== undefined) digests.set(entry, digestOf(content));
  });
  return digests.size === entries.length ? digests : undefined;
}

function joined(entries: readonly Entry[], digestFor: (entry: Entry) => number): number {
  return entries.reduce((all, entry) => addDigests(all, foldText(digestFor(entry), entry.name)), 0);
}

function shapeOf(entries: readonly Entry[]): number {
  return joined(entries, ({ size }) => size);
}

function sizeAndTime({ size, modifiedAt, link }: Entry): number {
  return link ? digestOf(link.target) : fold(size, Math.floor(modifiedAt));
}

function nameMark({ name }: Entry): string {
  return mark(foldText(1, name));
}

function mark(digest: number): string {
  return Buffer.from([digest, digest >>> 8, digest >>> 16]).toString('base64url');
}
