import { readdirSync, statSync } from 'node:fs';
import { join, parse, resolve } from 'node:path';
import fastGlob from 'fast-glob';
import { UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import { mergeFragments } from '../../recipe/merge.ts';
import { childOf } from '../../recipe/tree.ts';
import type { RecipeRequest } from '../../recipe/types.ts';
import { remark } from '../../views/print.ts';
import { FILES_COLUMN } from './columns.ts';
import type { Bulk } from './jobs.ts';
import { jobNameOf } from './names.ts';

/** One job for each recipe that `--bulk-submit` finds, with the files of `-f` before it. */
export function findRecipes(base: RecipeRequest, places: readonly string[]): Bulk {
  const files = [...new Set(places.flatMap((place) => recipesAt(place, base.cwd)))];
  if (files.length === 0)
    throw new UserError(`--bulk-submit found no YAML file with a workflow in ${places.join(', ')}.`);
  const jobs = files.map((file, index) => {
    const name = jobNameOf(parse(file).name, index + 1);
    return { name, cells: [file, name], request: () => ({ ...base, files: [...base.files, file] }) };
  });
  return { header: [FILES_COLUMN, 'job_name'], jobs };
}

function recipesAt(place: string, cwd: string): string[] {
  const path = resolve(cwd, place);
  const stats = ifPresent(path, () => statSync(path));
  if (stats && !stats.isDirectory()) return [path].filter(mayHoldWorkflow);
  const found = stats
    ? readdirSync(path).map((name) => join(path, name))
    : fastGlob.sync(place, { cwd, absolute: true });
  if (!stats && found.length === 0) throw new UserError(`--bulk-submit: nothing matches ${place}.`);
  // macOS leaves a hidden "._NAME" beside each file.
  return found
    .filter((file) => /\/[^./][^/]*\.ya?ml$/i.test(file))
    .sort()
    .filter(mayHoldWorkflow);
}

/** A file that cannot be read stays, so that it fails instead of going missing. */
function mayHoldWorkflow(file: string): boolean {
  try {
    if (childOf(mergeFragments(process.cwd(), [file]), 'workflow')) return true;
  } catch (error) {
    if (error instanceof UserError) return true;
    throw error;
  }
  remark(`${file} holds no workflow, and is left out.`);
  return false;
}
