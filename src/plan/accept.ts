import type { EndRecord, StartRecord } from '../journal/records.ts';
import type { Instance, UnitTask } from './graph.ts';
import { haveSameUpstream } from './identities.ts';
import type { Workflow } from './workflow.ts';

type Needed = Pick<Workflow, 'graph' | 'identities' | 'history' | 'resolver' | 'fileSets'>;

/**
 * Ties each unit task that an edit has made stale to the identity that it succeeded under. Nothing downstream then sees a
 * change, and the next edit gives yet another identity, which is tied to nothing. `overtaken` counts the stale that cannot be.
 */
export function acceptEdits(
  workflow: Needed,
  isChosen: (unitTask: UnitTask) => boolean,
): { accepted: UnitTask[]; overtaken: number } {
  const { graph, identities, history } = workflow;
  const accepted: UnitTask[] = [];
  let overtaken = 0;
  identities.forget();
  for (const stage of graph.stages) {
    for (const unitTask of graph.unitTasksOf(stage)) {
      const identity = identities.identityOf(unitTask);
      const last = lastToSucceed(workflow, unitTask);
      if (!last || !isChosen(unitTask)) continue;
      const to = last.cell('identity') - (stage.replicas?.salts?.[last.replica] ?? 0);
      const from = to === identity ? undefined : editedIdentity(workflow, last, to);
      if (from === undefined && to !== identity) overtaken++;
      if (from === undefined) continue;
      const byLineage = from === identities.lineageIdentityOf(unitTask) || undefined;
      history.record({ t: 'alias', ...graph.keyOf(unitTask), at: Date.now(), from, to, byLineage });
      workflow.fileSets.accept(unitTask);
      identities.work(unitTask);
      accepted.push(unitTask);
    }
  }
  return { accepted, overtaken };
}

function lastToSucceed({ graph, resolver }: Needed, unitTask: UnitTask): Instance | undefined {
  const finished = graph.instancesOf(unitTask, resolver).filter((instance) => instance.cell('identity') !== 0);
  return finished.sort((a, b) => a.cell('successAt') - b.cell('successAt')).at(-1);
}

/** Nothing when more than an edit is at work: a new generation, or a dependency that has really changed. */
function editedIdentity({ identities, history }: Needed, instance: Instance, recorded: number): number | undefined {
  const { unitTask, stage, unit } = instance;
  const since = instance.cell('successStartAt') || instance.cell('successAt');
  const was = history.recordAt<StartRecord | EndRecord>(since)?.basis;
  const now = identities.basisOf(unitTask);
  if (!was || was.generation !== now.generation) return undefined;
  const alias = stage.ledger.aliases.get(unit);
  if (alias?.byLineage && alias.to === recorded) return identities.lineageIdentityOf(unitTask);
  const isRewired = history.state.definitions.get(was.definition)?.dependencies !== stage.facts.dependencies;
  return haveSameUpstream(was, now) || isRewired ? identities.plainIdentityOf(unitTask) : undefined;
}
