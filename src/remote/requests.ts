import type { Recipe } from '../recipe/types.ts';
import { capacityRequestsOf } from '../run/requests.ts';
import { enforcePolicies } from './policy.ts';

/** Judges every shape of job that a run of this recipe could send, and gives the warnings. */
export function enforceOnRecipe(recipe: Recipe): string[] {
  const requests = capacityRequestsOf(recipe, '', true).filter(({ tasks }) => tasks[0]?.backend.type === 'slurm');
  return enforcePolicies(requests.map(({ backend, command }) => ({ who: `Backend "${backend}"`, command })));
}
