import { range } from '../../common/collections.ts';
import type { Fields, Labels } from '../../recipe/kubernetes/values.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import { type Kubectl, KubectlError } from './client/kubectl.ts';
import { gpuClaimTemplate, Label, type Manifest, MODEST, type Pod } from './client/objects.ts';
import { PendingPods } from './client/pending-pods.ts';
import { PodWatch } from './client/pod-watch.ts';
import type { ClusterNode } from './nodes.ts';

const IDLE = ['sh', '-c', 'trap "exit 0" TERM; while :; do sleep 86400 & wait; done'];

interface IdlePod {
  readonly metadata: Manifest['metadata'];
  readonly image: string;
  readonly resources?: { readonly limits?: Fields; readonly claims?: readonly Fields[] };
  readonly spec: Fields;
}

/** Makes pods that only stand there: to hold a node, or to be connected from. They ask for no CPU unless they must. */
export async function createIdlePods(
  kubectl: Kubectl,
  backend: KubernetesBackend,
  pods: readonly IdlePod[],
): Promise<void> {
  await kubectl.create(pods.map((pod) => idlePod(backend, pod))).catch((error: Error) => {
    if (!/failed quota: .*must specify/.test(error.message)) throw error;
    const sized = ({ resources, ...pod }: IdlePod): IdlePod => ({
      ...pod,
      resources: { ...resources, ...MODEST, limits: { ...resources?.limits, ...MODEST.limits } },
    });
    return kubectl.create(pods.map((pod) => idlePod(backend, sized(pod))));
  });
}

function idlePod(backend: KubernetesBackend, { metadata, image, resources, spec }: IdlePod): Manifest {
  const { imagePullPolicy, hostNetwork, tolerations, nodeSelector } = backend;
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: {
      containers: [{ name: 'idle', image, imagePullPolicy, command: IDLE, resources }],
      terminationGracePeriodSeconds: 1,
      automountServiceAccountToken: false,
      hostNetwork,
      dnsPolicy: hostNetwork ? 'ClusterFirstWithHostNet' : undefined,
      tolerations,
      nodeSelector,
      ...spec,
    },
  };
}

export function labelsOf(token: string, role: 'placeholder' | 'probe' | 'pull'): Labels {
  return { [Label.allocation]: token, [Label.role]: role };
}

export interface Wait {
  readonly labels: Labels;
  readonly names: readonly string[];
  readonly timeout: number;
  readonly signal: AbortSignal;
  isThere(pod: Pod): boolean;
  say(message: string): void;
}

/** The pods in the order named, once each is far enough. Rejects with the reason when one will never be. */
export async function waitForPods(kubectl: Kubectl, wait: Wait): Promise<Pod[]> {
  const watch = await PodWatch.open(kubectl, wait.labels);
  const pending = new PendingPods(kubectl, wait.timeout, wait.say);
  try {
    for (; ; await watch.tick()) {
      wait.signal.throwIfAborted();
      const pods = wait.names.map((name) => watch.get(name));
      if (pods.every((pod) => pod && wait.isThere(pod))) return pods as Pod[];
      for (const pod of pods) {
        const why = pod ? !wait.isThere(pod) && (await pending.whyStuck(pod)) : 'the pod was deleted';
        if (why) throw new KubectlError(why);
      }
    }
  } finally {
    watch.close();
  }
}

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
      podAffinity: gpus > 0 && needsOneRack(backend, candidates) ? together(backend.nvlinkLabel ?? CLIQUE) : undefined,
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
  if (backend.nvlinkLabel) return true;
  const isInRack = ({ metadata: { labels } }: ClusterNode): boolean =>
    CLIQUE in labels && RACK_SCALE.test(labels[backend.gpuProductLabel] ?? '');
  const usesDomain = backend.channel !== undefined || backend.createDomain;
  return usesDomain && candidates.length > 0 && candidates.every(isInRack);
}
