import type { EndRecord, StartRecord } from '../journal/records.ts';
import type { Node } from './graph.ts';
import type { Layout } from './layout.ts';
import { haveSameUpstream } from './standing.ts';

/**
 * Ties each node that an edit has made stale to the identity that it succeeded under. Nothing downstream then sees a
 * change, and the next edit gives yet another identity, which is tied to nothing. `overtaken` counts the stale that cannot be.
 */
export function acceptEdits(
  layout: Layout,
  isChosen: (node: Node) => boolean,
): { accepted: Node[]; overtaken: number } {
  const { graph, standing, history } = layout;
  const accepted: Node[] = [];
  let overtaken = 0;
  standing.forget();
  for (const stage of graph.stages) {
    for (const node of graph.nodesOf(stage)) {
      const identity = standing.identityOf(node);
      const replica = finishedReplicaOf(layout, node);
      if (replica === undefined || !isChosen(node)) continue;
      const to = stage.rows(replica).identity.get(graph.unitOf(node)) - (stage.replicas?.salts?.[replica] ?? 0);
      const from = to === identity ? undefined : editedIdentity(layout, node, replica, to);
      if (from === undefined && to !== identity) overtaken++;
      if (from === undefined) continue;
      const byLineage = from === standing.lineageIdentityOf(node) || undefined;
      history.record({ t: 'alias', ...graph.keyOf(node), at: Date.now(), from, to, byLineage });
      layout.fileSets.accept(node);
      standing.work(node);
      accepted.push(node);
    }
  }
  return { accepted, overtaken };
}

/** The one that succeeded last. */
function finishedReplicaOf({ graph, places }: Layout, node: Node): number | undefined {
  const stage = graph.stageOf(node);
  const unit = graph.unitOf(node);
  let latest: number | undefined;
  for (let replica = places.widthOf(node) - 1; replica >= 0; replica--) {
    const rows = stage.rows(replica);
    const isLater = latest === undefined || rows.successAt.get(unit) > stage.rows(latest).successAt.get(unit);
    if (rows.identity.get(unit) !== 0 && isLater) latest = replica;
  }
  return latest;
}

/** Nothing when more than an edit is at work: a new generation, or a dependency that has really changed. */
function editedIdentity(
  { graph, standing, history }: Layout,
  node: Node,
  replica: number,
  recorded: number,
): number | undefined {
  const stage = graph.stageOf(node);
  const rows = stage.rows(replica);
  const unit = graph.unitOf(node);
  const was = history.recordAt<StartRecord | EndRecord>(
    rows.successStartAt.get(unit) || rows.successAt.get(unit),
  )?.basis;
  const now = standing.basisOf(node);
  if (!was || was.generation !== now.generation) return undefined;
  const alias = stage.ledger.aliases.get(unit);
  if (alias?.byLineage && alias.to === recorded) return standing.lineageIdentityOf(node);
  const isRewired = history.state.definitions.get(was.definition)?.dependencies !== stage.facts.dependencies;
  return haveSameUpstream(was, now) || isRewired ? standing.plainIdentityOf(node) : undefined;
}
