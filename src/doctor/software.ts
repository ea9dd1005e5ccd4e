import { isAbsolute } from 'node:path';
import { execa } from 'execa';
import { statIfPresent } from '../common/files.ts';
import { type Observation, ok, problem, unknown } from '../common/observations.ts';
import { counted } from '../common/words.ts';
import { findBuilder, NO_BUILDER } from '../conda/build.ts';
import { environmentsOf, isBuilt, storedAt } from '../conda/store.ts';
import { formatPosition, RecipeError } from '../recipe/diagnostics.ts';
import { dryRunScopes, missingArtifacts, oversized } from '../run/preconditions.ts';
import { runPreflight } from '../run/preflight.ts';
import type { Check } from './types.ts';

const OLDEST_BASH = { major: 4, minor: 2 };
const BASH_VERSION = 'echo "bash $BASH_VERSION"';
const QUIETLY = { reject: false, stdin: 'ignore', timeout: 60_000 } as const;

export const checkPrograms: Check = async function* () {
  yield judgeBash(await execa('bash', ['--norc', '-c', BASH_VERSION], QUIETLY), 'on this machine');
};

export const checkRecipe: Check = async function* ({ recipe }) {
  if (!recipe) return;
  const { required } = await missingArtifacts(recipe, dryRunScopes(recipe));
  for (const { message } of required) yield problem(message, 'Put it there, or point to it with --artifact.');
  for (const { message } of oversized(recipe)) yield problem(message, 'Ask for less, or give the backend more.');
};

export const checkPreflight: Check = async function* ({ recipe }) {
  if (!recipe?.preflight) return;
  const failures = await runPreflight(recipe, dryRunScopes(recipe));
  for (const { line, ending, output } of failures) {
    const message = [`${formatPosition(line.at)}: ${ending}: ${line.source.trim().split('\n')[0]}`, ...output];
    yield problem(message.join('\n'), 'No run starts until this check of the recipe passes.');
  }
  if (failures.length === 0) yield ok(`${counted(recipe.preflight.lines.length, 'check')} passed`);
};

export const checkConda: Check = async function* ({ recipe }) {
  for (const conda of recipe ? environmentsOf(recipe) : []) {
    const [builder, { dir, link }] = [findBuilder(), storedAt(conda)];
    if (isBuilt(conda)) yield ok(`${conda.path} is built, in ${link}`);
    else if (builder) yield ok(`${conda.path} will be built by ${builder}, in ${dir}`);
    else yield problem(`${NO_BUILDER}, so ${conda.path} cannot be built.`, 'Install one, or load its module.');
  }
};

export const checkContainers: Check = async function* ({ recipe }) {
  if (!recipe) return;
  const scopes = dryRunScopes(recipe);
  const images = new Map<string, string>();
  for (const task of recipe.tasks.filter(({ operator }) => operator.type === 'apptainer')) {
    try {
      const settings = task.operator.resolve(scopes.of(task));
      const setup = task.setup.map((line) => line.render(scopes.of(task))).join('\n');
      if (settings.type === 'apptainer' && !images.has(settings.image)) images.set(settings.image, setup);
    } catch (error) {
      if (!(error instanceof RecipeError)) throw error;
      const message = `The container of task "${task.name}" depends on what is only known when it starts.`;
      yield unknown(message, `Try one instance: spflow run --only ${task.name}`);
    }
  }
  for (const [image, setup] of images) yield await tryImage(image, setup, recipe.workspaceDir);
};

/** `setup` may be what supplies Apptainer. */
async function tryImage(image: string, setup: string, cwd: string): Promise<Observation> {
  if (!isAbsolute(image))
    return unknown(`${image} was not fetched.`, 'Pull it once with "apptainer pull", and name the file instead.');
  if (!(await statIfPresent(image)))
    return problem(`The image ${image} does not exist.`, "Build or pull it, or correct the operator's image.");
  const tryIt = 'command -v apptainer >/dev/null || exit 99\nexec apptainer exec --no-eval "$1" bash -c "$2"';
  const reply = await execa('bash', ['-s', image, BASH_VERSION], {
    ...QUIETLY,
    cwd,
    stdin: 'pipe',
    input: `${setup}\n${tryIt}`,
  });
  if (reply.exitCode !== 99) return judgeBash(reply, `in ${image}`);
  return problem('apptainer is not on the PATH.', "Install it, or load its module in the workflow's setup.");
}

function judgeBash(reply: { stdout: string; stderr: string; timedOut: boolean }, where: string): Observation {
  const { major, minor } = OLDEST_BASH;
  const remedy = `Tasks need bash ${major}.${minor} or later ${where}.`;
  const version = /^bash (\d+)\.(\d+)/m.exec(reply.stdout);
  if (reply.timedOut) return unknown(`bash did not answer ${where}.`, remedy);
  if (!version) return problem(`bash does not start ${where}. ${reply.stderr.slice(-500)}`, remedy);
  const isNewEnough = Number(version[1]) * 100 + Number(version[2]) >= major * 100 + minor;
  return isNewEnough ? ok(`${version[0]} ${where}`) : problem(`${version[0]} ${where}`, remedy);
}
