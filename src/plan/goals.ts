import { Flag } from '../journal/ledger.ts';
import type { Graph, Instance, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import { isAtOrBelow, type Kind } from './kinds.ts';
import type { IsListIn } from './relations.ts';
import { hasResult, type Link, type Stage } from './stages.ts';

/** A stage to bring up to date: on every active unit, or only on those at or below some units of one kind. */
export interface Goal {
  readonly stage: Stage;
  /** Without it, all. */
  readonly replicas?: readonly number[] | undefined;
  /** The user named the task itself. */
  readonly isNamed?: boolean;
  /** Only on units that no other work depends on, such as a sample that is in no pair. */
  readonly isForUnread?: boolean;
  readonly within?: { readonly kind: Kind; matches(unit: number): boolean };
}

/** Work is pulled from these: tasks with a final product, and tasks that nothing depends on. */
export function isTarget(stage: Stage): boolean {
  return hasResult(stage) || stage.dependents.every(({ orderOnly, implied }) => orderOnly || implied);
}

/** What finished work must still have for the user. An attempt under an edit that was then undone has cleared more than is checked. */
export function productsOwed(identities: Identities, unitTask: UnitTask): readonly number[] {
  const { graph } = identities;
  const { checked, left } = graph.stageOf(unitTask);
  const isCleared = (instance: Instance): boolean => instance.has(Flag.cleared);
  return left.length > checked.length && graph.instancesOf(unitTask, identities).some(isCleared) ? left : checked;
}

export function targetsOf(graph: Graph): Goal[] {
  return graph.stages.flatMap((stage): Goal[] => {
    if (isTarget(stage)) return [{ stage }];
    return readersOf(stage).every(mayLeaveOut) ? [{ stage, isForUnread: true }] : [];
  });
}

export function isRead(graph: Graph, stage: Stage, unit: number): boolean {
  return readersOf(stage).some(({ from }) => graph.related(stage.of, unit, from.of).length > 0);
}

function readersOf({ dependents }: Stage): Link[] {
  return dependents.filter(({ orderOnly, implied }) => !orderOnly && !implied);
}

/** Every parent has a list, but a unit need not be named by a cell, or be in a combination. */
function mayLeaveOut({ from, to }: Link): boolean {
  return from.of.above
    .filter((kind) => !isAtOrBelow(to.of, kind))
    .some((kind) => kind.refs.length > 0 || kind.hasTwoWaysUp || (kind.cross !== undefined && kind.ignoresAny));
}

/** The goal's units that lie under `origin`, as far as the lists are in. `isListIn` hears of every list that they need. */
export function unitsOfGoal(
  graph: Graph,
  { stage: { of }, within }: Goal,
  origin: { readonly kind: Kind; readonly unit: number },
  isListIn: IsListIn,
): Iterable<number> {
  const under = (kind: Kind): readonly number[] => graph.related(origin.kind, origin.unit, kind, isListIn);
  const isWithin = (kind: Kind, unit: number): boolean =>
    !within || graph.related(kind, unit, within.kind).some(within.matches);
  const hasTwoWays = of.above.some(({ hasTwoWaysUp }) => hasTwoWaysUp);
  if (within && !hasTwoWays && isAtOrBelow(origin.kind, within.kind) && !isWithin(origin.kind, origin.unit)) return [];
  // A search comes to a ref by the cells that name it, so it would not ask for a list that may yet hold such a cell.
  const besides = of.above.filter((kind) => kind.refs.length > 0 || kind.hasTwoWaysUp).flatMap(({ above }) => above);
  for (const kind of new Set(besides)) {
    const isOnTheWay = within && !hasTwoWays && isAtOrBelow(kind.parent ?? kind, within.kind);
    if (kind.lister && !isOnTheWay && isAtOrBelow(kind, origin.kind)) under(kind);
  }
  if (!within) return under(of);
  if (!isAtOrBelow(within.kind, origin.kind) || hasTwoWays) return under(of).filter((unit) => isWithin(of, unit));
  const chosen = under(within.kind).filter(within.matches);
  return chosen.flatMap((unit) => graph.related(within.kind, unit, of, isListIn));
}

/** Under `backfill: false`: it has never run, and what it reads would have to be made for it. */
export function needsBackfill(identities: Identities, unitTask: UnitTask): boolean {
  const { graph } = identities;
  const stage = graph.stageOf(unitTask);
  if (stage.backfill !== false || graph.instance(unitTask).has(Flag.known)) return false;
  return graph.someDependency(unitTask, (dependency, link) => !identities.delivers(dependency, link));
}

/** The last stages of a kind: those that no task of the same kind depends on, or that make something final. */
export function lastStagesOf(kind: Kind): Stage[] {
  return kind.stages.filter(
    (stage) => isTarget(stage) || !stage.dependents.some(({ from, orderOnly }) => from.of === kind && !orderOnly),
  );
}

/** Units that left their list when half-done. They are not run, but keep what they would need. */
export function abandonedUnits(graph: Graph, kind: Kind): number[] {
  if (graph.active(kind).length === graph.known(kind).length) return [];
  const active = new Set(graph.active(kind));
  const last = lastStagesOf(kind);
  const isIgnored = (unit: number): boolean =>
    kind.above.some(
      (above) =>
        above.ignoresAny && graph.everRelated(kind, unit, above).some((one) => above.isIgnored(above.units.keyOf(one))),
    );
  return graph
    .known(kind)
    .filter((unit) => !active.has(unit) && !isIgnored(unit))
    .filter((unit) => kind.stages.some((stage) => stage.rows(0).has(unit, Flag.known)))
    .filter((unit) => last.some((stage) => stage.rows(0).successAt.get(unit) === 0));
}
