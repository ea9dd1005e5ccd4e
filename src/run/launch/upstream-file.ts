import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { range } from '../../common/collections.ts';
import { idInKey, parentInKey } from '../../journal/unit-keys.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Identities } from '../../plan/identities.ts';
import type { LaunchContext } from './context.ts';

/** Lists, as JSON lines, the instances that a task without `for_each` depends on and that have succeeded. */
export function writeUpstreamFile(context: LaunchContext, identities: Identities, instance: Instance): string {
  const { unitTask } = instance;
  const { resolver } = context;
  const { graph } = resolver;
  const entries: { order: string; line: string }[] = [];
  graph.forEachDependency(unitTask, (other, link) => {
    const { to } = link;
    if (link.implied || !identities.delivers(other, link)) return;
    const { unit, key } = graph.instance(other);
    const { result, outputs } = resolver.taskOf(to);
    const lists = to.lists.map((kind) => [
      kind.name,
      graph.children(kind, unit).map((child) => ({ id: kind.units.idOf(child), name: kind.units.nameOf(child) })),
    ]);
    for (const index of range(identities.widthOf(other))) {
      const entry = {
        task: to.name,
        name: graph.nameOf(other, index),
        ...(to.of.parent && {
          kind: to.kind,
          id: idInKey(key.unit),
          parent: parentInKey(key.unit),
          unit_name: to.of.units.nameOf(unit),
          columns: to.of.units.columnsOf(unit),
        }),
        ...(to.replicas && { replica: index }),
        dir: resolver.dirOf(graph.instance(other, index)),
        products: Object.fromEntries(
          to.products.map(({ name }, product) => [name, resolver.productPath(graph.instance(other, index), product)]),
        ),
        results: ((result || outputs.length > 0) && context.verdictOf(graph.instance(other, index))?.results) || {},
        lists: Object.fromEntries(lists),
      };
      entries.push({ order: `${to.name}\0${key.unit}`, line: `${JSON.stringify(entry)}\n` });
    }
  });
  // The order in which units were met differs from run to run, and must not show in what is made of them.
  entries.sort((a, b) => (a.order < b.order ? -1 : a.order > b.order ? 1 : 0));
  const path = join(resolver.runDir, 'upstream', `${instance.stem}.jsonl`);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, entries.map(({ line }) => line).join(''));
  return path;
}
