import { forEachConcurrently } from '../../common/collections.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { counted, inNaturalOrder } from '../../common/words.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import { startedHere } from '../local/allocation.ts';
import type { AcquireOptions, Allocation, Host, ProviderNeeds } from '../types.ts';
import { Kubectl, KubectlError } from './client/kubectl.ts';
import { type Cluster, Label, type Pod, stateOf } from './client/objects.ts';
import { createPlaceholders, labelsOf, placeholderNames, waitForPods } from './idle-pods.ts';
import { type ClusterNode, candidateNodes, findChannel, findRdma, gpusToHold, roomOn } from './nodes.ts';
import { ProbePod } from './probe-pod.ts';
import { sweep, type Whereabouts } from './sweep.ts';

/** Holds nodes with placeholder pods, and learns their names and addresses from where those land. */
export async function reserve(
  backend: KubernetesBackend,
  needs: ProviderNeeds,
  whereabouts: Whereabouts,
  options: AcquireOptions,
): Promise<Allocation> {
  const { access } = whereabouts;
  const { token, signal } = options;
  const kubectl = new Kubectl(access);
  const place = `namespace ${access.namespace}${access.context ? ` of ${access.context}` : ''}`;
  const explain = (error: unknown): never => {
    signal.throwIfAborted();
    if (!(error instanceof KubectlError)) throw error;
    throw new UserError(`Backend "${backend.name}" gets no nodes in ${place}: ${error.message}`, ExitCode.unplaceable);
  };
  // These fail while there is still nothing to remove, and no right to remove it is needed.
  const reader = new Kubectl(access, signal);
  const [candidates] = await Promise.all([
    candidateNodes(reader, backend),
    ...['pods', 'configmaps', 'secrets'].map((kind) => reader.get(reader.pathOf(kind, { [Label.allocation]: token }))),
  ]).catch(explain);
  const { hosts, cluster } = await occupy(kubectl, backend, needs, candidates, options).catch(
    async (error: unknown) => {
      await sweep(whereabouts, token);
      return explain(error);
    },
  );

  const names = hosts.map(({ name }) => name);
  const probePod = new ProbePod(kubectl, backend, token, cluster.nodes[names[0]!]!.hostname, options.onNotice);
  options.onNotice(`Holding ${counted(names.length, 'node')} in ${place} as ${token}: ${names.join(', ')}.`);
  return {
    ...startedHere(hosts),
    cluster,
    dial: (...target) => probePod.dial(...target),
    async release() {
      await probePod.close();
      await sweep(whereabouts, token);
    },
  };
}

async function occupy(
  kubectl: Kubectl,
  backend: KubernetesBackend,
  needs: ProviderNeeds,
  candidates: readonly ClusterNode[] | undefined,
  { token, signal, onNotice }: AcquireOptions,
): Promise<{ hosts: Host[]; cluster: Cluster }> {
  const { largest } = needs;
  const gpus = gpusToHold(backend, largest.gpus, candidates, onNotice);
  await createPlaceholders(kubectl, backend, token, gpus, candidates ?? []);
  const wait = {
    labels: labelsOf(token, 'placeholder'),
    names: placeholderNames(backend, token),
    timeout: backend.timeout,
    signal,
    say: (message: string) => onNotice(`Backend "${backend.name}" is ${message}.`),
  };
  const knownNode = (pod: Pod): ClusterNode | undefined =>
    candidates?.find(({ metadata }) => metadata.name === pod.spec.nodeName);
  // A pod holds its share of a node from the moment it is bound, so its image need not be waited for.
  const bindingOf = (pod: Pod): { pod: Pod; name: string; address: string } | undefined => {
    const [name, address] = [pod.spec.nodeName, addressOf(pod, knownNode(pod))];
    return pod.status.phase !== 'Failed' && name && address !== undefined ? { pod, name, address } : undefined;
  };
  const pods = await waitForPods(kubectl, { ...wait, isThere: (pod) => bindingOf(pod) !== undefined });
  const bound = pods.flatMap((pod) => bindingOf(pod) ?? []).sort((a, b) => inNaturalOrder(a.name, b.name));
  const nodes: (ClusterNode | undefined)[] = [];
  const hosts: Host[] = [];
  let isGuessed = false;
  await forEachConcurrently([...bound.entries()], async ([index, { pod, name, address }]) => {
    // A node may have been added for us since the listing.
    const node = knownNode(pod) ?? (await kubectl.getIfAllowed<ClusterNode>(`/api/v1/nodes/${name}`));
    const { cpus, memory, podsAreHidden } = await roomOn(kubectl, node, needs);
    if (podsAreHidden) isGuessed = true;
    nodes[index] = node;
    const room = { cpus: backend.cpus ?? cpus, memory: backend.memory ?? memory, gpus };
    hosts[index] = { name, address: addressOf(pod, node) ?? address, ...room };
  });
  if (isGuessed && (backend.cpus === undefined || backend.memory === undefined)) {
    onNotice(
      `Backend "${backend.name}" counts its nodes as wholly free, as the account may not list pods in all namespaces. ` +
        'Set its "cpus" and "memory" to what tasks may use of each.',
    );
  }
  const reserved = bound.map(({ pod, name }, index) => [
    name,
    { hostname: nodes[index]?.metadata.labels[Label.hostname] ?? name, placeholder: pod.metadata.name },
  ]);
  const cluster: Cluster = { access: kubectl.access, token, nodes: Object.fromEntries(reserved) };
  const [first] = bound;
  if (largest.gpus === 0 || !first) return { hosts, cluster };

  const hasDevices = async (): Promise<boolean> => {
    const { name } = first.pod.metadata;
    try {
      await waitForPods(kubectl, {
        ...wait,
        names: [name],
        isThere: (pod) => stateOf(pod, 'idle').running !== undefined,
      });
      return (await kubectl.run(['exec', name, '--', 'sh', '-c', 'ls /sys/class/infiniband 2>/dev/null || :'])) !== '';
    } catch (error) {
      if (!(error instanceof KubectlError)) throw error;
      onNotice(
        `Backend "${backend.name}" goes without RDMA, as its placeholder cannot look for cards: ${error.message}`,
      );
      return false;
    }
  };
  const rdma = await findRdma(kubectl, backend, nodes[0], hasDevices);
  return { hosts, cluster: { ...cluster, rdma, channel: await findChannel(kubectl, backend, token, onNotice) } };
}

function addressOf(pod: Pod, node: ClusterNode | undefined): string | undefined {
  return node?.status.addresses?.find(({ type }) => type === 'InternalIP')?.address ?? pod.status.hostIP;
}
