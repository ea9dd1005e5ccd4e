import { join } from 'node:path';
import { ExitCode, UserError } from '../../common/errors.ts';
import { writeOutput } from '../../common/output-file.ts';
import { type JsonOptions, type LogOptions, print, printJson, wantsJson, warn } from '../../common/print.ts';
import { type BulkOptions, bulkOf, forEachJob, newFolder } from '../../recipe/bulk/jobs.ts';
import { composeTree, originsOf, toData, toYaml } from '../../recipe/compose/index.ts';
import { formatDiagnostic } from '../../recipe/diagnostics.ts';
import { loadRecipe } from '../../recipe/load.ts';
import { requestOf, showDiagnostics } from '../../recipe/request.ts';
import { bringsSecret } from '../../recipe/secret-variables.ts';
import type { RecipeRequest } from '../../recipe/types.ts';

interface Options extends BulkOptions, JsonOptions, LogOptions {
  readonly output?: string;
  readonly resolve?: boolean;
  readonly validate?: boolean;
  readonly origins?: boolean;
}

export async function main(files: string[], options: Options): Promise<ExitCode> {
  const bulk = bulkOf(options, files);
  if (!bulk) {
    const composed = await compose(
      requestOf(options, files),
      options.output === '-' ? undefined : options.output,
      options,
    );
    if (wantsJson(options)) await printJson(composed, options.query);
    return ExitCode.done;
  }
  const output = options.output ?? newFolder('compose', options);
  const isOneFile = bulk.jobs.length === 1 && /\.ya?ml$/i.test(output);
  const rows: object[] = [];
  const code = await forEachJob(
    bulk.jobs,
    async ({ name, request }) => {
      rows.push({ name, ...(await compose(request(), isOneFile ? output : join(output, `${name}.yaml`), options)) });
    },
    ({ name }, { message }) => rows.push({ name, error: message }),
  );
  if (wantsJson(options)) await printJson({ rows }, options.query);
  return code;
}

async function compose(request: RecipeRequest, path: string | undefined, options: Options): Promise<object> {
  const recipe = loadRecipe(request, { isDraft: true });
  // With -vl, the -v is not the user's.
  showDiagnostics(recipe, { ...options, verbose: options.verbose && !('l' in options) });
  if (options.validate) warn(options, ...(await objectionsTo(request)));
  const tree = composeTree(request, recipe, options.resolve);
  const yaml = toYaml(tree, options.origins);
  if (path !== undefined) writeOutput(path, yaml, { sources: recipe.files, secret: bringsSecret(request) });
  if (!wantsJson(options)) print(path ?? yaml.slice(0, -1));
  return { path, files: recipe.files, recipe: toData(tree), origins: options.origins ? originsOf(tree) : undefined };
}

async function objectionsTo(request: RecipeRequest): Promise<string[]> {
  const { checkRecipe } = await import('../../run/preconditions.ts');
  try {
    return (await checkRecipe(request)).unmet.map(formatDiagnostic);
  } catch (error) {
    if (error instanceof UserError) return [error.message];
    throw error;
  }
}
