import { messageOf, UserError } from '../common/errors.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord, Waiver } from '../journal/records.ts';
import { allowanceFor, faultsOf, isWaivable, underFloors } from '../journal/shortfalls.ts';
import type { Instance } from '../plan/graph.ts';
import type { Layout } from '../plan/layout.ts';
import { Selector } from '../plan/selector.ts';
import { type Amender, type AmendOptions, amend } from './amend.ts';
import type { VerdictRecorder } from './attempt/verdict-recorder.ts';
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

export async function waive(
  selectors: readonly string[],
  reason: string,
  options: AmendOptions,
  amender: Amender,
): Promise<Waiving & { toRun: number }> {
  const { result, toRun } = await amend(selectors, options, amender, (layout, _, verdicts) => {
    const { recipe, graph, identities } = layout;
    if (!recipe.settings.usesUnitDirs)
      throw new UserError('Only a campaign has floors and checks to waive. Name one with -f.');
    identities.workAll();
    const chosen = selectors
      .flatMap((text) => new Selector(text, graph).instances(identities))
      .map((id) => graph.instanceOf(id));
    const once = new Map(chosen.map((instance) => [instance.name, instance]));
    return waiveInstances(layout, [...once.values()], reason, verdicts);
  });
  return { ...result, toRun };
}

/** Waives what these instances fall short of. The others among them are passed over. Without `verdicts`, nothing is written. */
async function waiveInstances(
  layout: Layout,
  instances: readonly Instance[],
  reason: string,
  verdicts: VerdictRecorder | undefined,
): Promise<Waiving> {
  const waiving: Waiving = { waived: [], refused: [] };
  layout.identities.workAll();
  for (const instance of instances) {
    const name = layout.graph.nameOf(instance.unitTask, instance.replica);
    try {
      const outcome = await waiveOne(layout, instance, reason, verdicts);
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
  verdicts: VerdictRecorder | undefined,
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
    await takeOverAttempt(layout, instance, { ...verdict, ...findings }, waiver, verdicts);
    return { shortfalls, runs_again: null };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { shortfalls, runs_again: messageOf(error) };
  }
}
