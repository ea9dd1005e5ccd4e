import { closeSync, openSync, writeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import type { Executor, Slot } from '../../backends/executor.ts';
import { batchSystem } from '../../backends/index.ts';
import { cleanLine } from '../../common/wording.ts';
import type { StartRecord, Verdict } from '../../journal/records.ts';
import { stepStopCommand, stripCompletion } from '../../operators/index.ts';
import { RELAY_SECONDS } from '../../operators/types.ts';
import { LineSplitter, sflowPrefix } from '../../probes/log-lines.ts';
import type { Completion, TaskRequest } from '../../runner/protocol.ts';
import type { Running } from '../../runner/runner.ts';
import type { Attempt } from '../../schedule/types.ts';
import type { Prepared, Way } from '../launch/launch.ts';

/** A task that a runner has. */
export interface SentTask {
  readonly running: Running;
  /** Once what it printed is in its log, if that passes through the driver. */
  readonly drained?: Promise<unknown>;
  /** What its ranks and srun said, if it is a step of its own. */
  readonly stepOutput?: StreamedOutput;
  /** Waits for the ranks of such a step, which may go on when srun has ended. */
  outlived?(executor: Executor): Promise<void>;
  stop(): void;
  /** Only for such a step. Other tasks are warned through `running`. */
  warn?(signal: NodeJS.Signals): void;
}

interface LaunchSite {
  readonly attempt: Attempt;
  readonly allocation: Executor['allocation'];
  readonly slot: Slot;
  readonly stream: Pick<StreamOptions, 'prefixedAs' | 'onLines' | 'onError'>;
}

/** One of the ways to start a task in a runner's slot. */
export interface Launcher<Sent extends SentTask = SentTask> {
  readonly slot: Slot;
  /** Whether the runner can be sent a task. */
  isUp(): Promise<boolean> | true;
  /** Where the task runs, for its start record. */
  placeOf(prepared: Prepared): Pick<StartRecord, 'host' | 'job' | 'streamed' | 'queued' | 'slot'>;
  send(request: TaskRequest, start: StartRecord, prepared: Prepared): Sent;
  /** How long and where it ran, for its end record. */
  measures(start: StartRecord, completion: Completion | undefined): Verdict;
}

export function launcherFor(way: Way, site: LaunchSite): Launcher {
  if (site.slot.runner.channel.isQueued) return inOwnJob(site);
  return way === 'logged' ? logged(site) : way === 'streamed' ? streamed(site) : inOwnStep(site);
}

/** The runner forks the task on its node, and the task writes its own log. */
function logged({ attempt, allocation, slot }: LaunchSite): Launcher {
  const { runner } = slot;
  return {
    slot,
    isUp: () => runner.started.then((place) => place !== undefined && runner.isOpen),
    placeOf: ({ host }) => ({ host: host.name, job: allocation.jobId }),
    send(request, { job }) {
      const { env, memory } = slot.share ?? {};
      const sent = env
        ? { ...request, command: { ...request.command, env: { ...env, ...request.command.env } } }
        : request;
      const running = runner.run(slot.number, sent, attempt.grant.memory, slot.isShared && job !== undefined, memory);
      return { running, stop: running.stop };
    },
    measures: (start, completion) => ({
      seconds: completion?.seconds ?? (Date.now() - start.at) / 1000,
      step: start.streamed ? undefined : runner.place?.step,
    }),
  };
}

/** The runner is a batch job for this task, or for its group. */
function inOwnJob(site: LaunchSite): Launcher {
  const { attempt, slot } = site;
  const { runner } = slot;
  const base = logged(site);
  return {
    ...base,
    // A job for one task is only submitted with that task.
    isUp: attempt.groupGrant ? base.isUp : () => true,
    placeOf: () => ({ host: runner.place?.host ?? '', job: runner.place?.job, queued: true, slot: slot.number }),
    measures: (_, completion) => ({ seconds: completion?.seconds, host: runner.place?.host, job: runner.place?.job }),
  };
}

/** The task has a runner of its own on this machine, and the driver writes its log. */
function streamed(site: LaunchSite): Launcher<SentTask & { readonly output: StreamedOutput }> {
  const base = logged(site);
  return {
    ...base,
    placeOf: ({ host }) => ({ host: host.name, streamed: true }),
    send(request, start, prepared) {
      const options = { endMark: start.id, log: start.log, completionToken: prepared.step?.completionToken };
      const output = new StreamedOutput(site.slot.runner.channel.output!, { ...site.stream, ...options });
      return { ...base.send({ ...request, log: undefined }, start, prepared), output, drained: output.drained };
    },
  };
}

/** As `streamed`, and the runner's command starts a step in the allocation. */
function inOwnStep(site: LaunchSite): Launcher {
  const { allocation, slot } = site;
  const base = streamed(site);
  return {
    ...base,
    placeOf: ({ host }) => ({ host: host.name, job: allocation.jobId, streamed: true }),
    send(request, start, prepared) {
      const forSrun = { ...request, apart: true, linger: false, sharedFiles: undefined, grace: RELAY_SECONDS };
      const { running, output, drained } = base.send(forSrun, start, prepared);
      const patience = prepared.grace + RELAY_SECONDS;
      output.onStep = (step) => slot.runner.partWith(stepStopCommand(allocation.jobId ?? '', step), patience);
      const stop = (): void => {
        if (output.stepStatus === 0) return;
        if (output.step === undefined) {
          running.stop();
        } else {
          output.isStopping = true;
          // The ranks time the grace themselves.
          const asked = allocation.askToStop?.(output.step);
          asked?.then(() => setTimeout(running.stop, patience * 1000).unref());
        }
      };
      const warn = (signal: NodeJS.Signals): void => {
        if (output.step === undefined || output.stepStatus !== undefined) return;
        output.wasWarned = true;
        allocation.askToStop?.(output.step, signal);
      };
      const outlived = async (executor: Executor): Promise<void> => {
        const { step, hasHeardAllRanks } = output;
        if (step === undefined || hasHeardAllRanks) return;
        await executor.outliveStep?.(
          step,
          prepared.hosts.map(({ name }) => name),
        );
      };
      return { running, drained, stepOutput: output, warn, stop, outlived };
    },
  };
}

interface StreamOptions {
  /** The line with which the runner marks the end of the script's output. */
  readonly endMark: string;
  readonly log: string;
  /** The task name for sflow's prefix, if lines are to have it. */
  readonly prefixedAs: string | undefined;
  readonly completionToken: string | undefined;
  onLines(lines: readonly string[]): void;
  onError(error: unknown): void;
}

/** Writes a task's output to its log line by line, and picks out the completion records of a step's ranks. */
export class StreamedOutput {
  /** Once the script's own output is in the log. What it left running may still add to it. */
  readonly drained: Promise<unknown>;
  /** The last that srun itself said. */
  complaints = '';
  /** Slurm's id of the step, once it has begun. */
  step: string | undefined;
  onStep: ((step: string) => void) | undefined;
  /** We have told the step to stop, so what srun says of that is no news. */
  isStopping = false;
  /** We have warned it of the end of its time. */
  wasWarned = false;
  private readonly statuses = new Map<number, number>();
  private ranks: number | undefined;

  constructor(
    streams: readonly [Readable, Readable],
    private readonly options: StreamOptions,
  ) {
    const fd = openSync(options.log, 'a');
    let open = streams.length;
    const follow = (stream: Readable, isSrun: boolean): Promise<void> =>
      new Promise((resolve) => {
        let lines: string[] = [];
        const splitter = new LineSplitter((raw) => {
          const line = cleanLine(isSrun ? this.withoutCompletion(raw) : raw);
          if (line === options.endMark) resolve();
          else if (line !== '') lines.push(line);
        });
        const write = (): void => {
          if (isSrun) this.complaints = [this.complaints, ...lines].join('\n').slice(-4000);
          if (lines.length > 0) this.write(fd, lines);
          lines = [];
        };
        stream.on('error', () => {});
        stream.on('data', (chunk: Buffer) => {
          splitter.push(chunk);
          write();
        });
        stream.on('close', () => {
          splitter.end();
          write();
          if (--open === 0) closeSync(fd);
          resolve();
        });
      });
    this.drained = Promise.all(streams.map((stream, index) => follow(stream, index === 1)));
  }

  /** The worst status of a step's ranks, or nothing unless that is known: srun exits 0 when its node dies. */
  get stepStatus(): number | undefined {
    const failed = [...this.statuses.values()].find((status) => status !== 0);
    return failed ?? (this.hasHeardAllRanks ? 0 : undefined);
  }

  get hasHeardAllRanks(): boolean {
    return this.statuses.size === this.ranks;
  }

  private withoutCompletion(line: string): string {
    const { completionToken } = this.options;
    if (completionToken === undefined) return line;
    const { text, completion, step } = stripCompletion(line, completionToken);
    if (step !== undefined && this.step === undefined) this.onStep?.(step);
    this.step ??= step;
    if (completion) {
      this.statuses.set(completion.rank, completion.status);
      this.ranks = completion.ranks;
    }
    return this.isStopping && batchSystem().isOwnLine(text) ? '' : text;
  }

  private write(fd: number, lines: readonly string[]): void {
    const { prefixedAs, onLines, onError } = this.options;
    const prefix = prefixedAs === undefined ? '' : sflowPrefix(prefixedAs, new Date());
    try {
      writeSync(fd, `${prefix}${lines.join(`\n${prefix}`)}\n`);
    } catch (error) {
      onError(error);
    }
    onLines(lines);
  }
}
