import { confirm } from '../../common/confirm.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { print, printJson, printResult, wantsJson, warn } from '../../common/print.ts';
import { commandLine } from '../../common/shell.ts';
import { describeRename, renamesIn } from '../../plan/renames.ts';
import { showDiagnostics } from '../../recipe/request.ts';
import type { RecipeRequest } from '../../recipe/types.ts';
import type { SshOptions } from '../../remote/client/over-ssh.ts';
import { checkDenies, sitePolicyOn } from '../../remote/guards.ts';
import type { Folders } from '../../run/folders.ts';
import { checkOptions, foldersFor, onlyOnce, type RunOptions, runRequestOf } from '../../run/options.ts';
import { checkedFor } from '../../run/preconditions.ts';
import { planOnly } from '../../run/propose.ts';

export async function main(files: string[], given: RunOptions & SshOptions): Promise<ExitCode> {
  if (given.ssh !== undefined) return (await import('../../remote/client/over-ssh.ts')).runOverSsh(files, given);
  if (given.target) return (await import('../../remote/client/launch.ts')).launchThere(given.target, files, given);
  const request = await runRequestOf(files, given);
  const options = { ...given, file: [...request.files] };
  const checked = await checkedFor(request, options).catch((error: unknown) => withTargetAdvice(error, files));
  checkOptions(checked.recipe, options);
  showDiagnostics(checked.recipe, { logLevel: options.logLevel });
  if (!options.dryRun) await checkDenies('launch', () => checked.recipe.name);
  if (options.expect) {
    const { checkExpected, hashOf } = await import('../../run/plan-hash.ts');
    checkExpected(options.expect, hashOf(await planOnly(checked, options, sitePolicyOn)));
  }
  const folders = foldersFor(checked.recipe, options);
  if (options.detach) return detach(request, options, folders);
  if (!options.dryRun) {
    const { options: left, started } = onlyOnce(options, folders.stateDir);
    return (await import('../run-here.ts')).runHere(request, checked, folders, left, { confirm, started });
  }

  const proposal = await planOnly(checked, options, sitePolicyOn);
  const renamed = renamesIn(proposal.plan.workflow).map(describeRename);
  warn(options, ...renamed.map((text) => `${text} To keep them, first run: spflow accept`));
  const { dryRunJson, dryRunText } = await import('../../dry-run/dry-run.ts');
  if (wantsJson(options)) await printJson(await dryRunJson(proposal, options), options.query);
  else print((await dryRunText(proposal, options)).join('\n'));
  return ExitCode.done;
}

/** Snakemake and make take a rule or a file to make where `run` takes a recipe. */
function withTargetAdvice(error: unknown, files: readonly string[]): never {
  const target = files.find((file) => !/\.(ya?ml|json)$|^\/(dev|proc)\//i.test(file));
  if (target === undefined || !(error instanceof UserError)) throw error;
  const advice = `"${target}" was taken for a recipe. To run a part of the work, use --until TASK or --only 'TASK[ID]'.`;
  throw new UserError(`${error.message}\n${advice}`, error.exitCode);
}

async function detach(request: RecipeRequest, options: RunOptions, folders: Folders): Promise<ExitCode> {
  const { pid, stateDir, log } = await (await import('../../run/detach.ts')).startDetached(request, options, folders);
  const command = (name: string): string => commandLine(['spflow', name, '--state-dir', folders.runDir]);
  await printResult(options, { pid, state_dir: stateDir, log }, () => [
    `Running detached, as pid ${pid}.`,
    `Follow it:  ${commandLine(['tail', '-f', log])}`,
    `Its state:  ${command('status')}`,
    `Stop it:    ${command('cancel')}`,
  ]);
  return ExitCode.done;
}
