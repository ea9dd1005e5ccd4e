import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { withPrivateFile } from '../common/files.ts';
import { formatDuration } from '../common/quantities.ts';
import { cleanLine } from '../common/wording.ts';
import { counted } from '../common/words.ts';
import { type Mapping, toText } from '../expression/index.ts';
import { shellNamesIn } from '../plan/reading.ts';
import { LAUNCH_NAMES } from '../recipe/contexts.ts';
import { ifEvaluable, RecipeError } from '../recipe/diagnostics.ts';
import type { Scopes } from '../recipe/scopes.ts';
import type { DriverLines, Recipe, Task, Text } from '../recipe/types.ts';

const MOST_SECONDS = 600;
const MOST_LINES = 50;
const MOST_CHARACTERS = 32_000;
/** The script comes on stdin, since a command line is open to every user. */
export const BASH = ['--norc', '-euo', 'pipefail', '-c', 'eval "$(cat)"'];

interface PreflightFailure {
  readonly line: Text;
  /** How it ended: `exit code 1`. */
  readonly ending: string;
  /** The last lines that it printed. */
  readonly output: readonly string[];
}

/** Throws, naming every check of `workflow.preflight` that fails. */
export async function passPreflight(recipe: Recipe, scopes: Scopes): Promise<void> {
  const failures = await runPreflight(recipe, scopes);
  if (failures.length === 0) return;
  throw new RecipeError([
    ...failures.flatMap(({ line, ending, output }) => [
      { message: `This preflight check failed (${ending}).`, at: line.at },
      ...output.map((text) => ({ message: `  ${text}` })),
    ]),
    { message: `${counted(failures.length, 'preflight check')} failed. Nothing was started.` },
  ]);
}

export async function runPreflight(recipe: Recipe, scopes: Scopes): Promise<PreflightFailure[]> {
  const { preflight, workspaceDir } = recipe;
  if (!preflight) return [];
  const env = { ...process.env, ...environmentOf(recipe, preflight, scopes) };
  const failures: PreflightFailure[] = [];
  const tasks = recipe.tasks.map((task) => `${JSON.stringify(describe(task, scopes))}\n`).join('');
  await withPrivateFile('preflight', 'tasks.jsonl', tasks, async (path) => {
    const own = { SPFLOW_NODE: process.execPath, SPFLOW_TASKS_FILE: path };
    for (const line of preflight.lines) {
      const failure = await runLine(line.render(scopes.of()), workspaceDir, { ...env, ...own });
      if (failure) failures.push({ line, ...failure });
    }
  });
  return failures;
}

/** As a task's: a campaign's lines get the variables and artifacts that they name, and a plain recipe's get all. */
export function environmentOf(recipe: Recipe, { lines, env }: DriverLines, scopes: Scopes): Record<string, string> {
  const scope = scopes.of();
  const artifacts = scope.get('artifacts') as Mapping;
  const names = new Set(
    recipe.settings.exportsAll
      ? [...artifacts.keys(), ...recipe.variables.keys()].filter((name) => /^[A-Za-z_]\w*$/.test(name))
      : lines.flatMap((line) => shellNamesIn(line.render(scope))),
  );
  const values: Record<string, string> = {};
  for (const name of names) {
    const path = (artifacts.get(name) as Mapping | undefined)?.get('path');
    if (recipe.variables.has(name)) values[name] = scopes.variableText(name);
    else if (path !== undefined) values[name] = toText(path);
  }
  for (const [name, text] of env) {
    // It may read what only a task has, such as its unit.
    const value = ifEvaluable(() => text.render(scope));
    if (value !== undefined) values[name] = value;
  }
  return values;
}

async function runLine(
  script: string,
  cwd: string,
  env: NodeJS.ProcessEnv,
): Promise<Omit<PreflightFailure, 'line'> | undefined> {
  const child = spawn('bash', [...BASH, 'preflight'], {
    cwd,
    env,
    timeout: MOST_SECONDS * 1000,
    killSignal: 'SIGKILL',
  });
  let printed = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      printed = (printed + text).slice(-MOST_CHARACTERS);
    });
  }
  const closed = new Promise((resolve) => child.on('close', resolve));
  child.stdin.on('error', () => {}).end(`exec 2>&1; ${script}`);
  const [code, signal] = await once(child, 'exit');
  // What it left in the background may keep its output open for good.
  await Promise.race([closed, pause(1000, undefined, { ref: false })]);
  for (const stream of [child.stdout, child.stderr]) stream.destroy();
  if (code === 0) return undefined;
  const killing = child.killed ? `no answer in ${formatDuration(MOST_SECONDS)}` : `killed by ${signal}`;
  const output = printed.split('\n').map(cleanLine).filter(Boolean).slice(-MOST_LINES);
  return { ending: code === null ? killing : `exit code ${code}`, output };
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
