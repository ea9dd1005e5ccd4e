import { alternativesTo } from '../common/nearest.ts';
import { grouped } from '../common/words.ts';
import { fail, Problems } from './diagnostics.ts';
import type { Merger } from './merge.ts';
import { childOf, type MapNode, mapEntries, type Scalar, scalarsIn, withChild } from './tree.ts';
import { valuesIn } from './yaml-file.ts';

const TEMPLATES = ['workflow', 'templates'];
export const TASKS = ['workflow', 'tasks'];
const MAX_DEPTH = 100;
const MAX_INHERITED_VALUES = 1_000_000;

/** The tree with each task written out: its templates merged beneath it, and its `extends` gone. */
export function extendTasks(tree: MapNode, merger: Merger): MapNode {
  const problems = new Problems();
  const declared = childOf(tree, ...TEMPLATES);
  if (declared?.kind === 'scalar') fail('workflow.templates must be a mapping, not a single value.', declared.at);
  const templates = new Map<string, MapNode>();
  for (const [name, { value }] of declared?.kind === 'map' ? declared.entries : []) {
    if (value.kind === 'map') templates.set(name, value);
    else if (value.kind !== 'null') problems.error(`The template "${name}" must be a mapping of task keys.`, value.at);
  }
  problems.throwIfAny();
  let inherited = 0;

  /** Adds the templates beneath `owner` to `order`. Like an included file, each comes once, after those it extends. */
  function gather(owner: MapNode, chain: readonly string[], order: Map<string, MapNode>): Map<string, MapNode> {
    for (const { text: name, at } of namesExtendedBy(owner, problems)) {
      const template = templates.get(name);
      if (!template) {
        const hint = alternativesTo(name, templates.keys()) || ' Declare it under "workflow.templates".';
        problems.error(`There is no template "${name}".${hint}`, at);
      } else if (chain.includes(name)) {
        const loop = [...chain.slice(chain.indexOf(name)), name];
        fail(`These templates extend each other in a loop: ${loop.join(' -> ')}.`, at);
      } else if (!order.has(name)) {
        if (chain.length >= MAX_DEPTH) fail(`Templates extend each other past the limit of ${MAX_DEPTH} levels.`, at);
        gather(template, [...chain, name], order).set(name, template);
      }
    }
    return order;
  }

  function writeOut(task: MapNode): MapNode {
    const layers = [...gather(task, [], new Map()).values()];
    for (const layer of layers) inherited += 1 + valuesIn(scalarsIn(layer));
    if (inherited > MAX_INHERITED_VALUES) {
      fail(`With this task, templates expand past the limit of ${grouped(MAX_INHERITED_VALUES)} values.`, task.at);
    }
    const merged = [...layers, task].reduce((under, over) => merger.template(under, over) as MapNode);
    return withChild(merged, ['extends'], undefined);
  }

  // A template that no task extends is checked too.
  const checked = new Map<string, MapNode>();
  const tasks = childOf(tree, ...TASKS);
  const extended = problems.attempt(() => {
    for (const [name, template] of templates) if (!checked.has(name)) gather(template, [name], checked);
    if (tasks?.kind !== 'map') return tree;
    const whole = mapEntries(tasks, (task) =>
      task.kind === 'map' && childOf(task, 'extends') ? writeOut(task) : task,
    );
    return withChild(tree, TASKS, whole);
  });
  problems.throwIfAny();
  return extended ?? tree;
}

export function withoutTemplates(tree: MapNode): MapNode {
  return childOf(tree, ...TEMPLATES) ? withChild(tree, TEMPLATES, undefined) : tree;
}

function namesExtendedBy(owner: MapNode, problems: Problems): Scalar[] {
  const names = childOf(owner, 'extends');
  if (!names || names.kind === 'null') return [];
  return (names.kind === 'list' ? names.items : [names]).flatMap((name) =>
    name.kind === 'scalar'
      ? name
      : (problems.error('"extends" takes the name of a template, or a list of names.', name.at) ?? []),
  );
}
