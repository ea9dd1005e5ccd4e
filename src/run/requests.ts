import type { QueueTerms } from '../backends/batch-system.ts';
import { traitsOf } from '../backends/index.ts';
import { backendNamed, groupShapesOf, needsOf, providerOf } from '../backends/needs.ts';
import type { Backend, Recipe, Task } from '../recipe/types.ts';
import type { GroupShape } from '../schedule/group-shape.ts';
import { Pool } from '../schedule/pool.ts';
import type { Size } from '../schedule/types.ts';

/** One command by which a run asks for capacity. */
interface CapacityRequest {
  readonly backend: string;
  readonly command: readonly string[];
  /** The tasks that run in what it is granted. */
  readonly tasks: readonly Task[];
  /** Under `mode: jobs`, the job that is sent for each instance of the task, or for each unit of the group. */
  readonly job?: Size & { readonly group?: string; readonly seconds?: number };
}

/** As the first attempts would send them. With `longest`, a job has the backend's time, which bounds any retry's. */
export function capacityRequestsOf(recipe: Recipe, token: string, longest = false): CapacityRequest[] {
  const groups = groupShapesOf(recipe.tasks);
  const requests = new Map<string, CapacityRequest | undefined>();
  for (const task of recipe.tasks) {
    const supply = needsOf(task, undefined).backend;
    const backend = backendNamed(recipe, supply);
    const queue = traitsOf(backend).batch?.queue;
    const key = JSON.stringify(queue ? [task.group, task.group ? '' : task.name] : supply);
    if (requests.has(key)) {
      const known = requests.get(key);
      requests.set(key, known && { ...known, tasks: [...known.tasks, task] });
    } else if (queue) {
      const job = jobOf(backend, queue, task, groups.get(task.group ?? ''));
      const command = queue.request(job, longest ? undefined : job.seconds, token);
      requests.set(key, { backend: backend.name, command, tasks: [task], job });
    } else {
      const command = providerOf(recipe, backend).request(token);
      requests.set(key, command && { backend: backend.name, command, tasks: [task] });
    }
  }
  return [...requests.values()].flatMap((request) => request ?? []);
}

function jobOf(
  backend: Backend,
  queue: QueueTerms,
  task: Task,
  group: GroupShape<Task> | undefined,
): NonNullable<CapacityRequest['job']> {
  const room = group?.room ?? needsOf(task, undefined);
  const node = { cpus: backend.cpus ?? Number.POSITIVE_INFINITY, memory: backend.memory ?? Number.POSITIVE_INFINITY };
  const { cpus, memory } = new Pool({ hosts: [node], mostJobs: 1 }).take(room, 0, 1) ?? room;
  const timeout = group ? group.seconds((member) => member.timeout, { cpus, memory }) : task.timeout;
  return { group: task.group, cpus: Math.max(1, cpus), memory, gpus: room.gpus, seconds: queue.secondsFor(timeout) };
}
