import { getOrCreate, ownEntry } from '../common/collections.ts';
import { WHOLE } from './outline.ts';
import type { ListedUnit } from './records.ts';
import { idInKey } from './unit-keys.ts';

export interface UnitTableData {
  readonly parentKind: string;
  /** Whether any parent's list has ever been replaced by another. */
  relisted?: boolean;
  readonly ids: string[];
  readonly names: (string | null)[];
  readonly columns: (Readonly<Record<string, string>> | null)[];
  rows?: (number | null)[];
  details?: (UnitDetails | null)[];
  readonly lists: (readonly number[] | null)[];
  readonly stamps: (string | null)[];
}

type UnitDetails = Pick<ListedUnit, 'refs' | 'mixed' | 'line'>;

const NONE: readonly number[] = [];

/** Every unit of one kind that was ever listed, numbered in order of arrival, and each parent's latest list of them. */
export class UnitTable {
  /** Counts changes of lists, for those who remember something derived from them. */
  version = 0;
  private numbers: Map<string, number> | undefined;
  private parents: number[][] | undefined;
  /** By column, and by the key that it holds. */
  private namers: Map<string, Map<string, number[]>> | undefined;

  constructor(
    private data: UnitTableData = { parentKind: WHOLE, ids: [], names: [], columns: [], lists: [], stamps: [] },
  ) {}

  /** The units' keys. */
  get ids(): readonly string[] {
    return this.data.ids;
  }

  get isRelisted(): boolean {
    return this.data.relisted === true;
  }

  get parentKind(): string {
    return this.data.parentKind;
  }

  find(id: string): number | undefined {
    this.numbers ??= new Map(this.data.ids.map((known, unit) => [known, unit]));
    return this.numbers.get(id);
  }

  findOrAdd(id: string): number {
    return this.find(id) ?? this.add(id);
  }

  /** The table must not have it yet. */
  add(id: string): number {
    const unit = this.data.ids.push(id) - 1;
    this.numbers?.set(id, unit);
    return unit;
  }

  keyOf(unit: number): string {
    return this.data.ids[unit]!;
  }

  idOf(unit: number): string {
    return idInKey(this.keyOf(unit));
  }

  nameOf(unit: number): string {
    return this.data.names[unit] ?? this.idOf(unit);
  }

  /** As a list records it. */
  listed(unit: number): ListedUnit {
    return {
      id: this.keyOf(unit),
      name: this.data.names[unit] ?? undefined,
      columns: this.columnsOf(unit),
      row: this.rowOf(unit),
      ...this.detailsOf(unit),
    };
  }

  rowOf(unit: number): number | undefined {
    return this.data.rows?.[unit] ?? undefined;
  }

  detailsOf(unit: number): UnitDetails | undefined {
    return this.data.details?.[unit] ?? undefined;
  }

  /** The key of the unit that a column names. */
  refOf(unit: number, column: string): string | undefined {
    return ownEntry(this.detailsOf(unit)?.refs, column);
  }

  /** The units whose column names this key, listed today or not. */
  naming(column: string, key: string): readonly number[] {
    if (!this.namers) {
      this.namers = new Map();
      for (const unit of this.data.details?.keys() ?? []) this.noteRefs(unit);
    }
    return this.namers.get(column)?.get(key) ?? NONE;
  }

  /** The lines of two of the unit's rows that disagree in this column, if any do. */
  disagreementIn(unit: number, column: string): readonly number[] | undefined {
    return ownEntry(this.detailsOf(unit)?.mixed, column);
  }

  hasColumn(unit: number, column: string): boolean {
    return (ownEntry(this.columnsOf(unit), column) ?? this.disagreementIn(unit, column)) !== undefined;
  }

  columnsOf(unit: number): Readonly<Record<string, string>> | undefined {
    return this.data.columns[unit] ?? undefined;
  }

  /** `name`, `row`, a column, or `*` for the name and all columns. */
  fieldOf(unit: number, field: string): string | undefined {
    if (field === '*') return this.allFieldsOf(unit);
    const columns = this.columnsOf(unit);
    if (columns && Object.hasOwn(columns, field)) return columns[field];
    // No cell is like this, so work that read the column while its rows agreed is out of date.
    if (this.disagreementIn(unit, field)) return ' ';
    if (field === 'row') return this.rowOf(unit)?.toString();
    return field === 'name' ? this.nameOf(unit) : undefined;
  }

  allFieldsOf(unit: number): string {
    return JSON.stringify([this.nameOf(unit), this.columnsOf(unit)]);
  }

  listOf(parent: number): readonly number[] | undefined {
    return this.data.lists[parent] ?? undefined;
  }

  stampOf(parent: number): string | undefined {
    return this.data.stamps[parent] ?? undefined;
  }

  parentsOf(unit: number): readonly number[] {
    if (!this.parents) {
      this.parents = [];
      for (const [parent, list] of this.data.lists.entries()) this.link(this.parents, parent, list ?? NONE);
    }
    return this.parents[unit] ?? NONE;
  }

  setList(parentKind: string, parent: number, units: readonly ListedUnit[], stamp: string | undefined): void {
    if (parentKind !== this.data.parentKind) {
      this.data = { ...this.data, parentKind, lists: [], stamps: [], relisted: this.data.lists.length > 0 };
      this.parents = undefined;
    }
    const { names, columns, lists, stamps } = this.data;
    const list = units.map((listed) => {
      const unit = this.findOrAdd(listed.id);
      if (listed.name !== undefined || names[unit]) setPadded(names, unit, listed.name);
      if (listed.columns || columns[unit]) setPadded(columns, unit, listed.columns);
      this.setDetails(unit, listed);
      return unit;
    });
    if (lists[parent] && lists[parent].join() !== list.join()) this.data.relisted = true;
    if (this.parents) {
      for (const unit of lists[parent] ?? NONE) this.parents[unit] = this.parentsOf(unit).filter((p) => p !== parent);
      this.link(this.parents, parent, list);
    }
    setPadded(lists, parent, list);
    if (stamp !== undefined || stamps[parent]) setPadded(stamps, parent, stamp);
    this.version++;
  }

  toJSON(): UnitTableData {
    return this.data;
  }

  private setDetails(unit: number, { row, refs, mixed, line }: ListedUnit): void {
    const { data } = this;
    if (row !== undefined || data.rows?.[unit]) {
      data.rows ??= [];
      setPadded(data.rows, unit, row);
    }
    const before = this.detailsOf(unit);
    if (!refs && !mixed && !before) return;
    data.details ??= [];
    setPadded(data.details, unit, refs || mixed ? { refs, mixed, line } : undefined);
    if (!before?.refs) this.noteRefs(unit);
    else if (JSON.stringify(before.refs) !== JSON.stringify(refs)) {
      this.namers = undefined;
      data.relisted = true;
    }
  }

  private noteRefs(unit: number): void {
    if (!this.namers) return;
    for (const [column, key] of Object.entries(this.detailsOf(unit)?.refs ?? {})) {
      const byKey = getOrCreate(this.namers, column, () => new Map<string, number[]>());
      getOrCreate(byKey, key, () => []).push(unit);
    }
  }

  private link(parents: number[][], parent: number, list: readonly number[]): void {
    while (parents.length < this.data.ids.length) parents.push([]);
    for (const unit of list) parents[unit]!.push(parent);
  }
}

/** An array with holes would turn into a slow dictionary. */
function setPadded<T>(array: (T | null)[], index: number, value: T | undefined): void {
  while (array.length < index) array.push(null);
  array[index] = value ?? null;
}
