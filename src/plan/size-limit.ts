import { sum } from '../common/collections.ts';
import { grouped } from '../common/words.ts';
import type { ListedUnit } from '../journal/records.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Resolver } from './resolver.ts';
import { type Kind, replicaCount } from './stages.ts';

export const MOST_INSTANCES = 10_000_000;

/** A list that is about to be recorded. `stands` says which other parents' lists still count. */
export interface NewList {
  readonly kind: Kind;
  readonly units: readonly ListedUnit[];
  stands(parent: number): boolean;
}

/** Refuses a plan of more than `MOST_INSTANCES`. A split counts as its `count`, which no cut exceeds. */
export function checkSize(resolver: Resolver, kinds: readonly Kind[], list?: NewList): void {
  const { graph } = resolver;
  const added = (kind: Kind): number => (kind === list?.kind ? list.units.length : 0);
  // This is asked for every list, so the exact count is only taken when all units ever listed would be too many.
  if (sum(kinds.map((kind) => widthOf(kind) * (kind.units.ids.length + added(kind)))) <= MOST_INSTANCES) return;

  const unitsOf = (kind: Kind): number => {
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

function widthOf({ stages }: Kind): number {
  return sum(stages.map(replicaCount));
}
