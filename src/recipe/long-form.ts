import type { Problems } from './diagnostics.ts';
import { childOf, type Entry, type MapNode, mapEntries, type Node, withChild } from './tree.ts';

type Rewrite = (node: Node, problems: Problems) => Node;

const keys =
  (rules: Readonly<Record<string, Rewrite>>): Rewrite =>
  (node, problems) =>
    node.kind === 'map'
      ? mapEntries(node, (value, key) => (Object.hasOwn(rules, key) ? rules[key]?.(value, problems) : value))
      : node;

/** `X` stands for `{ key: X }`. */
const short =
  (key: string, kinds: readonly Node['kind'][] = ['scalar']): Rewrite =>
  (value) =>
    kinds.includes(value.kind)
      ? { kind: 'map', entries: new Map([[key, { keyAt: value.at, value }]]), at: value.at, abbreviated: true }
      : value;

/** A list of named items becomes a mapping by name. */
const byName =
  (noun: string, rewrite: Rewrite = (node) => node): Rewrite =>
  (node, problems) => {
    if (node.kind !== 'list' && node.kind !== 'map') return node;
    const entries = new Map<string, Entry>(node.kind === 'map' ? node.entries : []);
    for (const item of node.kind === 'list' ? node.items : []) {
      const name = childOf(item, 'name');
      const twin = name?.kind === 'scalar' && entries.get(name.text);
      if (name?.kind !== 'scalar')
        problems.error(`This ${noun} needs a "name". Write "- name: NAME", or "NAME:" without the dash.`, item.at);
      else if (twin) problems.error(`The ${noun} "${name.text}" is already on line ${twin.keyAt.line}.`, name.at);
      else entries.set(name.text, { keyAt: name.at, value: item });
    }
    return mapEntries({ kind: 'map', entries, at: node.at }, (value, key) => {
      const name = childOf(value, 'name');
      if (name && (name.kind !== 'scalar' || name.text !== key)) {
        problems.error(`This ${noun} is listed as "${key}", so it can have no other name.`, name.at);
      }
      return rewrite(name ? withChild(value as MapNode, ['name'], undefined) : value, problems);
    });
  };

const variables = byName('variable', short('value', ['scalar', 'list']));
const operator = short('name');
const task = keys({
  variables,
  operator,
  backend: short('name'),
  products: byName('product', short('path')),
  probes: keys({
    completeness: keys({ floors: byName('floor', short('min')), require: byName('check', short('check')) }),
  }),
});
const recipe = keys({
  variables,
  artifacts: byName('artifact', short('uri')),
  backends: byName('backend'),
  operators: byName('operator'),
  storage: byName('storage target'),
  campaign: keys({ units: byName('unit kind', keys({ operator })) }),
  workflow: keys({ variables, operator, templates: byName('template', task), tasks: byName('task', task) }),
});

/** One file with its lists of named things as mappings and its short forms spelt out, so that files merge by key. */
export function longForm(file: MapNode, problems: Problems): MapNode {
  return recipe(file, problems) as MapNode;
}
