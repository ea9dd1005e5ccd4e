import type { ListedUnit } from '../journal/records.ts';
import { idInKey } from '../journal/unit-keys.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { UnitKind } from '../recipe/types.ts';
import type { Kind } from './kinds.ts';
import type { Resolver } from './resolver.ts';

/** Without `id_column`, moving a table's columns would give every unit another id, or another unit's folder. */
export function checkIdColumn(
  kind: UnitKind,
  path: string,
  was: readonly ListedUnit[],
  now: readonly ListedUnit[],
): void {
  const [before, after] = [namingColumns(was), namingColumns(now)];
  const moved = before.find((column) => column in (now[0]?.columns ?? {}));
  if (moved === undefined || before.some((column) => after.includes(column))) return;
  fail(
    `the ids of ${kind.name} came from the column "${moved}" of ${path}, and would now come from "${after[0]}". ` +
      `To keep them, add "id_column: ${moved}" to the unit kind. To change them, name the other column there.`,
    kind.at,
  );
}

/** `a+b` with `c` would have the id, and the folder, of `a` with `b+c`. */
export function checkCrossIds(resolver: Resolver, kind: Kind): void {
  const { graph } = resolver;
  const lengthsIn = (factor: Kind): number =>
    new Set(graph.active(factor).map((unit) => factor.units.keyOf(unit).split('+').length)).size;
  const uneven = kind.cross?.factors.filter((factor) => lengthsIn(factor) > 1) ?? [];
  if (uneven.length < 2) return;
  const seen = new Set<number>();
  const twin = graph.active(kind).find((unit) => seen.size === seen.add(unit).size);
  if (twin === undefined) return;
  const names = uneven.map(({ name }) => name).join(' and ');
  fail(
    `Two combinations of ${names} both have the id ${kind.units.keyOf(twin)}. Rename a unit whose id holds "+".`,
    resolver.declarationOf(kind).at,
  );
}

function namingColumns(units: readonly ListedUnit[]): string[] {
  return Object.keys(units[0]?.columns ?? {}).filter((column) =>
    units.every(({ id, name, columns }) => columns?.[column] === (name ?? idInKey(id))),
  );
}
