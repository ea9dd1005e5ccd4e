import { join } from 'node:path';
import { ExitCode } from '../../common/errors.ts';
import { type JsonOptions, printJson, printResult, wantsJson } from '../../common/print.ts';
import { counted } from '../../common/words.ts';
import { History } from '../../journal/history.ts';
import { Workflow } from '../../plan/workflow.ts';
import { RecipeError } from '../../recipe/diagnostics.ts';
import { type RecipeOptions, requestOf, showDiagnostics } from '../../recipe/request.ts';
import type { Diagnostic, Recipe } from '../../recipe/types.ts';
import { checkRecipe } from '../../run/preconditions.ts';

export async function main(files: string[], options: RecipeOptions & JsonOptions): Promise<ExitCode> {
  const plain = (diagnostics: readonly Diagnostic[]): object[] =>
    diagnostics.map(({ message, at }) => ({ message, file: at?.file, line: at?.line, column: at?.column }));
  try {
    const { recipe, unmet } = await checkRecipe(requestOf(options, files));
    if (recipe.settings.stateDir) await checkUnits(recipe, recipe.settings.stateDir);
    const warnings = [...recipe.warnings, ...unmet];
    const { name: workflow, tasks, overrides } = recipe;
    const notes = { errors: [], warnings: plain(warnings), overrides: plain(overrides) };
    await printResult(options, { valid: true, workflow, files: recipe.files, ...notes }, () => {
      showDiagnostics({ ...recipe, warnings }, {});
      return [`${workflow} is valid: ${counted(tasks.length, 'task')} from ${counted(recipe.files.length, 'file')}.`];
    });
    return ExitCode.done;
  } catch (error) {
    if (!(error instanceof RecipeError && wantsJson(options))) throw error;
    await printJson({ valid: false, errors: plain(error.diagnostics) }, options.query);
    return error.exitCode;
  }
}

/** Reads the lists of units and checks the product paths, as the first run would. */
async function checkUnits(recipe: Recipe, stateDir: string): Promise<void> {
  // No journal is there, so the campaign's own state plays no part.
  const workflow = await Workflow.of(recipe, new History(join(stateDir, 'none')), stateDir);
  await workflow.lists.observeAll();
  workflow.guard.checkSample();
}
