import type * as Format from '../generated/format.ts';
import { MAX_PORT } from '../probes.ts';
import type { Reader } from '../reader.ts';
import { childOf, nodeOf, positionOf, specOf } from '../tree.ts';
import {
  type Fields,
  fieldsOf,
  type Labels,
  readBytes,
  readFields,
  readItems,
  readPullPolicy,
  readQuantity,
} from './values.ts';

export const TASK_CONTAINER = 'task';

type Spec = Format.K8SOperator | Format.K8SMpiOperator;

export type K8sSettings = ReturnType<typeof readK8sOperator>;

export function readK8sOperator(spec: Spec, read: Reader) {
  const image = read.string(spec.image)?.trim();
  if (image === '') read.problems.error('The container image is empty.', spec.image.at);
  checkOverrides(spec, read);
  const tty = read.boolean(spec.tty) || undefined;
  const container: Fields = {
    tty,
    stdin: tty,
    workingDir: read.word(spec.working_dir),
    ports: readItems(spec.ports, read),
    lifecycle: readFields(spec.lifecycle, read),
    securityContext: readFields(spec.security_context, read),
  };
  const pod: Fields = {
    imagePullSecrets: spec.image_pull_secrets && read.strings(spec.image_pull_secrets).map((name) => ({ name })),
    serviceAccountName: read.word(spec.service_account),
    runtimeClassName: read.word(spec.runtime_class),
    priorityClassName: read.word(spec.priority_class),
    securityContext: readFields(spec.pod_security_context, read),
  };
  return {
    type: spec.type.text,
    image: image ?? '',
    grace: read.integer(spec.termination_grace_period),
    imagePullPolicy: readPullPolicy(spec.image_pull_policy, read),
    passEnvs: read.boolean(spec.pass_envs) ?? true,
    hostNetwork: read.boolean(spec.host_network),
    nodeSelector: read.stringsByName(spec.node_selector),
    tolerations: readItems(spec.tolerations, read),
    deviceClass: read.word(spec.device_class),
    deviceSelectors: spec.device_selectors && read.strings(spec.device_selectors),
    shmSize: readQuantity(spec.shm_size, read),
    runAsRoot: read.boolean(spec.run_as_root) ?? false,
    requests: { cpu: readQuantity(spec.cpu, read), memory: readQuantity(spec.memory, read) },
    limits: { cpu: readQuantity(spec.cpu_limit, read), memory: readQuantity(spec.memory_limit, read) },
    ...readEnv(spec.env ?? [], read),
    labels: read.stringsByName(spec.labels),
    annotations: read.stringsByName(spec.annotations),
    /** This and `pod` are merged in order over the container, and over the pod's spec, that spflow makes. */
    container: [container, readFields(spec.container_overrides, read) ?? {}],
    pod: [pod, readFields(spec.pod_overrides, read) ?? {}],
    collectBytes: readBytes(spec.collect_max_file_size, read),
    mpi: spec.type.text === 'k8s_mpi' ? readMpi((spec as Format.K8SMpiOperator).mpi, read) : undefined,
  } as const;
}

function checkOverrides(spec: Spec, read: Reader): void {
  const restarts = 'A pod runs once, so that its exit code is the task\'s. To repeat a task, give it "retries".';
  if ((read.word(spec.restart) ?? 'Never') !== 'Never') read.problems.error(restarts, spec.restart?.at);
  const refuse = (fields: object | undefined, key: string, why: string): void => {
    if (fields && key in fields) read.problems.error(`"${key}" cannot be overridden. ${why}`, positionOf(fields, key));
  };
  const listed = childOf(spec.pod_overrides && nodeOf(spec.pod_overrides), 'containers');
  const entries = (listed?.kind === 'list' ? listed.items : [])
    .filter((item) => item.kind === 'map' && fieldsOf(item, read).name === TASK_CONTAINER)
    .map((item) => specOf<object>(item));
  const containers = [spec.container_overrides, ...entries];
  for (const fields of [spec.pod_overrides, ...containers]) refuse(fields, 'restartPolicy', restarts);
  refuse(spec.pod_overrides, 'nodeName', 'Choose nodes with resources.nodes or include_nodes.');
  const runsScript = "This container is the one that runs the task's script.";
  refuse(spec.container_overrides, 'name', runsScript);
  for (const fields of containers) for (const key of ['command', 'args']) refuse(fields, key, runsScript);
}

/** The items with a `value`, and those with a `valueFrom`. */
function readEnv(items: readonly object[], read: Reader): { values: Labels; references: readonly Fields[] } {
  const values: Record<string, string> = {};
  const references: Fields[] = [];
  for (const item of items) {
    const { name, value, valueFrom } = fieldsOf(item, read);
    const isWellFormed = /^name( value| valueFrom)?$/.test(Object.keys(item).sort().join(' '));
    if (!isWellFormed || typeof value === 'object')
      read.problems.error(
        'An item of "env" has a "name", and a text as "value" or else "valueFrom".',
        positionOf(item),
      );
    else if (valueFrom) references.push({ name, valueFrom });
    else values[String(name)] = String(value ?? '');
  }
  return { values, references };
}

export type MpiSettings = ReturnType<typeof readMpi>;

function readMpi(spec: Format.K8SMpiOperator['mpi'], read: Reader) {
  const threadsAreNull = spec && childOf(nodeOf(spec), 'omp_num_threads')?.kind === 'null';
  const route = read.choice(spec?.route, ['auto', 'operator', 'pods'] as const) ?? 'auto';
  const launcherIsWorker = read.boolean(spec?.run_launcher_as_worker) ?? true;
  if (route === 'pods' && !launcherIsWorker)
    read.problems.error(
      '"run_launcher_as_worker: false" needs an MPIJob, which "route: pods" rules out.',
      spec?.run_launcher_as_worker?.at,
    );
  return {
    route,
    slots: read.integer(spec?.slots_per_worker),
    launcherIsWorker,
    launcherCreationPolicy:
      read.choice(spec?.launcher_creation_policy, ['WaitForWorkersReady', 'AtStartup']) ?? 'WaitForWorkersReady',
    sshPort: read.integer(spec?.ssh_port, 1, MAX_PORT) ?? 2222,
    implementation: read.choice(spec?.mpi_implementation, ['OpenMPI', 'Intel', 'MPICH'] as const) ?? 'OpenMPI',
    ensureSshd: read.boolean(spec?.ensure_sshd) ?? true,
    forwardPrefixes: read.strings(spec?.forward_env_prefixes),
    /** 0 leaves it unset. */
    ompThreads: threadsAreNull ? 0 : (read.integer(spec?.omp_num_threads, 0) ?? 8),
    cpuBind:
      read.choice(spec?.cpu_bind, ['core', 'numa', 'none'] as const) ??
      (spec?.cpu_bind_cores_per_rank ? 'core' : 'none'),
    /** 0 sets no limit. */
    coresPerRank: read.integer(spec?.cpu_bind_cores_per_rank, 0) ?? 8,
    setupTimeout: read.duration(spec?.worker_setup_timeout_seconds) || 900,
    discoveryTimeout: read.duration(spec?.launcher_discovery_timeout) || 600,
  } as const;
}
