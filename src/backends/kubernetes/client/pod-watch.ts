import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';
import { messageOf } from '../../../common/errors.ts';
import type { Labels } from '../../../recipe/kubernetes/values.ts';
import type { Kubectl } from './kubectl.ts';
import type { Pod } from './objects.ts';

/** A connection can die without a word, so no watch is trusted for longer. */
const WATCH_SECONDS = 60;

/** The pods that carry some labels, kept up to date. While the cluster does not answer, they stay as last seen. */
export class PodWatch {
  /** Why the cluster cannot be heard, while it cannot. */
  silence: string | undefined;
  private byName = new Map<string, Pod>();
  private readonly events = new EventEmitter().setMaxListeners(0);
  private readonly closing = new AbortController();

  private constructor(
    private readonly kubectl: Kubectl,
    private readonly path: string,
  ) {}

  static async open(kubectl: Kubectl, labels: Labels): Promise<PodWatch> {
    const watch = new PodWatch(kubectl, kubectl.pathOf('pods', labels));
    void watch.follow(await watch.list());
    return watch;
  }

  get pods(): Pod[] {
    return [...this.byName.values()];
  }

  get(name: string): Pod | undefined {
    return this.byName.get(name);
  }

  /** Until a pod changes, `wake` is called, or a second has passed. */
  async tick(): Promise<void> {
    const timer = setTimeout(() => this.wake(), 1000);
    await once(this.events, 'change');
    clearTimeout(timer);
  }

  wake(): void {
    this.events.emit('change');
  }

  /** False if it has not come about in time. */
  async until(condition: () => boolean, seconds: number): Promise<boolean> {
    for (const deadline = Date.now() + seconds * 1000; !condition(); await this.tick()) {
      if (Date.now() > deadline) return false;
    }
    return true;
  }

  close(): void {
    this.closing.abort();
  }

  private async list(): Promise<string> {
    const { items, metadata } = await this.kubectl.get<{ items: Pod[]; metadata: { resourceVersion: string } }>(
      this.path,
    );
    this.byName = new Map(items.map((pod) => [pod.metadata.name, pod]));
    this.silence = undefined;
    this.wake();
    return metadata.resourceVersion;
  }

  private async follow(firstVersion: string): Promise<void> {
    const { signal } = this.closing;
    for (let version: string | undefined = firstVersion; !signal.aborted; version = undefined) {
      const rest = pause(1000, undefined, { signal }).catch(() => {});
      try {
        await this.stream(version ?? (await this.list()));
      } catch (error) {
        this.silence = messageOf(error);
      }
      await rest;
    }
  }

  private async stream(version: string): Promise<void> {
    const path = `${this.path}&watch=1&resourceVersion=${version}&timeoutSeconds=${WATCH_SECONDS}`;
    const { child } = this.kubectl.start(['get', '--raw', path], this.closing.signal);
    const limit = setTimeout(() => child.kill(), (WATCH_SECONDS + 10) * 1000).unref();
    try {
      for await (const line of createInterface(child.stdout)) {
        const { type, object } = JSON.parse(line) as { type: string; object: Pod };
        if (type === 'ERROR') return;
        if (type === 'DELETED') this.byName.delete(object.metadata.name);
        else this.byName.set(object.metadata.name, object);
        this.wake();
      }
    } finally {
      clearTimeout(limit);
      child.kill();
    }
  }
}
