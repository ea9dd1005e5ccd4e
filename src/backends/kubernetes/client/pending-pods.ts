import { getOrCreate } from '../../../common/collections.ts';
import { formatDuration } from '../../../common/quantities.ts';
import type { Kubectl } from './kubectl.ts';
import type { Pod } from './objects.ts';

/** The kubelet tries a pull again after 10 and 30 seconds. */
const RETRY_SECONDS = 60;
/** Pods wait a moment in the normal course of things, as when GPUs change hands. */
const QUIET_SECONDS = 3;
const PULL_FAILURES = /^(ErrImage|ImagePullBackOff|InvalidImageName)/;
const HOPELESS_PULL = /InvalidImageName|ErrImageNeverPull|not found|unauthorized|denied|forbidden/i;

interface Obstacle {
  readonly kind: 'room' | 'image' | 'container' | 'volume' | 'failed';
  readonly message: string;
  /** How long it may last, in seconds. */
  readonly patience: number;
}

interface PodEvent {
  readonly type: string;
  readonly reason: string;
  readonly message: string;
  readonly lastTimestamp?: string;
}

interface LastEvent {
  at: number;
  latest?: PodEvent;
}

/** Watches over pods that have yet to start: says what holds them up, and when it is time to give up. */
export class PendingPods {
  private readonly first = new Map<string, { since: number; message: string }>();
  private readonly said = new Set<string>();
  private readonly events = new Map<string, LastEvent>();

  constructor(
    private readonly kubectl: Kubectl,
    private readonly timeout: number,
    private readonly say: (message: string) => void,
  ) {}

  /** Why the pod will not start, once that is clear. */
  async whyStuck(pod: Pod): Promise<string | undefined> {
    const obstacle = this.obstacleIn(pod) ?? (await this.obstacleInEvents(pod));
    if (!obstacle) return undefined;
    const { kind, patience } = obstacle;
    const first = getOrCreate(this.first, `${pod.metadata.name} ${kind}`, () => ({ ...obstacle, since: Date.now() }));
    // After a failed pull the kubelet only says that it is backing off.
    const { message } = kind === 'image' ? first : obstacle;
    const waited = (Date.now() - first.since) / 1000;
    if (waited >= patience) return kind === 'room' ? `${message} (waited ${formatDuration(patience)})` : message;
    if (waited >= QUIET_SECONDS && !this.said.has(message)) {
      this.said.add(message);
      this.say(`waiting, because ${message}`);
    }
    return undefined;
  }

  private obstacleIn({ spec, status }: Pod): Obstacle | undefined {
    const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
    if (!spec.nodeName) {
      const why =
        status.conditions?.find(({ type }) => type === 'PodScheduled')?.message ?? 'no scheduler has taken it up';
      const message = `the pod cannot be scheduled: ${why.replace(/\.? (no new claims to deallocate, )?preemption: .*/s, '')}`;
      return { kind: 'room', message, patience: this.timeout };
    }
    if (status.phase === 'Failed' || status.phase === 'Succeeded') {
      const { name, state } = containers.find((container) => container.state.terminated?.exitCode) ?? {};
      const end = state?.terminated;
      const why = status.message ?? (end && `container ${name}: ${end.message ?? `exit code ${end.exitCode}`}`);
      return {
        kind: 'failed',
        message: `the pod ended on ${spec.nodeName} before it began: ${why ?? status.phase}`,
        patience: 0,
      };
    }
    const patience = Math.min(RETRY_SECONDS, this.timeout);
    for (const { image, state } of containers) {
      const { reason = '', message = reason } = state.waiting ?? {};
      if (PULL_FAILURES.test(reason)) {
        return {
          kind: 'image',
          message: `the image ${image} cannot be pulled on ${spec.nodeName}: ${message.replace(/^.*failed to resolve reference "[^"]*": /, '')}`,
          patience: HOPELESS_PULL.test(`${reason} ${message}`) ? 0 : patience,
        };
      }
      if (reason.endsWith('Error'))
        return { kind: 'container', message: `its container cannot be made: ${message}`, patience };
    }
    return undefined;
  }

  /** A volume or a network that cannot be set up shows nowhere else. */
  private async obstacleInEvents({ metadata: { name }, spec }: Pod): Promise<Obstacle | undefined> {
    const known = getOrCreate(this.events, name, (): LastEvent => ({ at: Date.now() }));
    if (Date.now() - known.at > QUIET_SECONDS * 1000) {
      const path = `${this.kubectl.pathOf('events')}&fieldSelector=involvedObject.name%3D${name}`;
      const { items } = await this.kubectl.get<{ items: PodEvent[] }>(path).catch(() => ({ items: [] }));
      known.at = Date.now();
      known.latest = items.toSorted((a, b) => (a.lastTimestamp ?? '').localeCompare(b.lastTimestamp ?? '')).at(-1);
    }
    const { latest } = known;
    if (latest?.type !== 'Warning' || !/^Failed(Mount|Attach|Create|Prepare)/.test(latest.reason)) return undefined;
    return {
      kind: 'volume',
      message: `the pod cannot be set up on ${spec.nodeName}: ${latest.message}`,
      patience: latest.message.includes('hostPath type check failed') ? 0 : this.timeout,
    };
  }
}
