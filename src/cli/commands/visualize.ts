import { extname, join } from 'node:path';
import { writeOutput } from '../../common/output-file.ts';
import { type LogOptions, print } from '../../common/print.ts';
import { plannedScopes } from '../../recipe/compose/resolve.ts';
import { loadRecipe } from '../../recipe/load.ts';
import { type RecipeOptions, requestOf, showDiagnostics } from '../../recipe/request.ts';
import { newRunFolders } from '../../run/folders.ts';
import { diagramOf } from '../../views/visualize/diagram.ts';
import { draw, ENDINGS, type Format } from '../../views/visualize/index.ts';

interface Options extends RecipeOptions, LogOptions {
  readonly format?: Format;
  readonly output?: string;
  readonly showVariables?: boolean;
}

export async function main(files: string[], options: Options): Promise<void> {
  const recipe = loadRecipe(requestOf(options, files), { isDraft: true });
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
}
