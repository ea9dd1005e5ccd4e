import type { Executor } from '../backends/executor.ts';
import { needsOf } from '../backends/needs.ts';
import { range } from '../common/collections.ts';
import type { Instance } from '../plan/graph.ts';
import { placeTasks } from '../plan/placement/index.ts';
import type { Resolver } from '../plan/resolver.ts';
import type { Workflow } from '../plan/workflow.ts';
import { ifEvaluable } from '../recipe/diagnostics.ts';
import { LaunchContext } from '../run/launch/context.ts';
import type { Grant } from '../schedule/types.ts';

// An attempt that no scheduler has made.

/** What the task asks for, on the first hosts of an allocation. Memory and GPUs are those of each host. */
export function grantFor({ recipe, resolver, settings }: Workflow, instance: Instance): Grant {
  const { stage, replica } = instance;
  const task = resolver.taskOf(stage);
  const { cpus, memory, gpus, hostCount } = { ...needsOf(task, undefined), ...settings.knownRequestOf(instance) };
  const placed = recipe.settings.placesAhead ? placeTasks(recipe).of(task, replica) : undefined;
  return {
    hosts: range(placed?.nodes.length ?? hostCount),
    cpus: Math.max(1, cpus),
    memory,
    gpus: range(placed?.gpus.length ?? gpus),
  };
}

/** Every task counts as being on the first host, since no other is running. */
export function contextByHand(
  { history }: Workflow,
  resolver: Resolver,
  { hosts }: Executor['allocation'],
): LaunchContext {
  return new LaunchContext(resolver, history, () => ({ hosts: hosts.slice(0, 1), gpus: [] }));
}

/** A split is cut when its first chunk starts, so until then no chunk has a range. */
export function isUncut({ identities }: Workflow, { stage, unitTask }: Instance): boolean {
  return stage.replicas?.split === true && !stage.ledger.cuts.has(identities.graph.unitOf(unitTask));
}

/** Whether a run would skip it, as far as can be told now. */
export function isSkipped({ identities, settings }: Workflow, instance: Instance): boolean {
  return identities.skips(instance.unitTask) || ifEvaluable(() => settings.runs(instance)) === false;
}
