import { extname, join } from 'node:path';
import { ExitCode } from '../../common/errors.ts';
import { loadRecipe } from '../../recipe/load.ts';
import { newRunFolders } from '../../run/folders.ts';
import { plannedScopes } from '../../recipe/compose/resolve.ts';
import { print } from '../../views/print.ts';
import { diagramOf } from '../../views/visualize/diagram.ts';
import { draw, ENDINGS, type Format } from '../../views/visualize/index.ts';
import type { RecipeOptions } from '../options.ts';
import { type LogOptions, showDiagnostics, writeOutput } from '../output.ts';
import { requestOf } from '../request.ts';

interface Options extends RecipeOptions, LogOptions {
  readonly format?: Format;
  readonly output?: string;
  readonly showVariables?: boolean;
}

export async function main(files: string[], options: Options): Promise<ExitCode> {
  const recipe = loadRecipe(requestOf(options, files));
  showDiagnostics(recipe, options);
  const ending = extname(options.output ?? '').toLowerCase();
  const format =
    options.format ?? (Object.keys(ENDINGS) as Format[]).find((one) => ENDINGS[one].includes(ending)) ?? 'svg';
  const picture = await draw(diagramOf(recipe, options.showVariables ? plannedScopes(recipe) : undefined), format);
  if (options.output === '-') {
    process.stdout.write(picture);
  } else {
    const path = options.output ?? join(newRunFolders(recipe).runDir, recipe.name + ENDINGS[format][0]);
    writeOutput(path, picture, { sources: recipe.files });
    print(path);
  }
  return ExitCode.done;
}
