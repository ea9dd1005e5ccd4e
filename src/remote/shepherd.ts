import { slurmSeconds } from '../common/quantities.ts';
import type { Mapping } from '../expression/types.ts';
import type { Recipe } from '../recipe/types.ts';
import type { JobOptions } from '../backends/slurm/batch/directives.ts';
import { shepherdRequest } from '../backends/slurm/shepherd/request.ts';
import { longestAllowed } from './policy.ts';
import { readOptions } from './slurm-options.ts';

/** A shepherd's request, whose time keeps to the site's policy unless the user gave one. */
export async function shepherdWithinPolicy(
  recipe: Recipe,
  options: JobOptions,
  scope: Mapping,
): ReturnType<typeof shepherdRequest> {
  const usual = await shepherdRequest(recipe, options, scope);
  const command = ['sbatch', ...usual.sbatch.flat()];
  const longest = longestAllowed(command);
  const given = readOptions(['sbatch', ...(options.sbatchExtraArgs ?? []).flatMap((arg) => arg.split(/\s+/))], {});
  if (options.time || given('time').length > 0 || slurmSeconds(readOptions(command, {})('time')[0])! <= longest)
    return usual;
  return shepherdRequest(recipe, { ...options, time: `${longest}s` }, scope);
}
