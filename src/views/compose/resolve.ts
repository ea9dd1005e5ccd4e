import type { Value } from '../../expression/types.ts';
import { plannedSurroundings } from '../../plan/layout.ts';
import { LAUNCH_NAMES, RECIPE_NAMES } from '../../recipe/contexts.ts';
import { reachedBy } from '../../recipe/reach.ts';
import { createScopes } from '../../recipe/scopes.ts';
import { isTemplate, textOf } from '../../recipe/text.ts';
import { childOf, type MapNode, type Node, scalarAt, scalarsIn, withChild } from '../../recipe/tree.ts';
import type { Recipe, Scopes, Task, Text } from '../../recipe/types.ts';
import { inline, mapScalars, valueIn } from './inline.ts';

/** The contexts whose values depend on where or when the recipe runs. */
const LATER = new Set<unknown>(
  [...LAUNCH_NAMES, ...RECIPE_NAMES].filter((name) => !['variables', 'workflow', 'recipe'].includes(name)),
);

/** Values as they stand before anything is allocated. */
export function plannedScopes(recipe: Recipe): Scopes {
  return createScopes(recipe, plannedSurroundings(recipe.outputDir));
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
    const isInTask = path[0] === 'workflow' && path[1] === 'tasks';
    const task = isInTask ? tasks.get(path[2]!) : undefined;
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
  const path = [...(recipe.variables.get(name)!.level === 'top' ? [] : ['workflow']), 'variables', name];
  const text = scopes.variableText(name);
  if (!/^[A-Za-z_]\w*$/.test(name) || text.includes('${{')) return tree;
  const smaller = withChild(tree, path, undefined);
  if (recipe.campaign) {
    const named = new RegExp(`\\$\\{?[#!]?${name}\\b`);
    return scalarsIn(tree).some((scalar) => named.test(scalar.text)) ? tree : smaller;
  }
  const { at } = childOf(tree, ...path, 'value') ?? tree;
  const env = childOf(tree, 'workflow', 'env') ?? { kind: 'map', entries: new Map(), at };
  if (childOf(env, name)) return smaller;
  return withChild(smaller, ['workflow', 'env'], withChild(env as MapNode, [name], scalarAt(text, at, '', false)));
}

function namesReadIn(node: Node | undefined, recipe: Recipe): Set<string> {
  const texts = (node ? scalarsIn(node) : []).filter(isTemplate).map(textOf);
  const names = texts.flatMap(({ references }) =>
    references.flatMap(({ path: [root, key] }) => {
      if (root !== 'variables') return root ?? [];
      return key ?? [...recipe.variables.keys()];
    }),
  );
  return new Set(names);
}
