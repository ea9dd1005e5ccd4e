import { forEachConcurrently } from '../common/collections.ts';
import { messageOf } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { removeCopy } from '../products/copies.ts';
import { LIFE } from '../products/lives.ts';
import type { Mover } from '../products/moving.ts';
import { Trash } from '../products/reclaiming.ts';
import type { Removable } from './survey.ts';

/** Gives those that are still there. Each is judged once more as it goes, since the user may have taken long to answer. */
export async function removeAll(
  workflow: Workflow,
  mover: Mover,
  removable: readonly Removable[],
  startsOver: boolean,
): Promise<Removable[]> {
  const { graph, identities } = workflow;
  const { journal } = mover;
  // As when a final product is deleted by hand, its task and all that stands on it run again. Others are restored if needed.
  const renewed = new Set(startsOver ? firstUnitTasks(workflow) : []);
  for (const { output } of removable) {
    const unitTask = output && LIFE[output.life].isResult ? graph.find(output.key) : undefined;
    if (unitTask !== undefined) renewed.add(unitTask);
  }
  for (const unitTask of renewed) {
    const generation = identities.generationOf(unitTask) + 1;
    journal.record({ t: 'generation', ...graph.keyOf(unitTask), at: Date.now(), generation, cause: 'cleaned' });
  }
  await journal.sync();

  workflow.guard.onlyDeletes = true;
  const trash = new Trash(mover);
  const remaining: Removable[] = [];
  await forEachConcurrently(removable, async (one) => {
    const { path, output, why } = one;
    const removal = output
      ? trash.reclaim(output, 'clean')
      : removeCopy(mover, path, why === 'kept_copy' ? 'kept' : 'failed');
    const isDone = await removal.catch((error: unknown) => {
      if (output) throw error;
      mover.notice(`Could not delete ${path}: ${messageOf(error)}`);
    });
    if (!isDone || hasEntry(path)) remaining.push(one);
  });
  await journal.sync();
  return remaining;
}

/** Those whose identity rests on no other's, so that a new generation of these reaches everything. */
function firstUnitTasks({ graph, identities }: Workflow): UnitTask[] {
  return graph.stages.flatMap((stage) =>
    graph
      .known(stage.of)
      .map((unit) => graph.unitTask(stage, unit))
      .filter((unitTask) => {
        const isFirst = !graph.someDependency(unitTask, (_, { orderOnly }) => !orderOnly);
        return isFirst || stage.allowFailed || identities.isTiedByLineage(unitTask);
      }),
  );
}
