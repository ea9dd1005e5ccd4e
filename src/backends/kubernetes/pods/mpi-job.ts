import { type Kubectl, KubectlError } from '../client/kubectl.ts';
import type { Manifest } from '../client/objects.ts';
import { slotsOf } from './contents.ts';
import type { Order } from './order.ts';
import type { Blueprint } from './template.ts';

const VERSION = 'kubeflow.org/v2beta1';
const PROBE_SECONDS = 5;

export const MPI_JOBS = 'mpijobs.kubeflow.org';

/** Whether the task is to be an MPIJob. One on a single node needs no controller, unless it asks for one. */
export async function takesJobRoute(kubectl: Kubectl, { settings, backend, hosts }: Order): Promise<boolean> {
  const { mpi } = settings;
  if (!mpi) return false;
  if (mpi.route === 'operator' || (mpi.route === 'auto' && (hosts.length > 1 || !mpi.launcherIsWorker))) {
    const group = await kubectl.getIfAllowed<{ resources: { name: string }[] }>(`/apis/${VERSION}`);
    if (group?.resources.some(({ name }) => name === 'mpijobs')) return true;
    if (mpi.route === 'operator')
      throw new KubectlError(
        `"route: operator" needs Kubeflow's MPI Operator, but the cluster knows no MPIJob of ${VERSION}`,
      );
  }
  if (!mpi.launcherIsWorker)
    throw new KubectlError(
      '"run_launcher_as_worker: false" needs an MPIJob: as plain pods, the first node\'s is the launcher',
    );
  if (hosts.length > 1 && !(settings.hostNetwork ?? backend.hostNetwork))
    throw new KubectlError("MPI across plain pods needs host_network, as the hostfile holds the nodes' addresses");
  return false;
}

/** The controller makes the pods and the hostfile. What runs in the pods is as on the other route. */
export function mpiJob(blueprint: Blueprint): { job: Manifest; pods: number } {
  const { order, metadata } = blueprint;
  const mpi = order.settings.mpi!;
  const workers = mpi.launcherIsWorker ? order.hosts.slice(1) : order.hosts;
  const launcher = blueprint.template({
    role: 'leader',
    hosts: order.hosts.slice(0, 1),
    isBare: !mpi.launcherIsWorker,
  });
  const readinessProbe = {
    tcpSocket: { port: mpi.sshPort },
    periodSeconds: PROBE_SECONDS,
    failureThreshold: Math.ceil(mpi.setupTimeout / PROBE_SECONDS),
  };
  const worker = blueprint.template({ role: 'worker', hosts: workers }, { readinessProbe });
  const spec = {
    slotsPerWorker: slotsOf(order),
    runLauncherAsWorker: mpi.launcherIsWorker,
    launcherCreationPolicy: mpi.launcherCreationPolicy,
    mpiImplementation: mpi.implementation,
    // The pods stay until their exit codes and files have been read, and retries are the recipe's to ask for.
    runPolicy: { cleanPodPolicy: 'None', backoffLimit: 0 },
    mpiReplicaSpecs: {
      Launcher: { replicas: 1, restartPolicy: 'Never', template: launcher },
      Worker: workers.length > 0 ? { replicas: workers.length, restartPolicy: 'Never', template: worker } : undefined,
    },
  };
  return { job: { apiVersion: VERSION, kind: 'MPIJob', metadata, spec }, pods: workers.length + 1 };
}
