import { sum } from '../common/collections.ts';
import { slurmSeconds } from '../common/quantities.ts';
import type { Task } from './types.ts';

/** Applies `workflow.max_timeout`, and shrinks a group's timeouts alike until they fit one of its backend's jobs. */
export function capTimeouts<T extends Pick<Task, 'timeout' | 'group' | 'backend'>>(
  tasks: readonly T[],
  longest: number | undefined,
): readonly T[] {
  if (longest === undefined) return tasks;
  const capped = ({ timeout = 0 }: T): number => Math.min(timeout, longest);
  return tasks.map((task) => {
    const { timeout, group, backend } = task;
    if (timeout === undefined) return task;
    const limit = group && backend.type === 'slurm' ? slurmSeconds(backend.time) : undefined;
    const total = limit ? sum(tasks.filter((other) => other.group === group).map(capped)) : 0;
    const fitted = limit && total > limit ? Math.max(1, Math.floor((capped(task) * limit) / total)) : capped(task);
    return { ...task, timeout: fitted };
  });
}
