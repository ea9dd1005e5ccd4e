import { setMaxListeners } from 'node:events';
import { errorCode, messageOf } from '../common/errors.ts';
import type { NodeAddress, Probe } from '../recipe/types.ts';
import { LogCheck } from './log-check.ts';
import type { LogRange } from './log-lines.ts';
import { type Dial, httpCheck, tcpCheck } from './network-checks.ts';

export interface CheckResult {
  readonly passed: boolean;
  /** What was seen, for the trace and for the reason of a failure. */
  readonly detail: string;
}

/** What a probe looks at. */
export interface Check {
  readonly label: string;
  /** Rejecting counts as not passing. `exited` says that the task will print no more. */
  run(signal: AbortSignal, exited: boolean): Promise<CheckResult>;
}

export interface WatchOptions {
  readonly readiness: readonly Probe[];
  readonly failure: readonly Probe[];
  readonly hosts: readonly NodeAddress[];
  readonly dial?: Dial;
  /** The task's own log when `logger` is undefined. Asked anew at every check. */
  logsOf(logger: string | undefined): readonly LogRange[];
  /** Once, when every readiness probe has fired; never for a task without one. */
  onReady(): void;
  /** Once, when a failure probe fires or readiness comes too late. The watch has then stopped. */
  onFailure(reason: string): void;
  /** Whenever a probe sees something other than it saw before. */
  onTrace(line: string): void;
}

export interface ProbeWatch {
  /** Says that a log grew, so that a `log_watch` readiness probe need not wait out its interval. */
  poke(): void;
  /** Ends the watch with one look, free of delays and thresholds, for when the process has exited. */
  lastCheck(): Promise<{ ready: boolean; failure?: string }>;
  stop(): void;
}

/** Runs the probes of one attempt. Their clocks start now. */
export function watchProbes(options: WatchOptions): ProbeWatch {
  let failure: string | undefined;
  const fail = (reason: string): void => {
    failure = reason;
    stop();
    options.onFailure(reason);
  };
  const start = (role: Role, probe: Probe, onFire: (poller: Poller) => void): Poller =>
    new Poller(role, probe, checkOf(probe, options), { onFire, onGiveUp: fail, onTrace: options.onTrace });

  const readiness: Poller[] = options.readiness.map((probe) =>
    start('readiness', probe, () => {
      if (readiness.every((poller) => poller.fired)) options.onReady();
    }),
  );
  const alarms = options.failure.map((probe) => start('failure', probe, (poller) => fail(poller.finding)));

  function stop(): void {
    for (const poller of [...readiness, ...alarms]) poller.stop();
  }

  return {
    stop,
    poke() {
      for (const poller of readiness) poller.poke();
    },
    async lastCheck() {
      stop();
      // A port that answers after the exit says nothing about this task; its log does.
      const logAlarms = alarms.filter((poller) => poller.readsLog);
      await Promise.all([...readiness, ...logAlarms].map((poller) => poller.lastLook()));
      const ready = readiness.every((poller) => poller.fired);
      failure ??= logAlarms.find((poller) => poller.fired)?.finding;
      return failure === undefined ? { ready } : { ready, failure };
    },
  };
}

function checkOf({ check }: Probe, options: WatchOptions): Check {
  if (check.type === 'log_watch') return new LogCheck(check, () => options.logsOf(check.logger));
  return check.type === 'tcp_port' ? tcpCheck(check, options.hosts, options.dial) : httpCheck(check, options.dial);
}

type Role = 'readiness' | 'failure';

interface PollerEvents {
  onFire(poller: Poller): void;
  onGiveUp(reason: string): void;
  onTrace(line: string): void;
}

/** In seconds. It keeps a chatty log, or an interval of 0, from occupying the driver. */
const SHORTEST_PAUSE = 0.01;
/** Node's codes for a URL, header or port that no amount of waiting will mend. */
const MALFORMED = /^ERR_(INVALID_|SOCKET_BAD_PORT|HTTP_INVALID_HEADER|UNESCAPED)/;

/** Repeats one probe's check until it has passed often enough in a row. */
class Poller {
  fired = false;
  readonly readsLog: boolean;
  private phase: 'delayed' | 'checking' | 'waiting' | 'hurrying' | 'stopped' = 'delayed';
  private passes = 0;
  private pokedMeanwhile = false;
  private detail = 'no check finished';
  private timer: NodeJS.Timeout;
  private readonly deadline?: NodeJS.Timeout;
  private current?: { readonly controller: AbortController; readonly outcome: Promise<unknown> };

  constructor(
    private readonly role: Role,
    private readonly probe: Probe,
    private readonly check: Check,
    private readonly events: PollerEvents,
  ) {
    this.readsLog = probe.check.type === 'log_watch';
    this.timer = after(probe.delay, () => this.poll());
    if (role === 'readiness' && probe.timeout > 0) {
      this.deadline = after(probe.timeout, () => events.onGiveUp(`not ready after ${probe.timeout}s: ${this.finding}`));
    }
  }

  get finding(): string {
    return `${this.role} probe ${this.check.label}: ${this.detail}`;
  }

  poke(): void {
    // Passes after the first are meant to be an interval apart.
    if (!this.readsLog || this.passes > 0) return;
    if (this.phase === 'checking') this.pokedMeanwhile = true;
    if (this.phase !== 'waiting') return;
    this.phase = 'hurrying';
    clearTimeout(this.timer);
    this.timer = after(SHORTEST_PAUSE, () => this.poll());
  }

  stop(): void {
    this.phase = 'stopped';
    clearTimeout(this.timer);
    clearTimeout(this.deadline);
    this.current?.controller.abort();
  }

  async lastLook(): Promise<void> {
    // Two reads of one log must not overlap.
    await this.current?.outcome;
    if (this.fired) return;
    const outcome = await this.look(true);
    this.note(outcome);
    this.fired = outcome.passed;
  }

  private async poll(): Promise<void> {
    this.phase = 'checking';
    this.pokedMeanwhile = false;
    const outcome = await this.look(false);
    if (this.phase !== 'checking') return;
    this.note(outcome);
    this.passes = outcome.passed ? this.passes + 1 : 0;
    const { successThreshold, failureThreshold, interval } = this.probe;
    if (outcome.malformed) {
      this.events.onGiveUp(this.finding);
    } else if (outcome.passed && this.passes >= (this.role === 'readiness' ? successThreshold : failureThreshold)) {
      this.fired = true;
      this.stop();
      this.events.onFire(this);
    } else if (this.phase === 'checking') {
      this.phase = 'waiting';
      this.timer = after(Math.max(interval, SHORTEST_PAUSE), () => this.poll());
      if (this.pokedMeanwhile) this.poke();
    }
  }

  private look(exited: boolean): Promise<CheckResult & { malformed?: boolean }> {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    // A log read that is cut short resumes at the next check, but the last look has no next.
    const limit = exited && this.readsLog ? 0 : this.probe.eachCheckTimeout;
    const timer = limit > 0 ? after(limit, () => controller.abort()) : undefined;
    const outcome = this.check
      .run(controller.signal, exited)
      .catch((error: unknown) => ({
        passed: false,
        detail: controller.signal.aborted ? `no answer within ${limit}s` : messageOf(error) || `${errorCode(error)}`,
        malformed: MALFORMED.test(errorCode(error) ?? ''),
      }))
      .finally(() => clearTimeout(timer));
    this.current = { controller, outcome };
    return outcome;
  }

  private note({ detail }: CheckResult): void {
    if (detail === this.detail) return;
    this.detail = detail;
    this.events.onTrace(this.finding);
  }
}

function after(seconds: number, action: () => void): NodeJS.Timeout {
  // A longer delay would overflow and fire at once.
  return setTimeout(action, Math.min(seconds * 1000, 2 ** 31 - 1));
}
