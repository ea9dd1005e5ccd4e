import { BACKENDS } from '../backends/index.ts';
import { providerNeeds } from '../backends/needs.ts';
import type { BackendKind } from '../backends/types.ts';
import { messageOf } from '../common/errors.ts';
import { unknown } from '../common/observations.ts';
import { oneLine } from '../common/wording.ts';
import { counted } from '../common/words.ts';
import { checkFolders } from './folders.ts';
import { checkLimits } from './limits.ts';
import { checkConda, checkContainers, checkPreflight, checkPrograms, checkRecipe } from './software.ts';
import { checkState } from './state.ts';
import type { Check, Finding, Subject } from './types.ts';

export const CHECKS: Readonly<Record<string, Check>> = {
  programs: checkPrograms,
  limits: checkLimits,
  recipe: checkRecipe,
  preflight: checkPreflight,
  ...Object.fromEntries(Object.entries<BackendKind>(BACKENDS).flatMap(checkOfBackend)),
  folders: checkFolders,
  container: checkContainers,
  conda: checkConda,
  state: checkState,
};

/** Named after the type of backend. A recipe that has none of that type gets no word of it. */
function checkOfBackend([type, { check }]: [string, BackendKind]): [string, Check][] {
  if (!check) return [];
  const checkBackends: Check = async function* ({ recipe }) {
    if (!recipe) return yield* check([]);
    const backends = [...new Set(recipe.tasks.map(({ backend }) => backend))].filter((one) => one.type === type);
    if (backends.length > 0)
      yield* check(backends.map((backend) => ({ backend, needs: providerNeeds(recipe, backend) })));
  };
  return [[type, checkBackends]];
}

/** Runs the checks side by side, and gives their findings in order. */
export async function examine(subject: Subject, checks: Readonly<Record<string, Check>>): Promise<Finding[]> {
  const run = async ([check, observe]: [string, Check]): Promise<Finding[]> => {
    const findings: Finding[] = [];
    try {
      for await (const observation of observe(subject)) findings.push({ check, ...observation });
    } catch (error) {
      const message = `The check could not be finished: ${messageOf(error)}`;
      findings.push({ check, ...unknown(message, 'Run doctor again once that is mended.') });
    }
    return findings;
  };
  return (await Promise.all(Object.entries(checks).map(run))).flat();
}

export function doctorText(findings: readonly Finding[]): string[] {
  const width = Math.max(...findings.map(({ check }) => check.length)) + 2;
  const count = (verdict: Finding['verdict']): number => findings.filter((one) => one.verdict === verdict).length;
  return [
    ...findings.flatMap(({ verdict, check, message, remedy }) => [
      `${verdict.padEnd(9)}${check.padEnd(width)}${oneLine(message)}`,
      ...(remedy ? [`${' '.repeat(9 + width)}-> ${oneLine(remedy)}`] : []),
    ]),
    '',
    `${counted(count('problem'), 'problem')}, ${counted(count('warning'), 'warning')}, ${count('unknown')} unknown.`,
  ];
}
