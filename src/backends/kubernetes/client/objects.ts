import { digestOf } from '../../../common/digest.ts';

export type Fields = Readonly<Record<string, unknown>>;
export type Labels = Readonly<Record<string, string>>;

/** One namespace of one cluster, whatever the current context becomes later. It holds no credential. */
export interface Access {
  /** As in the variable KUBECONFIG. */
  readonly kubeconfig: string;
  /** None inside a pod, whose service account then serves. */
  readonly context?: string;
  readonly server?: string;
  readonly namespace: string;
  readonly extraArgs: readonly string[];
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

export const TASK_CONTAINER = 'task';

export interface Manifest extends Fields {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly labels: Labels; readonly annotations?: Labels };
}

/** The parts of a pod that spflow reads. */
export interface Pod {
  readonly metadata: {
    readonly name: string;
    readonly labels: Labels;
    readonly deletionTimestamp?: string;
  };
  readonly spec: {
    readonly nodeName?: string;
    readonly containers: readonly { readonly resources?: { readonly requests?: Labels } }[];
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

export interface ContainerStatus {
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
