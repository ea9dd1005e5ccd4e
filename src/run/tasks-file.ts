import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LAUNCH_NAMES } from '../recipe/contexts.ts';
import type { Recipe, Scopes, Task, Text } from '../recipe/types.ts';

/** Describes the tasks to a preflight check, in a file that only this user can read and that lasts as long as `use`. */
export async function withTasksFile<T>(recipe: Recipe, scopes: Scopes, use: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'spflow-preflight-'));
  try {
    const path = join(folder, 'tasks.jsonl');
    await writeFile(path, recipe.tasks.map((task) => `${JSON.stringify(describe(task, scopes))}\n`).join(''));
    return await use(path);
  } finally {
    await rm(folder, { recursive: true });
  }
}

function describe(task: Task, scopes: Scopes): object {
  const sharedValue = (text: Text): string | null =>
    text.references.some(({ path }) => LAUNCH_NAMES.some((name) => name === path[0]))
      ? null
      : text.render(scopes.of(task));
  return {
    task: task.name,
    variables: Object.fromEntries([...task.variables.keys()].map((name) => [name, scopes.variableText(name, task)])),
    env: Object.fromEntries([...task.env].map(([name, text]) => [name, sharedValue(text)])),
    script: [...task.setup, ...task.script].map(({ source }) => source),
    floors: Object.fromEntries(task.completeness?.floors.map(({ name, glob }) => [name, glob.source]) ?? []),
  };
}
