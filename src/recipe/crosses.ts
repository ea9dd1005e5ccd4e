import type { Position } from './diagnostics.ts';
import { joined, KindGraph } from './kind-graph.ts';
import type { Reader } from './reader.ts';
import { textOf } from './text.ts';
import { nodeOf, type Scalar, scalarAt } from './tree.ts';
import type { UnitKind } from './types.ts';

type Names = Scalar | Scalar[];

/** The kinds that a list names, or nothing if one is unknown. */
export function kindsNamedBy(names: Names, known: ReadonlyMap<string, unknown>, read: Reader): string[] | undefined {
  const scalars = [names].flat().flatMap((scalar) => read.strings(scalar).map((text) => ({ ...scalar, text })));
  const found = scalars.filter((scalar) => read.lookUp(scalar, 'unit kind', known));
  if (scalars.length === 0) read.problems.error('This names no unit kind.', nodeOf(names).at);
  return found.length > 0 && found.length === scalars.length ? found.map(({ text }) => text) : undefined;
}

/** The kind that a task runs for. A cross that is not declared under `units` is added to `kinds`. */
export function kindOfTask(names: Names, kinds: UnitKind[], read: Reader): UnitKind | undefined {
  const byName = new Map(kinds.map((kind) => [kind.name, kind]));
  const factors = kindsNamedBy(names, byName, read);
  if (!factors || factors.length === 1) return byName.get(factors?.[0] ?? '');
  const { at } = nodeOf(names);
  const known = kinds.find((kind) => isSameCross(kind, factors));
  if (known?.factors && joined(known.factors) !== joined(factors)) {
    const order = `[${known.factors.join(', ')}]`;
    return read.problems.error(
      `These kinds are crossed as ${order} on line ${known.at.line}. Write "for_each: ${order}".`,
      at,
    );
  }
  if (known || !checkFactors(factors, kinds, at, read)) return known;
  const name = joined(factors);
  const dir = textOf(scalarAt(`${name}/\${{ unit.id }}`, at, ''));
  const cross = { name, at, factors, source: { cross: at }, idColumns: [], distinct: false, dir, ignore: [] };
  kinds.push(cross);
  return cross;
}

/** Whether these kinds can be crossed. */
export function checkFactors(
  factors: readonly string[],
  kinds: readonly UnitKind[],
  at: Position,
  { problems }: Reader,
): boolean {
  const graph = new KindGraph(kinds);
  const objections = factors.flatMap((name, index) => {
    const inner = graph.get(name)?.factors;
    const below = factors.find((other) => other !== name && graph.above(other).includes(name));
    const rest = factors.filter((other) => other !== name);
    if (factors.indexOf(name) < index)
      return `"${name}" is named twice. For pairs of them, list the pairs in a table with "refs: { first: ${name}, second: ${name} }".`;
    if (inner)
      return `"${name}" is itself a cross. Name its kinds: [${factors.toSpliced(index, 1, ...inner).join(', ')}].`;
    if (below)
      return `Each ${below} already lies under its ${name}. Write ${rest.length > 1 ? `[${rest.join(', ')}]` : `"for_each: ${below}"`}.`;
    return [];
  });
  if (factors.length < 2) objections.push('A cross needs at least two kinds, as in [sample, chrom].');
  for (const objection of objections) problems.error(objection, at);
  return objections.length === 0;
}

function isSameCross({ factors }: UnitKind, names: readonly string[]): boolean {
  return factors !== undefined && joined(factors.toSorted()) === joined(names.toSorted());
}
