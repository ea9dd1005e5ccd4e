import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import { type History, journalPath } from '../journal/history.ts';
import { type RecipeOptions, requestOf } from '../recipe/request.ts';
import type { Recipe, RecipeRequest } from '../recipe/types.ts';
import { type Folders, lastingFolders, lastRunFolders, plainFolders, rememberedRun } from './folders.ts';

export interface Located extends Folders {
  /** Only when it was named with `-f`. */
  readonly recipe?: Recipe;
  /** What `withRecipe` loaded it from. */
  readonly request?: RecipeRequest;
}

/** The state that `--state-dir` or `-f` names, or else that of the last run in this folder. It may not exist yet. */
export async function locate(options: CampaignOptions): Promise<Located> {
  if (options.file) {
    const { loadRecipe } = await import('../recipe/load.ts');
    const recipe = loadRecipe(requestOf(options));
    const lasting = lastingFolders(recipe, options.stateDir);
    if (lasting) return { recipe, ...lasting };
    const folders = options.stateDir ? foldersAt(options.stateDir) : lastRunFolders(recipe);
    if (!folders)
      throw new UserError(
        `${recipe.name} has not been run in ${recipe.outputDir}. Run it first, or give the --output-dir that it used.`,
      );
    return { recipe, ...plainFolders(dirname(folders.stateDir)) };
  }
  const dir = options.stateDir ?? rememberedRun(process.cwd());
  if (dir === undefined)
    throw new UserError(
      'Nothing has been run in this folder. Start with "spflow run", or name a campaign with -f or --state-dir.',
    );
  return foldersAt(dir);
}

/** The recipe of `-f`, or else the last run's files as they are now, with any further `--set`. */
export async function withRecipe(
  located: Located,
  history: History,
  options: CampaignOptions,
): Promise<Required<Located>> {
  if (located.recipe) return { ...located, recipe: located.recipe, request: requestOf(options) };
  const { run } = history.state;
  if (!run) throw new UserError(`${located.stateDir} holds no run. Name the recipe with -f.`);
  const [{ loadRecipe }, { requestOfRun }] = await Promise.all([
    import('../recipe/load.ts'),
    import('../journal/sealed-settings.ts'),
  ]);
  const { request, lacking } = requestOfRun(run);
  const set = [...(request.set ?? []), ...(options.set ?? [])];
  const artifacts = [...(request.artifacts ?? []), ...(options.artifact ?? [])];
  const absent = lacking.filter((name) => ![...set, ...artifacts].some((setting) => setting.startsWith(`${name}=`)));
  const refusal = (names: readonly string[]): UserError => {
    const why = names.every((name) => run.withheld.includes(name))
      ? 'looked secret and was not stored'
      : 'only the account that ran it can read';
    return new UserError(`The last run set ${names.join(', ')}, which ${why}. Give it again.`);
  };
  let recipe: Recipe;
  try {
    recipe = loadRecipe({ ...request, set, artifacts });
  } catch (error) {
    throw absent.length > 0 && error instanceof UserError ? refusal(absent) : error;
  }
  // A secret is no part of any identity.
  const needed = absent.filter((name) => !recipe.variables.get(name)?.secret);
  if (needed.length > 0) throw refusal(needed);
  const folders = recipe.settings.stateDir ? located : plainFolders(dirname(located.stateDir));
  return { ...folders, recipe, request: { ...request, set, artifacts } };
}

/** A plain recipe's run folder stands for the state inside it. */
function foldersAt(given: string): Folders {
  const dir = resolve(given);
  if (existsSync(journalPath(plainFolders(dir).stateDir))) return plainFolders(dir);
  if (!existsSync(dir))
    throw new UserError(`There is no state at ${dir}. Check --state-dir, or name the recipe with -f.`);
  return { runDir: dir, stateDir: dir };
}

export interface CampaignOptions extends RecipeOptions {
  readonly stateDir?: string;
  readonly target?: string;
  /** Of a run on the target. */
  readonly name?: string;
}
