import { messageOf, UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord, StartRecord, Waiver } from '../journal/records.ts';
import { allowanceFor, faultsOf, isWaivable, underFloors } from '../journal/shortfalls.ts';
import { globOf, matchesOf } from '../plan/globs.ts';
import type { Instance } from '../plan/graph.ts';
import { Selector } from '../plan/selector.ts';
import type { Workflow } from '../plan/workflow.ts';
import { LIFE } from '../products/lives.ts';
import { type Amender, type AmendOptions, amend } from './amend.ts';
import { Judge } from './attempt/judge.ts';
import type { VerdictRecorder } from './attempt/verdict-recorder.ts';

export interface Waived {
  readonly instance: string;
  readonly shortfalls: readonly string[];
  /** Why its products could not be kept, so that it runs again under the waiver. Null if it is done. */
  readonly runs_again: string | null;
}

interface Waiving {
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
  const { result, toRun } = await amend(selectors, options, amender, async (workflow, _, verdicts) => {
    const { recipe, graph, identities } = workflow;
    if (!recipe.settings.usesUnitDirs)
      throw new UserError('Only a campaign has floors and checks to waive. Name one with -f.');
    identities.workAll();
    const chosen = selectors.flatMap((text) => new Selector(text, graph).instances(identities));
    const waiving: Waiving = { waived: [], refused: [] };
    for (const [name, instance] of new Map(chosen.map((one) => [one.name, one]))) {
      try {
        const outcome = await waiveOne(workflow, instance, reason, verdicts);
        if (outcome) waiving.waived.push({ instance: name, ...outcome });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        waiving.refused.push({ instance: name, why: error.message });
      }
    }
    return waiving;
  });
  return { ...result, toRun };
}

class Refusal extends Error {}

/** Nothing for an instance that falls short of nothing. Without `verdicts`, nothing is written. */
async function waiveOne(
  workflow: Workflow,
  instance: Instance,
  reason: string,
  verdicts: VerdictRecorder | undefined,
): Promise<Omit<Waived, 'instance'> | undefined> {
  const { identities, history, requirements } = workflow;
  const { unitTask, replica, stage, key } = instance;
  const hasFailed = instance.has(Flag.failed);
  if (!hasFailed && !identities.isInstanceCurrent(unitTask, replica)) return undefined;
  const verdict = history.recordAt<EndRecord>(instance.cell(hasFailed ? 'endAt' : 'successAt'));
  if (!verdict) return undefined;
  const identity = identities.instanceIdentity(unitTask, replica);
  if (verdict.failure && !isWaivable(verdict))
    throw new Refusal(`it has another fault (${verdict.failure.cause}): ${verdict.failure.message}`);
  if (verdict.identity !== identity) throw new Refusal('it has been changed since it failed. Run it again first');

  const checked = requirements.check(instance, verdict);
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
  history.record({ t: 'waiver', ...key, waiver });
  if (!hasFailed) {
    if (checked.checks) history.record({ t: 'checked', ...key, ...checked });
    return { shortfalls, runs_again: null };
  }
  try {
    await takeOverAttempt(workflow, instance, { ...verdict, ...findings }, waiver, verdicts);
    return { shortfalls, runs_again: null };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { shortfalls, runs_again: messageOf(error) };
  }
}

/**
 * Records a failed attempt that has been waived as a success. Throws, with the reason, unless all that it made is still
 * as it left it. Without `verdicts`, the success is only recorded in memory.
 */
async function takeOverAttempt(
  workflow: Workflow,
  instance: Instance,
  failed: EndRecord,
  waiver: Waiver,
  verdicts: VerdictRecorder | undefined,
): Promise<void> {
  const { history, requirements } = workflow;
  const startAt = instance.cell('startAt');
  const start = history.recordAt<StartRecord>(startAt);
  if (!start) throw new UserError('the record of its start was lost in a repair');
  checkUpstream(workflow, instance, startAt);
  await checkProducts(workflow, instance, failed);

  const log = { path: start.log, from: start.logFrom, prefixed: false };
  const yielded = await new Judge(workflow).yieldOf(instance, log);
  const { failure: _, waivable: __, stamps: ___, ...rest } = failed;
  const { t, task, kind, unit, replica: suffix, at, identity, ...measured } = rest;
  const checked = requirements.check(instance, yielded.verdict);
  const verdict = { ...measured, ...yielded.verdict, ...checked, waived: waiver.reason };
  const [fault] = faultsOf(verdict, waiver);
  if (fault) throw new UserError(fault);

  const again: StartRecord = { ...start, at: Date.now(), takesOver: true };
  const lists = yielded.lists?.map((list) => list()) ?? [];
  history.record(again);
  if (!verdicts) {
    for (const record of lists) history.record(record);
    history.record({ t, task, kind, unit, replica: suffix, at, identity, ...verdict });
    return;
  }
  const { record } = await verdicts.conclude(again, { ...yielded, verdict }, instance);
  if (record.failure) throw new UserError(record.failure.message);
}

function checkUpstream({ graph, identities }: Workflow, { unitTask }: Instance, startAt: number): void {
  graph.forEachDependency(unitTask, (dependency, { reads }) => {
    if (reads.length > 0 && graph.instancesOf(dependency, identities).some((one) => one.cell('startAt') > startAt))
      throw new UserError(`${graph.nameOf(dependency)} has been made again since it failed`);
  });
}

async function checkProducts(workflow: Workflow, instance: Instance, failed: EndRecord): Promise<void> {
  const { stage } = instance;
  const { resolver, outputs, ownership } = workflow;
  const { completeness, uploads } = resolver.taskOf(stage);
  if (uploads.length > 0) throw new UserError('its files have yet to be uploaded');
  for (const { name, life } of stage.products) {
    if (LIFE[life].isOnHost) throw new UserError(`product ${name} was on the node where it ran`);
    if (LIFE[life].isSetAside) throw new UserError(`a failed attempt's final product ${name} is not left in place`);
  }
  for (const output of outputs.all(instance)) {
    const isAsLeft = !LIFE[output.life].isStamped ? await statIfPresent(output.path) : await ownership.isAsLeft(output);
    if (!isAsLeft) throw new UserError(`${output.path} has changed since it failed`);
  }
  for (const { name, glob } of completeness?.floors ?? []) {
    if ((await matchesOf(globOf(resolver, glob, instance))).length !== failed.floors?.[name]?.found)
      throw new UserError(`floor ${name} no longer has the files that were counted`);
  }
}
