import type { ListedUnit } from '../journal/records.ts';
import { idInKey } from '../journal/unit-keys.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { UnitKind } from '../recipe/types.ts';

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

function namingColumns(units: readonly ListedUnit[]): string[] {
  return Object.keys(units[0]?.columns ?? {}).filter((column) =>
    units.every(({ id, name, columns }) => columns?.[column] === (name ?? idInKey(id))),
  );
}
