import { getOrCreate } from '../common/collections.ts';
import type { Problems } from './diagnostics.ts';
import { findCycles, pathOf } from './graph.ts';
import { readsGroup } from './products.ts';
import type { Position, Task } from './types.ts';

export interface Wait {
  readonly task: string;
  readonly at: Position;
}

/** A group runs in one stretch on one node, and takes its folder with it. `waits` hold no cycle. */
export function checkGroups(
  tasks: readonly Task[],
  waits: ReadonlyMap<string, readonly Wait[]>,
  problems: Problems,
): void {
  const byName = new Map(tasks.map((task) => [task.name, task]));
  const firsts = new Map<string, Task>();
  for (const task of tasks) {
    if (task.group)
      checkMember(
        task,
        getOrCreate(firsts, task.group, () => task),
        byName,
        problems,
      );
  }
  if (firsts.size === 0) return;

  const placeOf = (name: string): string => {
    const group = byName.get(name)?.group;
    return group ? `group ${group}` : name;
  };
  const merged = new Map<string, Wait[]>();
  for (const [name, edges] of waits) {
    const outside = edges
      .map(({ task, at }) => ({ task: placeOf(task), at }))
      .filter(({ task }) => task !== placeOf(name));
    getOrCreate(merged, placeOf(name), () => []).push(...outside);
  }
  for (const cycle of findCycles(merged)) {
    problems.error(
      `A path of dependencies leaves a group and enters it again: ${pathOf(cycle)}. Put the tasks between into the group.`,
      cycle[0]?.at,
    );
  }
}

function checkMember(task: Task, first: Task, tasks: ReadonlyMap<string, Task>, problems: Problems): void {
  const { name, group, at, resources } = task;
  const objection = [
    task.forEach !== first.forEach && `does not have the "for_each" of "${first.name}"`,
    task.backend !== first.backend && `does not have the backend of "${first.name}"`,
    task.readiness.length > 0 && 'is a service',
    task.allowFailed && 'has "allow_failed"',
    resources.nodes && 'chooses its own nodes',
    (task.operator.type === 'ssh' || (task.backend.type === 'docker' && task.backend.hosts.length > 0)) &&
      'runs on a machine where spflow cannot make group.dir',
    task.operator.type === 'srun' && task.operator.texts.length > 0 && 'has srun options, which need a step of its own',
  ].find(Boolean);
  if (objection) problems.error(`Task "${name}" cannot be in group "${group}", since it ${objection}.`, at);
  for (const product of task.products.filter(({ life }) => life === 'local')) {
    const outsider = product.readers.find((reader) => tasks.get(reader)?.group !== group);
    if (!outsider) continue;
    const remedy = 'Put it in the group, or name the readers with "read_by".';
    problems.error(
      `Product "${product.name}" is on the node of group "${group}", where "${outsider}" cannot read it. ${remedy}`,
      product.at,
    );
  }
  const readByDriver = [
    task.completeness?.manifest,
    task.result && 'file' in task.result ? task.result.file : undefined,
    ...task.inputs,
  ];
  for (const text of readByDriver) {
    if (text && readsGroup(text))
      problems.error('This file must outlast the group, so it cannot be in group.dir.', text.at);
  }
}
