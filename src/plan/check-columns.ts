import { didYouMean } from '../common/nearest.ts';
import { Problems } from '../recipe/diagnostics.ts';
import type { Task, Text } from '../recipe/types.ts';
import type { Resolver } from './resolver.ts';

/** A column that a template names and the table lacks would otherwise fail every instance, one by one. */
export function checkColumns(resolver: Resolver): void {
  const { graph } = resolver;
  const problems = new Problems();
  for (const stage of graph.stages.filter(({ of }) => of.parent)) {
    const [unit] = graph.active(stage.of);
    if (unit === undefined) continue;
    const fields = resolver.unitValue(stage.of, unit).keys();
    const { position = [] } = resolver.declarationOf(stage.of);
    for (const text of [...textsOf(resolver.taskOf(stage)), ...position]) {
      for (const { path, optional, offset } of text.references) {
        const [root, field] = path;
        if (root !== 'unit' || !field || optional || fields.includes(field)) continue;
        const hint = didYouMean(field, fields) || ` It has: ${fields.join(', ')}.`;
        problems.error(`A ${stage.kind} has no "${field}".${hint}`, text.locate(offset));
      }
    }
  }
  problems.throwIfAny();
}

function textsOf({ setup, script, env, inputs, products, operator }: Task): Text[] {
  return [...setup, ...script, ...env.values(), ...inputs, ...products.map(({ path }) => path), ...operator.texts];
}
