import { join } from 'node:path';
import { UserError } from '../common/errors.ts';
import { hasEntry, writeWhole } from '../common/files.ts';
import { type JsonOptions, type LogOptions, warn } from '../common/print.ts';
import type { Choice } from '../plan/plan.ts';
import { requestOf } from '../recipe/request.ts';
import type { Recipe, RecipeRequest } from '../recipe/types.ts';
import { dryRunFolders, type Folders, lastingFolders, lastRunFolders, newRunFolders, plainFolders } from './folders.ts';
import type { CampaignOptions } from './locate.ts';

export interface RunOptions extends CampaignOptions, JsonOptions, LogOptions, Choice {
  readonly dryRun?: boolean;
  readonly detach?: boolean;
  readonly forecast?: boolean;
  readonly expect?: string;
  /** A plain recipe's folder, for a launch that must know it beforehand. */
  readonly runDir?: string;
  readonly jobs?: number;
  readonly task?: string[];
  readonly skipDependencies?: boolean;
  readonly resume?: boolean;
  readonly keepGoing?: boolean;
  readonly clean: boolean;
  readonly yes?: boolean;
  /** A launch's `yes` stands for answers to other questions than that of moving foreign paths aside. */
  readonly keepForeign?: boolean;
  readonly assumeDead?: boolean;
  /** A token: see once.ts. */
  readonly once?: string;
  readonly skipArtifactCheck?: boolean;
  readonly bulkInput?: string;
  readonly row?: string[];
  readonly tui?: boolean;
  readonly watch?: boolean;
  readonly tuiRefresh?: number;
  readonly streamTaskLogs?: boolean;
  readonly offloadTaskLogs?: boolean;
  readonly waitForGpus?: string;
}

export async function runRequestOf(files: readonly string[], options: RunOptions): Promise<RecipeRequest> {
  const request = requestOf(options, files);
  if (options.bulkInput === undefined) {
    if (options.row) throw new UserError('--row picks a row of --bulk-input, which is not given.');
    return request;
  }
  const { requestForRow } = await import('../recipe/bulk/input.ts');
  return requestForRow(
    { ...request, files: [...files, ...(options.file ?? [])] },
    options.bulkInput,
    options.row ?? [],
  );
}

export function choiceOf({ only = [], task = [], until, force, readsOf }: RunOptions): Choice {
  return { only: [...only, ...task], until, force, readsOf };
}

export function warnOfOffloading(options: LogOptions & Pick<RunOptions, 'offloadTaskLogs'>): void {
  if (options.offloadTaskLogs !== undefined)
    warn(options, '--offload-task-logs has no effect: spflow always writes task logs itself.');
}

export function checkOptions({ settings }: Recipe, options: RunOptions): void {
  warnOfOffloading(options);
  if (options.tuiRefresh !== undefined && !options.tui) warn(options, '--tui-refresh has no effect without --tui.');
  if (options.tui && options.detach)
    warn(options, '--tui has no effect on a detached run: browse it with "spflow status --watch".');
  if (options.detach && options.dryRun) throw new UserError('--detach cannot go with --dry-run, which starts nothing.');
  if (options.forecast && !options.dryRun) throw new UserError('--forecast belongs with --dry-run. Give both.');
  if (options.watch && !settings.usesUnitDirs)
    throw new UserError('--watch is for the lists of a campaign, and this is a plain recipe.');
  if (settings.diskBudget !== undefined && !options.clean) {
    throw new UserError('--no-clean cannot keep to a disk_budget. Leave one of them out.');
  }
  if (!settings.stateDir && options.stateDir)
    throw new UserError('--state-dir is for campaigns. A plain recipe keeps its state in its run folder.');
  if (options.skipDependencies && (settings.stateDir || !choiceOf(options).only?.length)) {
    throw new UserError(
      '--skip-dependencies needs --task and a plain recipe. A campaign never runs a task without what it reads.',
    );
  }
}

export function foldersFor(recipe: Recipe, options: RunOptions): Folders {
  const lasting = lastingFolders(recipe, options.stateDir);
  if (lasting) return lasting;
  if (options.runDir) return plainFolders(options.runDir);
  if (!options.resume) return options.dryRun ? dryRunFolders(recipe) : newRunFolders(recipe);
  const last = lastRunFolders(recipe);
  if (!last)
    throw new UserError(
      `There is no run of ${recipe.name} in ${recipe.outputDir} to resume. Leave out --resume to start one.`,
    );
  return last;
}

/**
 * Of the runs that share the token of `--once`, only the first to start takes `--force` and `--assume-dead`. Call `started`
 * once its plan is safe in the journal: a crash before that repeats them, when no work has been done on their strength.
 */
export function onlyOnce(options: RunOptions, stateDir: string): { options: RunOptions; started(): Promise<void> } {
  const mark = options.once && join(stateDir, 'once', encodeURIComponent(options.once));
  const isSpent = mark && hasEntry(mark);
  return {
    options: isSpent ? { ...options, force: undefined, assumeDead: undefined } : options,
    async started() {
      if (mark && !isSpent) writeWhole(mark, '', { flush: true });
    },
  };
}
