import { getOrCreate } from '../common/collections.ts';
import { fold } from '../common/digest.ts';
import { hasEntry, isWithin } from '../common/files.ts';
import { counted } from '../common/words.ts';
import type { History } from '../journal/history.ts';
import { Flag, type Rows } from '../journal/ledger.ts';
import type { EndRecord, InstanceKey, JournalRecord, Stamp, StampRecord } from '../journal/records.ts';
import type { Product } from '../recipe/types.ts';
import { type Contents, contentsOf, type Entry } from './contents.ts';
import { LIFE } from './lives.ts';
import { compareWithStamp, latestTimeOf, type StampComparison, stampContents } from './stamp.ts';

/** A path that an instance writes: one of its products, or its manifest, result file or list. */
export interface Output {
  readonly key: InstanceKey;
  readonly rows: Rows;
  readonly unit: number;
  readonly name: string;
  readonly life: Product['life'];
  readonly path: string;
  /** A digest of the path, which a move of the workspace does not change. */
  readonly site: number;
  /** Of a checkpoint: a digest of the work that it must have been written for, if it is to survive. */
  readonly checkpointOf: number | undefined;
  /** Throws unless the recipe gives this path to this instance alone. */
  checkPath(): void;
  /** The name of a dependent instance that was running at this time. */
  readerAt(time: number): string | undefined;
}

export type PathStatus =
  | { readonly is: 'absent'; readonly detail: string }
  /** Ours and whole. `gained` are files that have come into its folder since. */
  | { readonly is: 'intact'; readonly gained: readonly Entry[]; readonly files: number }
  /** Ours to clear, and not to be read. */
  | { readonly is: 'spoilt'; readonly gained: readonly Entry[]; readonly detail: string }
  /** `mayBeSame`: nothing shows that it differs from what was made. */
  | { readonly is: 'foreign'; readonly detail: string; readonly mayBeSame: boolean };

export interface ForeignPath {
  readonly path: string;
  readonly detail: string;
  /** It is persistent, so it is not moved: its task runs over it. */
  readonly stays?: boolean;
}

/** Work cannot go on without moving these, and the user has not agreed to that. */
export class ForeignPathsError extends Error {
  constructor(readonly paths: readonly ForeignPath[]) {
    super(`${paths[0]?.path} ${paths[0]?.detail}`);
  }
}

/** What lies in another of the instance's outputs goes with that. */
export function outermost(outputs: readonly Output[]): Output[] {
  return outputs.filter((inner) => !outputs.some(({ path }) => path !== inner.path && isWithin(inner.path, path)));
}

/** Tells, from the stamps in the journal, whose the thing at an output's path is. */
export class Ownership {
  /** Many instances may share one persistent product. */
  private readonly writtenInGap = new Map<string, Promise<boolean>>();

  constructor(private readonly history: History) {}

  /** What is found intact by a closer look is stamped anew, so that the next look is quick. */
  async examine(output: Output): Promise<PathStatus> {
    const { rows, unit, name, path } = output;
    const now = await contentsOf(path);
    if (!now) return { is: 'absent', detail: `${path} is gone` };
    const stampAt = rows.stampAt(name).get(unit);
    if (now.key === rows.key(name).get(unit) && this.isOfSuccess(output, stampAt))
      return { is: 'intact', gained: [], files: now.entries.length };
    const finding = await this.lookCloser(output, now);
    // It may have been reclaimed while its files were being read.
    if (finding.is === 'foreign' && !hasEntry(path)) return { is: 'absent', detail: `${path} is gone` };
    return finding.is === 'foreign' && now.entries.length === 0
      ? { is: 'spoilt', gained: [], detail: `${path} is empty` }
      : finding;
  }

  /** Anyone may change a persistent product. But a state from a backup cannot tell that from a run that it has forgotten. */
  async isNewerThanState({ rows, unit, name, path }: Output): Promise<boolean> {
    const vouched = [rows.successAt.get(unit), rows.stampAt(name).get(unit)];
    for (const { since, until, offset, movedTo } of this.history.state.putBacks) {
      if (vouched.some((at) => at < 0 || at >= offset) || (movedTo && isWithin(path, movedTo))) continue;
      const isInGap = ({ modifiedAt }: Entry): boolean => Math.floor(modifiedAt) > since && modifiedAt <= until;
      const look = (): Promise<boolean> =>
        contentsOf(path).then(
          (now) => now?.entries.some(isInGap) === true,
          // What cannot be read may have changed.
          () => true,
        );
      if (await getOrCreate(this.writtenInGap, `${offset} ${path}`, look)) return true;
    }
    return false;
  }

  /** Whether it is just as the last attempt left it, even if that failed. */
  async isAsLeft(output: Output): Promise<boolean> {
    const [stamp, now] = [this.stampFor(output), await contentsOf(output.path)];
    if (!stamp || !now) return stamp === null && !now;
    const comparison = await compareWithStamp(stamp, now, this.hasMovedSince(stamp, output.path));
    return comparison.is === 'same' && this.isAtItsSite(output);
  }

  /** `null` if the last attempt left nothing there; `undefined` if none has been recorded. */
  stampFor({ rows, unit, name }: Output): Stamp | null | undefined {
    return this.history.recordAt<EndRecord | StampRecord>(rows.stampAt(name).get(unit))?.stamps?.[name];
  }

  async stamp(contents: Contents): Promise<Stamp> {
    return { ...(await stampContents(contents)), moves: this.history.state.moves.length || undefined };
  }

  private async lookCloser(output: Output, now: Contents): Promise<PathStatus> {
    const { rows, unit, name, path } = output;
    const stampAt = rows.stampAt(name).get(unit);
    const stamp = this.stampFor(output);
    const other = this.otherStampOf(output, now.key);
    if (other === 'renamed' && !stamp) return this.stampAnew(output, now);
    if (other && now.key !== stamp?.key) return { is: 'spoilt', gained: [], detail: `${path} is from other work` };
    if (stampAt === 0 && this.isFromFormat1(output, now)) return this.stampAnew(output, now);
    if (!stamp) return { is: 'foreign', detail: 'was not made by this campaign', mayBeSame: true };

    const hasMoved = this.hasMovedSince(stamp, path);
    const comparison = await compareWithStamp(stamp, now, hasMoved);
    // The same bytes at another path may be the user's original. What was moved there keeps its time.
    const wasMovedHere = comparison.is !== 'changed' && (hasMoved || stamp.time === latestTimeOf(now.entries));
    if (!this.isAtItsSite(output) && !wasMovedHere) {
      const mayBeSame = comparison.is === 'changed' ? comparison.mayBeSame : comparison.is === 'same';
      return { is: 'foreign', detail: 'was not made by this campaign', mayBeSame };
    }
    if (comparison.is === 'changed') return changedFinding(output, comparison);
    const { gained, missing } = comparison;
    if (missing > 0) {
      const detail = now.isFolder ? `${path} has lost ${counted(missing, 'file')}` : `${path} leads nowhere`;
      return { is: 'spoilt', gained, detail };
    }
    if (stamp.unfinished || !this.isOfSuccess(output, stampAt))
      return { is: 'spoilt', gained, detail: `${path} is from another attempt` };
    if (gained.length > 0) return { is: 'intact', gained, files: now.entries.length };
    return this.stampAnew(output, now, stamp.checkpointOf);
  }

  private async stampAnew(output: Output, now: Contents, checkpointOf?: number): Promise<PathStatus> {
    const { key, rows, unit, name, site, life, path } = output;
    const version = (): number => rows.startAt.get(unit) + rows.stampAt(name).get(unit);
    const before = version();
    const unfinished = !LIFE[life].isSetAside && rows.has(unit, Flag.cleared) ? true : undefined;
    const stamps = { [name]: { ...(await this.stamp(now)), unfinished, checkpointOf } as const };
    // An attempt may have begun while the files were read.
    if (version() === before) this.history.record({ t: 'stamp', ...key, stamps, sites: { [name]: site } });
    return unfinished
      ? { is: 'spoilt', gained: [], detail: `${path} is from another attempt` }
      : { is: 'intact', gained: [], files: now.entries.length };
  }

  private isOfSuccess({ rows, unit, life }: Output, stampAt: number): boolean {
    if (!LIFE[life].isSetAside && rows.has(unit, Flag.cleared)) return false;
    return stampAt < 0 || stampAt >= rows.successAt.get(unit);
  }

  private isAtItsSite({ rows, unit, name, site }: Output): boolean {
    return rows.site(name).get(unit) === site;
  }

  private hasMovedSince({ moves = 0 }: Stamp, path: string): boolean {
    return this.history.state.moves.slice(moves).some(({ to }) => isWithin(path, to));
  }

  /** These very files may have been made under another name: an edit renamed a product or a task, or tasks share a file. */
  private otherStampOf(output: Output, key: number): 'renamed' | 'other' | undefined {
    const { rows, unit } = output;
    const own = rows.nameOfKey(unit, key);
    if (own !== undefined) return this.isOfSuccess(output, rows.stampAt(own).get(unit)) ? 'renamed' : 'other';
    for (const ledger of this.history.state.ledgersOf(output.key.kind))
      for (const others of ledger.rows.values()) if (others.nameOfKey(unit, key) !== undefined) return 'other';
    return undefined;
  }

  /** Format 1 has no stamps. It says where an instance wrote, and gives the size and time of a final product. */
  private isFromFormat1({ rows, unit, name, site }: Output, { isFolder, entries: [file] }: Contents): boolean {
    const { state } = this.history;
    const gone = this.history.recordAt<JournalRecord>(rows.gone(name).get(unit));
    if (gone?.t === 'reclaim' && !state.reclaiming.has(gone.aside)) return false;
    const likeness = rows.site(`likeness ${name}`).get(unit);
    if (likeness !== 0 && file && !isFolder && !file.link) {
      if (likeness === (fold(Math.round(file.modifiedAt), file.size) % 1e9 || 1)) return true;
      if (state.moves.length === 0) return false;
    }
    return rows.hasSite(unit, site, (other) => rows.stampAt(other).get(unit) === 0);
  }
}

/** A reader may use up a temporary product, which was to be deleted after it anyway. */
function changedFinding(
  output: Output,
  { changed, gained, mayBeSame }: StampComparison & { is: 'changed' },
): PathStatus {
  const readers = changed.map(({ changedAt }) => output.readerAt(changedAt));
  const reader = readers.includes(undefined) ? undefined : readers[0];
  if (reader === undefined) return { is: 'foreign', detail: 'has changed since it was made', mayBeSame };
  if (LIFE[output.life].isReclaimed) return { is: 'spoilt', gained, detail: `${output.path} was changed by ${reader}` };
  const advice = 'a task that updates it in place should work on a copy';
  return { is: 'foreign', detail: `was changed while ${reader} ran (${advice})`, mayBeSame };
}
