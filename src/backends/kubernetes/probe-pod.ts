import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { messageOf } from '../../common/errors.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import type { Kubectl } from './client/kubectl.ts';
import { instanceLabels, Label, type Pod, stateOf } from './client/objects.ts';
import { createIdlePods, labelsOf, waitForPods } from './idle-pods.ts';

// Connects to $1 at port $2, prints one byte to say so, and then joins the socket to stdin and stdout.
// Not with cat: that of busybox splices, and keeps the pipe locked while it waits.
const RELAY = `exec 4<&0 5>&1
join='printf + >&5; { dd bs=65536 <&4; kill $$; } 5>&- & exec dd bs=65536 >&5'
command -v bash >/dev/null || exec nc "$1" "$2" -e sh -c "$join"
exec bash -c 'exec <>"/dev/tcp/$1/$2" >&0 || exit; eval "$3"' connect "$1" "$2" "$join"`;
const LOOPBACK = /^(localhost|127\.0\.0\.1|0\.0\.0\.0|::1)$/;

/**
 * Makes connections from inside the cluster, through the API server. Only bytes pass through the pod, so probes behave
 * as they do elsewhere and their headers are on no command line. The pod is made when it is first needed.
 */
export class ProbePod {
  private ready: Promise<string> | undefined;
  private made = 0;
  private readonly closing = new AbortController();

  constructor(
    private readonly kubectl: Kubectl,
    private readonly backend: KubernetesBackend,
    private readonly token: string,
    private readonly hostname: string,
    private readonly notice: (message: string) => void,
  ) {}

  async dial(instance: string, host: string, port: number, signal: AbortSignal): Promise<Duplex> {
    this.ready ??= this.make();
    const aborted = once(signal, 'abort').then(() => Promise.reject(signal.reason));
    const [pod, target] = await Promise.race([Promise.all([this.ready, this.targetOf(instance, host)]), aborted]);
    const { child, failure } = this.kubectl.start(
      ['exec', '-i', pod, '--', 'sh', '-c', RELAY, 'relay', target, `${port}`],
      signal,
    );
    await Promise.race([once(child.stdout, 'readable'), failure]);
    if (child.stdout.read(1) === null) {
      const why = (await failure)?.message ?? 'no connection';
      if (why.includes('(NotFound)')) this.ready = undefined;
      throw new Error(`${/(?:connect|host)[^:]*: ([A-Z][^:\n]*)$/m.exec(why)?.[1] ?? why} from ${target}`);
    }
    // Closing stdin is what ends the relay in the pod.
    const socket = new Duplex({
      read: () => child.stdout.resume(),
      write: (chunk, _encoding, done) => child.stdin.write(chunk, () => done()),
      destroy: (error, done) => {
        child.stdin.end();
        child.stdout.removeAllListeners('data').resume();
        done(error);
      },
    });
    child.stdout.on('data', (chunk) => socket.push(chunk) || child.stdout.pause()).on('end', () => socket.push(null));
    return socket;
  }

  async close(): Promise<void> {
    this.closing.abort();
    await this.ready?.catch(() => {});
  }

  /** The task's own node, and the loopback, both mean its pod. */
  private async targetOf(instance: string, host: string): Promise<string> {
    const { items } = await this.kubectl.get<{ items: Pod[] }>(
      this.kubectl.pathOf('pods', instanceLabels(this.token, instance)),
    );
    const live = items.filter(({ metadata }) => !metadata.deletionTimestamp);
    const isMeant = ({ metadata, status }: Pod): boolean =>
      LOOPBACK.test(host) ? metadata.labels[Label.role] === 'leader' : status.hostIP === host;
    return live.find(isMeant)?.status.podIP ?? host;
  }

  private async make(): Promise<string> {
    const { backend, kubectl } = this;
    const name = `${this.token}-probe-${this.made++}`;
    const labels = labelsOf(this.token, 'probe');
    const spec = { nodeSelector: { [Label.hostname]: this.hostname } };
    try {
      await createIdlePods(kubectl, backend, [{ metadata: { name, labels }, image: backend.probeImage, spec }]).catch(
        (error: unknown) => {
          // A refusal may pass. An image that cannot be pulled is not worth a second pod.
          this.ready = undefined;
          throw error;
        },
      );
      const isThere = (pod: Pod): boolean => stateOf(pod, 'idle').running !== undefined;
      const say = (message: string): void => this.notice(`The pod that probes connect from is ${message}.`);
      const { signal } = this.closing;
      await waitForPods(kubectl, { labels, names: [name], timeout: backend.timeout, signal, isThere, say });
      return name;
    } catch (error) {
      const message = `there is no pod to probe from (see probe_pod_image): ${messageOf(error)}`;
      if (this.made === 1 && !this.closing.signal.aborted) this.notice(`On backend "${backend.name}" ${message}`);
      throw new Error(message);
    }
  }
}
