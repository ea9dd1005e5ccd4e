import { messageOf } from '../../common/errors.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { LogRange } from '../../probes/log-lines.ts';
import { type ProbeWatch, watchProbes } from '../../probes/watch.ts';
import type { Observer } from '../hooks.ts';
import type { Prepared } from '../launch/launch.ts';
import type { LiveAttempt, Underway } from '../underway.ts';
import { logRangeOf } from './judge.ts';

/** The readiness and failure probes of a running attempt. */
export class AttemptProbes {
  readonly watch: ProbeWatch;
  /** A service's success, which is recorded when it becomes ready. */
  readiness: Promise<void> | undefined;

  /** `recordReady` gives nothing for an attempt that is being stopped. */
  constructor(
    { workflow, underway, tell }: { readonly workflow: Workflow; readonly underway: Underway; readonly tell: Observer },
    live: LiveAttempt,
    { readiness, failure, hosts }: Prepared,
    recordReady: () => Promise<void> | undefined,
  ) {
    const { instance } = live.attempt;
    const { allocation } = live.executor;
    const { name } = instance;
    const logsOf = (logger: string | undefined): LogRange[] =>
      loggersOf(workflow, instance, logger).flatMap((other) => {
        const running = underway.attemptOf(other);
        const start = running ? running.start : startOfSuccess(workflow, other);
        return start ? logRangeOf(workflow, start) : [];
      });
    this.watch = watchProbes({
      readiness,
      failure,
      hosts,
      dial: allocation.dial?.bind(allocation, name),
      logsOf,
      onTrace: (message) => tell({ type: 'trace', name, message }),
      onFailure: (reason) => live.stop('probe', reason),
      onReady: () => {
        this.readiness ??= recordReady()?.catch((error: unknown) => {
          this.readiness = undefined;
          live.stop('probe', messageOf(error));
        });
      },
    });
  }
}

/** Whose logs a probe watches: the task's own, unless `logger` names a task or one of its replicas. */
function loggersOf({ graph, resolver }: Workflow, own: Instance, logger: string | undefined): Instance[] {
  if (logger === undefined) return [own];
  const stage = graph.stageNamed(logger) ?? graph.declared.find(({ name }) => logger.startsWith(`${name}_`));
  if (!stage) return [own];
  const unitTask = resolver.neighbour(own.unitTask, stage.name);
  if (unitTask === undefined) return [];
  return graph.instancesOf(unitTask, resolver).filter(({ stem }) => logger === stage.name || logger === stem);
}

function startOfSuccess({ identities, history }: Workflow, instance: Instance): StartRecord | undefined {
  const isCurrent = identities.isInstanceCurrent(instance.unitTask, instance.replica);
  return isCurrent ? history.recordAt<StartRecord>(instance.cell('successStartAt')) : undefined;
}
