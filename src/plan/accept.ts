import { Flag } from '../journal/ledger.ts';
import type { EndRecord, StartRecord, UnitAlias } from '../journal/records.ts';
import type { Instance, UnitTask } from './graph.ts';
import { haveSameUpstream } from './identities.ts';
import type { Workflow } from './workflow.ts';

const ALIASES_A_RECORD = 1000;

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
    const aliases: UnitAlias[] = [];
    const [first, memory] = [accepted.length, { definition: stage.definition }];
    for (const unitTask of graph.unitTasksOf(stage)) {
      const last = lastToSucceed(workflow, unitTask);
      // Accepting makes no success of a skip, nor the reverse.
      if (!last || !isChosen(unitTask) || (stage.when && last.has(Flag.skipped) !== identities.skips(unitTask))) {
        identities.identityOf(unitTask);
        continue;
      }
      const to = last.recordedIdentity;
      const from = editedIdentity(workflow, last, to, memory);
      if (from === null) continue;
      if (from === undefined) {
        overtaken++;
        continue;
      }
      const byLineage = from === identities.lineageIdentityOf(unitTask) || undefined;
      aliases.push({ unit: stage.of.units.keyOf(last.unit), from, to, byLineage });
      accepted.push(unitTask);
      identities.assume(unitTask, to);
    }
    while (aliases.length > 0) {
      const [one, ...others] = aliases.splice(0, ALIASES_A_RECORD) as [UnitAlias, ...UnitAlias[]];
      history.record({ t: 'alias', task: stage.name, kind: stage.kind, at: Date.now(), ...one, others });
    }
    for (const unitTask of accepted.slice(first)) workflow.fileSets.accept(unitTask);
  }
  identities.forget();
  return { accepted, overtaken };
}

function lastToSucceed({ graph, resolver }: Needed, unitTask: UnitTask): Instance | undefined {
  let last: Instance | undefined;
  for (const instance of graph.instancesOf(unitTask, resolver))
    if (instance.cell('identity') !== 0 && !(last && last.cell('successAt') > instance.cell('successAt')))
      last = instance;
  return last;
}

/**
 * The identity to tie to `recorded`, or null if that holds already. Nothing when more than an edit is at work: a new
 * generation, or a dependency that has really changed. `memory` has the definition that the task's last unit ran under.
 */
function editedIdentity(
  { identities, history }: Needed,
  instance: Instance,
  recorded: number,
  memory: { definition: number },
): number | null | undefined {
  const { unitTask, stage, unit } = instance;
  const upstream = identities.upstreamOf(unitTask);
  const plain = identities.ownIdentity(unitTask, upstream);
  const current = identities.aliased(unitTask, plain);
  identities.assume(unitTask, current);
  if (current === recorded) return null;
  const { aliases } = stage.ledger;
  const isAdopted = aliases.byLineage.get(unit) !== 0 && aliases.to.get(unit) === recorded;
  // Most units ran under one definition. If it alone explains the difference, no record has to be read.
  if (!isAdopted && identities.ownIdentity(unitTask, upstream, memory.definition) === recorded) return plain;

  const since = instance.cell('successStartAt') || instance.cell('successAt');
  const was = history.recordAt<StartRecord | EndRecord>(since)?.basis;
  const now = identities.basisOf(unitTask);
  if (!was || was.generation !== now.generation) return undefined;
  memory.definition = was.definition;
  if (isAdopted) return identities.lineageIdentityOf(unitTask);
  const isRewired = history.state.definitions.get(was.definition)?.dependencies !== stage.facts.dependencies;
  return haveSameUpstream(was, now) || isRewired ? plain : undefined;
}
