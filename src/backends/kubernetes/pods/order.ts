import type { Cluster, K8sSettings, KubernetesBackend } from '../../../recipe/kubernetes-types.ts';
import type { Launch, Site } from '../../../operators/types.ts';

/** All that the supervisor of one attempt is told. */
export interface Order
  extends Pick<Site, 'hosts' | 'gpus' | 'asked'>,
    Pick<Launch, 'name' | 'shellOptions' | 'env' | 'cwd' | 'mounts' | 'needsWholeLog' | 'failureFile'> {
  readonly backend: KubernetesBackend;
  readonly cluster: Cluster;
  readonly settings: K8sSettings;
  /** With its setup. */
  readonly script: string;
  /** Shell text that runs the script and waits for what it leaves running. */
  readonly waiting?: string;
  readonly artifacts: ReturnType<Launch['artifacts']>;
}

/** Kubernetes chooses the devices, so only their number counts. */
export function gpusPerPod({ asked, hosts }: Order): number {
  return Math.ceil(asked.gpus / hosts.length);
}
