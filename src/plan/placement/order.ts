import { getOrCreate } from '../../common/collections.ts';
import type { Task } from '../../recipe/types.ts';
import { replicaCount } from '../stages.ts';

/** The replicas `first` to `end - 1` of a task, which become runnable together. */
interface Turn {
  readonly task: Task;
  readonly first: number;
  readonly end: number;
}

export function replicaName(task: Task, replica: number): string {
  return task.replicas ? `${task.name}_${task.replicas.suffixes[replica]}` : task.name;
}

/**
 * sflow's order: breadth first over the replicas, ties by declaration. Parallel replicas have the same edges, so
 * they stay together and the edges between them need never be listed.
 */
export function placementOrder(tasks: readonly Task[]): Turn[] {
  const dependents = new Map<string, { task: Task; unmet: number }[]>();
  for (const task of tasks) {
    const waiting = { task, unmet: task.dependencies.length };
    for (const dependency of task.dependencies) getOrCreate(dependents, dependency.task, () => []).push(waiting);
  }
  const turns = tasks.filter((task) => task.dependencies.length === 0).map((task) => turnFrom(task, 0));
  for (const { task, end } of turns) {
    if (end < replicaCount(task)) {
      turns.push(turnFrom(task, end));
      continue;
    }
    for (const dependent of dependents.get(task.name) ?? [])
      if (--dependent.unmet === 0) turns.push(turnFrom(dependent.task, 0));
  }
  return turns;
}

function turnFrom(task: Task, first: number): Turn {
  return { task, first, end: task.replicas?.sequential ? first + 1 : replicaCount(task) };
}

/** Which of the tasks that hold something lie upstream of each task, as one bit apiece. */
export class Ancestry {
  private readonly bits: Map<Task, number>;
  /** Each set includes the task itself. */
  private readonly lineages = new Map<string, Uint32Array>();

  constructor(order: readonly Turn[], holders: readonly Task[]) {
    this.bits = new Map(holders.map((task, bit) => [task, bit]));
    for (const { task, first } of order) {
      if (first > 0) continue;
      const lineage = new Uint32Array(Math.ceil(holders.length / 32));
      for (const dependency of task.dependencies) {
        const inherited = this.lineages.get(dependency.task)!;
        for (let word = 0; word < lineage.length; word++) lineage[word]! |= inherited[word]!;
      }
      const bit = this.bits.get(task);
      if (bit !== undefined) lineage[bit >> 5]! |= 1 << (bit & 31);
      this.lineages.set(task.name, lineage);
    }
  }

  /** Whether the replicas of `holder` placed so far all come before the next replica of `task`. */
  precedes(holder: Task, task: Task): boolean {
    if (holder === task) return task.replicas?.sequential === true;
    const [bit, lineage] = [this.bits.get(holder), this.lineages.get(task.name)];
    return bit !== undefined && lineage !== undefined && (lineage[bit >> 5]! & (1 << (bit & 31))) !== 0;
  }
}
