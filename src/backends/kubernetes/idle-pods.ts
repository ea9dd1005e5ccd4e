import { type Kubectl, KubectlError } from './client/kubectl.ts';
import { Lookout } from './client/lookout.ts';
import { type Fields, Label, type Labels, type Manifest, MODEST, type Pod } from './client/objects.ts';
import { PodWatch } from './client/pod-watch.ts';
import type { KubernetesBackend } from '../../recipe/kubernetes-types.ts';

const IDLE = ['sh', '-c', 'trap "exit 0" TERM; while :; do sleep 86400 & wait; done'];

export interface IdlePod {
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

export function labelsOf(token: string, role: 'placeholder' | 'probe'): Labels {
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
  const lookout = new Lookout(kubectl, wait.timeout, wait.say);
  try {
    for (; ; await watch.tick()) {
      wait.signal.throwIfAborted();
      const pods = wait.names.map((name) => watch.get(name));
      if (pods.every((pod) => pod && wait.isThere(pod))) return pods as Pod[];
      for (const pod of pods) {
        const why = pod ? !wait.isThere(pod) && (await lookout.hopeless(pod)) : 'the pod was deleted';
        if (why) throw new KubectlError(why);
      }
    }
  } finally {
    watch.close();
  }
}
