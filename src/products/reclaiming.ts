import { renameSync } from 'node:fs';
import { getOrCreate } from '../common/collections.ts';
import { messageOf } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import type { InstanceKey, ReclaimRecord, Verdict } from '../journal/records.ts';
import { fullPlace, looksFull } from './full-disk.ts';
import { hiddenNameFor, keepGained, type Mover, remove } from './moving.ts';
import type { Output } from './ownership.ts';

/** Deletes in three steps, any of which a later run can settle: journal it, rename it aside, remove it. */
export class Trash {
  /** By task and unit. */
  private readonly renames = new Map<string, Set<Promise<unknown>>>();
  private readonly tasksWithForeign = new Set<string>();
  private readonly underway = new Set<Promise<boolean>>();
  /** The deletions under way that began on a full disk, which may stay so until they end. */
  private readonly makingRoom = new Set<Promise<boolean>>();
  /** When the last such deletion ended. */
  private fullAt = 0;

  constructor(private readonly mover: Mover) {}

  /** The record is made before this returns. Resolves with whether the room was freed. */
  reclaim(output: Output, why: ReclaimRecord['why']): Promise<boolean> {
    const freed = this.free(output, why).finally(() => this.underway.delete(freed));
    this.underway.add(freed);
    return freed;
  }

  /** The failure of an attempt that began at `since` and wrote to these places, if a full disk may have caused it. */
  async blameDisk(places: readonly string[], since: number): Promise<Verdict['failure']> {
    const wasFull = (await fullPlace(places)) !== undefined;
    // A retry must begin after them, or a fault of its own would be excused again and again.
    await Promise.allSettled(wasFull ? this.underway : this.makingRoom);
    const full = wasFull && (await fullPlace(places));
    if (full) return { cause: 'disk_full', message: full };
    if (!wasFull && this.fullAt < since) return undefined;
    return { cause: 'lost', message: 'the disk was full while it ran, and has room again' };
  }

  private async free(output: Output, why: ReclaimRecord['why']): Promise<boolean> {
    const { journal, notice } = this.mover;
    const { key, name, path } = output;
    try {
      if (hasEntry(path)) output.checkPath();
    } catch (error) {
      notice(messageOf(error));
      return false;
    }
    const aside = hiddenNameFor(path, 'trash');
    journal.record({ t: 'reclaim', ...key, at: Date.now(), product: name, path, aside, why });
    const renamed = journal.sync().then(() => this.moveAside(output, aside));
    const pending = getOrCreate(this.renames, unitTaskName(key), () => new Set<Promise<unknown>>()).add(renamed);
    try {
      if (!(await renamed)) return false;
    } finally {
      pending.delete(renamed);
      if (pending.size === 0) this.renames.delete(unitTaskName(key));
    }
    if (!(await looksFull(aside))) return this.empty(aside);
    const emptied = this.empty(aside).finally(() => {
      this.makingRoom.delete(emptied);
      this.fullAt = Date.now();
    });
    this.makingRoom.add(emptied);
    return emptied;
  }

  /** An attempt must not write to a path that is about to be renamed. */
  pathsFreed(key: InstanceKey): Promise<unknown> | undefined {
    const pending = this.renames.size > 0 ? this.renames.get(unitTaskName(key)) : undefined;
    return pending && Promise.allSettled(pending);
  }

  /** `path` is in the journal's trash. */
  async empty(path: string): Promise<boolean> {
    try {
      await remove(path);
    } catch (error) {
      this.mover.notice(`Could not delete ${path}; the next run will try again: ${messageOf(error)}`);
      return false;
    }
    this.mover.journal.record({ t: 'swept', path });
    return true;
  }

  /** Finishes what an earlier run began. What it had not yet renamed may have changed since, and is judged anew. */
  async catchUp(): Promise<void> {
    const { journal } = this.mover;
    const { reclaiming, trash } = journal.state;
    if (trash.size > 0) await journal.sync();
    for (const path of [...trash]) {
      const record = reclaiming.get(path);
      if (record && !hasEntry(path) && hasEntry(record.path)) journal.record({ t: 'swept', path, undone: true });
      else await this.empty(path);
    }
  }

  /** What is not ours stays where it is, and takes none of our room. */
  private async moveAside(output: Output, aside: string): Promise<boolean> {
    const { ownership, notice } = this.mover;
    const { key, path } = output;
    try {
      const finding = await ownership.examine(output);
      if (finding.is === 'intact' || finding.is === 'spoilt') {
        keepGained(this.mover, output, finding.gained);
        renameSync(path, aside);
      } else if (finding.is === 'foreign' && !this.tasksWithForeign.has(key.task)) {
        this.tasksWithForeign.add(key.task);
        notice(`${path} ${finding.detail}, so it and its like are not reclaimed.`);
      }
      return true;
    } catch (error) {
      notice(`Could not reclaim ${path}; the next run will try again: ${messageOf(error)}`);
      return false;
    }
  }
}

function unitTaskName({ task, unit }: InstanceKey): string {
  return `${task}/${unit}`;
}
