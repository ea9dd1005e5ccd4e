import { isWithin } from '../../common/files.ts';
import type { Problems } from '../diagnostics.ts';
import type { Recipe, Task } from '../types.ts';

type Placed = Pick<Task, 'name' | 'at' | 'backend' | 'operator' | 'resources' | 'group' | 'conda'>;

/** The task as Kubernetes can run it. Any other task is left as it is. */
export function fitToKubernetes<T extends Placed>(task: T, isCampaign: boolean, problems: Problems): T {
  const { name, at, backend, operator, resources } = task;
  const makesPods = operator.type === 'k8s' || operator.type === 'k8s_mpi';
  if (backend.type !== 'kubernetes') {
    if (makesPods)
      problems.error(`Task "${name}" has a ${operator.type} operator, which needs a kubernetes backend.`, at);
    return task;
  }
  // As in sflow, a task that asks for bash or python by name runs beside the driver.
  const staysHere =
    (operator.type === 'bash' || operator.type === 'python') && operator.name !== `default_${backend.name}`;
  if (!makesPods && !staysHere)
    problems.error(
      `Task "${name}" runs on Kubernetes, so it needs a k8s or k8s_mpi operator, which names its image.`,
      at,
    );
  if (task.group) problems.error(`Task "${name}" cannot be in a group: pods share no node-local folder.`, at);
  if (makesPods && task.conda) {
    const advice = 'Put its programs in the image, and set conda: "".';
    problems.error(
      `Task "${name}" runs in a pod, which cannot see a conda environment built here. ${advice}`,
      task.conda.at,
    );
  }

  const { gpus, nodes } = resources;
  if (!makesPods || !gpus) return task;
  if (gpus.indices)
    problems.error('Kubernetes chooses the GPUs of a pod. Give "count" instead of "indices".', resources.at);
  const width = nodes?.count ?? nodes?.indices?.length;
  if (width === undefined && !isCampaign && backend.nodes > 1 && backend.gpusPerNode === undefined) {
    problems.error(
      `To place the GPUs of task "${name}", set gpus_per_node on backend "${backend.name}", or resources.nodes.count.`,
      resources.at,
    );
  } else if (width && gpus.count && gpus.count % width !== 0) {
    problems.error(`The ${width} pods of task "${name}" cannot share ${gpus.count} GPUs evenly.`, resources.at);
  }
  if (gpus.releaseAfter !== 'task_ready') return task;
  problems.warn('A running pod cannot share its GPUs, so they are released after task_completion.', resources.at);
  return { ...task, resources: { ...resources, gpus: { ...gpus, releaseAfter: 'task_completion' } } };
}

/** Whether an `fs://` path is one of the cluster's, which this machine need not have. */
export function isOnlyInCluster({ tasks }: Pick<Recipe, 'tasks'>, path: string): boolean {
  return tasks.some(
    ({ backend }) =>
      backend.type === 'kubernetes' &&
      (!backend.sharedFiles || backend.volumes.some(({ mountPath }) => isWithin(path, mountPath))),
  );
}
