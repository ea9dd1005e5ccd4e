import { sum } from '../common/collections.ts';
import { grouped } from '../common/words.ts';
import type { ListedUnit } from '../journal/records.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Graph } from './graph.ts';
import type { Kind } from './kinds.ts';
import type { Resolver } from './resolver.ts';
import { replicaCount } from './stages.ts';

export const MOST_INSTANCES = 10_000_000;

/** A list that is about to be recorded. `stands` says which other parents' lists still count. */
interface NewList {
  readonly kind: Kind;
  readonly units: readonly ListedUnit[];
  stands(parent: number): boolean;
}

/** Refuses a plan of more than `MOST_INSTANCES`. A split counts as its `count`, which no cut exceeds. */
export function checkSize(resolver: Resolver, kinds: readonly Kind[], list?: NewList): void {
  const { graph } = resolver;
  const mostOf = (kind: Kind): number =>
    kind.cross
      ? product(kind.cross.factors.map(mostOf))
      : kind.units.ids.length + (kind === list?.kind ? list.units.length : 0);
  // This is asked for every list, so the exact count is only taken when all units ever listed would be too many.
  if (sum(kinds.map((kind) => widthOf(kind) * mostOf(kind))) <= MOST_INSTANCES) return;

  const unitsOf = (kind: Kind): number => {
    if (kind.cross && !kind.hasTwoWaysUp) return product(kind.cross.factors.map(unitsOf));
    if (kind.cross) return joinedUnits(graph, kind.cross.factors);
    if (kind !== list?.kind || !kind.parent) return graph.active(kind).length;
    const keys = new Set(list.units.map(({ id }) => id).filter((key) => !kind.isIgnored(key)));
    for (const parent of graph.active(kind.parent).filter(list.stands))
      for (const unit of graph.children(kind, parent)) keys.add(kind.units.ids[unit] ?? '');
    return keys.size;
  };
  const shares = kinds.map((kind) => ({ kind, units: unitsOf(kind), width: widthOf(kind) }));
  const total = sum(shares.map(({ units, width }) => units * width));
  const [largest] = shares.sort((a, b) => b.units * b.width - a.units * a.width);
  if (!largest || total <= MOST_INSTANCES) return;
  const { kind, units, width } = largest;
  fail(
    `The plan would have at least ${grouped(total)} instances, over the limit of ${grouped(MOST_INSTANCES)}: ` +
      `${grouped(units)} ${kind.name} units have ${grouped(width)} each. ` +
      'Use fewer replicas, or divide the list between several campaigns.',
    kind.parent && resolver.declarationOf(kind).at,
  );
}

/** At most so many, counted without making them. */
function joinedUnits(graph: Graph, [first = graph.whole, ...others]: readonly Kind[]): number {
  return sum(
    graph.active(first).map((unit) => product(others.map((other) => graph.related(first, unit, other).length))),
  );
}

function product(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total * number, 1);
}

/** The units of a cross take room even if no task runs for them. */
function widthOf({ stages, cross }: Kind): number {
  return Math.max(sum(stages.map(replicaCount)), cross ? 1 : 0);
}
