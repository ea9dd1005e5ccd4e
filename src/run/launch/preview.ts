import type { Executor } from '../../backends/executor.ts';
import { traitsOf } from '../../backends/index.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Placement } from '../../plan/placement/index.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { Problems } from '../../recipe/diagnostics.ts';
import { placeholderNodes } from '../../recipe/scopes.ts';
import type { Task } from '../../recipe/types.ts';
import type { Attempt, Grant } from '../../schedule/types.ts';
import { LaunchContext } from './context.ts';
import { prepareLaunch } from './launch.ts';

/**
 * Prepares the first launch of each task of a plain recipe on placeholder nodes, so that a mistake in one shows before
 * anything is allocated. Gives their command lines.
 */
export function previewLaunches(workflow: Workflow, placement: Placement): Map<Task, readonly string[]> {
  const { graph, resolver } = workflow;
  const allocationOf = (task: Task): Executor['allocation'] => ({
    ...placeholderAllocation(task),
    jobId: traitsOf(task.backend).batch ? '0' : undefined,
  });
  const context = plannedContext(workflow, placement);
  const problems = new Problems();
  const commands = new Map<Task, readonly string[]>();
  for (const stage of graph.declared) {
    const task = resolver.taskOf(stage);
    // Results only exist once their task has run.
    if (workflow.findings.get(task)?.reading.references.some(({ path }) => path[0] === 'results')) continue;
    const { nodes: hosts, gpus } = placement.of(task, 0);
    const grant = { hosts, gpus, cpus: task.resources.cpus ?? 0, memory: task.resources.memory ?? 0 };
    const attempt = attemptByHand(graph.instance(graph.unitTask(stage, 0)), grant);
    problems.attempt(() =>
      commands.set(task, prepareLaunch(workflow, context, allocationOf(task), attempt).command.argv),
    );
  }
  problems.throwIfAny();
  return commands;
}

/** An attempt that no scheduler has made. */
export function attemptByHand(instance: Instance, grant: Grant): Attempt {
  const { unitTask, replica } = instance;
  return {
    unitTask,
    replica,
    instance,
    grant,
    number: 1,
    restore: false,
    hasFreeRetry: false,
    lastTry: true,
    allocation: 0,
  };
}

/** The nodes that stand for a backend's until it is allocated. */
export function placeholderAllocation({ backend }: Task): Executor['allocation'] {
  const hosts = placeholderNodes(backend).map((node) => ({ ...node, cpus: 1, memory: 0 }));
  return { hosts, nodeList: hosts.map(({ name }) => name).join(','), assignsGpus: false };
}

/** Each task counts as being where it is planned to be, or else on its backend's first node. */
export function plannedContext({ resolver, history }: Workflow, placement: Placement | undefined): LaunchContext {
  return new LaunchContext(resolver, history, ({ stage, replica }) => {
    const task = resolver.taskOf(stage);
    const { nodes = [0], gpus = [] } = placement?.of(task, replica) ?? {};
    const hosts = placeholderNodes(task.backend);
    return { hosts: nodes.flatMap((at) => hosts[at] ?? []), gpus };
  });
}
