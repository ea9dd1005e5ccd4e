import { gpuClaimTemplate } from '../client/claims.ts';
import type { Fields, Manifest } from '../client/objects.ts';
import type { Rdma } from '../../../recipe/kubernetes-types.ts';
import { gpusPerPod, type Order } from './order.ts';
import { hostPath } from './storage.ts';

/** Where GKE's installer puts the driver and NCCL's plugin, and where they are expected. */
const GIB_FOLDERS = {
  '/home/kubernetes/bin/nvidia': '/usr/local/nvidia',
  '/home/kubernetes/bin/gib': '/usr/local/gib',
};

/** What a pod's GPUs and their network add to its container and its spec. */
export interface Devices {
  readonly container: Fields;
  readonly pod: Fields;
  readonly claim?: Manifest;
}

export function devicesOf(order: Order, metadata: Manifest['metadata']): Devices | undefined {
  const count = gpusPerPod(order);
  if (count === 0) return undefined;
  const { backend, settings, cluster } = order;
  const { rdma, channel } = cluster;
  const dra = backend.dra && {
    ...backend.dra,
    deviceClass: settings.deviceClass ?? backend.dra.deviceClass,
    selectors: settings.deviceSelectors ?? backend.dra.selectors,
  };
  const claims = Object.entries({ gpu: dra && metadata.name, channel }).filter(([, template]) => template);
  const limits = Object.fromEntries([
    ...(dra ? [] : [[backend.gpuResource, count]]),
    ...cardsOf(order).map((card) => [card, 1]),
  ]);
  const folders = Object.entries(foldersFor(rdma));
  return {
    claim: dra && gpuClaimTemplate(metadata, dra, count),
    container: {
      resources: { limits, claims: claims.map(([name]) => ({ name })) },
      // RDMA pins the memory that it transfers.
      securityContext: rdma || dra?.rdmaClass ? { capabilities: { add: ['IPC_LOCK'] } } : undefined,
      volumeMounts: folders.map(([, mountPath], index) => ({
        name: `spflow-rdma-${index}`,
        mountPath,
        readOnly: rdma?.by === 'gke',
      })),
    },
    pod: {
      resourceClaims: claims.map(([name, resourceClaimTemplateName]) => ({ name, resourceClaimTemplateName })),
      volumes: folders.map(([path], index) => ({ name: `spflow-rdma-${index}`, ...hostPath(path) })),
    },
  };
}

/** From the node's path to the container's. */
function foldersFor(rdma: Rdma | undefined): Record<string, string> {
  if (rdma?.by === 'host_device') return { '/dev/infiniband': '/dev/infiniband' };
  return rdma?.by === 'gke' && rdma.hasGib ? GIB_FOLDERS : {};
}

/** On GKE each card is a resource of its own. Going by the planned slice keeps two pods of a node from the same one. */
function cardsOf(order: Order): string[] {
  const { rdma } = order.cluster;
  if (rdma?.by === 'shared_device_plugin') return [rdma.resource];
  if (rdma?.by !== 'gke') return [];
  return order.gpus.slice(0, gpusPerPod(order)).map((gpu) => rdma.resources[Number(gpu) % rdma.resources.length]!);
}
