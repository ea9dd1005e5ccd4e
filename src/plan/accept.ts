import type { EndRecord, StartRecord } from '../journal/records.ts';
import type { UnitTask } from './graph.ts';
import { haveSameUpstream } from './identities.ts';
import type { Layout } from './layout.ts';

/**
 * Ties each unit task that an edit has made stale to the identity that it succeeded under. Nothing downstream then sees a
 * change, and the next edit gives yet another identity, which is tied to nothing. `overtaken` counts the stale that cannot be.
 */
export function acceptEdits(
  layout: Layout,
  isChosen: (unitTask: UnitTask) => boolean,
): { accepted: UnitTask[]; overtaken: number } {
  const { graph, identities, history } = layout;
  const accepted: UnitTask[] = [];
  let overtaken = 0;
  identities.forget();
  for (const stage of graph.stages) {
    for (const unitTask of graph.unitTasksOf(stage)) {
      const identity = identities.identityOf(unitTask);
      const replica = finishedReplicaOf(layout, unitTask);
      if (replica === undefined || !isChosen(unitTask)) continue;
      const to = stage.rows(replica).identity.get(graph.unitOf(unitTask)) - (stage.replicas?.salts?.[replica] ?? 0);
      const from = to === identity ? undefined : editedIdentity(layout, unitTask, replica, to);
      if (from === undefined && to !== identity) overtaken++;
      if (from === undefined) continue;
      const byLineage = from === identities.lineageIdentityOf(unitTask) || undefined;
      history.record({ t: 'alias', ...graph.keyOf(unitTask), at: Date.now(), from, to, byLineage });
      layout.fileSets.accept(unitTask);
      identities.work(unitTask);
      accepted.push(unitTask);
    }
  }
  return { accepted, overtaken };
}

/** The one that succeeded last. */
function finishedReplicaOf({ graph, places }: Layout, unitTask: UnitTask): number | undefined {
  const stage = graph.stageOf(unitTask);
  const unit = graph.unitOf(unitTask);
  let latest: number | undefined;
  for (let replica = places.widthOf(unitTask) - 1; replica >= 0; replica--) {
    const rows = stage.rows(replica);
    const isLater = latest === undefined || rows.successAt.get(unit) > stage.rows(latest).successAt.get(unit);
    if (rows.identity.get(unit) !== 0 && isLater) latest = replica;
  }
  return latest;
}

/** Nothing when more than an edit is at work: a new generation, or a dependency that has really changed. */
function editedIdentity(
  { graph, identities, history }: Layout,
  unitTask: UnitTask,
  replica: number,
  recorded: number,
): number | undefined {
  const stage = graph.stageOf(unitTask);
  const rows = stage.rows(replica);
  const unit = graph.unitOf(unitTask);
  const was = history.recordAt<StartRecord | EndRecord>(
    rows.successStartAt.get(unit) || rows.successAt.get(unit),
  )?.basis;
  const now = identities.basisOf(unitTask);
  if (!was || was.generation !== now.generation) return undefined;
  const alias = stage.ledger.aliases.get(unit);
  if (alias?.byLineage && alias.to === recorded) return identities.lineageIdentityOf(unitTask);
  const isRewired = history.state.definitions.get(was.definition)?.dependencies !== stage.facts.dependencies;
  return haveSameUpstream(was, now) || isRewired ? identities.plainIdentityOf(unitTask) : undefined;
}
