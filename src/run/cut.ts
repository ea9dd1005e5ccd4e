import { range } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import { toText } from '../expression/index.ts';
import { Flag } from '../journal/ledger.ts';
import type { Cut } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import { moveForeign } from '../products/clearing.ts';
import { contentsOf } from '../products/contents.ts';
import { keepGained } from '../products/moving.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { LaunchContext } from './launch/context.ts';
import type { Office } from './office.ts';

/** Journals a new cut of a split, after removing what the old one left, so that a gather sees chunks of one cut only. */
export async function cutSplit(
  office: Office,
  context: LaunchContext,
  unitTask: UnitTask,
  movesForeign: boolean,
): Promise<void> {
  const { layout, journal, trash, ownership } = office;
  const { graph, places, identities, outputs } = layout;
  const stage = graph.stageOf(unitTask);
  const unit = graph.unitOf(unitTask);
  const split = places.taskOf(stage).replicas!.split!;
  const text = toText(split.evaluate(context.scopeOf({ unitTask, replica: 0 }, { attempt: 1, cpus: 1 })));
  const total = /^\d+$/.test(text.trim()) ? Number(text) : 0;
  if (total < 1 || !Number.isSafeInteger(total))
    fail(`A split needs a whole number of at least 1, and this is ${text}.`, split.at);
  const count = stage.replicas!.suffixes.length;
  const cut: Cut = { identity: identities.identityOf(unitTask), total, count, reading: identities.readingOf(unitTask) };

  const before = stage.ledger.cuts.get(unit);
  const oldReplicas = range(before ? places.widthOf(unitTask) : 0).filter((replica) =>
    stage.rows(replica).has(unit, Flag.known),
  );
  const oldOutputs = oldReplicas.flatMap((replica) => outputs.products(unitTask, replica));
  await moveForeign(
    office,
    oldOutputs.filter(({ life }) => life !== 'persistent'),
    movesForeign,
  );
  const obsolete = new Set(before?.obsolete?.filter(hasEntry));
  const obsoleteKeys = [...(before?.obsoleteKeys ?? [])];
  for (const [product, { name, life }] of stage.products.entries()) {
    for (const replica of life === 'persistent' || life === 'local' ? [] : oldReplicas) {
      const output = outputs.product(unitTask, replica, product);
      if (!hasEntry(output.path)) continue;
      if (life === 'final') {
        output.checkPath();
        const finding = await ownership.examine(output);
        if (finding.is !== 'intact' && finding.is !== 'spoilt') continue;
        keepGained(office, output, finding.gained);
        obsolete.add(output.path);
        obsoleteKeys.push((await contentsOf(output.path))?.key ?? 0);
      } else if (stage.rows(replica).gone(name).get(unit) === 0 || life === 'plain') {
        if (!(await trash.reclaim(output, 'recut')))
          throw new UserError(`${output.path} of the old cut cannot be removed`);
      }
    }
    if (life === 'final')
      for (const replica of range(Math.min(count, total)))
        obsolete.delete(places.productPath(unitTask, replica, product, cut));
  }
  await trash.pathsFreed(graph.keyOf(unitTask));
  journal.record({
    t: 'cut',
    ...graph.keyOf(unitTask),
    cut: obsolete.size > 0 ? { ...cut, obsolete: [...obsolete], obsoleteKeys } : cut,
  });
}
