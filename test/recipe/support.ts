import assert from 'node:assert/strict';
import { RecipeError } from '../../src/recipe/diagnostics.ts';
import { loadRecipe } from '../../src/recipe/load.ts';
import { placeholderNodes, Scopes } from '../../src/recipe/scopes.ts';
import { workspace } from '../support/workspace.ts';

/** Writes the files to a new folder and requests them in order. A single text is recipe.yaml. */
export function requestFor(t, content, flags = {}) {
  const files = typeof content === 'string' ? { 'recipe.yaml': content } : content;
  return { cwd: workspace(t, files).dir, files: Object.keys(files), ...flags };
}

export function load(t, content, flags = {}) {
  const recipe = loadRecipe(requestFor(t, content, flags));
  const scopes = new Scopes(recipe, { nodesOf: placeholderNodes, runDir: '/run', frozenPath: () => undefined });
  const task = (name) => recipe.tasks.find((candidate) => candidate.name === name);
  const script = (name, sweep) => task(name).script.map((line) => line.render(scopes.of(task(name), sweep)));
  const edges = (name) => task(name).dependencies.map((edge) => (edge.orderOnly ? `after ${edge.task}` : edge.task));
  return { recipe, scopes, task, script, edges, warnings: recipe.warnings.map(({ message }) => message) };
}

export function failure(t, content, flags = {}) {
  try {
    loadRecipe(requestFor(t, content, flags));
  } catch (error) {
    if (error instanceof RecipeError) return error;
    throw error;
  }
  return assert.fail('the recipe was accepted');
}

/** The recipe has exactly one problem, which is reported where `»` stands in it. */
export function assertRefused(t, marked, pattern, flags = {}) {
  const error = failure(t, marked.replace('»', ''), flags);
  assert.equal(error.diagnostics.length, 1, error.message);
  const [{ message, at }] = error.diagnostics;
  assert.match(message, pattern);
  const before = marked.slice(0, marked.indexOf('»')).split('\n');
  assert.deepEqual([at.line, at.column], [before.length, before.at(-1).length + 1], error.message);
}

/** A workflow of the given lines, one task each. */
export const tasks = (...lines) => `workflow:\n  name: w\n  tasks:\n${lines.map((line) => `    ${line}\n`).join('')}`;
export const ONE_TASK = tasks('a: { script: [x] }');

/** Tiles, the exposures that `find` lists for each, and an unrelated kind. */
export const campaign = (...lines) => `campaign:
  units:
    tile: { file: tiles.txt }
    exposure: { of: tile, listed_by: find, file: "\${{ parent.dir }}/list.txt" }
    star: { file: stars.csv, dir: "stars/\${{ unit.band }}" }
${tasks('find: { for_each: tile, script: [x], result: { n: "(\\\\d+)" }, products: { list: list.txt } }', ...lines)}`;
