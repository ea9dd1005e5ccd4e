import { ExitCode, UserError } from '../common/errors.ts';
import { type Placement, placeTasks } from '../plan/placement/index.ts';
import { checkOutputPattern } from '../probes/outputs.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import { loadRecipe } from '../recipe/load.ts';
import { createScopes, plannedSurroundings } from '../recipe/scopes.ts';
import type { Diagnostic, Recipe, RecipeRequest } from '../recipe/types.ts';
import { dryRunFolders } from './folders.ts';
import type { RunOptions } from './options.ts';
import { missingArtifacts, oversized } from './preconditions.ts';

export interface Checked {
  readonly recipe: Recipe;
  /** Of a plain recipe. */
  readonly placement: Placement | undefined;
  /** A campaign's missing artifacts, which stop a run but not a plan. */
  readonly unmet: readonly Diagnostic[];
}

/** Loads a recipe and makes every check that needs no state. */
export async function checkRecipe(
  request: RecipeRequest,
  options: { readonly skipArtifactCheck?: boolean } = {},
): Promise<Checked> {
  const recipe = loadRecipe(request);
  if (recipe.unreadSettings.length > 0) throw new RecipeError(recipe.unreadSettings);
  const badPatterns = recipe.tasks
    .flatMap(({ outputs }) => outputs)
    .flatMap(({ pattern, at }) => [checkOutputPattern(pattern) ?? []].flat().map((message) => ({ message, at })));
  if (badPatterns.length > 0) throw new RecipeError(badPatterns);
  const tooLarge = oversized(recipe);
  if (tooLarge.length > 0) throw new UserError(new RecipeError(tooLarge).message, ExitCode.unplaceable);

  const scopes = createScopes(recipe, plannedSurroundings(dryRunFolders(recipe).runDir));
  const { required, optional } = await missingArtifacts(recipe, scopes);
  const unmet = options.skipArtifactCheck ? [] : required;
  if (recipe.settings.placesAhead && unmet.length > 0) throw new RecipeError(unmet);
  const warnings = [...recipe.warnings, ...optional, ...(options.skipArtifactCheck ? required : [])];
  return {
    recipe: { ...recipe, warnings },
    placement: recipe.settings.placesAhead ? placeTasks(recipe) : undefined,
    unmet,
  };
}

export async function checkedFor(request: RecipeRequest, options: RunOptions): Promise<Checked> {
  const checked = await checkRecipe(request, options);
  if (!options.skipDependencies) return checked;
  const tasks = checked.recipe.tasks.map((task) => ({ ...task, dependencies: [] }));
  return { ...checked, recipe: { ...checked.recipe, tasks } };
}
