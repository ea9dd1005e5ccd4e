import { hash } from 'node:crypto';
import { join } from 'node:path';
import { getOrCreate } from '../common/collections.ts';
import { type Deferred, deferred } from '../common/deferred.ts';
import { DEFAULT_GRACE_SECONDS } from '../common/processes.ts';
import { SHELL_LIBRARY, withoutComments } from '../operators/background.ts';
import { RELAY_SECONDS } from '../operators/types.ts';
import cgroup from './cgroup.sh';
import { type Channel, type Invocation, type Listener, processChannel } from './channel.ts';
import limits from './limits.sh';
import nearby from './nearby.sh';
import {
  type Completion,
  type Counted,
  frame,
  type Place,
  ReplyReader,
  type RunnerReply,
  requestText,
  type TaskRequest,
  word,
} from './protocol.ts';
import script from './runner.sh';

/** In every process that a runner starts, by which a later driver finds what is left of them. */
export const RUNNER_VARIABLE = 'SPFLOW_RUNNER';
/** A runner that hears nothing for this long kills its tasks and exits. */
export const SILENCE_SECONDS = 120;
/** A sample takes a runner about a tenth of this, which bounds its share of a CPU. */
const SAMPLE_MS = 10;
const KEPT_STDERR = 4000;
const RUNNER_SCRIPT = SHELL_LIBRARY + withoutComments(limits + cgroup + nearby + script);

export function runnersDir(stateDir: string): string {
  return join(stateDir, 'runners');
}

/** Where a runner writes down all that it says. */
export function recordPathOf(stateDir: string, runner: string): string {
  return join(runnersDir(stateDir), runner);
}

/** The runner of an attempt, from the attempt's id. */
export function runnerOf(id: string): string {
  return id.slice(0, id.lastIndexOf('.'));
}

/** How the tags of a run's tasks begin or, given a runner's name, those of that runner. See background.sh. */
export function tagPrefix(name: string): string {
  const at = name.lastIndexOf('-');
  const run = Number.parseInt(hash('sha256', name.slice(0, at)).slice(0, 12), 16) % 10 ** 9;
  const runner = name.slice(at + 1);
  return `1${String(run).padStart(9, '0')}${runner === '' ? '' : runner.padStart(5, '0').slice(-5)}`;
}

/** A batch job's runner is marked unlike the run's others, which the next driver ends wherever it sees them. */
export function queuedMark(name: string): string {
  return `queued-${name}`;
}

export function runnerEnvironment(name: string): Record<string, string> {
  return {
    SPFLOW_RUNNER_SCRIPT: RUNNER_SCRIPT,
    SPFLOW_RUNNER_TAGS: tagPrefix(name),
    SPFLOW_NODE: process.execPath,
    [RUNNER_VARIABLE]: name,
  };
}

/** A task that a runner has been given. */
export interface Running {
  /** When it began, in milliseconds since the epoch. */
  readonly began: Promise<number>;
  /** Gives nothing if the runner went away first. */
  readonly ended: Promise<Completion | undefined>;
  /** The bytes that it was granted, and the most that samples have seen it use. */
  readonly memory: number;
  peakMemory: number;
  /** What the cgroup of its whole step counted while it ran. */
  counted?: Counted;
  /** Its runner, or the kernel, has killed it for holding more than its limit. */
  isOverMemory: boolean;
  /** Sends a signal to those of its processes that handle it. */
  warn(signal: NodeJS.Signals): void;
  /** TERM, then KILL after a grace. */
  stop(): void;
}

interface Task {
  readonly running: Running;
  readonly began: Deferred<number>;
  end(completion?: Completion): void;
}

/** The driver's end of one runner.sh. */
export class Runner {
  readonly channel: Channel;
  place: Place | undefined;
  isOpen = true;
  /** Nothing of its last task can still write to its pipes. */
  leftNothing = false;
  /** It has said that all its tasks are dead. */
  saidBye = false;
  /** When it was sent TERM, by its host's clock. */
  terminatedAt: number | undefined;
  stderr = '';
  /** The longest that any of its tasks may take to end. */
  grace = 0;
  /** The tasks that were cut off together from outside. */
  readonly cutOff: Running[] = [];
  private readonly tagPrefix: string;
  private readonly hello = deferred<Place | undefined>();
  private readonly exit = deferred<void>();
  /** Gives nothing if it never came up. */
  readonly started = this.hello.promise;
  readonly exited = this.exit.promise;
  private readonly reader = new ReplyReader();
  private readonly tasks = new Map<string, Task>();
  /** What an adopted job has said of tasks that nobody follows yet, since they may have to wait for their turn. */
  private readonly unclaimed = new Map<string, RunnerReply[]>();
  private readonly erasures = new Map<string, () => void>();

  static start(
    name: string,
    stateDir: string,
    streamed: boolean,
    wrap: (argv: readonly string[]) => Invocation,
  ): Runner {
    const recordPath = recordPathOf(stateDir, name);
    const settings = [recordPath, String(SILENCE_SECONDS), streamed ? 'streamed' : 'logged'];
    // Bash reads ~/.bashrc when its stdin is a socket, taking that for ssh.
    const { argv, env } = wrap(['bash', '--norc', '-c', 'eval "$SPFLOW_RUNNER_SCRIPT"', 'spflow-runner', ...settings]);
    const invocation = { argv, env: { ...env, ...runnerEnvironment(name) } };
    return new Runner(name, recordPath, (listener) => processChannel(invocation, streamed, recordPath, listener));
  }

  /** `ids` is the number of tasks that it has had from earlier drivers. */
  constructor(
    readonly name: string,
    readonly recordPath: string,
    connect: (listener: Listener) => Channel,
    private ids = 0,
  ) {
    this.channel = connect({
      line: (text) => {
        const reply = this.reader.read(text);
        if (reply) this.hear(reply);
      },
      complaint: (text) => {
        this.stderr = (this.stderr + text).slice(-KEPT_STDERR);
      },
      exit: () => {
        this.isOpen = false;
        this.hello.resolve(undefined);
        this.exit.resolve();
        for (const task of this.tasks.values()) task.end();
      },
    });
    this.tagPrefix = tagPrefix(this.channel.isQueued ? queuedMark(name) : name);
  }

  /** Tells a slot's processes from all others. */
  tagOf(slot: number): string {
    return `${this.tagPrefix}${String(slot).padStart(4, '0')}`;
  }

  nextId(): string {
    return `${this.name}.${++this.ids}`;
  }

  /**
   * `isWatched`: sample often, since it shares a memory limit and may have to be told from the others. Above `limit`
   * bytes, the runner kills it.
   */
  run(slot: number, request: TaskRequest, memory: number, isWatched: boolean, limit = 0): Running {
    const running = this.follow(slot, request.id, memory, request.grace);
    if (!this.isOpen) return running;
    const { isQueued } = this.channel;
    // A batch job may have no driver when the time comes, so it gives the warning by itself.
    const warning = isQueued && request.warning;
    const plan = warning && `${warning.signal} ${Math.ceil(warning.before)} ${Math.ceil(warning.timeout ?? 0)}`;
    this.channel.send(frame('R', slot, requestText(request, isQueued)) + (plan ? frame('W', slot, plan) : ''));
    if (isQueued) return running;
    this.tasks.get(request.id)?.began.resolve(Date.now());
    // Often enough for a short task, seldom enough to cost a long one nothing.
    const sample = (delay: number): void => {
      this.channel.send(frame('M', slot, String(Math.ceil(limit / 1024))));
      timer = setTimeout(
        sample,
        delay,
        Math.min(delay * 2, isWatched ? Math.max(1000, this.tasks.size * SAMPLE_MS) : 60_000),
      );
    };
    let timer = setTimeout(sample, 400, 500);
    running.ended.then(() => clearTimeout(timer));
    return running;
  }

  /** Listens for the end of a task, which an earlier driver may have sent. */
  follow(slot: number, id: string, memory: number, grace = DEFAULT_GRACE_SECONDS): Running {
    this.grace = Math.max(this.grace, grace);
    const [began, ended] = [deferred<number>(), deferred<Completion | undefined>()];
    let stopping: NodeJS.Timeout | undefined;
    const stop = (): void => {
      if (stopping || !this.tasks.has(id)) return;
      // The runner times the grace, from when the task really gets TERM.
      const killAt = Date.now() + (grace + 2 * RELAY_SECONDS) * 1000;
      // Repeated, because a worker cannot heed it until it has started the task.
      const repeat = (delay: number): void => {
        this.channel.send(frame(Date.now() < killAt ? 'T' : 'K', slot));
        stopping = setTimeout(repeat, delay, Math.min(delay * 1.5, 1000));
      };
      stopping = setTimeout(repeat, 50, 50);
    };
    const warn = (signal: NodeJS.Signals): void => {
      if (!stopping && this.tasks.has(id)) this.channel.send(frame('W', slot, signal));
    };
    const use = { memory, peakMemory: 0, isOverMemory: false };
    const running: Running = { began: began.promise, ended: ended.promise, ...use, warn, stop };
    const end = (completion?: Completion): void => {
      if (!stopping && (!completion || (completion.stopped && !running.isOverMemory))) this.cutOff.push(running);
      clearTimeout(stopping);
      this.tasks.delete(id);
      this.leftNothing = completion?.leftNothing === true;
      ended.resolve(completion);
    };
    this.tasks.set(id, { running, began, end });
    for (const reply of this.unclaimed.get(id) ?? []) this.hear(reply);
    this.unclaimed.delete(id);
    if (!this.isOpen && this.tasks.has(id)) end();
    return running;
  }

  /** Should its driver go, the runner calls `argv` and gives its tasks `seconds` to end, before it signals them itself. */
  partWith(argv: readonly string[], seconds: number): void {
    this.channel.send(frame('P', 0, `${seconds} ${argv.map(word).join(' ')}`));
  }

  /** Makes an empty private folder on the runner's host, which it removes when it ends, however it is ended. */
  keep(dir: string): void {
    this.channel.send(frame('D', 0, word(dir)));
  }

  async erase(dir: string): Promise<void> {
    const erased = deferred<void>();
    this.erasures.set(dir, erased.resolve);
    this.channel.send(frame('E', 0, word(dir)));
    await Promise.race([erased.promise, this.exited]);
    this.erasures.delete(dir);
  }

  /** Any task that it still has is killed. */
  close(): Promise<void> {
    if (this.isOpen) this.channel.end(this.tasks.size === 0);
    this.isOpen = false;
    return this.exited;
  }

  private hear(reply: RunnerReply): void {
    if (reply.is === 'hello') {
      this.place = reply.place;
      this.hello.resolve(reply.place);
    } else if (reply.is === 'erased') this.erasures.get(reply.dir)?.();
    else if (reply.is === 'term') this.terminatedAt ??= reply.at;
    else if (reply.is === 'bye') this.saidBye = true;
    else this.hearOfTask(reply);
  }

  private hearOfTask(reply: RunnerReply & { id: string }): void {
    const task = this.tasks.get(reply.id);
    if (!task) {
      if (this.channel.isAdopted && runnerOf(reply.id) === this.name)
        getOrCreate(this.unclaimed, reply.id, () => []).push(reply);
    } else if (reply.is === 'end') task.end(reply.completion);
    else if (reply.is === 'begin') task.began.resolve(reply.at);
    else if (reply.is === 'over') task.running.isOverMemory = true;
    else if (reply.is === 'counted') task.running.counted = reply;
    else if (reply.is === 'peak') task.running.peakMemory = reply.bytes;
  }
}
