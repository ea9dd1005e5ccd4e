import { UserError } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import type { EndRecord } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import { skipRecordsOf } from '../plan/skips.ts';
import type { Workflow } from '../plan/workflow.ts';
import { moveForeign } from '../products/clearing.ts';
import { LIFE } from '../products/lives.ts';
import { keep, type Mover } from '../products/moving.ts';
import { outermost } from '../products/ownership.ts';
import type { Trash } from '../products/reclaiming.ts';

/** Journals that a unit task is skipped, once nothing is left at its products' paths. Gives each replica's record. */
export async function skip(
  { graph, identities, outputs }: Workflow,
  mover: Mover,
  trash: Trash,
  unitTask: UnitTask,
  movesForeign: boolean,
): Promise<EndRecord[]> {
  await trash.pathsFreed(graph.keyOf(unitTask));
  const left = graph
    .instancesOf(unitTask, identities)
    .flatMap((instance) => outermost(outputs.toClear(instance)))
    .filter(({ path }) => hasEntry(path));
  await moveForeign(mover, left, movesForeign);
  const finals = new Set(identities.cutOf(unitTask)?.obsolete);
  for (const output of left.filter(({ path }) => hasEntry(path))) {
    output.checkPath();
    if (LIFE[output.life].isSetAside) finals.add(output.path);
    else if (!(await trash.reclaim(output, 'skipped'))) throw new UserError(`${output.path} cannot be removed`);
  }
  // Nothing takes a final product's place, and a slip in `when` must not cost the results.
  for (const path of [...finals].filter(hasEntry))
    mover.notice(`${graph.nameOf(unitTask)} is now skipped, so its earlier ${path} is now ${keep(mover, path)}.`);
  const records = skipRecordsOf(identities, unitTask, Date.now());
  for (const record of records) mover.journal.record(record);
  return records.filter((record) => record.t === 'end');
}
