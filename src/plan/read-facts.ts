import { basename } from 'node:path';
import { digestOf } from '../common/digest.ts';
import { ifKnown } from '../common/errors.ts';
import { lazyMapping, type Mapping, mappingOf, overlay, type Reference } from '../expression/index.ts';
import type { Facts } from '../journal/outline.ts';
import { KindGraph } from '../recipe/kind-graph.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Product, Recipe, Task, Text } from '../recipe/types.ts';
import { upstreamReadsIn } from '../recipe/upstream-reads.ts';
import { readingOf, type TaskReads } from './reading.ts';
import { UNCOUNTED } from './script-words.ts';
import { fieldReadBy } from './unit-fields.ts';
import type { MarkedScopes } from './untracked.ts';

/** What reaches a task's program from outside its script and variables. */
export interface Reached {
  /** Its operator's settings, the caller's environment and the names of products. */
  readonly facts: Facts;
  /** The columns of its unit that only those read. */
  readonly columns: readonly string[];
}

export function reachedOf(
  recipe: Recipe,
  task: Task,
  reading: TaskReads,
  scopes: Scopes,
  marked: MarkedScopes,
): Reached {
  const facts: Record<string, string> = {};
  const { effects } = task.operator;
  const operator = effects.size > 0 ? readingOf(recipe, task, scopes, [...effects.values()].flat()) : undefined;
  for (const [key, texts] of effects) facts[`operator ${key}`] = texts.map(({ source }) => source).join(' ');
  for (const [name, value] of operator?.variables ?? []) facts[`variable ${name}`] = value;
  for (const { name, uri, content } of operator?.artifacts ?? []) facts[`artifact ${name}`] = (content ?? uri).source;

  for (const name of [reading, operator ?? []].flat().flatMap((one) => environmentNames(recipe, task, one))) {
    facts[`env.${name}`] = envDigest(name);
  }

  const references: Reference[] = [...(operator?.references ?? [])];
  for (const [label, maker, product] of productsRead(recipe, task, [...reading.references, ...references])) {
    const { source, references: inPath } = product.path;
    // Slashes inside an expression divide no path.
    const from = source.replace(/\$\{\{.*?\}\}/gs, (part) => '_'.repeat(part.length)).lastIndexOf('/') + 1;
    facts[`the file name of ${label}`] = fileNameOf(maker, product, marked) ?? source.slice(from);
    references.push(...inPath.filter(({ offset }) => offset >= from));
  }
  const kinds = new KindGraph(recipe.kinds);
  const columns = references.flatMap(
    ({ path: [root, ...keys] }) => (root === 'unit' && fieldReadBy(kinds, task.forEach ?? '', keys)) || [],
  );
  return { facts, columns: [...new Set(columns)].sort() };
}

/** A computed name, as in `env[NAME]`, is learnt by evaluating the text that holds it. */
function environmentNames(recipe: Recipe, task: Task, { references, texts }: TaskReads): string[] {
  const keys = references.filter(({ path }) => path[0] === 'env').map(({ path }) => path[1]);
  const names = keys.flatMap((key) => key ?? []);
  if (names.length === keys.length) return names;
  const scopes = new Scopes(recipe, { runDir: '/' });
  return [...names, ...computedEnvNames(texts, standInScope(task, scopes))];
}

export function computedEnvNames(texts: readonly Text[], scope: Mapping): string[] {
  const names: string[] = [];
  const env = lazyMapping(
    () => Object.keys(process.env),
    (name) => {
      names.push(name);
      return process.env[name];
    },
  );
  for (const text of texts.filter(({ references }) => references.some(({ path }) => path[0] === 'env' && !path[1])))
    ifKnown(() => text.render(overlay(mappingOf({ env }), scope)));
  return names;
}

export function envDigest(name: string): string {
  const value = process.env[name];
  return value === undefined ? 'unset' : digestOf(value).toString(16);
}

function productsRead(recipe: Recipe, task: Task, references: readonly Reference[]): [string, Task, Product][] {
  const ofUnits = upstreamReadsIn(references, task, () => true).flatMap(({ what, task: maker, name, reference }) =>
    reference.path[0] === what ? [] : [[what, maker, name]],
  );
  return [...references.map(({ path }) => path), ...ofUnits].flatMap(([root, first, second]) => {
    if (root !== 'products') return [];
    const isOwn = !first || task.products.some(({ name }) => name === first);
    const maker = isOwn ? task : recipe.tasks.find(({ name }) => name === first);
    const wanted = isOwn ? first : second;
    if (!maker) return [];
    return maker.products
      .filter(({ name }) => !wanted || name === wanted)
      .map((product): [string, Task, Product] => [
        `product ${maker === task ? '' : `${maker.name}.`}${product.name}`,
        maker,
        product,
      ]);
  });
}

/** Nothing when only the template can stand for it. */
function fileNameOf(maker: Task, { path }: Product, marked: MarkedScopes): string | undefined {
  const name = ifKnown(() => basename(path.render(standInScope(maker, marked))));
  return name?.includes(UNCOUNTED) ? undefined : name;
}

/** The same for every unit and replica. */
function standInScope(task: Task, scopes: Pick<Scopes, 'of'> | MarkedScopes): Mapping {
  const fields = (root: string): Mapping =>
    lazyMapping(
      () => [],
      (key) => `{${root}.${key}}`,
    );
  const swept = new Map([...(task.replicas?.sweep(0).keys() ?? [])].map((name) => [name, `{${name}}`]));
  const own = Object.fromEntries(['unit', 'replica', 'group', 'products', 'task'].map((root) => [root, fields(root)]));
  return overlay(mappingOf(own), scopes.of(task, swept));
}
