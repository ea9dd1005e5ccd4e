import { range } from '../../../common/collections.ts';
import { digestOf } from '../../../common/digest.ts';
import type { Fields, Labels } from '../../../recipe/kubernetes/values.ts';

/** One namespace of one cluster, whatever the current context becomes later. It holds no credential. */
export interface Access {
  /** As in the variable KUBECONFIG. */
  readonly kubeconfig: string;
  /** None inside a pod, whose service account then serves. */
  readonly context?: string;
  readonly server?: string;
  readonly namespace: string;
  readonly extraArgs: readonly string[];
  /** More options of `kubectl create`. */
  readonly createArgs?: readonly string[];
}

export function optionsOf({ context, namespace, extraArgs }: Access): string[] {
  return [...(context ? [`--context=${context}`] : []), `--namespace=${namespace}`, ...extraArgs];
}

export const Label = {
  /** On all that an allocation makes, with its token. */
  allocation: 'spflow/allocation',
  role: 'spflow/role',
  instance: 'spflow/instance',
  attempt: 'spflow/attempt',
  hostname: 'kubernetes.io/hostname',
} as const;

/** The labels that all attempts of an instance share. */
export function instanceLabels(token: string, instance: string): Labels {
  return { [Label.allocation]: token, [Label.instance]: digestOf(instance).toString(36) };
}

export function selectorOf(labels: Labels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join(',');
}

/** For spflow's own containers, where a quota wants every container to name its size. */
export const MODEST = { requests: { cpu: '100m', memory: '128Mi' }, limits: { cpu: '500m', memory: '256Mi' } } as const;

export interface Manifest extends Fields {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly labels: Labels; readonly annotations?: Labels };
}

export interface Requesting {
  readonly resources?: { readonly requests?: Labels };
}

/** The parts of a pod that spflow reads. */
export interface Pod {
  readonly metadata: {
    readonly name: string;
    readonly labels: Labels;
    readonly deletionTimestamp?: string;
  };
  readonly spec: Requesting & {
    readonly nodeName?: string;
    readonly containers: readonly Requesting[];
    readonly initContainers?: readonly (Requesting & { readonly restartPolicy?: string })[];
    /** What its runtime class adds. */
    readonly overhead?: Labels;
  };
  readonly status: {
    readonly phase?: string;
    readonly reason?: string;
    readonly message?: string;
    readonly hostIP?: string;
    readonly podIP?: string;
    readonly conditions?: readonly { readonly type: string; readonly status: string; readonly message?: string }[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
    readonly containerStatuses?: readonly ContainerStatus[];
  };
}

interface ContainerStatus {
  readonly name: string;
  readonly image: string;
  readonly resources?: { readonly limits?: Labels };
  readonly state: {
    readonly waiting?: { readonly reason?: string; readonly message?: string };
    readonly running?: object;
    readonly terminated?: { readonly exitCode: number; readonly reason?: string; readonly message?: string };
  };
}

export function stateOf(pod: Pod | undefined, container: string): ContainerStatus['state'] {
  return pod?.status.containerStatuses?.find(({ name }) => name === container)?.state ?? {};
}

/** What an allocation has found out, for the pods of its tasks. Plain data. */
export interface Cluster {
  readonly access: Access;
  readonly token: string;
  /** By node name. */
  readonly nodes: Readonly<Record<string, ReservedNode>>;
  readonly rdma?: Rdma;
  readonly channel?: string;
}

interface ReservedNode {
  /** Its hostname label, which need not be its name. */
  readonly hostname: string;
  readonly placeholder: string;
}

export type Rdma =
  | { readonly by: 'gke'; readonly resources: readonly string[]; readonly hasGib: boolean }
  | { readonly by: 'shared_device_plugin'; readonly resource: string }
  | { readonly by: 'host_device' };

export interface Devices {
  readonly deviceClass: string;
  readonly selectors: readonly string[];
  /** With this, each GPU comes with a network card that shares its `matchAttribute`. */
  readonly rdmaClass?: string;
  readonly matchAttribute: string;
}

/** For DRA: each pod that names this template gets `count` GPUs of its own. */
export function gpuClaimTemplate(metadata: Manifest['metadata'], devices: Devices, count: number): Manifest {
  const { deviceClass, selectors, rdmaClass, matchAttribute } = devices;
  const request = (name: string, deviceClassName: string, expressions: readonly string[]): object => ({
    name,
    exactly: {
      deviceClassName,
      allocationMode: 'ExactCount',
      count: rdmaClass ? 1 : count,
      selectors: expressions.map((expression) => ({ cel: { expression } })),
    },
  });
  // A constraint holds all the devices of its requests to one value, so each GPU and its card need one of their own.
  const ends = range(rdmaClass ? count : 1).map((index) => (index === 0 ? '' : `-${index}`));
  const requests = ends.flatMap((end) => [
    request(`gpu${end}`, deviceClass, selectors),
    ...(rdmaClass ? [request(`rdma${end}`, rdmaClass, [])] : []),
  ]);
  const constraints = rdmaClass
    ? ends.map((end) => ({ requests: [`gpu${end}`, `rdma${end}`], matchAttribute }))
    : undefined;
  return {
    apiVersion: 'resource.k8s.io/v1',
    kind: 'ResourceClaimTemplate',
    metadata,
    spec: { spec: { devices: { requests, constraints } } },
  };
}
