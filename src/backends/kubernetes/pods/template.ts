import {
  type Fields,
  Label,
  type Labels,
  type Manifest,
  MODEST,
  TASK_CONTAINER,
} from '../client/objects.ts';
import { parseQuantity } from '../client/quantity.ts';
import type { NodeAddress } from '../../../recipe/types.ts';
import { containerFilesOf, variablesOf } from './contents.ts';
import { type Devices, devicesOf } from './devices.ts';
import { merged } from './merge.ts';
import { gpusPerPod, type Order } from './order.ts';
import { outputsContainer } from './outputs.ts';
import { type Storage, storageOf, unlockingOf } from './storage.ts';

/** A supervisor that is told to stop has 5 seconds in which to see its pods go. */
const GRACE_SECONDS = 3;

export interface PodTemplate {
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
export class Blueprint {
  readonly storage: Storage;
  readonly collectBytes: number;
  private readonly devices: Devices | undefined;
  private readonly programs: Labels;

  constructor(
    readonly order: Order,
    readonly metadata: Manifest['metadata'],
    isJob: boolean,
  ) {
    this.storage = storageOf(order, metadata.name);
    this.collectBytes = this.storage.outputs ? (order.settings.collectBytes ?? order.backend.collectBytes) : 0;
    this.devices = devicesOf(order, metadata);
    this.programs = containerFilesOf(order, isJob);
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
        data: encoded(variablesOf(this.order)),
      },
      ...(Object.keys(open).length > 0 ? [{ ...holder, kind: 'ConfigMap', binaryData: open }] : []),
      ...(devices?.claim ? [devices.claim] : []),
    ];
  }

  pods(): Manifest[] {
    return this.order.hosts.map((host, index) => {
      const { metadata, spec } = this.template({ role: index === 0 ? 'leader' : 'worker', hosts: [host] });
      return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name: `${this.metadata.name}-${index}` }, spec };
    });
  }

  template(member: Member, extra: Fields = {}): PodTemplate {
    const { backend, settings } = this.order;
    const { name } = this.metadata;
    const labels = { ...this.metadata.labels, [Label.role]: member.role };
    const devices = member.isBare ? undefined : this.devices;
    const task = [devices?.container ?? {}, extra, ...settings.container].reduce(merged, this.container(member));
    const { image, imagePullPolicy, securityContext } = task;
    const { requests, limits } = task.resources as Record<string, Labels>;
    const resources = {
      requests: requests?.cpu || requests?.memory ? MODEST.requests : undefined,
      limits: limits?.cpu || limits?.memory ? MODEST.limits : undefined,
    };
    const helper = { image, imagePullPolicy, securityContext, resources };
    const unlocking = unlockingOf(backend.volumes);
    const outputs = this.collectBytes > 0 ? outputsContainer(this.storage.outputs!.mount) : undefined;
    const hostNetwork = settings.hostNetwork ?? backend.hostNetwork;
    const items = Object.keys(this.programs).map((key) => ({
      key,
      path: /^mpi(run|exec)$/.test(key) ? `bin/${key}` : key,
    }));
    if (settings.mpi) items.push({ key: 'mpirun', path: 'bin/spflow-ssh' });
    const spec = {
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: GRACE_SECONDS,
      enableServiceLinks: false,
      initContainers: unlocking && [{ ...helper, ...unlocking }],
      containers: [task, ...(outputs ? [{ ...helper, ...outputs.container }] : [])],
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
      [Label.instance]: this.order.name,
    };
    return {
      metadata: { labels: { ...settings.labels, ...labels }, annotations: { ...annotations, ...settings.annotations } },
      spec: [devices?.pod ?? {}, ...settings.pod, this.pin(member, labels)].reduce(merged, spec),
    };
  }

  private container({ role }: Member): Fields {
    const { backend, settings, cwd } = this.order;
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
    const { backend, settings, asked } = this.order;
    const { cpus, memory } = asked;
    const { requests, limits } = settings;
    const gpus = gpusPerPod(this.order);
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
    if (!this.order.backend.sharedFiles) return undefined;
    return { runAsUser: process.getuid!(), runAsGroup: process.getgid!(), supplementalGroups: process.getgroups!() };
  }

  /** By label and not by `nodeName`, so that the scheduler still waits for room. */
  private pin({ hosts }: Member, labels: Labels): Fields {
    const values = hosts.map(({ name }) => this.order.cluster.nodes[name]!.hostname);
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
