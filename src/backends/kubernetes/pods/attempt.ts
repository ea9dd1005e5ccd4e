import { randomBytes } from 'node:crypto';
import { retry } from '../../../common/retry.ts';
import type { MpiSettings } from '../../../recipe/kubernetes/operator.ts';
import type { Labels } from '../../../recipe/kubernetes/values.ts';
import { Kubectl, KubectlError } from '../client/kubectl.ts';
import { instanceLabels, Label, type Manifest, type Pod } from '../client/objects.ts';
import { PodWatch } from '../client/pod-watch.ts';
import { slotsOf } from './contents.ts';
import { Manifests } from './manifests.ts';
import { gpusPerPod, type PodTask } from './task.ts';

const OVER_QUOTA = /exceeded quota/;
const NO_ANSWER =
  /unable to connect|was refused|connection (refused|reset)|timeout|\bEOF\b|\((InternalError|ServiceUnavailable|TooManyRequests|Conflict)\)/i;

export interface Made {
  readonly manifests: Manifests;
  /** How many pods there are to be. */
  readonly count: number;
}

/** Makes and removes the objects of one attempt. */
export class AttemptObjects {
  readonly kubectl: Kubectl;
  /** Those that earlier attempts of the instance have too. */
  private readonly instanceLabels: Labels;
  private readonly id = randomBytes(4).toString('hex');
  private readonly kinds = ['pods', 'secrets', 'configmaps'];

  constructor(
    private readonly task: PodTask,
    private readonly signal: AbortSignal,
    private readonly say: (message: string) => void,
  ) {
    this.kubectl = new Kubectl(task.cluster.access);
    this.instanceLabels = instanceLabels(task.cluster.token, task.name);
    if (task.backend.dra) this.kinds.push('resourceclaimtemplates.resource.k8s.io');
  }

  owns({ metadata }: Pod): boolean {
    return metadata.labels[Label.attempt] === this.id;
  }

  watch(): Promise<PodWatch> {
    return this.retrying(() => PodWatch.open(this.kubectl, this.instanceLabels));
  }

  async make(watch: PodWatch): Promise<Made> {
    const { task, kubectl } = this;
    const isJob = await this.retrying(() => takesJobRoute(kubectl, task));
    if (isJob) this.kinds.unshift(MPI_JOBS);
    await this.outliveEarlier(watch);
    // A Service is named after an MPIJob, so the name begins with a letter and leaves room for suffixes.
    const stem = task.name
      .toLowerCase()
      .replace(/[^a-z\d]+/g, '-')
      .slice(0, 24);
    const name = `spflow-${stem}-${this.id}`.replace(/--+/g, '-');
    const manifests = new Manifests(
      task,
      { name, labels: { ...this.instanceLabels, [Label.attempt]: this.id } },
      isJob,
    );
    const { mpi } = task.settings;
    const { job, pods } = isJob && mpi ? mpiJob(manifests, mpi) : { job: undefined, pods: task.hosts.length };
    await this.create(manifests.supports());
    for (const note of idleSettings(task)) this.say(note);

    // While the task's pods are queued before the placeholders go, nobody else gets in between. A quota may forbid that.
    const { handoff } = task.backend;
    if (handoff === 'destroy_before_create') await this.takeOverGpus();
    const results = await Promise.allSettled((job ? [job] : manifests.pods()).map((item) => this.create([item])));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    if (handoff !== 'destroy_before_create') await this.takeOverGpus();
    return { manifests, count: pods };
  }

  /** Only begins to. What this misses goes with the allocation. */
  async remove(): Promise<void> {
    await this.retrying(() => this.kubectl.delete(this.kinds, this.instanceLabels)).catch((error: Error) =>
      this.say(`its pods are not removed yet: ${error.message}`),
    );
  }

  /** An attempt that was cut off may have left a pod that is still on its way out, and still writing. */
  private async outliveEarlier(watch: PodWatch): Promise<void> {
    if (watch.pods.length === 0) return;
    await this.remove();
    const isOver = (): boolean =>
      this.signal.aborted || watch.pods.every(({ status }) => /Succeeded|Failed/.test(status.phase ?? ''));
    if (!(await watch.until(isOver, this.task.backend.timeout)))
      throw new KubectlError(`the pod ${watch.pods[0]?.metadata.name} of an earlier attempt may still be running`);
  }

  private create(items: readonly Manifest[]): Promise<void> {
    return this.retrying(async () => {
      this.signal.throwIfAborted();
      try {
        await this.kubectl.create(items);
      } catch (error) {
        const { message } = error as Error;
        // The names are this attempt's alone, so it was an earlier try whose answer got lost.
        if (message.split('\n').every((line) => line.includes('(AlreadyExists)'))) return;
        if (OVER_QUOTA.test(message) && this.task.backend.handoff === 'auto') await this.takeOverGpus();
        throw error;
      }
    });
  }

  private async takeOverGpus(): Promise<void> {
    const { cluster, hosts } = this.task;
    if (gpusPerPod(this.task) === 0) return;
    const placeholders = hosts.map(({ name }) => cluster.nodes[name]!.placeholder);
    await this.retrying(() =>
      this.kubectl.run(['delete', 'pods', ...placeholders, '--ignore-not-found', '--wait=false']),
    );
  }

  /** Waits out a full quota, or a server that does not answer. */
  private async retrying<T>(call: () => Promise<T>): Promise<T> {
    const deadline = Date.now() + this.task.backend.timeout * 1000;
    const { signal } = this;
    let failures = 0;
    const onFailure = (error: unknown): void => {
      if (!mayPass(error) || signal.aborted || Date.now() > deadline) throw error;
      if (++failures === 4) this.say(`waiting for the cluster: ${error.message}`);
    };
    // A stop cuts the wait short, and leaves one last try.
    return retry(call, { firstMs: 500, mostMs: 5000, signal, onFailure }).catch((error: unknown) =>
      error === signal.reason ? call() : Promise.reject(error),
    );
  }
}

function mayPass(error: unknown): error is KubectlError {
  return (
    error instanceof KubectlError &&
    (error.isUnfinished || OVER_QUOTA.test(error.message) || NO_ANSWER.test(error.message))
  );
}

/** One operator may serve several backends, so these are no errors. */
function idleSettings({ settings, backend }: PodTask): string[] {
  return [
    settings.shmSize && backend.hostIpc && "shm_size has no effect, as host_ipc mounts the node's /dev/shm",
    (settings.deviceClass || settings.deviceSelectors) &&
      !backend.dra &&
      'device_class and device_selectors have no effect without scheduling: dra',
  ].filter((note): note is string => Boolean(note));
}

const VERSION = 'kubeflow.org/v2beta1';
const PROBE_SECONDS = 5;

const MPI_JOBS = 'mpijobs.kubeflow.org';

/** Whether the task is to be an MPIJob. One on a single node needs no controller, unless it asks for one. */
async function takesJobRoute(kubectl: Kubectl, { settings, backend, hosts }: PodTask): Promise<boolean> {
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
function mpiJob(manifests: Manifests, mpi: MpiSettings): { job: Manifest; pods: number } {
  const { task, metadata } = manifests;
  const workers = mpi.launcherIsWorker ? task.hosts.slice(1) : task.hosts;
  const launcher = manifests.template({
    role: 'leader',
    hosts: task.hosts.slice(0, 1),
    isBare: !mpi.launcherIsWorker,
  });
  const readinessProbe = {
    tcpSocket: { port: mpi.sshPort },
    periodSeconds: PROBE_SECONDS,
    failureThreshold: Math.ceil(mpi.setupTimeout / PROBE_SECONDS),
  };
  const worker = manifests.template({ role: 'worker', hosts: workers }, { readinessProbe });
  const spec = {
    slotsPerWorker: slotsOf(task),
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
