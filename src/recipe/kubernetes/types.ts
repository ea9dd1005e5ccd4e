/** What the command line says of every Kubernetes backend. */
export interface KubeRequest {
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  /** `KEY=VALUE`, or several with commas between. */
  readonly nodeSelector?: readonly string[];
  readonly channel?: string;
  readonly createDomain?: boolean;
  readonly skipPvc?: boolean;
  readonly extraArgs?: readonly string[];
}

/** Quantities such as `cpuRequest` are text, as Kubernetes spells them. */
export interface KubernetesSettings {
  readonly type: 'kubernetes';
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly namespace?: string;
  readonly extraArgs: readonly string[];
  readonly includeNodes: readonly string[];
  readonly excludeNodes: readonly string[];
  readonly sharedFiles: boolean;
  readonly imagePullPolicy?: string;
  readonly nodeSelector: Labels;
  readonly tolerations: readonly Fields[];
  readonly hostNetwork: boolean;
  readonly hostIpc: boolean;
  readonly gpuResource: string;
  /** Only with `scheduling: dra`. */
  readonly dra?: {
    readonly deviceClass: string;
    readonly selectors: readonly string[];
    readonly rdmaClass?: string;
    readonly matchAttribute: string;
  };
  readonly rdma: 'auto' | 'disable' | 'gke' | 'shared_device_plugin' | 'host_device';
  readonly gibNamespace: string;
  /** A ResourceClaimTemplate, or `auto`. */
  readonly channel?: string;
  readonly createDomain: boolean;
  readonly nvlinkDomain: 'auto' | 'rack' | 'node' | 'disable';
  readonly gpuProductLabel: string;
  readonly cpuPerGpu?: number;
  readonly cpuRequest?: string;
  readonly volumes: readonly Volume[];
  readonly placeholderImage: string;
  readonly probeImage: string;
  readonly collectBytes: number;
  readonly collectSeconds: number;
  /** How long a pod may wait for room. */
  readonly timeout: number;
  readonly handoff: 'auto' | 'create_before_destroy' | 'destroy_before_create';
}

export interface Volume {
  readonly name: string;
  readonly source: { readonly claim: string } | { readonly medium?: string; readonly sizeLimit?: string };
  readonly mountPath: string;
  readonly subPath?: string;
  readonly readOnly: boolean;
  readonly ensureWritable: boolean;
}

export interface K8sSettings {
  readonly type: 'k8s' | 'k8s_mpi';
  readonly image: string;
  readonly imagePullPolicy?: string;
  readonly passEnvs: boolean;
  readonly hostNetwork?: boolean;
  readonly nodeSelector: Labels;
  readonly tolerations?: readonly Fields[];
  readonly deviceClass?: string;
  readonly deviceSelectors?: readonly string[];
  readonly shmSize?: string;
  readonly runAsRoot: boolean;
  readonly requests: { readonly cpu?: string; readonly memory?: string };
  readonly limits: { readonly cpu?: string; readonly memory?: string };
  /** Of `env`: those with a `value`, and those with a `valueFrom`. */
  readonly values: Labels;
  readonly references: readonly Fields[];
  readonly labels: Labels;
  readonly annotations: Labels;
  /** Merged in order over the container, and over the pod's spec, that spflow makes. */
  readonly container: readonly Fields[];
  readonly pod: readonly Fields[];
  readonly collectBytes?: number;
  readonly mpi?: MpiSettings;
}

export interface MpiSettings {
  readonly route: 'auto' | 'operator' | 'pods';
  readonly slots?: number;
  readonly launcherIsWorker: boolean;
  readonly launcherCreationPolicy: string;
  readonly sshPort: number;
  readonly implementation: 'OpenMPI' | 'Intel' | 'MPICH';
  readonly ensureSshd: boolean;
  readonly forwardPrefixes: readonly string[];
  /** 0 leaves it unset. */
  readonly ompThreads: number;
  readonly setupTimeout: number;
  readonly discoveryTimeout: number;
}

export type Fields = Readonly<Record<string, unknown>>;

export type Labels = Readonly<Record<string, string>>;

export const TASK_CONTAINER = 'task';
