import { getOrCreate, range } from '../../common/collections.ts';
import type { Recipe, Task } from '../../recipe/types.ts';
import { Ancestry, placementOrder } from './order.ts';
import { type Assignment, Placer } from './placer.ts';
import { nodeRequestOf } from './request.ts';
import { Reservations } from './reservations.ts';

export type { Assignment };

export interface Placement {
  /** `replica` is 0 for a task without replicas. */
  of(task: Task, replica: number): Assignment;
}

/** Fixes the nodes and GPUs of a plain recipe's tasks before anything runs, as sflow does, or throws a `RecipeError`. */
export function placeTasks({ tasks }: Pick<Recipe, 'tasks'>): Placement {
  const order = placementOrder(tasks);
  const holders = tasks.filter(({ resources }) => resources.gpus || resources.nodes?.releaseAfter);
  const ancestry = new Ancestry(order, holders);
  const backends = new Map<string, { nodes: readonly number[]; held: Reservations }>();
  const placers = new Map<string, Placer>();
  for (const task of tasks) {
    const { name, nodes: size } = task.backend;
    const { nodes, held } = getOrCreate(backends, name, () => ({
      nodes: range(size),
      held: new Reservations(ancestry),
    }));
    placers.set(task.name, new Placer(task, nodeRequestOf(task, nodes), held));
  }
  for (const { task, end } of order) placers.get(task.name)!.placeUpTo(end);
  return { of: (task, replica) => placers.get(task.name)!.slots[replica]! };
}
