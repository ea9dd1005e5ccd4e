import type { Executor, Slot } from '../../backends/executor.ts';
import type { StartRecord, Verdict } from '../../journal/records.ts';
import { RANK_STOP_SIGNAL, stepSignalCommand } from '../../operators/step-signal.ts';
import { RELAY_SECONDS } from '../../operators/types.ts';
import type { Completion, TaskRequest } from '../../runner/protocol.ts';
import type { Running } from '../../runner/runner.ts';
import type { Attempt } from '../../schedule/types.ts';
import type { Prepared, Way } from '../launch/launch.ts';
import { StreamedOutput, type StreamOptions } from './streamed-output.ts';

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
      const forSrun = { ...request, apart: true, linger: undefined, sharedFiles: undefined, grace: RELAY_SECONDS };
      const { running, output, drained } = base.send(forSrun, start, prepared);
      const patience = prepared.grace + RELAY_SECONDS;
      output.onStep = (step) =>
        slot.runner.partWith(stepSignalCommand(allocation.jobId ?? '', step, RANK_STOP_SIGNAL), patience);
      const stop = (): void => {
        if (output.stepStatus === 0) return;
        if (output.step === undefined) {
          running.stop();
        } else {
          output.isStopping = true;
          // The ranks time the grace themselves.
          const asked = allocation.signalStep?.(output.step, RANK_STOP_SIGNAL);
          asked?.then(() => setTimeout(running.stop, patience * 1000).unref());
        }
      };
      const warn = (signal: NodeJS.Signals): void => {
        if (output.step === undefined || output.stepStatus !== undefined) return;
        output.wasWarned = true;
        allocation.signalStep?.(output.step, signal);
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
