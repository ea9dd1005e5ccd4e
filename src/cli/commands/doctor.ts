import { ExitCode, UserError } from '../../common/errors.ts';
import { remoteChecks } from '../../remote/checks.ts';
import { CHECKS, examine } from '../../doctor/index.ts';
import type { Patient } from '../../doctor/types.ts';
import { lastRunFolders, rememberedRun } from '../../run/folders.ts';
import { doctorText } from '../../doctor/text.ts';
import { print, printJson, wantsJson } from '../../views/print.ts';
import { locate } from '../locate.ts';
import type { CampaignOptions, JsonOptions } from '../options.ts';
import { requestOf } from '../request.ts';

export async function main(options: CampaignOptions & JsonOptions): Promise<ExitCode> {
  const findings = await examine(await patientOf(options), { ...CHECKS, ...remoteChecks(options.target) });
  const has = (verdict: string): boolean => findings.some((finding) => finding.verdict === verdict);
  if (wantsJson(options)) await printJson({ ok: !has('problem') && !has('unknown'), findings }, options.query);
  else print(...doctorText(findings));
  return has('problem') ? ExitCode.taskFailed : has('unknown') ? ExitCode.unknown : ExitCode.done;
}

async function patientOf(options: CampaignOptions): Promise<Patient> {
  if (!options.file) {
    if (options.set || options.artifact) throw new UserError('--set and --artifact need the recipe: add -f.');
    return (options.stateDir ?? rememberedRun(process.cwd())) ? locate(options) : {};
  }
  const recipe = (await import('../../recipe/load.ts')).loadRecipe(requestOf(options));
  return recipe.settings.stateDir || options.stateDir ? locate(options) : { recipe, ...lastRunFolders(recipe) };
}
