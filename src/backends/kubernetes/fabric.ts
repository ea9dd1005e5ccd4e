import { type Kubectl, KubectlError } from './client/kubectl.ts';
import { Label } from './client/objects.ts';
import { inNaturalOrder } from '../../common/words.ts';
import type { KubernetesBackend, Rdma } from '../../recipe/kubernetes-types.ts';
import { allocatable, type ClusterNode } from './nodes.ts';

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
    if (domains.length === 1) return domains[0]!.spec.channel.resourceClaimTemplate.name;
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
