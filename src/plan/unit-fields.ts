import { inferScalar, type Reference, toText, type Value } from '../expression/index.ts';
import { fail } from '../recipe/diagnostics.ts';
import { joined, type KindGraph } from '../recipe/kind-graph.ts';
import type { Position } from '../recipe/types.ts';
import type { Kind } from './kinds.ts';
import { rowPosition } from './list-file.ts';
import type { Resolver } from './resolver.ts';

/** What expressions read as `unit.name`, `unit.row` or a column. */
export function fieldValue(resolver: Resolver, kind: Kind, unit: number, field: string): Value | undefined {
  const { units, cross } = kind;
  if (cross && field === 'name')
    return joined(cross.factors.map((factor) => factor.units.nameOf(cross.memberOf(unit, factor) ?? 0)));
  const lines = units.disagreementIn(unit, field);
  if (lines) refuseDisagreement(resolver, kind, unit, field, lines);
  if (field === 'row' && !units.hasColumn(unit, field)) return units.rowOf(unit);
  const text = field === '*' ? undefined : units.fieldOf(unit, field);
  // A grid is written in the recipe, so its numbers are numbers, as those of a variable are.
  const isTyped = text !== undefined && field !== 'name' && 'grid' in resolver.declarationOf(kind).source;
  return isTyped && /\d/.test(text) && toText(inferScalar(text)) === text ? inferScalar(text) : text;
}

/** Where a message about one of a unit's rows points. */
export function placeOfRow(resolver: Resolver, kind: Kind, unit: number, line: number | undefined): Position {
  const { source, at } = resolver.declarationOf(kind);
  const { parent } = kind;
  const [above] = parent ? resolver.graph.everRelated(kind, unit, parent) : [];
  if (!parent || above === undefined || line === undefined || !('file' in source)) return at;
  return rowPosition(resolver.listPath({ ...kind, parent }, above, source.file), line);
}

/**
 * What a reference reads of a unit of `kind`, as `Relations.fieldOf` takes it. `keys` follow `unit`.
 * `*` stands for every field. The id and the folder of the unit itself need no field.
 */
export function fieldReadBy(kinds: KindGraph, kind: string, keys: Reference['path']): string | undefined {
  const [key, next] = keys;
  if (!key) return '*';
  if (key === 'id' || key === 'dir') return undefined;
  const other = kinds.namedUnits(kind).get(key)?.at(-1)?.kind;
  if (other === undefined || !next) return key;
  const isOfTask = (next === 'products' || next === 'results') && keys.length > 2;
  return `${key}.${(!isOfTask && fieldReadBy(kinds, other, keys.slice(1))) || 'id'}`;
}

function refuseDisagreement(
  resolver: Resolver,
  kind: Kind,
  unit: number,
  column: string,
  lines: readonly number[],
): never {
  const { name } = kind;
  const { idColumns, source } = resolver.declarationOf(kind);
  const [id = 'id'] = idColumns;
  const list =
    'file' in source
      ? `file: "${source.file.source}"`
      : 'glob' in source
        ? `glob: "${source.glob.source}"`
        : 'grid: ...';
  fail(
    `the rows of ${name} ${kind.units.keyOf(unit)} disagree in "${column}"${lines.length > 0 ? ` (lines ${lines.join(' and ')})` : ''}, ` +
      `so a ${name} has no one "${column}" to read. Make them agree, or read it in a task for each row, with a kind such as:\n` +
      `    - { name: ${name}_row, ${list}, id_column: [${id}, ${column}], refs: { ${id}: ${name} } }`,
    placeOfRow(resolver, kind, unit, lines.at(-1)),
  );
}
