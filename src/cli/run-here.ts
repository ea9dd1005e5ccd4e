import { confirm } from '../common/confirm.ts';
import type { ExitCode } from '../common/errors.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import { sitePolicyOn } from '../remote/guards.ts';
import type { Folders } from '../run/folders.ts';
import type { RunOptions } from '../run/options.ts';
import type { Checked } from '../run/preconditions.ts';
import type { Question } from '../run/questions.ts';
import { carryOut } from '../run/run.ts';
import { runDisplay } from '../views/run-display.ts';
import { HOOKS } from './hooks.ts';

/** Whoever answers a run's questions, and is told when nothing is left to refuse. */
interface Prompter {
  confirm(questions: readonly Question[]): Promise<true>;
  started?(): Promise<void>;
}

/** Runs a recipe with this process as its driver. */
export function runHere(
  request: RecipeRequest,
  checked: Checked,
  folders: Folders,
  options: RunOptions,
  prompter: Prompter = { confirm },
): Promise<ExitCode> {
  return carryOut(request, checked, folders, options, {
    hooks: HOOKS,
    sitePolicyOn,
    confirm: prompter.confirm,
    displayFor: (proposal, journal) => runDisplay(proposal, journal, options, prompter.started),
  });
}
