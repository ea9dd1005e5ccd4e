import { ExitCode, UserError } from '../../common/errors.ts';
import { type JsonOptions, printResult } from '../../common/print.ts';
import { CHECKS, doctorText, examine } from '../../doctor/index.ts';
import type { Subject } from '../../doctor/types.ts';
import { requestOf } from '../../recipe/request.ts';
import { remoteChecks } from '../../remote/doctor.ts';
import { lastRunFolders, rememberedRun } from '../../run/folders.ts';
import { type CampaignOptions, locate } from '../../run/locate.ts';

export async function main(options: CampaignOptions & JsonOptions): Promise<ExitCode> {
  const findings = await examine(await subjectOf(options), { ...CHECKS, ...remoteChecks(options.target) });
  const has = (verdict: string): boolean => findings.some((finding) => finding.verdict === verdict);
  await printResult(options, { ok: !has('problem') && !has('unknown'), findings }, () => doctorText(findings));
  return has('problem') ? ExitCode.taskFailed : has('unknown') ? ExitCode.unknown : ExitCode.done;
}

async function subjectOf(options: CampaignOptions): Promise<Subject> {
  if (!options.file) {
    if (options.set || options.artifact) throw new UserError('--set and --artifact need the recipe: add -f.');
    return (options.stateDir ?? rememberedRun(process.cwd())) ? locate(options) : {};
  }
  const recipe = (await import('../../recipe/load.ts')).loadRecipe(requestOf(options));
  return recipe.settings.stateDir || options.stateDir ? locate(options) : { recipe, ...lastRunFolders(recipe) };
}
