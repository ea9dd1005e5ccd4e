import { createWriteStream, mkdirSync, statSync, type WriteStream } from 'node:fs';
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { getOrCreate } from '../common/collections.ts';
import { messageOf } from '../common/errors.ts';
import type { Monitor, MonitorScope } from '../recipe/types.ts';
import { Collector, type OnNode } from './collector.ts';
import { gpuFieldsOf, gpuReadings, type Measurement, Meter, SAMPLE_HEADER, sampleRows } from './readings.ts';

const LAST_REPLY_MS = 2000;

/** What one monitor wants of a node. */
export interface Subscription {
  readonly name: string;
  readonly monitor: Monitor;
  readonly script: string | undefined;
}

/** One way to the node. */
interface NodeAccess {
  readonly onNode: OnNode;
  /** While it is, a collector has no reason to end. */
  isHeld(): boolean;
  readonly hasGpus: boolean;
}

interface Channel {
  seconds: number;
  timer?: NodeJS.Timeout;
  /** A channel has one request out at a time, so a slow node is asked less often. */
  request?: { readonly at: number; readonly fields: readonly string[]; readonly lines: string[] };
  /** A built-in scope has a meter; a custom script belongs to a subscription. */
  meter?: Meter;
  owner?: Subscription;
}

/** One node: its one collector, which samples all that its monitors want, and its raw files. */
export class NodeSampler {
  readonly path: string;
  /** The bytes that earlier runs have left in `path`. */
  readonly earlier: number;
  private readonly subscriptions = new Set<Subscription>();
  private readonly channels = new Map<string, Channel>();
  private readonly routes: NodeAccess[] = [];
  private readonly files = new Map<string, WriteStream>();
  private collector: Collector | undefined;
  private state: 'starting' | 'ready' | 'closed' = 'starting';
  private scripts = 0;

  constructor(
    readonly node: string,
    private readonly dir: string,
    private readonly warn: (problem: string) => void,
  ) {
    mkdirSync(dir, { recursive: true });
    this.path = join(dir, `${node}.csv`);
    this.earlier = statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
    this.append(this.path, this.earlier === 0 ? SAMPLE_HEADER : '');
  }

  /** Later routes are kept for when the allocation of the one in use ends. */
  offer(route: NodeAccess): void {
    this.routes.push(route);
    if (!this.collector) this.connect();
  }

  add(subscription: Subscription): void {
    const { monitor, script } = subscription;
    this.subscriptions.add(subscription);
    this.retime();
    if (script !== undefined && monitor.custom) {
      const name = `custom${++this.scripts}`;
      const seconds = monitor.custom.interval;
      this.channels.set(name, {
        seconds,
        owner: subscription,
        timer: setInterval(() => this.ask(name), seconds * 1000),
      });
      this.ask(name);
    }
    for (const scope of monitor.scopes.keys()) this.ask(scope);
  }

  remove(subscription: Subscription): void {
    for (const scope of subscription.monitor.scopes.keys()) this.ask(scope);
    for (const [name, { owner, timer }] of this.channels) {
      if (owner !== subscription) continue;
      clearInterval(timer);
      this.collector?.send('stop', name);
      this.channels.delete(name);
    }
    this.subscriptions.delete(subscription);
    this.retime();
  }

  /** Call once every subscription has been removed. */
  async close(): Promise<void> {
    const isBusy = (): boolean => [...this.channels.values()].some(({ request }) => request);
    for (const deadline = Date.now() + LAST_REPLY_MS; isBusy() && Date.now() < deadline; ) await pause(5);
    this.state = 'closed';
    await this.collector?.close();
    await Promise.allSettled([...this.files.values()].map((file) => finished(file.end())));
  }

  /** Each scope is sampled at the shortest interval that anybody asks for. */
  private retime(): void {
    const wanted = new Map<string, number>();
    for (const [scope, seconds] of [...this.subscriptions].flatMap(({ monitor }) => [...monitor.scopes]))
      wanted.set(scope, Math.min(seconds, wanted.get(scope) ?? seconds));
    for (const scope of wanted.keys()) getOrCreate(this.channels, scope, () => ({ seconds: 0 }));
    for (const [name, channel] of this.channels) {
      const seconds = wanted.get(name) ?? 0;
      if (channel.owner || channel.seconds === seconds) continue;
      // A rate must not reach back over the time when nobody watched.
      if (channel.seconds === 0) channel.meter = new Meter(name as MonitorScope);
      clearInterval(channel.timer);
      channel.seconds = seconds;
      channel.timer = seconds > 0 ? setInterval(() => this.ask(name), seconds * 1000) : undefined;
    }
  }

  private ask(name: string): void {
    const channel = this.channels.get(name);
    const { collector } = this;
    if (this.state !== 'ready' || !collector || !channel || channel.request || channel.seconds === 0) return;
    const monitors = name === 'gpu' ? [...this.subscriptions].map(({ monitor }) => monitor) : [];
    const fields = [...new Set(monitors.filter(({ scopes }) => scopes.has('gpu')).flatMap(gpuFieldsOf))];
    channel.request = { at: Date.now(), fields, lines: [] };
    if (channel.owner) collector.send('custom', name, channel.owner.script);
    else if (name === 'gpu') collector.send('gpu', name, ['index', ...fields].join(','));
    else collector.send('sample', name);
  }

  private connect(): void {
    const route = this.routes[0];
    this.collector =
      route &&
      new Collector(route.onNode, {
        ready: () => {
          if (this.state === 'starting') this.state = 'ready';
          for (const name of this.channels.keys()) this.ask(name);
        },
        line: (name, text) => {
          const { owner, request } = this.channels.get(name) ?? {};
          if (owner) this.append(join(this.dir, `${this.node}.${owner.name}.log`), `${text}\n`);
          else request?.lines.push(text);
        },
        finished: (name, uptime) => this.record(name, uptime, route),
        exited: (lastError) => {
          if (this.state === 'closed') return;
          this.state = 'starting';
          for (const [name, channel] of this.channels) {
            channel.request = undefined;
            channel.meter &&= new Meter(name as MonitorScope);
          }
          if (route.isHeld()) this.warn(`its collector has ended${lastError && `: ${lastError}`}`);
          do this.routes.shift();
          while (this.routes[0]?.isHeld() === false);
          this.connect();
        },
      });
  }

  private record(name: string, uptime: number, route: NodeAccess): void {
    const channel = this.channels.get(name);
    if (!channel?.request) return;
    const { at, fields, lines } = channel.request;
    channel.request = undefined;
    if (!channel.meter) return;
    const readings = name === 'gpu' ? this.gpusOf(lines, fields, route) : channel.meter.read(lines, uptime);
    const place = { at, node: this.node, scope: name as MonitorScope };
    this.append(this.path, sampleRows(readings.map((reading) => ({ ...place, ...reading }))));
  }

  private gpusOf(lines: readonly string[], fields: readonly string[], { hasGpus }: NodeAccess): Measurement[] {
    if (lines.length === 0 && hasGpus) this.warn('nvidia-smi is missing or lists no GPU');
    const rows = lines.map((line) => gpuReadings(line, fields));
    const complaint = lines.find((line, at) => line && !rows[at]);
    // Sites install nvidia-smi on nodes without GPUs too.
    if (complaint && (hasGpus || /\bfield\b/i.test(complaint))) this.warn(`nvidia-smi says: ${complaint}`);
    return rows.flatMap((row) => row ?? []);
  }

  private append(path: string, text: string): void {
    const open = (): WriteStream =>
      createWriteStream(path, { flags: 'a' }).on('error', (error) => this.warn(messageOf(error)));
    const file = getOrCreate(this.files, path, open);
    if (file.writable) file.write(text);
  }
}
