import { randomBytes } from 'node:crypto';
import type { K8sSettings } from '../../recipe/kubernetes/operator.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import { Kubectl, KubectlError } from './client/kubectl.ts';
import { type Cluster, Label, type Pod, stateOf } from './client/objects.ts';
import { createIdlePods, labelsOf, waitForPods } from './idle-pods.ts';

/** Has a node's kubelet pull an operator's image, with its secrets, for a pod that holds nothing. Says why, if it fails. */
export async function pullWithPod(
  backend: KubernetesBackend,
  settings: K8sSettings,
  cluster: unknown,
  host: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { access, token, nodes } = cluster as Cluster;
  const kubectl = new Kubectl(access);
  const id = randomBytes(4).toString('hex');
  const name = `${token}-pull-${id}`;
  const labels = { ...labelsOf(token, 'pull'), [Label.attempt]: id };
  const { imagePullSecrets, serviceAccountName } = Object.assign({}, ...settings.pod);
  const spec = {
    imagePullSecrets,
    serviceAccountName,
    nodeSelector: { [Label.hostname]: nodes[host]?.hostname },
    tolerations: [...backend.tolerations, ...(settings.tolerations ?? [])],
  };
  const imagePullPolicy = settings.imagePullPolicy ?? backend.imagePullPolicy;
  const isThere = (pod: Pod): boolean =>
    (stateOf(pod, 'idle').running ?? stateOf(pod, 'idle').terminated) !== undefined;
  try {
    const pod = { metadata: { name, labels }, image: settings.image, spec };
    await createIdlePods(kubectl, { ...backend, imagePullPolicy }, [pod]);
    await waitForPods(kubectl, { labels, names: [name], timeout: backend.timeout, signal, isThere, say: () => {} });
    return undefined;
  } catch (error) {
    if (error instanceof KubectlError) return error.message;
    throw error;
  } finally {
    // One that stays goes with the allocation.
    await kubectl.delete(['pods'], labels).catch(() => {});
  }
}
