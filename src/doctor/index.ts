import { messageOf } from '../common/errors.ts';
import { checkFolders } from './folders.ts';
import { checkSlurm } from '../backends/slurm/doctor.ts';
import { checkContainers, checkPreflight, checkPrograms, checkRecipe } from './software.ts';
import { checkState } from './state.ts';
import { type Check, type Finding, type Patient, unknown } from './types.ts';

export const CHECKS: Readonly<Record<string, Check>> = {
  programs: checkPrograms,
  recipe: checkRecipe,
  preflight: checkPreflight,
  slurm: checkSlurm,
  folders: checkFolders,
  container: checkContainers,
  state: checkState,
};

/** Runs the checks side by side, and gives their findings in order. */
export async function examine(patient: Patient, checks: Readonly<Record<string, Check>>): Promise<Finding[]> {
  const run = async ([check, observe]: [string, Check]): Promise<Finding[]> => {
    const findings: Finding[] = [];
    try {
      for await (const observation of observe(patient)) findings.push({ check, ...observation });
    } catch (error) {
      const message = `The check could not be finished: ${messageOf(error)}`;
      findings.push({ check, ...unknown(message, 'Run doctor again once that is mended.') });
    }
    return findings;
  };
  return (await Promise.all(Object.entries(checks).map(run))).flat();
}
