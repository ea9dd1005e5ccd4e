import { traitsOf } from '../backends/index.ts';
import { hasEntry } from '../common/files.ts';
import type { Recipe } from '../recipe/types.ts';
import { LEDGER_DIR, policyFiles } from './paths.ts';

// What binds a command on this machine too. Each loads its code only where there is something to enforce.

/** Throws a refusal, and gives the warnings. */
export async function sitePolicyOn(recipe: Recipe): Promise<string[]> {
  if (!recipe.tasks.some(({ backend }) => traitsOf(backend).batch) || policyFiles().length === 0) return [];
  return (await import('./policy.ts')).enforceOnRecipe(recipe);
}

export async function checkDenies(action: 'launch' | 'cancel', workflowName: () => string): Promise<void> {
  if (!hasEntry(LEDGER_DIR)) return;
  const name = workflowName();
  await (await import('./grants/authorise.ts')).refuseIfDenied({ action, name, workflow: name });
}
