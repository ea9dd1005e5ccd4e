import { TASK_CONTAINER } from '../../../recipe/kubernetes/operator.ts';
import { type Fields, type Labels, parseQuantity } from '../../../recipe/kubernetes/values.ts';
import type { NodeAddress } from '../../../recipe/types.ts';
import { gpuClaimTemplate, Label, type Manifest, MODEST, type Rdma } from '../client/objects.ts';
import { containerFilesOf, variablesOf } from './contents.ts';
import { outputsContainer } from './outputs.ts';
import { hostPath, type Storage, storageOf, unlockingOf } from './storage.ts';
import { gpusPerPod, type PodTask } from './task.ts';

interface PodTemplate {
  readonly metadata: { readonly labels: Labels; readonly annotations: Labels };
  readonly spec: Fields;
}

export interface Member {
  readonly role: 'leader' | 'worker';
  /** Any one of these. */
  readonly hosts: readonly NodeAddress[];
  /** It only starts ranks elsewhere, and so needs no GPU. */
  readonly isBare?: boolean;
}

/** The manifests of one attempt, all of which carry its labels. */
export class Manifests {
  readonly storage: Storage;
  readonly collectBytes: number;
  private readonly devices: Devices | undefined;
  private readonly programs: Labels;

  constructor(
    readonly task: PodTask,
    readonly metadata: Manifest['metadata'],
    isJob: boolean,
  ) {
    this.storage = storageOf(task, metadata.name);
    this.collectBytes = this.storage.outputs ? (task.settings.collectBytes ?? task.backend.collectBytes) : 0;
    this.devices = devicesOf(task, metadata);
    this.programs = containerFilesOf(task, isJob);
  }

  /** What must exist before the pods. */
  supports(): Manifest[] {
    const { metadata, storage, devices } = this;
    const encoded = (texts: Labels): Labels =>
      Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
    // Being immutable, they cost the kubelet no watch.
    const holder = { apiVersion: 'v1', metadata, immutable: true };
    const { open, secret } = storage.files;
    return [
      { ...holder, kind: 'Secret', data: { ...encoded(this.programs), ...secret } },
      {
        ...holder,
        kind: 'Secret',
        metadata: { ...metadata, name: `${metadata.name}-env` },
        data: encoded(variablesOf(this.task)),
      },
      ...(Object.keys(open).length > 0 ? [{ ...holder, kind: 'ConfigMap', binaryData: open }] : []),
      ...(devices?.claim ? [devices.claim] : []),
    ];
  }

  pods(): Manifest[] {
    return this.task.hosts.map((host, index) => {
      const { metadata, spec } = this.template({ role: index === 0 ? 'leader' : 'worker', hosts: [host] });
      return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name: `${this.metadata.name}-${index}` }, spec };
    });
  }

  template(member: Member, extra: Fields = {}): PodTemplate {
    const { backend, settings } = this.task;
    const { name } = this.metadata;
    const labels = { ...this.metadata.labels, [Label.role]: member.role };
    const devices = member.isBare ? undefined : this.devices;
    const container = [devices?.container ?? {}, extra, ...settings.container].reduce(merged, this.container(member));
    const { image, imagePullPolicy, securityContext } = container;
    const { requests, limits } = container.resources as Record<string, Labels>;
    const resources = {
      requests: requests?.cpu || requests?.memory ? MODEST.requests : undefined,
      limits: limits?.cpu || limits?.memory ? MODEST.limits : undefined,
    };
    const helper = { image, imagePullPolicy, securityContext, resources };
    const unlocking = unlockingOf(backend.volumes);
    const outputs =
      this.storage.outputs && this.collectBytes > 0 ? outputsContainer(this.storage.outputs.mount) : undefined;
    const hostNetwork = settings.hostNetwork ?? backend.hostNetwork;
    const items = Object.keys(this.programs).map((key) => ({
      key,
      path: /^mpi(run|exec)$/.test(key) ? `bin/${key}` : key,
    }));
    if (settings.mpi) items.push({ key: 'mpirun', path: 'bin/spflow-ssh' });
    const spec = {
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: this.task.grace,
      enableServiceLinks: false,
      initContainers: unlocking && [{ ...helper, ...unlocking }],
      containers: [container, ...(outputs ? [{ ...helper, ...outputs.container }] : [])],
      volumes: [
        { name: 'spflow-programs', secret: { secretName: name, defaultMode: 0o555, items } },
        ...this.storage.volumes,
        ...(outputs ? [outputs.volume] : []),
      ],
      securityContext: this.owner(),
      hostNetwork,
      hostIPC: backend.hostIpc,
      dnsPolicy: hostNetwork ? 'ClusterFirstWithHostNet' : undefined,
      tolerations: settings.tolerations ?? backend.tolerations,
      nodeSelector: settings.nodeSelector,
    };
    const annotations = {
      'kubectl.kubernetes.io/default-container': TASK_CONTAINER,
      [Label.instance]: this.task.name,
    };
    return {
      metadata: { labels: { ...settings.labels, ...labels }, annotations: { ...annotations, ...settings.annotations } },
      spec: [devices?.pod ?? {}, ...settings.pod, this.pin(member, labels)].reduce(merged, spec),
    };
  }

  private container({ role }: Member): Fields {
    const { backend, settings, cwd } = this.task;
    return {
      name: TASK_CONTAINER,
      image: settings.image,
      imagePullPolicy: settings.imagePullPolicy ?? backend.imagePullPolicy,
      command: ['bash', '/spflow/entry'],
      workingDir: backend.sharedFiles ? cwd : undefined,
      envFrom: [{ secretRef: { name: `${this.metadata.name}-env` } }],
      env: [
        { name: 'SFLOW_TASK_NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
        { name: 'SPFLOW_ROLE', value: role },
        ...settings.references,
      ],
      resources: this.resources(),
      securityContext: settings.runAsRoot ? { runAsUser: 0, runAsGroup: 0 } : undefined,
      volumeMounts: [{ name: 'spflow-programs', mountPath: '/spflow', readOnly: true }, ...this.storage.mounts],
    };
  }

  private resources(): Fields {
    const { backend, settings, asked } = this.task;
    const { cpus, memory } = asked;
    const { requests, limits } = settings;
    const gpus = gpusPerPod(this.task);
    const usual = gpus > 0 ? (backend.cpuPerGpu ?? 0) * gpus || undefined : backend.cpuRequest;
    // A limit may not lie below the request.
    const most = memory && Math.max(memory, parseQuantity(requests.memory ?? '0')!);
    const inKi = (bytes: number | undefined): string | undefined =>
      bytes ? `${Math.ceil(bytes / 1024)}Ki` : undefined;
    return {
      requests: { cpu: requests.cpu ?? cpus ?? usual, memory: requests.memory ?? inKi(memory) },
      limits: { cpu: limits.cpu, memory: limits.memory ?? inKi(most) },
    };
  }

  /** What a pod writes among shared files must be ours to read, replace and reclaim. */
  private owner(): Fields | undefined {
    if (!this.task.backend.sharedFiles) return undefined;
    return { runAsUser: process.getuid?.(), runAsGroup: process.getgid?.(), supplementalGroups: process.getgroups?.() };
  }

  /** By label and not by `nodeName`, so that the scheduler still waits for room. */
  private pin({ hosts }: Member, labels: Labels): Fields {
    const values = hosts.map(({ name }) => this.task.cluster.nodes[name]!.hostname);
    if (values.length === 1) return { nodeSelector: { [Label.hostname]: values[0] } };
    const required = 'requiredDuringSchedulingIgnoredDuringExecution';
    return {
      affinity: {
        nodeAffinity: {
          [required]: { nodeSelectorTerms: [{ matchExpressions: [{ key: Label.hostname, operator: 'In', values }] }] },
        },
        podAntiAffinity: { [required]: [{ labelSelector: { matchLabels: labels }, topologyKey: Label.hostname }] },
      },
    };
  }
}

/**
 * `later` over `earlier`. Mappings merge by key. Lists of named things, such as volumes, merge by name, so that adding
 * one does not drop spflow's own; capabilities add up; any other list is replaced.
 */
export function merged(earlier: Fields, later: Fields): Fields {
  const entries = Object.entries(later).filter(([, value]) => value !== undefined);
  return {
    ...earlier,
    ...Object.fromEntries(entries.map(([key, value]) => [key, mergedValue(key, earlier[key], value)])),
  };
}

function mergedValue(key: string, earlier: unknown, later: unknown): unknown {
  if (isFields(earlier) && isFields(later)) return merged(earlier, later);
  if (!Array.isArray(earlier) || !Array.isArray(later)) return later;
  if (key === 'add') return [...new Set([...earlier, ...later])];
  const nameOf = (item: unknown): unknown => (isFields(item) ? (item.mountPath ?? item.name) : undefined);
  if (![...earlier, ...later].every(nameOf)) return later;
  const items = new Map<unknown, Fields>(earlier.map((item) => [nameOf(item), item]));
  for (const item of later) items.set(nameOf(item), merged(items.get(nameOf(item)) ?? {}, item));
  return [...items.values()];
}

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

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

export function devicesOf(task: PodTask, metadata: Manifest['metadata']): Devices | undefined {
  const count = gpusPerPod(task);
  if (count === 0) return undefined;
  const { backend, settings, cluster } = task;
  const { rdma, channel } = cluster;
  const dra = backend.dra && {
    ...backend.dra,
    deviceClass: settings.deviceClass ?? backend.dra.deviceClass,
    selectors: settings.deviceSelectors ?? backend.dra.selectors,
  };
  const claims = Object.entries({ gpu: dra && metadata.name, channel }).filter(([, template]) => template);
  const limits = Object.fromEntries([
    ...(dra ? [] : [[backend.gpuResource, count]]),
    ...cardsOf(task).map((card) => [card, 1]),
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
function cardsOf(task: PodTask): string[] {
  const { rdma } = task.cluster;
  if (rdma?.by === 'shared_device_plugin') return [rdma.resource];
  if (rdma?.by !== 'gke') return [];
  return task.gpus.slice(0, gpusPerPod(task)).map((gpu) => rdma.resources[Number(gpu) % rdma.resources.length]!);
}
