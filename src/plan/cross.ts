import { Cells } from '../common/cells.ts';
import { flatKey, unflatKey } from '../journal/unit-keys.ts';
import type { UnitTable } from '../journal/units.ts';
import { joined } from '../recipe/kind-graph.ts';
import type { Kind } from './kinds.ts';

/** By the first member, then by the second, and so on down to the unit. */
type Index = Map<number, Index | number>;

/**
 * The units of a cross, each a combination of one member from every factor. No list holds them: a unit is numbered when
 * it is first asked for or a record names it, and its key says what its members are.
 */
export class Cross {
  private readonly index: Index = new Map();
  private readonly members: readonly Cells[];
  /** How many of the table's units are in the index. */
  private indexed = 0;

  constructor(
    readonly factors: readonly Kind[],
    private readonly units: UnitTable,
  ) {
    this.members = factors.map(() => new Cells());
  }

  /** Nothing for a unit from before the factors were edited. */
  memberOf(unit: number, factor: Kind): number | undefined {
    if (unit >= this.indexed) this.catchUp();
    const cell = this.members[this.factors.indexOf(factor)]?.get(unit);
    return cell ? cell - 1 : undefined;
  }

  find(members: readonly number[]): number | undefined {
    this.catchUp();
    let found: Index | number | undefined = this.index;
    for (const member of members) found = (found as Index | undefined)?.get(member);
    return found as number | undefined;
  }

  findOrAdd(members: readonly number[]): number {
    const found = this.find(members);
    if (found !== undefined) return found;
    const parts = this.factors.map(({ units }, at) => flatKey(units.keyOf(members[at] ?? 0)));
    const key = joined(parts);
    // Only `a+b` with `c` can have the key of `a` with `b+c`. Other keys are spared a search among millions.
    const unit = parts.some((part) => part.includes('+')) ? this.units.findOrAdd(key) : this.units.add(key);
    this.enter(unit, members);
    this.indexed = this.units.ids.length;
    return unit;
  }

  private catchUp(): void {
    const { ids } = this.units;
    const members: number[] = [];
    for (; this.indexed < ids.length; this.indexed++) {
      if (this.parse(this.units.keyOf(this.indexed), 0, members)) this.enter(this.indexed, members);
    }
  }

  /** Fills `members` from the factor `at` on. */
  private parse(rest: string, at: number, members: number[]): boolean {
    const take = (part: string): boolean => {
      members[at] = this.factors[at]?.units.find(unflatKey(part)) ?? -1;
      return members[at] !== -1;
    };
    if (at === this.factors.length - 1) return take(rest);
    for (let end = rest.indexOf('+'); end >= 0; end = rest.indexOf('+', end + 1)) {
      if (take(rest.slice(0, end)) && this.parse(rest.slice(end + 1), at + 1, members)) return true;
    }
    return false;
  }

  private enter(unit: number, members: readonly number[]): void {
    let index = this.index;
    for (let at = 0; at < members.length; at++) {
      const member = members[at] ?? 0;
      this.members[at]?.set(unit, member + 1);
      if (at === members.length - 1) index.set(member, unit);
      else index = (index.get(member) ?? index.set(member, new Map()).get(member)) as Index;
    }
  }
}
