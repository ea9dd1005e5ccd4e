import { range } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';
import type { EndRecord, StartRecord, Waiver } from '../journal/records.ts';
import { faultsOf } from '../journal/shortfalls.ts';
import { globOf, matchesOf } from '../plan/globs.ts';
import type { Instance } from '../plan/graph.ts';
import type { Layout } from '../plan/layout.ts';
import { Judge } from './attempt/judge.ts';
import type { VerdictRecorder } from './attempt/verdict-recorder.ts';

/**
 * Records a failed attempt that has been waived as a success. Throws, with the reason, unless all that it made is still
 * as it left it. Without `verdicts`, the success is only recorded in memory.
 */
export async function takeOverAttempt(
  layout: Layout,
  instance: Instance,
  failed: EndRecord,
  waiver: Waiver,
  verdicts: VerdictRecorder | undefined,
): Promise<void> {
  const { graph, history, requirements } = layout;
  const { unitTask, replica } = instance;
  const startAt = graph.stageOf(unitTask).rows(replica).startAt.get(graph.unitOf(unitTask));
  const start = history.recordAt<StartRecord>(startAt);
  if (!start) throw new UserError('the record of its start was lost in a repair');
  checkUpstream(layout, instance, startAt);
  await checkProducts(layout, instance, failed);

  const log = { path: start.log, from: start.logFrom, prefixed: false };
  const yielded = await new Judge(layout).yieldOf(instance, log);
  const {
    t,
    task,
    kind,
    unit,
    replica: suffix,
    at,
    identity,
    failure: _,
    waivable: __,
    stamps: ___,
    ...measured
  } = failed;
  const checked = requirements.check(unitTask, replica, yielded.verdict);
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

function checkUpstream({ graph, identities }: Layout, { unitTask }: Instance, startAt: number): void {
  graph.forEachDependency(unitTask, (dependency, { to, reads }) => {
    const isRemade = (replica: number): boolean => to.rows(replica).startAt.get(graph.unitOf(dependency)) > startAt;
    if (reads.length > 0 && range(identities.widthOf(dependency)).some(isRemade))
      throw new UserError(`${graph.nameOf(dependency)} has been made again since it failed`);
  });
}

async function checkProducts(layout: Layout, { unitTask, replica }: Instance, failed: EndRecord): Promise<void> {
  const { graph, places, outputs, ownership } = layout;
  const stage = graph.stageOf(unitTask);
  const { completeness, uploads } = places.taskOf(stage);
  if (uploads.length > 0) throw new UserError('its files have yet to be uploaded');
  for (const { name, life } of stage.products) {
    if (life === 'local') throw new UserError(`product ${name} was on the node where it ran`);
    if (life === 'final') throw new UserError(`a failed attempt's final product ${name} is not left in place`);
  }
  for (const output of outputs.all(unitTask, replica)) {
    const isAsLeft = output.life === 'persistent' ? await statIfPresent(output.path) : await ownership.isAsLeft(output);
    if (!isAsLeft) throw new UserError(`${output.path} has changed since it failed`);
  }
  for (const { name, glob } of completeness?.floors ?? []) {
    if ((await matchesOf(globOf(places, glob, unitTask, replica))).length !== failed.floors?.[name]?.found)
      throw new UserError(`floor ${name} no longer has the files that were counted`);
  }
}
