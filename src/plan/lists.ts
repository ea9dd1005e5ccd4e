import { forEachConcurrently } from '../common/collections.ts';
import { tuneCompilerFor } from '../common/compiler.ts';
import { digestOf } from '../common/digest.ts';
import { stampOf, statIfPresent } from '../common/files.ts';
import { formatSize } from '../common/quantities.ts';
import type { ListedUnit, ListRecord, Recorder } from '../journal/records.ts';
import { keyUnder } from '../journal/unit-keys.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Diagnostic, Position, Text } from '../recipe/types.ts';
import { rulesOf } from '../recipe/unit-ids.ts';
import { checkRefs } from './check-columns.ts';
import type { UnitTask } from './graph.ts';
import { checkCrossIds, checkIdColumn } from './id-column.ts';
import { isAtOrBelow, type Kind, type ListedKind } from './kinds.ts';
import { entriesOfRecipe, entriesOfTable, type ListEntry, unitDifference, unitsOf } from './list-entries.ts';
import { LARGEST_LIST_BYTES, readEntries } from './list-file.ts';
import { checkGlob, tableOfGlob } from './list-glob.ts';
import type { Resolver } from './resolver.ts';
import { Sharing } from './sharing.ts';
import { checkSize } from './size-limit.ts';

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
    private readonly resolver: Resolver,
    private readonly recorder: Recorder,
  ) {
    this.sharing = new Sharing(resolver);
  }

  /** Reads every list that no task makes. */
  async observeAll(): Promise<void> {
    const { graph } = this.resolver;
    await this.observeUnder(graph.whole, graph.whole, 0);
    checkSize(this.resolver, graph.kinds);
    for (const kind of graph.kinds) checkCrossIds(this.resolver, kind);
    this.isPlanned = true;
  }

  /** Takes in a list that a task has just made: checks it against the others, and reads those that lie under it. */
  async takeIn(kind: ListedKind, parent: number, isCurrent: (lister: UnitTask) => boolean): Promise<void> {
    const { graph } = this.resolver;
    this.checkSharing(kind, isCurrent, [parent]);
    await this.observeUnder(kind, kind.parent, parent);
    for (const below of kind.parent.parent ? [] : graph.kinds) checkCrossIds(this.resolver, below);
    checkRefs(this.resolver, isCurrent, kind);
  }

  /** Reads the lists that no task makes, of the units at or below `kind` that lie under one unit. */
  async observeUnder(kind: Kind, above: Kind, unit: number): Promise<void> {
    const { graph } = this.resolver;
    for (const below of graph.listed.filter(({ lister, parent }) => !lister && isAtOrBelow(parent, kind))) {
      if (below.parent.cross) checkSize(this.resolver, [below.parent]);
      await this.observeKind(below, graph.related(above, unit, below.parent));
    }
  }

  /** Checks the recorded lists against each other. One that a task made counts while `isCurrent` says so. */
  checkAll(isCurrent: (lister: UnitTask) => boolean): void {
    for (const kind of this.resolver.graph.listed) {
      const { source } = this.resolver.declarationOf(kind);
      if ('glob' in source) checkGlob(this.resolver, kind, source.glob);
      this.checkSharing(kind, isCurrent);
    }
    checkRefs(this.resolver, isCurrent);
  }

  /** The list that a task has just made. `stands` says whether another parent's list is still to be believed. */
  async made(kind: ListedKind, parent: number, stands: (other: number) => boolean): Promise<() => ListRecord> {
    const { source } = this.resolver.declarationOf(kind);
    if (!('file' in source)) throw new Error(`No task lists ${kind.name}.`);
    const { file } = source;
    const path = this.resolver.listPath(kind, parent, file);
    const stats = await statIfPresent(path);
    if (!stats) fail(`the list of ${kind.name} units was not made: ${path} does not exist`, file.at);
    const units = this.keyed(kind, parent, await this.read(kind, file, path, stats.size));
    // Checked at the moment of recording, since other lists come in while this one is being read.
    return () => {
      const counts = (other: number): boolean => other !== parent && stands(other);
      this.checkAgainstOthers(kind, path, units, counts);
      checkSize(this.resolver, this.resolver.graph.kinds, { kind, units, stands: counts });
      return this.recordOf(kind, parent, units);
    };
  }

  private checkSharing(kind: Kind, isCurrent: (lister: UnitTask) => boolean, parents?: readonly number[]): void {
    if (!kind.parent || !this.sharing.isInDoubt(kind)) return;
    const { graph } = this.resolver;
    const stands = (parent: number): boolean => !kind.lister || isCurrent(graph.unitTask(kind.lister, parent));
    for (const parent of (parents ?? graph.active(kind.parent)).filter(stands)) {
      const keys = graph.children(kind, parent).map((unit) => kind.units.keyOf(unit));
      this.sharing.check(kind, parent, keys, stands);
    }
  }

  /** Whether the journal holds just this list. */
  isRecorded({ kind: name, parent, units }: ListRecord): boolean {
    const { graph } = this.resolver;
    const kind = graph.kindNamed(name);
    const above = kind?.parent?.units.find(parent);
    if (!kind || above === undefined) return false;
    const recorded = kind.units.listOf(above)?.map((unit) => kind.units.listed(unit));
    const fields = graph.stages.flatMap(({ unitFields, unitSets }) => [unitFields, ...Object.values(unitSets)].flat());
    const isRowRead = fields.some((field) => /(^|\.)row$/.test(field));
    const isSame = (unit: ListedUnit, was?: ListedUnit): boolean =>
      was?.id === unit.id &&
      !unitDifference(unit, was) &&
      !unitDifference(was, unit) &&
      (!isRowRead || (was.row ?? unit.row) === unit.row);
    return recorded?.length === units.length && units.every((unit, at) => isSame(unit, recorded[at]));
  }

  private async observeKind(kind: ListedKind, parents: readonly number[]): Promise<void> {
    const { graph } = this.resolver;
    const declared = this.resolver.declarationOf(kind);
    const { source } = declared;
    const rules = digestOf(JSON.stringify(rulesOf(declared, this.resolver.recipe.kinds)));
    const fresh = new Map<number, { units: ListedUnit[]; stamp: string; place: string }>();
    let values: ListedUnit[] | undefined;
    tuneCompilerFor(parents.length);
    await forEachConcurrently(parents, async (parent) => {
      const known = graph.hasList(kind, parent) ? kind.units.stampOf(parent) : undefined;
      if ('glob' in source) {
        const pattern = this.resolver.listPath(kind, parent, source.glob);
        const table = await tableOfGlob(pattern, this.resolver.recipe.workspaceDir, source.glob.at);
        const stamp = `${rules}:${digestOf(JSON.stringify([table.header, table.rows]))}`;
        if (stamp === known) return;
        const units = this.unitsOf(kind, entriesOfTable(declared, table), `nothing matches ${pattern}`, source.glob.at);
        fresh.set(parent, { units, stamp, place: table.place });
        return;
      }
      if (!('file' in source)) {
        const stamp = `${rules}:${digestOf(JSON.stringify('grid' in source ? [...source.grid] : 'values' in source && source.values))}`;
        if (stamp === known) return;
        values ??= unitsOf(entriesOfRecipe(declared), declared, this.resolver.recipe.kinds);
        fresh.set(parent, { units: values, stamp, place: declared.at.file });
        return;
      }
      const path = this.resolver.listPath(kind, parent, source.file);
      const stats = await statIfPresent(path);
      if (stats?.isDirectory()) fail(`the list of ${kind.name} units, ${path}, is a folder`, source.file.at);
      if (stats) {
        const stamp = `${rules}:${stats.ino}:${stampOf(stats)}`;
        if (stamp !== known)
          fresh.set(parent, { units: await this.read(kind, source.file, path, stats.size), stamp, place: path });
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
      if ('file' in source && declared.idColumns.length === 0 && units[0]?.columns && graph.hasList(kind, parent)) {
        const recorded = graph.children(kind, parent).map((unit) => kind.units.listed(unit));
        checkIdColumn(declared, place, recorded, units);
      }
      const stands = (other: number): boolean => other !== parent && !fresh.has(other);
      const keys = this.sharing.isInDoubt(kind) ? units.map(({ id }) => id) : [];
      this.sharing.check(kind, parent, keys, stands);
      this.checkAgainstOthers(kind, place, units, stands);
      checkSize(this.resolver, this.isPlanned ? graph.kinds : [kind], { kind, units, stands });
      const record = { ...this.recordOf(kind, parent, units), stamp };
      if (graph.hasList(kind, parent) && !this.isRecorded(record)) this.changed = true;
      this.recorder.record(record);
    }
  }

  private async read(kind: Kind, { at }: Text, path: string, size: number): Promise<ListedUnit[]> {
    const declared = this.resolver.declarationOf(kind);
    if (size > LARGEST_LIST_BYTES)
      fail(`${path} is over the limit of ${formatSize(LARGEST_LIST_BYTES)} for a list of units`, at);
    return this.unitsOf(kind, await readEntries(path, declared), `${path}. It needs one ${kind.name} a line.`, at);
  }

  private unitsOf(kind: Kind, entries: readonly ListEntry[], ifEmpty: string, at: Position): ListedUnit[] {
    if (entries.length === 0 && !this.resolver.declarationOf(kind).allowEmpty)
      fail(
        `the list of ${kind.name} units is empty: ${ifEmpty} If that can be right, give the kind "allow_empty: true".`,
        at,
      );
    return unitsOf(entries, this.resolver.declarationOf(kind), this.resolver.recipe.kinds);
  }

  private keyed(kind: ListedKind, parent: number, units: ListedUnit[]): ListedUnit[] {
    const { shared, within } = this.resolver.declarationOf(kind);
    if (shared !== false && !within) return units;
    const owner = (within && this.resolver.graph.namedUnit(kind.parent, parent, within)) || {
      kind: kind.parent,
      unit: parent,
    };
    const parentKey = owner.kind.units.keyOf(owner.unit);
    return units.map((unit) => ({ ...unit, id: keyUnder(parentKey, unit.id) }));
  }

  private checkAgainstOthers(
    kind: ListedKind,
    place: string,
    units: readonly ListedUnit[],
    stands: (parent: number) => boolean,
  ): void {
    for (const unit of units) {
      const known = kind.units.find(unit.id);
      if (known === undefined) continue;
      const difference = unitDifference(kind.units.listed(known), unit);
      const isHeldBy = (parent: number): boolean => stands(parent) && this.resolver.graph.isActive(kind.parent, parent);
      const other = difference ? kind.units.parentsOf(known).find(isHeldBy) : undefined;
      if (other === undefined) continue;
      const holder = `${kind.parent.name} ${kind.parent.units.ids[other]}`;
      fail(
        `${kind.name} ${unit.id} is listed by ${holder} and in ${place}, ${difference}. ` +
          `If they are two units, add "shared: false" to the unit kind.`,
        this.resolver.declarationOf(kind).at,
      );
    }
  }

  private recordOf(kind: ListedKind, parent: number, units: readonly ListedUnit[]): ListRecord {
    const { name, parent: above } = kind;
    return { t: 'list', kind: name, parentKind: above.name, parent: above.units.keyOf(parent), units };
  }
}
