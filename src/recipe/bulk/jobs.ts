import { randomBytes } from 'node:crypto';
import { readdirSync, statSync } from 'node:fs';
import { join, parse, resolve } from 'node:path';
import fastGlob from 'fast-glob';
import { ExitCode, UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import { remark } from '../../common/print.ts';
import { localStamp } from '../../common/words.ts';
import { mergeFragments } from '../merge.ts';
import { type RecipeOptions, requestOf } from '../request.ts';
import { childOf } from '../tree.ts';
import type { RecipeRequest } from '../types.ts';
import { FILES_COLUMN, readBulkInput } from './input.ts';
import { type Bulk, type BulkJob, jobNameOf } from './rows.ts';

/** A job that fails is reported, and the others go on. An unknown outcome outranks the first failure's exit code. */
export async function forEachJob(
  jobs: readonly BulkJob[],
  handle: (job: BulkJob) => Promise<void>,
  onFailure: (job: BulkJob, error: UserError) => void,
): Promise<ExitCode> {
  const codes: ExitCode[] = [];
  for (const job of jobs) {
    try {
      await handle(job);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      remark(`${job.name}: ${error.message}`);
      onFailure(job, error);
      codes.push(error.exitCode);
    }
  }
  if (codes.length > 0) remark(`${codes.length} of ${jobs.length} failed.`);
  return codes.includes(ExitCode.unknown) ? ExitCode.unknown : (codes[0] ?? ExitCode.done);
}

export interface BulkOptions extends RecipeOptions {
  readonly bulkInput?: string;
  readonly row?: string[];
  readonly bulkSubmit?: string[];
}

/** Nothing when the command line asks for a single recipe. */
export function bulkOf(options: BulkOptions, positional: readonly string[]): Bulk | undefined {
  const { bulkInput, bulkSubmit, row = [], file = [] } = options;
  const base = (files: readonly string[]): RecipeRequest => ({ ...requestOf(options), files });
  if (bulkInput !== undefined && bulkSubmit) throw new UserError('Give --bulk-input or --bulk-submit, not both.');
  if (bulkInput !== undefined) return readBulkInput(base([...positional, ...file]), bulkInput, row);
  if (row.length > 0) throw new UserError('--row picks rows of --bulk-input, which was not given.');
  // The shell turns `-B *.yaml` into one value and many arguments.
  return bulkSubmit && findRecipes(base(file), [...bulkSubmit, ...positional]);
}

/** A name in the output folder that no other command shares: `NAME_YYYYMMDD_HHMMSS_HEX`. */
export function newFolder(name: string, { outputDir, workspaceDir = '' }: RecipeOptions): string {
  const stamp = localStamp('_');
  return resolve(outputDir ?? join(workspaceDir, 'sflow_output'), `${name}_${stamp}_${randomBytes(2).toString('hex')}`);
}

/** One job for each recipe that `--bulk-submit` finds, with the files of `-f` before it. */
function findRecipes(base: RecipeRequest, places: readonly string[]): Bulk {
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
