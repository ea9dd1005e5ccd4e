import { messageOf, UserError } from '../common/errors.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord, Waiver } from '../journal/records.ts';
import { allowanceFor, faultsOf, isWaivable, underFloors } from '../journal/shortfalls.ts';
import type { Layout } from '../plan/layout.ts';
import type { Instance } from './attempt/judge.ts';
import type { Office } from './office.ts';
import { takeOverAttempt } from './take-over.ts';

export interface Waived {
  readonly instance: string;
  readonly shortfalls: readonly string[];
  /** Why its products could not be kept, so that it runs again under the waiver. Null if it is done. */
  readonly runs_again: string | null;
}

export interface Waiving {
  readonly waived: Waived[];
  /** Failed instances that have another fault. */
  readonly refused: { readonly instance: string; readonly why: string }[];
}

/** Waives what these instances fall short of. The others among them are passed over. Without `office`, nothing is written. */
export async function waiveInstances(
  layout: Layout,
  instances: readonly Instance[],
  reason: string,
  office: Office | undefined,
): Promise<Waiving> {
  const waiving: Waiving = { waived: [], refused: [] };
  layout.identities.workAll();
  for (const instance of instances) {
    const name = layout.graph.nameOf(instance.unitTask, instance.replica);
    try {
      const outcome = await waiveOne(layout, instance, reason, office);
      if (outcome) waiving.waived.push({ instance: name, ...outcome });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      waiving.refused.push({ instance: name, why: error.message });
    }
  }
  return waiving;
}

class Refusal extends Error {}

async function waiveOne(
  layout: Layout,
  instance: Instance,
  reason: string,
  office: Office | undefined,
): Promise<Omit<Waived, 'instance'> | undefined> {
  const { graph, identities, history, requirements } = layout;
  const { unitTask, replica } = instance;
  const stage = graph.stageOf(unitTask);
  const [rows, unit] = [stage.rows(replica), graph.unitOf(unitTask)];
  const hasFailed = rows.has(unit, Flag.failed);
  if (!hasFailed && !identities.isInstanceCurrent(unitTask, replica)) return undefined;
  const verdict = history.recordAt<EndRecord>((hasFailed ? rows.endAt : rows.successAt).get(unit));
  if (!verdict) return undefined;
  const identity = identities.instanceIdentity(unitTask, replica);
  if (verdict.failure && !isWaivable(verdict))
    throw new Refusal(`it has another fault (${verdict.failure.cause}): ${verdict.failure.message}`);
  if (verdict.identity !== identity) throw new Refusal('it has been changed since it failed. Run it again first');

  const checked = requirements.check(unitTask, replica, verdict);
  const findings = { ...underFloors(verdict, stage.floors), ...checked };
  const shortfalls = faultsOf(findings);
  if (shortfalls.length === 0 && hasFailed) throw new Refusal("it meets today's floors and checks. Run it again");
  if (shortfalls.length === 0) return undefined;

  const [earlier, allowed] = [identities.waiverOf(unitTask, replica), allowanceFor(findings)];
  const waiver: Waiver = {
    at: Date.now(),
    identity,
    reason,
    floors: { ...earlier?.floors, ...allowed.floors },
    checks: { ...earlier?.checks, ...allowed.checks },
  };
  history.record({ t: 'waiver', ...graph.keyOf(unitTask, replica), waiver });
  if (!hasFailed) {
    if (checked.checks) history.record({ t: 'checked', ...graph.keyOf(unitTask, replica), ...checked });
    return { shortfalls, runs_again: null };
  }
  try {
    await takeOverAttempt(layout, instance, { ...verdict, ...findings }, waiver, office);
    return { shortfalls, runs_again: null };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { shortfalls, runs_again: messageOf(error) };
  }
}
