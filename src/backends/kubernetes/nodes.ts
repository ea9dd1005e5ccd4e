import { sum } from '../../common/collections.ts';
import type { Kubectl } from './client/kubectl.ts';
import { Label, type Labels, type Pod } from './client/objects.ts';
import { parseQuantity } from './client/quantity.ts';
import { counted } from '../../common/words.ts';
import type { KubernetesBackend } from '../../recipe/kubernetes-types.ts';
import type { Host, Needs } from '../types.ts';

export interface ClusterNode {
  readonly metadata: { readonly name: string; readonly labels: Labels };
  readonly spec: { readonly unschedulable?: boolean };
  readonly status: {
    readonly allocatable?: Labels;
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
  };
}

/** The nodes that the backend's labels and lists admit. Nothing for an account that may not see nodes. */
export async function candidateNodes(kubectl: Kubectl, backend: KubernetesBackend): Promise<ClusterNode[] | undefined> {
  const { includeNodes, excludeNodes, nodeSelector } = backend;
  const list = await kubectl.getIfAllowed<{ items: ClusterNode[] }>('/api/v1/nodes');
  return list?.items.filter(({ metadata: { labels }, spec }) => {
    const hostname = labels[Label.hostname] ?? '';
    return (
      !spec.unschedulable &&
      (includeNodes.length === 0 || includeNodes.includes(hostname)) &&
      !excludeNodes.includes(hostname) &&
      Object.entries(nodeSelector).every(([name, value]) => labels[name] === value)
    );
  });
}

export function allocatable(node: ClusterNode | undefined, resource: string): number {
  return parseQuantity(node?.status.allocatable?.[resource] ?? '0') ?? 0;
}

/** What the pods already on a node leave for tasks. The largest task may wait for more, if the node has it at all. */
export async function roomOn(
  kubectl: Kubectl,
  node: ClusterNode | undefined,
  { largest }: Needs,
): Promise<Pick<Host, 'cpus' | 'memory'> & { readonly podsAreHidden?: boolean }> {
  if (!node) return { cpus: largest.cpus, memory: Number.POSITIVE_INFINITY };
  const selector = `spec.nodeName=${node.metadata.name},status.phase!=Succeeded,status.phase!=Failed`;
  const pods = await kubectl.getIfAllowed<{ items: Pod[] }>(
    `/api/v1/pods?fieldSelector=${encodeURIComponent(selector)}`,
  );
  const containers = pods?.items.flatMap(({ spec }) => spec.containers) ?? [];
  const left = (resource: string, needed: number): number => {
    const taken = sum(containers.map(({ resources }) => parseQuantity(resources?.requests?.[resource] ?? '0') ?? 0));
    return Math.floor(Math.max(allocatable(node, resource) - taken, Math.min(needed, allocatable(node, resource))));
  };
  return { cpus: Math.max(1, left('cpu', largest.cpus)), memory: left('memory', largest.memory), podsAreHidden: !pods };
}

/** How many GPUs to hold on each node. Too few are only worth a notice, since the cluster may be about to grow. */
export function gpusToHold(
  backend: KubernetesBackend,
  needed: number,
  nodes: readonly ClusterNode[] | undefined,
  notice: (message: string) => void,
): number {
  const { gpusPerNode, gpuResource, name } = backend;
  if (!nodes || backend.dra) return gpusPerNode ?? needed;
  const counts = nodes.map((node) => allocatable(node, gpuResource)).sort((a, b) => b - a);
  const gpus = gpusPerNode ?? (needed && Math.max(needed, counts[backend.nodes - 1] ?? 0));
  const fitting = counts.filter((count) => count >= gpus).length;
  if (fitting < backend.nodes) {
    const each = gpus > 0 ? ` with ${gpus} ${gpuResource}` : '';
    const most = gpus > (counts[0] ?? gpus) ? `, and no node has more than ${counts[0]}` : '';
    notice(
      `Backend "${name}" needs ${counted(backend.nodes, 'node')}${each}, but the cluster offers it ${fitting}${most}.`,
    );
  }
  return gpus;
}
