// Snakemake joins a list of files with spaces. Here it prints as Python does, which a shell takes for other file names.
import type { Problems } from './diagnostics.ts';
import type { Recipe, Task, Text } from './types.ts';

const BARE = /\$\{\{\s*((products|inputs)\.(\w+)(\.\w+)?)\s*\}\}/g;

/** Only a warning, since the list may be meant for a Python program in the script. */
export function warnOfBareLists(recipe: Recipe, task: Task, line: Text, problems: Problems): void {
  if (task.operator.type === 'python') return;
  const isGathered = (other: Task): boolean =>
    other.replicas !== undefined || (other.forEach !== undefined && other.forEach !== task.forEach);
  for (const { 1: whole, 2: root, 3: name = '', 4: product, index } of line.source.matchAll(BARE)) {
    const isList =
      root === 'inputs'
        ? !product && task.namedInputs?.get(name)?.isList
        : product && recipe.tasks.some((other) => other.name === name && isGathered(other));
    if (!isList) continue;
    problems.warn(
      `${whole} is a list, and reaches the script as ['a', 'b'], brackets and all. Add "| args" for one word each, or "| tojson" to keep a list.`,
      line.locate(index),
    );
  }
}
