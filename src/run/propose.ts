import { isSecretSetting } from '../common/secrets.ts';
import { History } from '../journal/history.ts';
import { makePlan } from '../plan/plan.ts';
import { Workflow } from '../plan/workflow.ts';
import { Workload } from '../plan/workload.ts';
import type { Diagnostic, Recipe, Task } from '../recipe/types.ts';
import { choiceOf, foldersFor, type RunOptions } from './options.ts';
import type { Hashed } from './plan-hash.ts';
import { type Checked, unmetPreconditions } from './preconditions.ts';
import { questionsOf } from './questions.ts';

/** Options that change nothing of what runs, or whose effect the plan's hash holds already. */
const IDLE = new Set(
  'file force once name runDir expect dryRun forecast detach yes keepForeign json query verbose logLevel tui tuiRefresh streamTaskLogs'.split(
    ' ',
  ),
);

/** A plan, with what it would take to carry it out. */
export interface Proposal extends Hashed {
  /** How the first instance of each task of a plain recipe would be started. */
  readonly commands: ReadonlyMap<Task, readonly string[]> | undefined;
  readonly unmet: readonly Diagnostic[];
}

/** Throws if the site refuses the recipe, and gives its warnings. */
export type CheckSitePolicy = (recipe: Recipe) => Promise<string[]>;

/** The plan that a dry-run shows and a run carries out. */
export async function propose(
  workflow: Workflow,
  checked: Checked,
  options: RunOptions,
  sitePolicyOn: CheckSitePolicy,
): Promise<Proposal> {
  const plan = await makePlan(workflow, choiceOf(options));
  const workload = new Workload(plan.demand);
  // A finished campaign needs none of what it was made with.
  const unmet = [...(workload.total > 0 ? checked.unmet : []), ...(await unmetPreconditions(workflow, workload))];
  const commands =
    checked.placement && (await import('./launch/preview.ts')).previewLaunches(workflow, checked.placement);
  const questions = await questionsOf(plan, workload, recipeArguments(options));
  for (const text of workload.total > 0 ? await sitePolicyOn(workflow.recipe) : [])
    questions.push({ about: 'policy', text });
  return {
    plan,
    workload,
    commands,
    placement: checked.placement,
    unmet,
    questions,
    settings: Object.entries(options)
      .filter(([key, value]) => value !== undefined && !IDLE.has(key))
      .sort(([a], [b]) => (a < b ? -1 : 1)),
  };
}

/** A refused run leaves no record, so a command that is to follow it must name the recipe again. */
function recipeArguments({ file = [], set = [], artifact = [], stateDir, workspaceDir }: RunOptions): string[] {
  const shown = (setting: string): string => (isSecretSetting(setting) ? setting.replace(/=.*/s, '=...') : setting);
  const flags = {
    '-f': file,
    '--set': set.map(shown),
    '--artifact': artifact.map(shown),
    '--state-dir': [stateDir],
    '--workspace-dir': [workspaceDir],
  };
  return Object.entries(flags).flatMap(([flag, values]) =>
    values.flatMap((value) => (value === undefined ? [] : [flag, value])),
  );
}

/** The plan as a dry-run sees it. */
export async function planOnly(
  checked: Checked,
  options: RunOptions,
  sitePolicyOn: CheckSitePolicy,
): Promise<Proposal> {
  const { stateDir, runDir } = foldersFor(checked.recipe, { ...options, dryRun: true });
  return propose(await Workflow.of(checked.recipe, new History(stateDir), runDir), checked, options, sitePolicyOn);
}
