import { counted, someOf } from '../../common/words.ts';
import type { Scopes } from '../../recipe/scopes.ts';
import { holdsSecret } from '../../recipe/secret-variables.ts';
import type { Recipe, Task } from '../../recipe/types.ts';

/** What every format draws. Ids are spflow's own, so that users' text only ever stands in labels. */
export interface Diagram {
  readonly title: string;
  readonly boxes: readonly Box[];
  readonly arrows: readonly Arrow[];
}

export interface Box {
  readonly id: string;
  readonly shape: 'task' | 'end' | 'note';
  /** A heading, then details. */
  readonly lines: readonly string[];
  readonly fill: string;
}

export interface Arrow {
  readonly from: string;
  readonly to: string;
  readonly label: string;
  readonly dashed?: boolean;
}

const NEUTRAL = '#f1f3f5';
const KIND_FILLS = ['#d0ebff', '#ffe8cc', '#d3f9d8', '#e5dbff', '#ffdeeb'];
const MAX_LINE = 70;

/** One box a task, whatever its units and replicas. With `scopes`, the variables are listed too. */
export function diagramOf(recipe: Recipe, scopes?: Scopes): Diagram {
  const tasks = new Map(recipe.tasks.map((task, index) => [task.name, { task, id: `t${index}` }]));
  const kinds = recipe.kinds;
  const boxes: Box[] = [];
  const arrows: Arrow[] = [];
  for (const { task, id } of tasks.values()) {
    const kind = kinds.findIndex(({ name }) => name === task.forEach);
    boxes.push({
      id,
      shape: 'task',
      lines: linesOf(task).map(shown),
      fill: KIND_FILLS[kind % KIND_FILLS.length] ?? NEUTRAL,
    });
    const upstream = task.dependencies.flatMap(({ task: name, orderOnly }) => {
      const source = tasks.get(name);
      return source ? { ...source, orderOnly } : [];
    });
    for (const { task: source, id: from, orderOnly } of upstream) {
      const state = source.readiness.length > 0 ? 'Ready' : recipe.settings.usesUnitDirs ? '' : 'Completed';
      arrows.push({ from, to: id, label: orderOnly ? 'after' : state, dashed: orderOnly });
    }
    // The first tasks of a kind also wait for the task that lists its units.
    const lister = tasks.get(kinds[kind]?.listedBy ?? '');
    if (lister && !upstream.some((source) => source.id === lister.id || source.task.forEach === task.forEach)) {
      arrows.push({ from: lister.id, to: id, label: 'lists', dashed: true });
    }
  }
  const [sources, targets] = [new Set(arrows.map(({ from }) => from)), new Set(arrows.map(({ to }) => to))];
  for (const { id } of boxes) {
    if (!targets.has(id)) arrows.push({ from: 'start', to: id, label: '' });
    if (!sources.has(id)) arrows.push({ from: id, to: 'stop', label: '' });
  }
  for (const id of ['start', 'stop']) boxes.push({ id, shape: 'end', lines: [id], fill: '#ffffff' });
  if (scopes) boxes.push({ id: 'variables', shape: 'note', lines: variablesOf(recipe, scopes), fill: '#fff9db' });
  return { title: shown(recipe.name), boxes, arrows };
}

function linesOf({ name, forEach, replicas }: Task): string[] {
  const lines = forEach ? [name, `for each ${forEach}`] : [name];
  if (!replicas) return lines;
  const count = counted(replicas.suffixes.length, `${replicas.sequential ? 'sequential' : 'parallel'} replica`);
  if (replicas.split) return [...lines, `up to ${count}`];
  const names = replicas.suffixes.map((suffix) => `${name}_${suffix}`);
  return [...lines, count, someOf(names, 3)];
}

/** Pictures get passed around, so a secret is left out, and so is whatever is made from one. */
function variablesOf(recipe: Recipe, scopes: Scopes): string[] {
  const lines = [...recipe.variables.values()].map((variable) => {
    const value = holdsSecret(variable, recipe, scopes) ? '(hidden)' : scopes.variableText(variable.name);
    return shown(`${variable.name} = ${value}`);
  });
  return ['Variables', ...lines];
}

/** One short line, without the characters that XML forbids. */
function shown(text: string): string {
  const characters = [...text.replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]+/gu, ' ')];
  return characters.length > MAX_LINE ? `${characters.slice(0, MAX_LINE - 1).join('')}…` : characters.join('');
}
