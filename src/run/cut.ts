import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { range } from '../common/collections.ts';
import { errorCode, messageOf, UserError } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import { toText } from '../expression/index.ts';
import { Flag } from '../journal/ledger.ts';
import type { Cut } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import { moveForeign } from '../products/clearing.ts';
import { contentsOf } from '../products/contents.ts';
import { LIFE } from '../products/lives.ts';
import { keepGained, type Mover } from '../products/moving.ts';
import type { Trash } from '../products/reclaiming.ts';
import { fail } from '../recipe/diagnostics.ts';
import { balance, parseWeights } from '../recipe/weights.ts';
import type { LaunchContext } from './launch/context.ts';

/** Journals a new cut of a split, after removing what the old one left, so that a gather sees chunks of one cut only. */
export async function cutSplit(
  workflow: Workflow,
  mover: Mover,
  trash: Trash,
  context: LaunchContext,
  unitTask: UnitTask,
  movesForeign: boolean,
): Promise<void> {
  const { journal, ownership } = mover;
  const { graph, resolver, identities, outputs } = workflow;
  const first = graph.instance(unitTask);
  const { stage, unit } = first;
  const { split, weights, allowEmpty } = resolver.taskOf(stage).replicas ?? {};
  if (!split) return;
  const isSkipped = identities.basisOf(unitTask).when === 'false';
  const scope = context.scopeOf(first, { attempt: 1, cpus: 1 });
  const text = isSkipped ? '0' : toText(split.evaluate(scope));
  const total = /^\d+$/.test(text.trim()) ? Number(text) : -1;
  if (total < (isSkipped || allowEmpty ? 0 : 1) || !Number.isSafeInteger(total)) {
    const hint = total === 0 ? ' If that is as it should be, add "allow_empty: true" beside "split".' : '';
    fail(`A split needs a whole number of at least ${allowEmpty ? 0 : 1}, and this is ${text}.${hint}`, split.at);
  }
  const count = replicaCount(stage);
  const [identity, reading] = [identities.identityOf(unitTask), identities.readingOf(unitTask)];
  const file = weights && total > 0 ? resolve(resolver.dirOf(first), weights.render(scope)) : undefined;
  const cut: Cut = { identity, total, count, reading, ...(file && (await rangesBy(file, total, count, stage, mover))) };

  const before = stage.ledger.cuts.get(unit);
  const oldReplicas = range(before ? resolver.widthOf(unitTask) : 0).filter((replica) =>
    stage.rows(replica).has(unit, Flag.known),
  );
  const oldOutputs = oldReplicas.flatMap((replica) => outputs.products(graph.instance(unitTask, replica)));
  const stamped = oldOutputs.filter(({ life }) => LIFE[life].isStamped);
  await trash.pathsFreed(graph.keyOf(unitTask));
  await moveForeign(mover, stamped, movesForeign);
  const obsolete = new Set(before?.obsolete?.filter(hasEntry));
  const obsoleteKeys = [...(before?.obsoleteKeys ?? [])];
  for (const [product, { name, life }] of stage.products.entries()) {
    for (const replica of !LIFE[life].isStamped || LIFE[life].isOnHost ? [] : oldReplicas) {
      const output = outputs.product(graph.instance(unitTask, replica), product);
      if (!hasEntry(output.path)) continue;
      if (LIFE[life].isSetAside) {
        output.checkPath();
        const finding = await ownership.examine(output);
        if (finding.is !== 'intact' && finding.is !== 'spoilt') continue;
        keepGained(mover, output, finding.gained);
        obsolete.add(output.path);
        obsoleteKeys.push((await contentsOf(output.path))?.key ?? 0);
      } else if (stage.rows(replica).gone(name).get(unit) === 0 || !LIFE[life].isReclaimed) {
        if (!(await trash.reclaim(output, 'recut')))
          throw new UserError(`${output.path} of the old cut cannot be removed`);
      }
    }
    if (LIFE[life].isSetAside)
      for (const replica of range(Math.min(count, total)))
        obsolete.delete(resolver.productPath(graph.instance(unitTask, replica), product, cut));
  }
  await trash.pathsFreed(graph.keyOf(unitTask));
  journal.record({
    t: 'cut',
    ...graph.keyOf(unitTask),
    cut: obsolete.size > 0 ? { ...cut, obsolete: [...obsolete], obsoleteKeys } : cut,
  });
}

const warned = new WeakSet<Stage>();

/** Work that was finished before the recipe had weights has left no file, and is not redone for one. */
async function rangesBy(
  file: string,
  total: number,
  count: number,
  stage: Stage,
  { notice }: Mover,
): Promise<Pick<Cut, 'ends' | 'weights'> | undefined> {
  const bytes = await readFile(file).catch((error: unknown) => {
    if (errorCode(error) !== 'ENOENT')
      throw new UserError(`its weights in ${file} cannot be read: ${messageOf(error)}`);
    if (!warned.has(stage))
      notice(`Warning: there is no ${file}. Without its weights, ${stage.name} is cut into ranges of equal length.`);
    warned.add(stage);
  });
  return bytes ? balance(parseWeights(bytes, file, total), Math.min(count, total)) : undefined;
}
