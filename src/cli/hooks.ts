import { confirm } from '../common/confirm.ts';
import { remark } from '../common/print.ts';
import type { Host } from '../inspect/entering.ts';
import type { Recipe } from '../recipe/types.ts';
import { checkDenies, sitePolicyOn } from '../remote/guards.ts';
import type { Amender, AmendOptions } from '../run/amend.ts';
import type { Hook, Hooks, LateHook } from '../run/hooks.ts';
import { UploadBacklog } from '../uploads/owed.ts';

const loadUploads = () => import('../uploads/uploader.ts');

/** Monitors, uploads and `on_finish`. Each is loaded only for a recipe that has it. */
export const HOOKS: Hooks = {
  async forRun(run) {
    const { recipe } = run.workflow;
    const { uploadAll } = recipe;
    const hooks: Hook[] = [];
    const backlog = recipe.settings.stateDir ? new UploadBacklog(run.workflow) : undefined;
    if (recipe.tasks.some(({ uploads }) => uploads.length > 0))
      hooks.push(await (await loadUploads()).uploadHook(run, backlog?.added ?? []));
    backlog?.settle();
    if (isMonitored(recipe)) hooks.push(new (await import('../monitor/monitoring.ts')).Monitoring(run));
    // Late, so that the archive holds the monitor's reports.
    if (uploadAll)
      hooks.push({
        finished: async (signal, wasStopped) =>
          (await loadUploads()).uploadRunFolder(run, uploadAll, signal, wasStopped),
      });
    if (recipe.onFinish) hooks.push((await import('./on-finish.ts')).onFinishHook(run, recipe.onFinish));
    return hooks;
  },

  forRecovery(workflow, notice) {
    let upload: LateHook | undefined;
    return async (instance, start) => {
      if (workflow.resolver.taskOf(instance.stage).uploads.length === 0) return undefined;
      upload ??= (await loadUploads()).lateUploadHook(workflow, notice);
      return upload(instance, start);
    };
  },
};

function isMonitored(recipe: Recipe): boolean {
  return recipe.monitor !== undefined || recipe.tasks.some(({ monitor }) => monitor);
}

/** For `adopt`, `waive` and `accept`. A dry-run only shows the questions. */
export function amenderFor({ dryRun, yes }: AmendOptions): Amender {
  return {
    hooks: HOOKS,
    async ask(questions) {
      if (dryRun) remark(...questions.map(({ text }) => text));
      else if (questions.length > 0 && !yes) await confirm(questions, 'Nothing was changed.');
    },
  };
}

/** For `shell` and `audit`, which are held to the same site policy and denies as a run. */
export const HOST: Host = {
  hooks: HOOKS,
  sitePolicyOn,
  confirm,
  checkLaunch: (name) => checkDenies('launch', () => name),
};
