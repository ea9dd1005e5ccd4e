import { generateKeyPairSync } from 'node:crypto';
import { commandLine, quote } from '../../../common/shell.ts';
import type { Labels } from '../../../recipe/kubernetes/values.ts';
import entry from './entry.sh';
import mpiSetup from './mpi-setup.sh';
import mpirun from './mpirun.sh';
import { gpusPerPod, type PodTask } from './task.ts';

const NO_RDMA = { NCCL_IB_DISABLE: '1', NCCL_IBEXT_DISABLE: '1', NCCL_NET_PLUGIN: 'none' };
const ALWAYS_FORWARDED = ['NCCL_', 'UCX_', 'GLOO_', 'NVSHMEM_', 'OMPI_MCA_', 'SFLOW_'];

/** The container's variables. A Secret hands them over as they are, where a pod's own `env` would expand `$(NAME)`. */
export function variablesOf({ backend, settings, cluster, hosts, env }: PodTask): Labels {
  const { CUDA_VISIBLE_DEVICES: devices, SFLOW_GPU_PLAN: plan, ...own } = env;
  const threads = settings.mpi?.ompThreads;
  const passed = {
    ...own,
    // A pod's GPUs are numbered from 0, whatever slice was planned.
    ...(devices !== plan && { CUDA_VISIBLE_DEVICES: devices }),
    SFLOW_BACKEND_JOB_ID: cluster.token,
    SFLOW_LEADER_ADDRESS: hosts[0]?.address,
  };
  return {
    ...(backend.rdma === 'disable' && NO_RDMA),
    ...(threads ? { OMP_NUM_THREADS: String(threads) } : {}),
    ...(settings.passEnvs && passed),
    ...settings.values,
  } as Labels;
}

/** The files of /spflow in the container. `isJob`: an MPIJob's controller makes the pods and their hostfile. */
export function containerFilesOf(task: PodTask, isJob: boolean): Labels {
  const { name, backend, settings, cluster, hosts, env } = task;
  const { mpi } = settings;
  const gpus = gpusPerPod(task);
  const words = (values: readonly string[]): string => `(${commandLine(values)})`;
  const flag = (value: unknown): string => (value ? '1' : '');
  const values = {
    name: quote(name),
    through: words(task.waiting ? ['bash', '-c', task.waiting, name] : []),
    options: words(task.shellOptions),
    nodes: words(hosts.map((host) => host.name)),
    folder: quote(backend.sharedFiles ? '' : env.SFLOW_TASK_OUTPUT_DIR!),
    fabric: flag(gpus > 0),
    gib: flag(gpus > 0 && cluster.rdma?.by === 'gke' && cluster.rdma.hasGib),
    mpi: mpi?.implementation ?? '',
    ...(mpi && {
      addresses: words(hosts.length > 1 ? hosts.map(({ address }) => address) : ['localhost']),
      slots: slotsOf(task),
      bind: mpi.cpuBind,
      cores: mpi.coresPerRank,
      port: mpi.sshPort,
      job: flag(isJob),
      spans: flag(hosts.length > 1 || !mpi.launcherIsWorker),
      install: flag(mpi.ensureSshd),
      patience: Math.ceil(mpi.setupTimeout),
      prefixes: words([...ALWAYS_FORWARDED, ...mpi.forwardPrefixes]),
    }),
  };
  const assignments = Object.entries(values).map(([key, value]) => `_sp_${key}=${value}\n`);
  const files = { entry, script: task.script, settings: assignments.join('') };
  return mpi ? { ...files, 'mpi-setup': mpiSetup, mpirun, mpiexec: mpirun, key: newKey() } : files;
}

export function slotsOf(task: PodTask): number {
  return task.settings.mpi?.slots ?? (gpusPerPod(task) || 1);
}

/** For one attempt, by which its pods know each other both as hosts and as users. OpenSSH reads PEM. */
function newKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  return privateKey.export({ type: 'sec1', format: 'pem' }).toString();
}
