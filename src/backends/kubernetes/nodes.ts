import { sum } from '../../common/collections.ts';
import { counted, inNaturalOrder } from '../../common/words.ts';
import { type Labels, parseQuantity } from '../../recipe/kubernetes/values.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import type { Host, ProviderNeeds } from '../types.ts';
import { type Kubectl, KubectlError } from './client/kubectl.ts';
import { Label, type Pod, type Rdma, type Requesting } from './client/objects.ts';

interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
}

export interface ClusterNode {
  readonly metadata: { readonly name: string; readonly labels: Labels };
  readonly spec: { readonly unschedulable?: boolean; readonly taints?: readonly Taint[] };
  readonly status: {
    readonly allocatable?: Labels;
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
  };
}

/** The nodes that the backend's labels, lists and tolerations admit. Nothing for an account that may not see nodes. */
export async function candidateNodes(kubectl: Kubectl, backend: KubernetesBackend): Promise<ClusterNode[] | undefined> {
  const { includeNodes, excludeNodes, nodeSelector } = backend;
  const list = await kubectl.getIfAllowed<{ items: ClusterNode[] }>('/api/v1/nodes');
  return list?.items.filter(({ metadata: { labels }, spec }) => {
    const hostname = labels[Label.hostname] ?? '';
    return (
      !spec.unschedulable &&
      (spec.taints ?? []).every((taint) => isTolerated(taint, backend)) &&
      (includeNodes.length === 0 || includeNodes.includes(hostname)) &&
      !excludeNodes.includes(hostname) &&
      Object.entries(nodeSelector).every(([name, value]) => labels[name] === value)
    );
  });
}

/** Many clusters let a pod that asks for a resource tolerate the taint of that name. */
function isTolerated(taint: Taint, { tolerations, gpuResource }: KubernetesBackend): boolean {
  if (taint.effect === 'PreferNoSchedule' || taint.key === gpuResource) return true;
  return tolerations.some(
    ({ key, operator, value = '', effect }) =>
      (!key || key === taint.key) &&
      (!effect || effect === taint.effect) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

export function allocatable(node: ClusterNode | undefined, resource: string): number {
  return parseQuantity(node?.status.allocatable?.[resource] ?? '0') ?? 0;
}

/** As the scheduler counts it. A sidecar, which is an init container that restarts, runs beside all that follow it. */
function requestOf({ spec }: Pod, resource: string): number {
  const amount = (amounts: Labels | undefined): number => parseQuantity(amounts?.[resource] ?? '0') ?? 0;
  const asked = ({ resources }: Requesting): number => amount(resources?.requests);
  let [sidecars, atStart] = [0, 0];
  for (const container of spec.initContainers ?? []) {
    atStart = Math.max(atStart, sidecars + asked(container));
    if (container.restartPolicy === 'Always') sidecars += asked(container);
  }
  return amount(spec.overhead) + (asked(spec) || Math.max(atStart, sidecars + sum(spec.containers.map(asked))));
}

/** What the pods already on a node leave for tasks. The largest task may wait for more, if the node has it at all. */
export async function roomOn(
  kubectl: Kubectl,
  node: ClusterNode | undefined,
  { largest }: ProviderNeeds,
): Promise<Pick<Host, 'cpus' | 'memory'> & { readonly podsAreHidden?: boolean }> {
  if (!node) return { cpus: largest.cpus, memory: Number.POSITIVE_INFINITY };
  const selector = `spec.nodeName=${node.metadata.name},status.phase!=Succeeded,status.phase!=Failed`;
  const pods = await kubectl.getIfAllowed<{ items: Pod[] }>(
    `/api/v1/pods?fieldSelector=${encodeURIComponent(selector)}`,
  );
  const left = (resource: string, needed: number): number => {
    const taken = sum(pods?.items.map((pod) => requestOf(pod, resource)) ?? []);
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

const GKE_CARD = /^networking\.gke\.io\.networks\/rdma-\d+$/;
const DOMAINS = 'resource.nvidia.com/v1beta1';

interface ComputeDomain {
  readonly metadata: { readonly name: string };
  readonly spec: { readonly channel: { readonly resourceClaimTemplate: { readonly name: string } } };
}

/** How pods with GPUs reach the node's RDMA cards, if it has any. `hasDevices` looks on the node itself. */
export async function findRdma(
  kubectl: Kubectl,
  backend: KubernetesBackend,
  node: ClusterNode | undefined,
  hasDevices: () => Promise<boolean>,
): Promise<Rdma | undefined> {
  const { rdma } = backend;
  if (rdma === 'disable' || (rdma === 'auto' && backend.dra?.rdmaClass)) return undefined;
  const offered = Object.keys(node?.status.allocatable ?? {}).filter((name) => allocatable(node, name) > 0);
  const cards = offered.filter((name) => GKE_CARD.test(name)).sort(inNaturalOrder);
  const [shared] = offered
    .filter((name) => name.startsWith('rdma/'))
    .sort((a, b) => allocatable(node, b) - allocatable(node, a));
  const mayUse = (way: Rdma['by']): boolean => rdma === 'auto' || rdma === way;
  if (mayUse('gke') && cards.length > 0) {
    const installer = `/apis/apps/v1/namespaces/${backend.gibNamespace}/daemonsets/nccl-rdma-installer`;
    return { by: 'gke', resources: cards, hasGib: (await kubectl.getIfAllowed(installer)) !== undefined };
  }
  if (mayUse('shared_device_plugin') && shared) return { by: 'shared_device_plugin', resource: shared };
  if (rdma === 'host_device' || (rdma === 'auto' && backend.hostNetwork && (await hasDevices())))
    return { by: 'host_device' };
  if (rdma === 'auto') return undefined;
  throw new KubectlError(
    `it has "rdma: ${rdma}", but ${node ? `${node.metadata.name} offers no such resource` : 'may not see the nodes'}`,
  );
}

/** The ResourceClaimTemplate by which pods join a ComputeDomain, which is made here if need be. */
export async function findChannel(
  kubectl: Kubectl,
  backend: KubernetesBackend,
  token: string,
  notice: (message: string) => void,
): Promise<string | undefined> {
  const { channel, createDomain } = backend;
  if (channel !== undefined && channel !== 'auto') return channel;
  if (channel === 'auto') {
    const path = kubectl.pathOf('computedomains', {}, `apis/${DOMAINS}`);
    const domains = (await kubectl.getIfAllowed<{ items: ComputeDomain[] }>(path))?.items ?? [];
    if (domains.length === 1) return domains[0]?.spec.channel.resourceClaimTemplate.name;
    if (!createDomain)
      notice(
        `Backend "${backend.name}" sees ${domains.length} ComputeDomains where "auto" needs one, and so joins none.`,
      );
  }
  if (!createDomain) return undefined;
  const name = `${token}-channel`;
  await kubectl.create([
    {
      apiVersion: DOMAINS,
      kind: 'ComputeDomain',
      metadata: { name: token, labels: { [Label.allocation]: token } },
      // With 0, the driver does not hold each pod back until every node has one.
      spec: { numNodes: 0, channel: { resourceClaimTemplate: { name } } },
    },
  ]);
  return name;
}
