import type { Graph, Instance } from '../plan/graph.ts';
import type { Kind } from '../plan/kinds.ts';

/** The units that an instance's unit is a cross of, as `A` and `chr1` for `A+chr1`. None for any other unit. */
export function factorsOf(graph: Graph, { stage: { of }, unit }: Instance): { kind: Kind; unit: number }[] {
  return of.cross ? of.steps.flatMap(({ name }) => graph.namedUnit(of, unit, name) ?? []) : [];
}
