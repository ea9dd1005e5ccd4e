import type { Task } from './types.ts';

/** The tasks that `task` depends on, directly or not. `after` does not count. */
export function ancestorsOf(task: Task, tasks: ReadonlyMap<string, Task>): Set<string> {
  const found = new Set([task.name]);
  for (const name of found) {
    for (const dependency of tasks.get(name)?.dependencies ?? []) if (!dependency.orderOnly) found.add(dependency.task);
  }
  found.delete(task.name);
  return found;
}

export function replicaNames({ name, replicas }: Task): string[] {
  return replicas?.suffixes.map((suffix) => `${name}_${suffix}`) ?? [];
}

/** Cycles that share no edge, each as its edges in order. The last edge leads back to where the first began. */
export function findCycles<Edge extends { readonly task: string }>(
  edges: ReadonlyMap<string, readonly Edge[]>,
): Edge[][] {
  const cycles: Edge[][] = [];
  const visited = new Set<string>();
  const reported = new Set<Edge>();
  for (const root of edges.keys()) {
    if (visited.has(root)) continue;
    visited.add(root);
    // An explicit stack, since a chain of tasks may be longer than the call stack is deep.
    const path: { name: string; next: number; via?: Edge }[] = [{ name: root, next: 0 }];
    const depthOf = new Map([[root, 0]]);
    for (let top = path.at(-1); top; top = path.at(-1)) {
      const edge = edges.get(top.name)?.[top.next++];
      const depth = edge && depthOf.get(edge.task);
      if (!edge) {
        depthOf.delete(top.name);
        path.pop();
      } else if (depth !== undefined) {
        const cycle = [...path.slice(depth + 1).flatMap(({ via }) => via ?? []), edge];
        if (cycle.some((member) => reported.has(member))) continue;
        for (const member of cycle) reported.add(member);
        cycles.push(cycle);
      } else if (!visited.has(edge.task)) {
        visited.add(edge.task);
        depthOf.set(edge.task, path.length);
        path.push({ name: edge.task, next: 0, via: edge });
      }
    }
  }
  return cycles;
}

/** A cycle as `a -> b -> a`. */
export function pathOf(cycle: readonly { readonly task: string }[]): string {
  return [...cycle.slice(-1), ...cycle].map(({ task }) => task).join(' -> ');
}
