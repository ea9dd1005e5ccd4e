// Units may share a folder, as under `dir: .`. Their logs must then differ, or one would read the other's results.
import { getOrCreate } from '../common/collections.ts';
import { ifKnown } from '../common/errors.ts';
import type { UnitKind } from '../recipe/types.ts';
import type { Kind } from './kinds.ts';

interface Tally {
  counted: number;
  readonly unitsIn: Map<string, number>;
  /** An answer stays, so that a list which grows does not move a running attempt's log. */
  readonly answers: Map<number, boolean>;
}

/** By kind and not by resolver, since a workflow has several resolvers. */
const tallies = new WeakMap<Kind, Tally>();

const HAS_ID_AS_FOLDER = /(^|\/)\$\{\{ ?unit\.id ?\}\}\/?$/;

/** Whether another unit of the kind has the same folder. */
export function sharesFolder(kind: Kind, declared: UnitKind, unit: number, dirOf: (unit: number) => string): boolean {
  if (declared.shared !== false && !declared.within && HAS_ID_AS_FOLDER.test(declared.dir.source)) return false;
  const tally = getOrCreate(tallies, kind, (): Tally => ({ counted: 0, unitsIn: new Map(), answers: new Map() }));
  for (; tally.counted < kind.units.ids.length; tally.counted++) {
    // A unit that has left its list may lack a column that `dir` reads. One that is to run fails by itself.
    const dir = ifKnown(() => dirOf(tally.counted));
    if (dir !== undefined) tally.unitsIn.set(dir, (tally.unitsIn.get(dir) ?? 0) + 1);
  }
  return getOrCreate(tally.answers, unit, () => (tally.unitsIn.get(dirOf(unit)) ?? 0) > 1);
}
