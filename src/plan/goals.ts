import { Flag } from '../journal/ledger.ts';
import type { Graph, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import { hasResult, type Kind, type Stage } from './stages.ts';

/** A stage to bring up to date: on every active unit, or only on those at or below some units of one kind. */
export interface Goal {
  readonly stage: Stage;
  /** Without it, all. */
  readonly replicas?: readonly number[] | undefined;
  /** The user named the task itself. */
  readonly isNamed?: boolean;
  readonly within?: { readonly kind: Kind; matches(id: string): boolean };
}

/** Work is pulled from these: tasks with a final product, and tasks that nothing depends on. */
export function isTarget(stage: Stage): boolean {
  return hasResult(stage) || stage.dependents.every(({ orderOnly, implied }) => orderOnly || implied);
}

export function targetsOf(graph: Graph): Goal[] {
  return graph.stages.filter(isTarget).map((stage) => ({ stage }));
}

/** Under `backfill: false`: it has never run, and what it reads would have to be made for it. */
export function needsBackfill(identities: Identities, unitTask: UnitTask): boolean {
  const { graph } = identities;
  const stage = graph.stageOf(unitTask);
  if (stage.backfill !== false || graph.instance(unitTask).has(Flag.known)) return false;
  let lacksInput = false;
  graph.forEachDependency(unitTask, (dependency, link) => {
    if (!identities.delivers(dependency, link)) lacksInput = true;
  });
  return lacksInput;
}

/** The last stages of a kind: those that no task of the same kind depends on, or that make something final. */
export function lastStagesOf(kind: Kind): Stage[] {
  return kind.stages.filter(
    (stage) => isTarget(stage) || !stage.dependents.some(({ from, orderOnly }) => from.of === kind && !orderOnly),
  );
}

/** Units that left their list when half-done. They are not run, but keep what they would need. */
export function abandonedUnits(graph: Graph, kind: Kind): number[] {
  const active = new Set(graph.active(kind));
  const last = lastStagesOf(kind);
  return graph
    .known(kind)
    .filter((unit) => !active.has(unit) && !kind.isIgnored(kind.units.keyOf(unit)))
    .filter((unit) => kind.stages.some((stage) => stage.rows(0).has(unit, Flag.known)))
    .filter((unit) => last.some((stage) => stage.rows(0).successAt.get(unit) === 0));
}
