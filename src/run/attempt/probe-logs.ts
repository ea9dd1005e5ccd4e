import { range } from '../../common/collections.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Layout } from '../../plan/layout.ts';
import type { LogRange } from '../../probes/log-lines.ts';
import type { Session } from '../session.ts';
import type { Instance } from './judge.ts';

/** The logs that a probe watches: the task's own, or those of the instances that `logger` names. */
export function logsOf(session: Session, own: Instance, logger: string | undefined): LogRange[] {
  const { layout } = session;
  return loggersOf(layout, own, logger).flatMap((instance) => {
    const live = session.executionOf(instance);
    const start = live ? live.start : startOfSuccess(layout, instance);
    return start ? [{ path: start.log, from: start.logFrom, prefixed: layout.recipe.settings.prefixesLogs }] : [];
  });
}

/** `logger` names a task, or one of its replicas. */
function loggersOf({ graph, places }: Layout, own: Instance, logger: string | undefined): Instance[] {
  if (logger === undefined) return [own];
  const stage = graph.stageNamed(logger) ?? graph.declared.find(({ name }) => logger.startsWith(`${name}_`));
  if (!stage) return [own];
  const unitTask = places.neighbour(own.unitTask, stage.name);
  if (unitTask === undefined) return [];
  return range(places.widthOf(unitTask))
    .filter((replica) => logger === stage.name || logger === places.instanceStem(unitTask, replica))
    .map((replica) => ({ unitTask, replica }));
}

function startOfSuccess(
  { graph, identities, history }: Layout,
  { unitTask, replica }: Instance,
): StartRecord | undefined {
  if (!identities.isInstanceCurrent(unitTask, replica)) return undefined;
  return history.recordAt<StartRecord>(
    graph.stageOf(unitTask).rows(replica).successStartAt.get(graph.unitOf(unitTask)),
  );
}
