import { Cells, type ColumnRange } from '../common/cells.ts';
import type { UnitAlias } from './records.ts';

type Alias = Omit<UnitAlias, 'unit'>;

/** A snapshot of format 1 has the list. */
export type PackedAliases = Record<'from' | 'to' | 'byLineage', ColumnRange> | [unit: number, Alias][];

/** One task's aliases, by unit. They are columns, since one `accept` can give every instance of a campaign one. */
export class Aliases {
  readonly from = new Cells();
  readonly to = new Cells();
  readonly byLineage = new Cells();

  constructor(packed: PackedAliases | undefined = [], numbers: Float64Array) {
    if (Array.isArray(packed)) for (const [unit, alias] of packed) this.set(unit, alias);
    else for (const name of ['from', 'to', 'byLineage'] as const) this[name].load(numbers.subarray(...packed[name]));
  }

  set(unit: number, { from, to, byLineage }: Alias): void {
    this.from.set(unit, from);
    this.to.set(unit, to);
    this.byLineage.set(unit, byLineage ? 1 : 0);
  }

  pack(place: (cells: Cells) => ColumnRange): PackedAliases {
    return { from: place(this.from), to: place(this.to), byLineage: place(this.byLineage) };
  }
}
