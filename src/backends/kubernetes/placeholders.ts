import { range } from '../../common/collections.ts';
import { gpuClaimTemplate } from './client/claims.ts';
import type { Kubectl } from './client/kubectl.ts';
import { Label } from './client/objects.ts';
import type { KubernetesBackend } from '../../recipe/kubernetes-types.ts';
import { createIdlePods, labelsOf } from './idle-pods.ts';
import type { ClusterNode } from './nodes.ts';

/** NVIDIA's label for the nodes that one NVLink fabric joins. */
const CLIQUE = 'nvidia.com/gpu.clique';
const RACK_SCALE = /GB[23]00/;

export function placeholderNames(backend: KubernetesBackend, token: string): string[] {
  return range(backend.nodes).map((index) => `${token}-hold-${index}`);
}

/** One pod for each node, which holds its GPUs until a task takes them over. */
export async function createPlaceholders(
  kubectl: Kubectl,
  backend: KubernetesBackend,
  token: string,
  gpus: number,
  candidates: readonly ClusterNode[],
): Promise<void> {
  const labels = labelsOf(token, 'placeholder');
  const claim =
    gpus > 0 && backend.dra ? gpuClaimTemplate({ name: `${token}-hold`, labels }, backend.dra, gpus) : undefined;
  const together = (topologyKey: string): object => ({
    requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: { matchLabels: labels }, topologyKey }],
  });
  const spec = {
    affinity: {
      nodeAffinity: nodeAffinity(backend),
      podAntiAffinity: together(Label.hostname),
      podAffinity: gpus > 0 && needsOneRack(backend, candidates) ? together(CLIQUE) : undefined,
    },
    resourceClaims: claim && [{ name: 'gpu', resourceClaimTemplateName: claim.metadata.name }],
  };
  const resources = claim ? { claims: [{ name: 'gpu' }] } : gpus > 0 ? { limits: { [backend.gpuResource]: gpus } } : {};
  const image = backend.placeholderImage;
  const pods = placeholderNames(backend, token).map((name) => ({ metadata: { name, labels }, image, resources, spec }));
  if (claim) await kubectl.create([claim]);
  await createIdlePods(kubectl, backend, pods);
}

function nodeAffinity({ includeNodes, excludeNodes }: KubernetesBackend): object | undefined {
  const matchExpressions = Object.entries({ In: includeNodes, NotIn: excludeNodes })
    .filter(([, values]) => values.length > 0)
    .map(([operator, values]) => ({ key: Label.hostname, operator, values }));
  if (matchExpressions.length === 0) return undefined;
  return { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] } };
}

function needsOneRack(backend: KubernetesBackend, candidates: readonly ClusterNode[]): boolean {
  if (backend.nvlinkDomain !== 'auto') return backend.nvlinkDomain === 'rack';
  const isInRack = ({ metadata: { labels } }: ClusterNode): boolean =>
    CLIQUE in labels && RACK_SCALE.test(labels[backend.gpuProductLabel] ?? '');
  const usesDomain = backend.channel !== undefined || backend.createDomain;
  return usesDomain && candidates.length > 0 && candidates.every(isInRack);
}
