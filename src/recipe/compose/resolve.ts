import { inferScalar, mappingOf, toText } from '../../expression/index.ts';
import { parseTemplate } from '../../expression/statements.ts';
import { Mapping, Tuple, type Value } from '../../expression/types.ts';
import { LAUNCH_NAMES, RECIPE_NAMES } from '../contexts.ts';
import { ifEvaluable } from '../diagnostics.ts';
import { reachedBy } from '../reach.ts';
import { Scopes } from '../scopes.ts';
import { isTemplate, textOf } from '../text.ts';
import {
  childOf,
  type MapNode,
  mapScalars,
  type Scalar,
  scalarAt,
  scalarsIn,
  withChild,
  type YamlNode,
} from '../tree.ts';
import type { Recipe, Task, Text } from '../types.ts';

/** The contexts whose values depend on where or when the recipe runs. */
const LATER = new Set<unknown>(
  [...LAUNCH_NAMES, ...RECIPE_NAMES].filter((name) => !['variables', 'workflow', 'recipe'].includes(name)),
);

/** Values as they stand before anything is allocated. */
export function plannedScopes(recipe: Recipe): Scopes {
  return new Scopes(recipe, { runDir: recipe.outputDir });
}

/** The tree with every value that is already known written out, and without the variables that this used up. */
export function resolveTree(tree: MapNode, recipe: Recipe): MapNode {
  const scopes = plannedScopes(recipe);
  const tasks = new Map(recipe.tasks.map((task) => [task.name, task]));
  const ofTasks = new Set(recipe.tasks.flatMap((task) => [...task.variables.keys()]));
  const ofReplicas = new Set(
    recipe.tasks.flatMap(({ name, replicas }) => [
      ...(replicas?.sweep(0).keys() ?? []),
      ...namesReadIn(childOf(tree, 'workflow', 'tasks', name, 'replicas'), recipe),
    ]),
  );

  function know(text: Text, task?: Task): Value | undefined {
    const { variables, references } = reachedBy([text], recipe, task);
    // Outside a task, as in an operator, a name may mean something else for each task that uses it.
    const varies = [...variables].some(
      ({ name, hides, secret }) => secret || ofReplicas.has(name) || hides || (!task && ofTasks.has(name)),
    );
    return varies || references.some(({ path }) => LATER.has(path[0])) ? undefined : valueIn(scopes.of(task), text);
  }

  const resolved = mapScalars(tree, (scalar, path) => {
    const [top, collection, name] = path;
    const isInTask = top === 'workflow' && collection === 'tasks' && name !== undefined;
    const task = isInTask ? tasks.get(name) : undefined;
    // A check is judged after each attempt, and must stay an expression.
    const isCheck = isInTask && path[4] === 'completeness' && path[5] === 'require';
    if (!isTemplate(scalar) || isCheck || (isInTask && !task)) return scalar;
    return inline(scalar, (text) => know(text, task), path.at(-3) === 'variables' && path.at(-1) === 'value');
  }) as MapNode;

  const stillRead = namesReadIn(resolved, recipe);
  const usedUp = [...recipe.variables.values()].filter(({ name, hides, texts, secret }) => {
    const isNeeded = secret || hides || stillRead.has(name) || ofReplicas.has(name) || ofTasks.has(name);
    return !isNeeded && texts.every((text) => know(text) !== undefined);
  });
  return usedUp.reduce((smaller, { name }) => without(name, smaller, recipe, scopes), resolved);
}

/** Scripts must find the same environment, so a variable that reached it goes on doing so. */
function without(name: string, tree: MapNode, recipe: Recipe, scopes: Scopes): MapNode {
  const path = [...(recipe.variables.get(name)?.level === 'top' ? [] : ['workflow']), 'variables', name];
  const text = scopes.variableText(name);
  if (!/^[A-Za-z_]\w*$/.test(name) || text.includes('${{')) return tree;
  const smaller = withChild(tree, path, undefined);
  if (!recipe.settings.exportsAll) {
    const named = new RegExp(`\\$\\{?[#!]?${name}\\b`);
    return scalarsIn(tree).some((scalar) => named.test(scalar.text)) ? tree : smaller;
  }
  const { at } = childOf(tree, ...path, 'value') ?? tree;
  const env = childOf(tree, 'workflow', 'env') ?? { kind: 'map', entries: new Map(), at };
  if (childOf(env, name)) return smaller;
  return withChild(smaller, ['workflow', 'env'], withChild(env as MapNode, [name], scalarAt(text, at, '', false)));
}

function namesReadIn(node: YamlNode | undefined, recipe: Recipe): Set<string> {
  const texts = (node ? scalarsIn(node) : []).filter(isTemplate).map(textOf);
  const names = texts.flatMap(({ references }) =>
    references.flatMap(({ path: [root, key] }) => {
      if (root !== 'variables') return root ?? [];
      return key ?? [...recipe.variables.keys()];
    }),
  );
  return new Set(names);
}

/** The value of a template, or nothing if it has to stay one. */
type Knowing = (text: Text) => Value | undefined;

const OPENER = /\$\{\{|\{%/;

export function valueIn(scope: Mapping, text: Text): Value | undefined {
  return ifEvaluable(() => text.evaluate(scope));
}

/** A template with each known expression replaced by its value. Only where `anyValue` may that be a list or null. */
export function inline(scalar: Scalar, know: Knowing, anyValue = false): YamlNode {
  const whole = know(textOf(scalar));
  if (whole === undefined) return inlinePieces(scalar, know);
  const node = nodeFor(whole, scalar);
  return node && (anyValue || node.kind === 'scalar') ? node : scalar;
}

function inlinePieces(scalar: Scalar, know: Knowing): Scalar {
  // A block may bind the names that its expressions read.
  if (scalar.text.includes('{%') || textOf(scalar).references.length === 0) return scalar;
  const source = scalar.text.replace(/\r?\n$/, '');
  let remaining = 0;
  const pieces = parseTemplate(scalar.text).map((statement, index, statements) => {
    if (statement.kind === 'text') return statement.text;
    const piece = source.slice(statement.offset, statements[index + 1]?.offset);
    const value = statements.length > 1 ? know(textOf({ ...scalar, text: piece })) : undefined;
    // Nothing at all could leave a sole expression, whose value is not turned into text.
    const text = value === undefined ? '' : toText(value);
    if (text !== '' && !OPENER.test(text) && !/^[{%]|[${\n]$|^\s|\s$/.test(text)) return text;
    remaining++;
    return piece;
  });
  const ending = remaining > 0 ? scalar.text.slice(source.length) : '';
  return { ...scalar, text: pieces.join('') + ending, plain: scalar.plain && remaining > 0 };
}

/** YAML that reads as this value, if there is any. */
function nodeFor(value: Value, scalar: Scalar): YamlNode | undefined {
  const { at } = scalar;
  if (value === null) return { kind: 'null', at };
  if (value instanceof Tuple || value instanceof Mapping) return undefined;
  if (Array.isArray(value)) {
    const items = value.map((item) => nodeFor(item, scalar));
    return items.every((item) => item !== undefined) ? { kind: 'list', items, at } : undefined;
  }
  const text = toText(value);
  const readsAsText = typeof inferScalar(text) === 'string' && !/^(|~|null)$/i.test(text);
  if (typeof value !== 'string') return readsAsText ? undefined : { ...scalar, text, plain: true };
  return text.includes('${{') ? undefined : { ...scalar, text, plain: readsAsText };
}

/** The scalar without `recipe.dir`, which would mean another folder in another file. */
export function withRecipeDir(scalar: Scalar): Scalar {
  const places = (source: Scalar): number[] => [
    ...new Set(textOf(source).references.flatMap(({ path, offset }) => (path[0] === 'recipe' ? offset : []))),
  ];
  if (places(scalar).length === 0) return scalar;
  const inlined = inline(scalar, (text) =>
    text.references.every(({ path }) => path[0] === 'recipe') ? valueIn(mappingOf({}), text) : undefined,
  ) as Scalar;
  // Both languages read JSON's texts and mappings.
  const dir = JSON.stringify(scalar.dir);
  const text = places(inlined).reduceRight(
    (source, offset) =>
      source.slice(0, offset) +
      source.slice(offset).replace(/^recipe(\.dir\b)?/, (_, field) => (field ? `(${dir})` : `({"dir": ${dir}})`)),
    inlined.text,
  );
  return { ...inlined, text };
}
