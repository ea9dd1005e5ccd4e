import { counted } from '../../common/words.ts';
import { fail } from '../../recipe/diagnostics.ts';
import type { Task } from '../../recipe/types.ts';

/** A task's `resources`, checked against its backend. */
export interface NodeRequest {
  /** The nodes that it may use, in order of preference. */
  readonly pool: readonly number[];
  /** `count` of them for each replica, `all` of them, or the first `count` on which its GPUs fit. */
  readonly nodes: { readonly by: 'all' } | { readonly by: 'count' | 'gpus'; readonly count: number };
  /** On each node: exactly `indices`, the lowest free `run`, or, with no `gpus_per_node`, a run by replica index. */
  readonly gpus?:
    | { readonly by: 'indices'; readonly indices: readonly number[] }
    | { readonly by: 'run' | 'replica'; readonly length: number };
}

const MAX_GPUS_PER_NODE = 1024;

export function nodeRequestOf(task: Task, allNodes: readonly number[]): NodeRequest {
  const { nodes, gpus } = task.resources;
  const pool = poolOf(task, allNodes);
  const choice: NodeRequest['nodes'] = nodes?.count === undefined ? { by: 'all' } : { by: 'count', count: nodes.count };
  if (gpus?.count === undefined && !gpus?.indices) return { pool, nodes: choice };
  const chosen = nodes?.count ?? (nodes?.indices && pool.length);
  const { span, each } = gpus.indices ? pinnedGpus(task, gpus.indices, chosen) : countedGpus(task, gpus.count!, chosen);
  return { pool, nodes: chosen === undefined && span ? { by: 'gpus', count: span } : choice, gpus: each };
}

export function refuse(task: Task, message: string): never {
  return fail(message, task.resources.at ?? task.at);
}

function poolOf(task: Task, allNodes: readonly number[]): readonly number[] {
  const { exclude = [], indices } = task.resources.nodes ?? {};
  const excluded = new Set(pick(task, 'exclude', exclude, allNodes));
  const left = excluded.size > 0 ? allNodes.filter((node) => !excluded.has(node)) : allNodes;
  if (left.length === 0) refuse(task, `Task "${task.name}" excludes every node of backend "${task.backend.name}".`);
  if (indices?.length === 0) refuse(task, `Task "${task.name}" lists no node in nodes.indices.`);
  // On a small allocation the first and the last node are the same one.
  return indices ? [...new Set(pick(task, 'indices', indices, left))] : left;
}

function pick(task: Task, key: string, indices: readonly number[], nodes: readonly number[]): number[] {
  const left = nodes.length < task.backend.nodes ? ' left after nodes.exclude' : '';
  return indices.map(
    (index) =>
      nodes.at(index) ??
      refuse(
        task,
        `Task "${task.name}" has ${index} in nodes.${key}, but backend "${task.backend.name}" has ` +
          `${counted(nodes.length, 'node')}${left}: use ${-nodes.length} to ${nodes.length - 1}.`,
      ),
  );
}

interface GpuShape {
  /** The number of nodes that the GPUs call for. */
  readonly span?: number;
  readonly each: NodeRequest['gpus'];
}

function countedGpus(task: Task, count: number, nodes: number | undefined): GpuShape {
  const capacity = task.backend.gpusPerNode;
  const asks = `Task "${task.name}" asks for ${counted(count, 'GPU')}`;
  if (capacity === undefined) {
    if (count > MAX_GPUS_PER_NODE) refuse(task, `${asks} on a node; the limit is ${MAX_GPUS_PER_NODE}.`);
    return { each: { by: 'replica', length: count } };
  }
  if (capacity === 0) refuse(task, `${asks}, but ${capacityOf(task)}.`);
  if (nodes === undefined && count > capacity && count % capacity !== 0) {
    refuse(task, `${asks}, but ${capacityOf(task)}. Ask for a multiple of ${capacity}, or set resources.nodes.count.`);
  }
  const span = nodes ?? Math.ceil(count / capacity);
  if (count % span !== 0) refuse(task, `${asks} in all, which its ${span} nodes cannot share evenly.`);
  if (count / span > capacity) refuse(task, `${asks} on ${counted(span, 'node')}, but ${capacityOf(task)}.`);
  return { span, each: { by: 'run', length: count / span } };
}

function pinnedGpus(task: Task, indices: readonly number[], nodes: number | undefined): GpuShape {
  const { gpusPerNode } = task.backend;
  const has = `Task "${task.name}" has gpus.indices [${indices.join(', ')}]`;
  if (indices.length === 0 || new Set(indices).size < indices.length) refuse(task, `${has}: list each GPU once.`);
  if (indices.some((index) => index < 0 || index >= (gpusPerNode ?? MAX_GPUS_PER_NODE))) {
    const bound = gpusPerNode === undefined ? `the limit is ${MAX_GPUS_PER_NODE} on a node` : capacityOf(task);
    refuse(task, `${has}, but GPUs count from 0 and ${bound}.`);
  }
  const count = task.resources.gpus?.count ?? indices.length * (nodes ?? 1);
  const span = count / indices.length;
  if (nodes === undefined ? !Number.isInteger(span) : span !== nodes) {
    const total = nodes === undefined ? `a multiple of ${indices.length}` : nodes * indices.length;
    refuse(task, `${has} on each node, so gpus.count, the total, must be ${total} and not ${count}.`);
  }
  return { span, each: { by: 'indices', indices } };
}

function capacityOf({ backend }: Task): string {
  return `backend "${backend.name}" has gpus_per_node: ${backend.gpusPerNode}`;
}
