import { confirm } from '../common/confirm.ts';
import { remark } from '../common/print.ts';
import type { Amender, AmendOptions } from '../run/amend.ts';
import { HOOKS } from './hooks.ts';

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
