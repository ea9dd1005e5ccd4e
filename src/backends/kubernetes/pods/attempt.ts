import { randomBytes } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { Kubectl, KubectlError } from '../client/kubectl.ts';
import { instanceLabels, Label, type Labels, type Manifest, type Pod } from '../client/objects.ts';
import { PodWatch } from '../client/pod-watch.ts';
import { MPI_JOBS, mpiJob, takesJobRoute } from './mpi-job.ts';
import { gpusPerPod, type Order } from './order.ts';
import { Blueprint } from './template.ts';

const OVER_QUOTA = /exceeded quota/;
const NO_ANSWER =
  /unable to connect|was refused|connection (refused|reset)|timeout|\bEOF\b|did not finish|\((InternalError|ServiceUnavailable|TooManyRequests|Conflict)\)/i;

export interface Made {
  readonly blueprint: Blueprint;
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
    private readonly order: Order,
    private readonly signal: AbortSignal,
    private readonly say: (message: string) => void,
  ) {
    this.kubectl = new Kubectl(order.cluster.access);
    this.instanceLabels = instanceLabels(order.cluster.token, order.name);
    if (order.backend.dra) this.kinds.push('resourceclaimtemplates.resource.k8s.io');
  }

  owns({ metadata }: Pod): boolean {
    return metadata.labels[Label.attempt] === this.id;
  }

  watch(): Promise<PodWatch> {
    return this.patiently(() => PodWatch.open(this.kubectl, this.instanceLabels));
  }

  async make(watch: PodWatch): Promise<Made> {
    const { order, kubectl } = this;
    const isJob = await this.patiently(() => takesJobRoute(kubectl, order));
    if (isJob) this.kinds.unshift(MPI_JOBS);
    await this.outliveEarlier(watch);
    // A Service is named after an MPIJob, so the name begins with a letter and leaves room for suffixes.
    const stem = order.name
      .toLowerCase()
      .replace(/[^a-z\d]+/g, '-')
      .slice(0, 24);
    const name = `spflow-${stem}-${this.id}`.replace(/--+/g, '-');
    const blueprint = new Blueprint(
      order,
      { name, labels: { ...this.instanceLabels, [Label.attempt]: this.id } },
      isJob,
    );
    const { job, pods } = isJob ? mpiJob(blueprint) : { job: undefined, pods: order.hosts.length };
    await this.create(blueprint.supports());
    for (const note of idleSettings(order)) this.say(note);

    // While the task's pods are queued before the placeholders go, nobody else gets in between. A quota may forbid that.
    const { handoff } = order.backend;
    if (handoff === 'destroy_before_create') await this.takeOverGpus();
    const results = await Promise.allSettled((job ? [job] : blueprint.pods()).map((item) => this.create([item])));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    if (handoff !== 'destroy_before_create') await this.takeOverGpus();
    return { blueprint, count: pods };
  }

  /** Only begins to. What this misses goes with the allocation. */
  async remove(): Promise<void> {
    await this.patiently(() => this.kubectl.delete(this.kinds, this.instanceLabels)).catch((error: Error) =>
      this.say(`its pods are not removed yet: ${error.message}`),
    );
  }

  /** An attempt that was cut off may have left a pod that is still on its way out, and still writing. */
  private async outliveEarlier(watch: PodWatch): Promise<void> {
    if (watch.pods.length === 0) return;
    await this.remove();
    const isOver = (): boolean =>
      this.signal.aborted || watch.pods.every(({ status }) => /Succeeded|Failed/.test(status.phase ?? ''));
    if (!(await watch.until(isOver, this.order.backend.timeout)))
      throw new KubectlError(`the pod ${watch.pods[0]?.metadata.name} of an earlier attempt may still be running`);
  }

  private create(items: readonly Manifest[]): Promise<void> {
    return this.patiently(async () => {
      this.signal.throwIfAborted();
      try {
        await this.kubectl.create(items);
      } catch (error) {
        const { message } = error as Error;
        // The names are this attempt's alone, so it was an earlier try whose answer got lost.
        if (message.split('\n').every((line) => line.includes('(AlreadyExists)'))) return;
        if (OVER_QUOTA.test(message) && this.order.backend.handoff === 'auto') await this.takeOverGpus();
        throw error;
      }
    });
  }

  private async takeOverGpus(): Promise<void> {
    const { cluster, hosts } = this.order;
    if (gpusPerPod(this.order) === 0) return;
    const placeholders = hosts.map(({ name }) => cluster.nodes[name]!.placeholder);
    await this.patiently(() =>
      this.kubectl.run(['delete', 'pods', ...placeholders, '--ignore-not-found', '--wait=false']),
    );
  }

  /** Waits out a full quota, or a server that does not answer. */
  private async patiently<T>(call: () => Promise<T>): Promise<T> {
    const deadline = Date.now() + this.order.backend.timeout * 1000;
    for (let tries = 1; ; tries++) {
      try {
        return await call();
      } catch (error) {
        const { message } = error as Error;
        const mayPass = error instanceof KubectlError && (OVER_QUOTA.test(message) || NO_ANSWER.test(message));
        if (!mayPass || this.signal.aborted || Date.now() > deadline) throw error;
        if (tries === 4) this.say(`waiting for the cluster: ${message}`);
        await pause(Math.min(500 * tries, 5000), undefined, { signal: this.signal }).catch(() => {});
      }
    }
  }
}

/** One operator may serve several backends, so these are no errors. */
function idleSettings({ settings, backend }: Order): string[] {
  return [
    settings.shmSize && backend.hostIpc && "shm_size has no effect, as host_ipc mounts the node's /dev/shm",
    (settings.deviceClass || settings.deviceSelectors) &&
      !backend.dra &&
      'device_class and device_selectors have no effect without scheduling: dra',
  ].filter((note): note is string => Boolean(note));
}
