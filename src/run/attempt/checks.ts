import { inNaturalOrder } from '../../common/words.ts';
import type { FloorCount } from '../../journal/records.ts';
import { withoutBraces } from '../../plan/braces.ts';
import { globOf } from '../../plan/globs.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { Completeness, Task } from '../../recipe/types.ts';
import type { Checks } from '../../runner/protocol.ts';

/** What must hold where an instance ran: its products in order, then the lists that it makes, and its floors. */
export function checksOf({ resolver, settings }: Workflow, instance: Instance): Checks {
  const { unitTask, stage } = instance;
  const products = stage.products.map((_, product) => resolver.productPath(instance, product));
  const lists = resolver.listPathsOf(unitTask);
  const floors = settings.floorsOf(instance).map(({ glob, min }) => {
    const { base, pattern } = globOf(resolver, glob, instance);
    return { min, base, patterns: withoutBraces(pattern, glob.at) };
  });
  // Measuring walks the whole product, which is only worth it under a budget.
  const weigh =
    resolver.recipe.settings.diskBudget === undefined
      ? []
      : stage.temporary.flatMap(({ index }) => products[index] ?? []);
  return { paths: [...products, ...lists], weigh, floors };
}

/** For a verdict's `absent`. `isMissing` takes a product's index. */
export function unmadeOptionals({ products }: Task, isMissing: (product: number) => boolean): string[] | undefined {
  const names = products.filter(({ optional }, at) => optional && isMissing(at)).map(({ name }) => name);
  return names.length > 0 ? names : undefined;
}

/** `names` are needed only when a floor is short. */
export function floorCounts(
  { floors, part }: Completeness,
  counts: readonly number[],
  names: readonly (readonly string[] | undefined)[],
): Record<string, FloorCount> {
  const tallied = floors.map((floor, at) => ({
    ...floor,
    found: counts[at] ?? 0,
    tally: tallyParts(names[at] ?? [], part),
  }));
  const tallies = tallied.map(({ tally }) => tally);
  const entries = tallied.map(({ name, min, ownMin, warn, found, tally }) => {
    const missing = found < min ? missingParts(tally, tallies, min) : [];
    return [
      name,
      { found, min, ...(warn && { warn }), ...(ownMin && { varies: true }), ...(missing.length > 0 && { missing }) },
    ];
  });
  return Object.fromEntries(entries);
}

function tallyParts(names: readonly string[], pattern: RegExp | undefined): Map<string, number> {
  const tally = new Map<string, number>();
  for (const match of pattern ? names.map((name) => pattern.exec(name)) : []) {
    const part = match?.[1] ?? match?.[0];
    if (part !== undefined) tally.set(part, (tally.get(part) ?? 0) + 1);
  }
  return tally;
}

/** Parts are known from the instance's other floors and, where they are numbers, from the gaps between them. */
function missingParts(
  own: ReadonlyMap<string, number>,
  all: readonly ReadonlyMap<string, number>[],
  min: number,
): string[] {
  const known = new Set(all.flatMap((tally) => [...tally.keys()]));
  const filesEach = [...own.values()].reduce((most, count) => Math.max(most, count), 1);
  const expected = Math.floor(min / filesEach);
  if (known.size > 0 && known.size < expected && [...known].every((part) => /^\d+$/.test(part))) {
    const numbers = [...known].map(Number);
    const [lowest, highest] = [numbers.reduce((a, b) => Math.min(a, b)), numbers.reduce((a, b) => Math.max(a, b))];
    const width = [...known].find((part) => /^0\d/.test(part))?.length ?? 0;
    // The ends can be told only when it shows whether they count from 0 or from 1.
    const [first, last] = lowest === 0 ? [0, expected - 1] : highest === expected ? [1, expected] : [lowest, highest];
    if (highest <= expected) for (let part = first; part <= last; part++) known.add(String(part).padStart(width, '0'));
  }
  return [...known].filter((part) => (own.get(part) ?? 0) < filesEach).sort(inNaturalOrder);
}
