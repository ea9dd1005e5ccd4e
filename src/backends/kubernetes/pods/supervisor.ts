import { writeFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { messageOf, UserError } from '../../../common/errors.ts';
import { formatDuration } from '../../../common/quantities.ts';
import { TASK_CONTAINER } from '../../../recipe/kubernetes/operator.ts';
import { Label, type Pod, stateOf } from '../client/objects.ts';
import { PendingPods } from '../client/pending-pods.ts';
import type { PodWatch } from '../client/pod-watch.ts';
import { AttemptObjects, type Made } from './attempt.ts';
import { followLog } from './logs.ts';
import { collectOutputs, OUTPUTS_CONTAINER } from './outputs.ts';
import type { PodTask } from './task.ts';

const STOPPED: Ending = { status: 143 };
/** So long before the end of its grace, the files of a script that still runs are copied as they are. */
const COPY_SECONDS = 1.5;
const LEAVING_SECONDS = 60;

/** Runs the attempt that the environment describes as pods, and gives its exit status. */
export async function superviseTask(write: (bytes: Buffer) => void): Promise<number> {
  const task = takeTask();
  const { status, failure } = await new Supervisor(task, write).run();
  if (failure) {
    write(Buffer.from(`spflow: ${failure.message}\n`));
    writeFileSync(task.failureFile, JSON.stringify(failure));
  }
  return status;
}

function takeTask(): PodTask {
  let text = '';
  for (let piece = 0; process.env[`SPFLOW_SCRIPT_${piece}`] !== undefined; piece++) {
    text += process.env[`SPFLOW_SCRIPT_${piece}`];
    delete process.env[`SPFLOW_SCRIPT_${piece}`];
  }
  if (text === '') throw new UserError('This command is for "spflow run" to start.');
  return JSON.parse(text);
}

class Supervisor {
  private readonly stopping = new AbortController();
  private readonly leaving = new AbortController();
  private readonly attempt: AttemptObjects;
  private watch!: PodWatch;
  /** Why a log lacks its end. */
  private cutLog: string | undefined;
  /** Every pod of the attempt, as it was last seen, and how it ended. */
  private readonly seen = new Map<string, { pod: Pod; ending?: Ending; log?: Promise<void> }>();

  constructor(
    private readonly task: PodTask,
    private readonly write: (bytes: Buffer) => void,
  ) {
    this.attempt = new AttemptObjects(task, this.stopping.signal, this.say);
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) {
      process.on(signal, () => {
        this.stopping.abort();
        this.watch?.wake();
      });
    }
  }

  async run(): Promise<Ending> {
    const { attempt } = this;
    try {
      this.watch = await attempt.watch();
      const made = await attempt.make(this.watch);
      return await this.conclude(made, await this.untilDecided(made));
    } catch (error) {
      if (this.watch) await attempt.remove();
      if (this.stopping.signal.aborted) return STOPPED;
      if (error instanceof UserError) return unlaunched(error.message);
      throw error;
    } finally {
      this.leaving.abort();
      this.watch?.close();
    }
  }

  private readonly say = (message: string): void => this.write(Buffer.from(`spflow: ${message}\n`));

  /** The first failure decides. Otherwise every pod must succeed, or under MPI the leader, whose workers only serve it. */
  private async untilDecided({ count }: Made): Promise<Ending> {
    const { watch, task, seen } = this;
    const { mpi } = task.settings;
    const pending = new PendingPods(this.attempt.kubectl, task.backend.timeout, this.say);
    let [lastStartAt, silence] = [Date.now(), watch.silence];
    for (; !this.stopping.signal.aborted; await watch.tick()) {
      if (watch.silence && !silence)
        this.say(`the cluster does not answer, and the task may be running on: ${watch.silence}`);
      silence = watch.silence;
      for (const pod of watch.pods.filter((each) => this.attempt.owns(each))) {
        const member = Object.assign(seen.get(pod.metadata.name) ?? {}, { pod });
        seen.set(pod.metadata.name, member);
      }
      for (const [name, member] of seen) {
        const { running, terminated } = stateOf(member.pod, TASK_CONTAINER);
        if (running || terminated) member.log ??= this.follow(member.pod, count > 1);
        else lastStartAt = Date.now();
        member.ending ??=
          endingOf(member.pod) ?? (watch.get(name) ? undefined : lost(`its pod ${name} was deleted from outside`));
        const why = !member.log && !member.ending && !silence && (await pending.whyStuck(member.pod));
        if (why) return unlaunched(why);
      }
      const members = [...seen.values()];
      const leader = members.find(({ pod }) => pod.metadata.labels[Label.role] === 'leader');
      if (mpi && leader?.ending?.status === 0) return leader.ending;
      const failed = members.find(({ ending }) => ending?.status)?.ending;
      if (failed) return failed;
      if (members.length === count && members.every(({ ending }) => ending)) return { status: 0 };
      // A launcher is only made once its workers have done their setup.
      const patience = mpi ? mpi.discoveryTimeout + (members.length > 0 ? mpi.setupTimeout : 0) : task.backend.timeout;
      if (members.length < count && !silence && Date.now() - lastStartAt > patience * 1000) {
        const hint = mpi ? '; is the MPI Operator running, and do the workers reach their mpirun?' : '';
        return unlaunched(
          `only ${members.length} of its ${count} pods have appeared after ${formatDuration(patience)}${hint}`,
        );
      }
    }
    return STOPPED;
  }

  private async follow(pod: Pod, isLabelled: boolean): Promise<void> {
    const index = this.task.hosts.findIndex(({ name }) => name === pod.spec.nodeName);
    const prefix = isLabelled ? `${index}: ` : '';
    const { attempt, watch, leaving, write } = this;
    const why = await followLog(attempt.kubectl, watch, pod.metadata.name, prefix, leaving.signal, write);
    if (why) this.say(`the end of this log could not be read: ${why}`);
    this.cutLog ??= why;
  }

  private async conclude(made: Made, ending: Ending): Promise<Ending> {
    const { watch, attempt } = this;
    const started = [...this.seen.values()].filter(({ log }) => log);
    const hasEnded = ({ pod }: { pod: Pod }): boolean => {
      const now = watch.get(pod.metadata.name);
      return !now || stateOf(now, TASK_CONTAINER).terminated !== undefined;
    };
    let trouble: string | undefined;
    if (ending === STOPPED) {
      await attempt.remove();
      // The status of a pod that is being deleted may not move until its grace is over, but its log ends with the script.
      await Promise.race([
        Promise.all(started.map(({ log }) => log)),
        watch.until(() => started.every(hasEnded), Math.max(0, this.task.grace - COPY_SECONDS)),
      ]);
      await this.collect(made);
    } else {
      await Promise.all(started.filter(hasEnded).map(({ log }) => log));
      const isUnread = this.cutLog !== undefined && this.task.needsWholeLog;
      trouble = await this.collect(made);
      if (isUnread) trouble = `its results may be in the end of its log, which could not be read: ${this.cutLog}`;
      await attempt.remove();
    }
    // Whatever follows may want the same files, ports or GPUs.
    await watch.until(() => started.every(hasEnded), LEAVING_SECONDS);
    await Promise.race([Promise.all(started.map(({ log }) => log)), pause(1000, undefined, { ref: false })]);
    return trouble && ending.status === 0 ? unlaunched(trouble) : ending;
  }

  /** The leader comes last, so that its files stand. Gives the reason if some could not be had. */
  private async collect({ manifests }: Made): Promise<string | undefined> {
    const { collectBytes: mostBytes, storage } = manifests;
    const role = ({ metadata }: Pod): string => metadata.labels[Label.role] ?? '';
    const started = [...this.seen.values()].filter(
      ({ log, ending }) => log && (!ending?.failure || ending.failure.cause === 'memory'),
    );
    let trouble: string | undefined;
    for (const { pod } of mostBytes > 0 ? started.sort((a, b) => role(b.pod).localeCompare(role(a.pod))) : []) {
      const { name } = pod.metadata;
      const isRunning = stateOf(this.watch.get(name), TASK_CONTAINER).running !== undefined;
      const collection = { pod: name, mostBytes, ownFolderOnly: storage.outputs?.isClaim === true, isRunning };
      const isStarting = (): boolean => stateOf(this.watch.get(name), OUTPUTS_CONTAINER).waiting !== undefined;
      const copy = (): Promise<string[]> => collectOutputs(this.attempt.kubectl, this.task, collection);
      await this.watch.until(() => !isStarting(), LEAVING_SECONDS);
      try {
        for (const note of await copy().catch(copy)) this.say(note);
      } catch (error) {
        trouble = `its files could not be copied back: ${messageOf(error)}`;
        this.say(trouble);
      }
    }
    return trouble;
  }
}

/** The exit status of an attempt whose script has none of its own. */
const NO_STATUS = 125;

interface Ending {
  readonly status: number;
  /** When there is more to say than the status. */
  readonly failure?: { readonly cause: 'launch' | 'memory' | 'lost'; readonly message: string };
}

function unlaunched(message: string): Ending {
  return { status: NO_STATUS, failure: { cause: 'launch', message } };
}

function lost(message: string): Ending {
  return { status: NO_STATUS, failure: { cause: 'lost', message } };
}

/** How a pod's task has ended, going by what the kubelet recorded. Nothing while it has not. */
function endingOf(pod: Pod): Ending | undefined {
  const { metadata, spec, status } = pod;
  const { exitCode, reason, message = '' } = stateOf(pod, TASK_CONTAINER).terminated ?? {};
  if (exitCode === 0) return { status: 0 };
  const where = `its pod on ${spec.nodeName}`;
  if (reason === 'OOMKilled' && exitCode !== undefined) {
    const limit = status.containerStatuses?.find(({ name }) => name === TASK_CONTAINER)?.resources?.limits?.memory;
    return {
      status: exitCode,
      failure: { cause: 'memory', message: `${where} ran out of memory${limit ? ` at ${limit}` : ''}` },
    };
  }
  if (reason === 'StartError' || reason === 'ContainerCannotRun') {
    return unlaunched(
      /"bash".*not found/.test(message) ? 'its image has no bash' : `its container cannot start: ${message}`,
    );
  }
  const disruption = status.conditions?.find(
    ({ type, status: holds }) => type === 'DisruptionTarget' && holds === 'True',
  );
  // The condition alone only announces an eviction, which may yet be called off.
  const isGoing = metadata.deletionTimestamp !== undefined || exitCode !== undefined || status.phase === 'Failed';
  if (disruption && isGoing) return lost(`${where} was evicted: ${disruption.message}`);
  // Without that condition, it was for going over a limit of its own.
  if (status.reason === 'Evicted') return unlaunched(`${where} was evicted: ${status.message}`);
  if (metadata.deletionTimestamp) return lost(`${where} was deleted from outside`);
  if (exitCode !== undefined)
    return reason === 'ContainerStatusUnknown' ? lost(`${where} was lost: ${message}`) : { status: exitCode };
  return undefined;
}
