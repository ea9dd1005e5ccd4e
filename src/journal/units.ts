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
  readonly lists: (readonly number[] | null)[];
  readonly stamps: (string | null)[];
}

const NONE: readonly number[] = [];

/** Every unit of one kind that was ever listed, numbered in order of arrival, and each parent's latest list of them. */
export class UnitTable {
  /** Counts changes of lists, for those who remember something derived from them. */
  version = 0;
  private numbers: Map<string, number> | undefined;
  private parents: number[][] | undefined;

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
    let unit = this.find(id);
    if (unit === undefined) {
      unit = this.data.ids.push(id) - 1;
      this.numbers?.set(id, unit);
    }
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
    return { id: this.keyOf(unit), name: this.data.names[unit] ?? undefined, columns: this.columnsOf(unit) };
  }

  columnsOf(unit: number): Readonly<Record<string, string>> | undefined {
    return this.data.columns[unit] ?? undefined;
  }

  /** `name`, a column, or `*` for all of them. */
  fieldOf(unit: number, field: string): string | undefined {
    if (field === '*') return this.allFieldsOf(unit);
    const columns = this.columnsOf(unit);
    if (columns && Object.hasOwn(columns, field)) return columns[field];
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
