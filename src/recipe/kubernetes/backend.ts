import { isAbsolute, resolve } from 'node:path';
import type { Position } from '../diagnostics.ts';
import { mergeArguments, wordsOf } from '../extra-args.ts';
import type * as Format from '../generated/format.ts';
import { parseBoolean, type Reader } from '../reader.ts';
import type { KubeRequest, RecipeRequest } from '../request.ts';
import { positionOf, type Scalar, scalarAt } from '../tree.ts';
import { type Fields, type Labels, readBytes, readItems, readPullPolicy, readQuantity } from './values.ts';

const GPU_TOLERATION: Fields = { key: 'nvidia.com/gpu', operator: 'Exists', effect: 'NoSchedule' };
const RDMA_MODES = ['auto', 'disable', 'gke', 'shared_device_plugin', 'host_device'] as const;
const HANDOFFS = ['auto', 'create_before_destroy', 'destroy_before_create'] as const;
/** Options of `kubectl apply` that settle changes to an object, where spflow only creates new ones. */
const FOR_UPDATES = /^--(server-side|force-conflicts|force|overwrite)(=|$)/;
const DNS_LABEL = /^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/;
const REFUSED_OPTIONS: readonly [RegExp, string][] = [
  [/^--(token|password)(=|$)/, 'would show in the process list. Put it in the kubeconfig'],
  [/^(-n|--(namespace|context|kubeconfig)(=|$))/, 'is set by --kube-namespace, --kube-context or --kubeconfig'],
];

/** Quantities such as `cpuRequest` are text, as Kubernetes spells them. */
export type KubernetesSettings = ReturnType<typeof readKubernetesBackend>;

export function readKubernetesBackend(
  spec: Format.KubernetesBackend,
  { at, ...filter }: { at: Position; includeNodes: readonly string[]; excludeNodes: readonly string[] },
  { kube = {}, cwd }: RecipeRequest,
  isCampaign: boolean,
  read: Reader,
) {
  const { problems } = read;
  const { reservation = {}, compute_domain: domain = {} } = spec;
  const sharedFiles = read.boolean(spec.shared_files) ?? isCampaign;
  if (isCampaign && !sharedFiles)
    problems.error("A campaign's pods must see its files, so it needs shared_files.", spec.shared_files?.at);
  for (const host of [...filter.includeNodes, ...filter.excludeNodes].filter((name) => name.includes('[')))
    problems.error(`Kubernetes knows no ranges such as "${host}". Name each node.`, at);
  const namespace = kube.namespace ?? read.word(spec.namespace);
  if (namespace !== undefined && !DNS_LABEL.test(namespace))
    problems.error(`"${namespace}" cannot name a namespace.`, kube.namespace ? undefined : spec.namespace?.at);
  checkMerging(spec.merge_colocated_gpu_pods, isCampaign, read);
  const channel = kube.channel ?? read.word(domain.channel) ?? 'disable';
  const placeholderImage = read.word(reservation.placeholder_image) ?? 'bash:5';
  const collectBytes = readBytes(spec.collect_max_file_size, read) ?? 10 * 2 ** 20;
  return {
    ...filter,
    type: 'kubernetes',
    kubeconfig: kube.kubeconfig && resolve(cwd, kube.kubeconfig),
    context: kube.context,
    namespace,
    extraArgs: readOptions(spec.extra_args, kube, read),
    createArgs: readCreateOptions(kube, read),
    sharedFiles,
    imagePullPolicy: readPullPolicy(spec.image_pull_policy, read),
    nodeSelector: { ...read.stringsByName(spec.node_selector), ...selectorOf(kube, read) },
    tolerations: readItems(spec.tolerations, read) ?? [GPU_TOLERATION],
    hostNetwork: read.boolean(spec.host_network) ?? true,
    hostIpc: read.boolean(spec.host_ipc) ?? false,
    gpuResource: read.word(spec.gpu_resource_name) ?? 'nvidia.com/gpu',
    /** Only with `scheduling: dra`. */
    dra: readDra(spec, read),
    rdma: read.choice(flagged('--kube-rdma', kube.rdma) ?? spec.rdma, RDMA_MODES) ?? 'auto',
    gibNamespace: read.word(spec.gib_installer_namespace) ?? 'kube-system',
    /** A ResourceClaimTemplate, or `auto`. */
    channel: /^(disable|off|false)$/i.test(channel) ? undefined : channel,
    createDomain: kube.createDomain ?? read.boolean(domain.create) ?? false,
    nvlinkDomain: read.choice(spec.nvlink_domain, ['auto', 'rack', 'node', 'disable'] as const) ?? 'auto',
    nvlinkLabel: read.word(spec.dra?.nvlink_domain_label_key),
    gpuProductLabel: read.word(spec.gpu_product_label_key) ?? 'nvidia.com/gpu.product',
    cpuPerGpu: read.integer(spec.cpu_per_gpu, 0),
    cpuRequest: readQuantity(spec.cpu_request, read),
    volumes: readVolumes(spec.volumes ?? [], read).filter(({ source }) => !(kube.skipPvc && 'claim' in source)),
    placeholderImage,
    probeImage: read.word(spec.probe_pod_image) ?? placeholderImage,
    collectBytes: read.boolean(spec.collect_node_local_output) === false ? 0 : collectBytes,
    collectSeconds: read.duration(spec.collect_grace_seconds) || 120,
    /** How long a pod may wait for room. */
    timeout: read.duration(reservation.timeout) || 600,
    handoff: read.choice(flagged('--kube-handoff', kube.handoff) ?? reservation.handoff, HANDOFFS) ?? 'auto',
  } as const;
}

/** A value from the command line, to be read as the recipe's would be. */
function flagged(flag: string, text: string | undefined): Scalar | undefined {
  return text === undefined ? undefined : scalarAt(text, { file: flag, line: 1, column: 1, sourceLine: text }, '');
}

function readCreateOptions({ createArgs = [] }: KubeRequest, { problems }: Reader): string[] {
  const words = wordsOf(createArgs, problems);
  for (const option of words.filter((word) => FOR_UPDATES.test(word)))
    problems.warn(`${option} is not needed: spflow makes its objects with "kubectl create", and never changes one.`);
  return words.filter((word) => !FOR_UPDATES.test(word));
}

function checkMerging(scalar: Scalar | undefined, isCampaign: boolean, read: Reader): void {
  const wish = read.parse(scalar, 'auto, on or off', (text) =>
    text === 'auto' ? text : text === 'disable' ? false : parseBoolean(text),
  );
  const fact = 'spflow gives each task pods of its own, so tasks that must share GPUs have to be one task.';
  if (wish === true && isCampaign) read.problems.error(`Pods cannot be merged: ${fact}`, scalar?.at);
  else if (wish) read.problems.warn(`No pods are merged: ${fact}`, scalar?.at);
}

function readOptions(written: readonly Scalar[] | undefined, kube: KubeRequest, read: Reader): string[] {
  const checked = (texts: readonly string[], at?: Position): string[] => {
    const words = wordsOf(texts, read.problems, at);
    for (const [pattern, why] of REFUSED_OPTIONS) {
      const option = words.find((word) => pattern.test(word))?.split('=')[0];
      if (option) read.problems.error(`The kubectl option ${option} ${why}.`, at);
    }
    return words;
  };
  return mergeArguments(
    (written ?? []).flatMap((scalar) => checked(read.strings(scalar), scalar.at)),
    checked(kube.extraArgs ?? []),
  );
}

function selectorOf({ nodeSelector = [] }: KubeRequest, { problems }: Reader): Labels {
  const pairs = nodeSelector
    .flatMap((list) => list.split(','))
    .map((pair) => pair.split('=').map((part) => part.trim()));
  for (const pair of pairs.filter((parts) => parts.length !== 2 || parts[0] === ''))
    problems.error(`--kube-node-selector takes KEY=VALUE, not "${pair.join('=')}".`);
  return Object.fromEntries(pairs);
}

function readDra(spec: Format.KubernetesBackend, read: Reader) {
  const { dra = {} } = spec;
  const isOn = read.choice(spec.scheduling, ['device_plugin', 'dra']) === 'dra';
  // One recipe may well hold both, and choose with a variable.
  const idle = isOn ? 'gpu_resource_name' : 'dra';
  if (isOn ? spec.gpu_resource_name : Object.keys(dra).some((key) => key !== 'nvlink_domain_label_key'))
    read.problems.warn(
      `"${idle}" has no effect with scheduling: ${isOn ? 'dra' : 'device_plugin'}.`,
      positionOf(spec, idle),
    );
  if (!isOn) return undefined;
  return {
    deviceClass: read.word(dra.gpu_device_class) ?? 'gpu.nvidia.com',
    selectors: read.strings(dra.device_selectors),
    rdmaClass: read.word(dra.rdma_device_class),
    matchAttribute: read.word(dra.rdma_match_attribute) ?? 'resource.kubernetes.io/pcieRoot',
  } as const;
}

function readVolumes(specs: readonly Format.KubernetesVolume[], read: Reader): Volume[] {
  const listed = specs.map((spec) => ({ spec, volume: readVolume(spec, read) }));
  for (const [index, { spec, volume }] of listed.entries()) {
    const clashes = ({ name, mountPath }: Volume): boolean => name === volume.name || mountPath === volume.mountPath;
    if (listed.slice(0, index).some((earlier) => clashes(earlier.volume)))
      read.problems.error('An earlier volume has this name or mount_path.', positionOf(spec));
  }
  return listed.map(({ volume }) => volume);
}

export type Volume = ReturnType<typeof readVolume>;

function readVolume(spec: Format.KubernetesVolume, read: Reader) {
  const { problems } = read;
  const [name = '', mountPath = '', claim, subPath] = [spec.name, spec.mount_path, spec.claim, spec.sub_path].map(
    (scalar) => read.word(scalar),
  );
  if (!DNS_LABEL.test(name) || name.startsWith('spflow-'))
    problems.error('A volume is named with a-z, digits and "-", and does not begin with "spflow-".', spec.name.at);
  if (!isAbsolute(mountPath)) problems.error('"mount_path" must be absolute.', spec.mount_path.at);
  if (subPath && (isAbsolute(subPath) || subPath.split('/').includes('..')))
    problems.error('"sub_path" must lie within the volume.', spec.sub_path?.at);
  if (!claim === !spec.empty_dir)
    problems.error('A volume needs "claim" or "empty_dir", and not both.', positionOf(spec));
  const readOnly = read.boolean(spec.read_only) ?? claim !== undefined;
  const ensureWritable = read.boolean(spec.ensure_writable) ?? false;
  if (ensureWritable && (!claim || readOnly))
    problems.error('"ensure_writable" is for a claim with "read_only: false".', spec.ensure_writable?.at);
  const { medium, size_limit } = spec.empty_dir ?? {};
  const source: { claim: string } | { medium?: string; sizeLimit?: string } = claim
    ? { claim }
    : { medium: read.word(medium) && read.choice(medium, ['Memory']), sizeLimit: readQuantity(size_limit, read) };
  return { name, source, mountPath: resolve('/', mountPath), subPath, readOnly, ensureWritable } as const;
}
