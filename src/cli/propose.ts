import { isSecretSetting } from '../common/secrets.ts';
import type { Proposal } from '../dry-run/dry-run.ts';
import type { Layout } from '../plan/layout.ts';
import { makePlan } from '../plan/plan.ts';
import { Workload } from '../plan/workload.ts';
import { sitePolicyOn } from '../remote/guards.ts';
import type { Checked } from '../run/check.ts';
import { choiceOf, type RunOptions } from '../run/options.ts';
import { unmetPreconditions } from '../run/preconditions.ts';
import { questionsOf } from '../run/questions.ts';

/** Options that change nothing of what runs, or whose effect the plan's hash holds already. */
const IDLE = new Set(
  'file force name runDir expect dryRun forecast detach yes keepForeign json query verbose logLevel tui tuiRefresh streamTaskLogs'.split(
    ' ',
  ),
);

/** The plan that a dry-run shows and a run carries out. */
export async function propose(layout: Layout, checked: Checked, options: RunOptions): Promise<Proposal> {
  const plan = await makePlan(layout, choiceOf(options));
  const workload = new Workload(plan.demand);
  // A finished campaign needs none of what it was made with.
  const unmet = [...(workload.total > 0 ? checked.unmet : []), ...(await unmetPreconditions(layout, workload))];
  const commands =
    checked.placement && (await import('../run/launch/rehearsal.ts')).rehearseLaunches(layout, checked.placement);
  return {
    plan,
    workload,
    commands,
    placement: checked.placement,
    unmet,
    questions: [
      ...(await questionsOf(plan, workload, recipeArguments(options))),
      ...(workload.total > 0 ? await sitePolicyOn(layout.recipe) : []).map((text) => ({
        about: 'policy' as const,
        text,
      })),
    ],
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
