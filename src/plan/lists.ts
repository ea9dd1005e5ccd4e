import { forEachConcurrently } from '../common/collections.ts';
import { digestOf } from '../common/digest.ts';
import { stampOf, statIfPresent } from '../common/files.ts';
import { formatSize } from '../common/quantities.ts';
import type { ListedUnit, ListRecord, Recorder } from '../journal/records.ts';
import { keyUnder } from '../journal/unit-keys.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Diagnostic, Text } from '../recipe/types.ts';
import type { UnitTask } from './graph.ts';
import { checkIdColumn } from './id-column.ts';
import { differenceOf, LARGEST_LIST_BYTES, readEntries, unitsOf } from './list-file.ts';
import type { Places } from './places.ts';
import { Sharing } from './sharing.ts';
import { checkSize } from './size-limit.ts';
import type { Kind } from './stages.ts';

/** Brings the lists of units into the journal. */
export class Lists {
  /** Lists that should have existed beforehand, and were never seen. */
  readonly missing: Diagnostic[] = [];
  /** A list that the journal already had has changed. */
  changed = false;
  /** Until then, the lists of other kinds may be those of an earlier plan. */
  private isPlanned = false;
  private readonly sharing: Sharing;

  constructor(
    private readonly places: Places,
    private readonly recorder: Recorder,
  ) {
    this.sharing = new Sharing(places);
  }

  /** Reads every list that no task makes. */
  async observeAll(): Promise<void> {
    const { whole, kinds } = this.places.graph;
    await this.observe(whole);
    checkSize(this.places, kinds);
    this.isPlanned = true;
  }

  /** Reads the lists that no task makes: for all parents, or for those below some units that were just listed. */
  async observe(kind: Kind, parents?: readonly number[]): Promise<void> {
    const { graph } = this.places;
    for (const child of kind.children) {
      if (!child.lister) await this.observeKind(child, parents ?? graph.active(kind));
      if (child.children.length === 0) continue;
      await this.observe(child, parents && [...new Set(parents.flatMap((parent) => graph.children(child, parent)))]);
    }
  }

  /** The list that a task has just made. `stands` says whether another parent's list is still to be believed. */
  async made(kind: Kind, parent: number, stands: (other: number) => boolean): Promise<() => ListRecord> {
    const file = this.fileOf(kind)!;
    const path = this.places.listPath(kind, parent, file);
    const stats = await statIfPresent(path);
    if (!stats) fail(`the list of ${kind.name} units was not made: ${path} does not exist`, file.at);
    const units = this.keyed(kind, parent, await this.read(kind, path, stats.size));
    // Checked at the moment of recording, since other lists come in while this one is being read.
    return () => {
      const counts = (other: number): boolean => other !== parent && stands(other);
      this.checkAgainstOthers(kind, path, units, counts);
      checkSize(this.places, this.places.graph.kinds, { kind, units, stands: counts });
      return this.recordOf(kind, parent, units);
    };
  }

  /** Checks the recorded lists of some parents, or of all. One that a task made counts while `isCurrent` says so. */
  checkSharing(kind: Kind, isCurrent: (lister: UnitTask) => boolean, parents?: readonly number[]): void {
    if (!kind.parent || !this.sharing.isInDoubt(kind)) return;
    const { graph } = this.places;
    const stands = (parent: number): boolean => !kind.lister || isCurrent(graph.unitTask(kind.lister, parent));
    for (const parent of (parents ?? graph.active(kind.parent)).filter(stands)) {
      const keys = graph.children(kind, parent).map((unit) => kind.units.ids[unit]!);
      this.sharing.check(kind, parent, keys, stands);
    }
  }

  /** Whether the journal holds just this list. */
  isRecorded({ kind: name, parent, units }: ListRecord): boolean {
    const kind = this.places.graph.kindNamed(name)!;
    const recorded = kind.units.listOf(kind.parent!.units.find(parent)!);
    const isSame = (unit: number, at: number): boolean =>
      kind.units.ids[unit] === units[at]!.id && !differenceOf(units[at]!, kind.units.listed(unit));
    return recorded?.length === units.length && recorded.every(isSame);
  }

  private async observeKind(kind: Kind, parents: readonly number[]): Promise<void> {
    const { graph } = this.places;
    const declared = this.places.declarationOf(kind);
    const { source } = declared;
    const rules = `${declared.idPattern?.source ?? ''}:${declared.idColumn ?? ''}${declared.shared === false ? ':own' : ''}`;
    const fresh = new Map<number, { units: ListedUnit[]; stamp: string; place: string }>();
    let values: ListedUnit[] | undefined;
    await forEachConcurrently(parents, async (parent) => {
      const known = graph.hasList(kind, parent) ? kind.units.stampOf(parent) : undefined;
      if ('values' in source) {
        const stamp = `${rules}:${digestOf(JSON.stringify(source.values))}`;
        if (stamp === known) return;
        values ??= unitsOf(
          source.values.map((name) => ({ name, at: () => source.at })),
          declared,
        );
        fresh.set(parent, { units: values, stamp, place: source.at.file });
        return;
      }
      const path = this.places.listPath(kind, parent, source.file);
      const stats = await statIfPresent(path);
      if (stats?.isDirectory()) fail(`the list of ${kind.name} units, ${path}, is a folder`, source.file.at);
      if (stats) {
        const stamp = `${rules}:${stats.ino}:${stampOf(stats)}`;
        if (stamp !== known) fresh.set(parent, { units: await this.read(kind, path, stats.size), stamp, place: path });
        return;
      }
      const message = `the list of ${kind.name} units does not exist: ${path}`;
      if (kind.parent === graph.whole) fail(`${message}\nWrite it with one ${kind.name} a line.`, source.file.at);
      if (known === undefined) this.missing.push({ message, at: source.file.at });
    });
    for (const parent of parents) {
      const list = fresh.get(parent);
      if (!list) continue;
      fresh.delete(parent);
      const { stamp, place } = list;
      const units = this.keyed(kind, parent, list.units);
      if (!declared.idColumn && units[0]?.columns && graph.hasList(kind, parent)) {
        const recorded = graph.children(kind, parent).map((unit) => kind.units.listed(unit));
        checkIdColumn(declared, place, recorded, units);
      }
      const stands = (other: number): boolean => other !== parent && !fresh.has(other);
      if (this.sharing.isInDoubt(kind))
        this.sharing.check(
          kind,
          parent,
          units.map(({ id }) => id),
          stands,
        );
      this.checkAgainstOthers(kind, place, units, stands);
      checkSize(this.places, this.isPlanned ? graph.kinds : [kind], { kind, units, stands });
      const record = { ...this.recordOf(kind, parent, units), stamp };
      if (graph.hasList(kind, parent) && !this.isRecorded(record)) this.changed = true;
      this.recorder.record(record);
    }
  }

  private async read(kind: Kind, path: string, size: number): Promise<ListedUnit[]> {
    const declared = this.places.declarationOf(kind);
    const { at } = this.fileOf(kind)!;
    if (size > LARGEST_LIST_BYTES)
      fail(`${path} is over the limit of ${formatSize(LARGEST_LIST_BYTES)} for a list of units`, at);
    const entries = await readEntries(path, declared);
    if (entries.length === 0)
      fail(`the list of ${kind.name} units is empty: ${path}. It needs one ${kind.name} a line.`, at);
    return unitsOf(entries, declared);
  }

  private keyed(kind: Kind, parent: number, units: ListedUnit[]): ListedUnit[] {
    if (this.places.declarationOf(kind).shared !== false) return units;
    const parentKey = kind.parent!.units.ids[parent]!;
    return units.map((unit) => ({ ...unit, id: keyUnder(parentKey, unit.id) }));
  }

  private checkAgainstOthers(
    kind: Kind,
    place: string,
    units: readonly ListedUnit[],
    stands: (parent: number) => boolean,
  ): void {
    for (const unit of units) {
      const known = kind.units.find(unit.id);
      const difference = known === undefined ? undefined : differenceOf(kind.units.listed(known), unit);
      const isHeldBy = (parent: number): boolean => stands(parent) && this.places.graph.isActive(kind.parent!, parent);
      const other = difference ? kind.units.parentsOf(known!).find(isHeldBy) : undefined;
      if (other === undefined) continue;
      const holder = `${kind.parent!.name} ${kind.parent!.units.ids[other]}`;
      fail(
        `${kind.name} ${unit.id} is listed by ${holder} and in ${place}, ${difference}. ` +
          `If they are two units, add "shared: false" to the unit kind.`,
        this.places.declarationOf(kind).at,
      );
    }
  }

  private recordOf(kind: Kind, parent: number, units: readonly ListedUnit[]): ListRecord {
    return {
      t: 'list',
      kind: kind.name,
      parentKind: kind.parent!.name,
      parent: kind.parent!.units.ids[parent]!,
      units,
    };
  }

  private fileOf(kind: Kind): Text | undefined {
    const { source } = this.places.declarationOf(kind);
    return 'file' in source ? source.file : undefined;
  }
}
