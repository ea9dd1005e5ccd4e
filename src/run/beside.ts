// For commands that work on a campaign's files beside its runs, and must not change what the next run plans or asks.
import { ExitCode, UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { someOf } from '../common/words.ts';
import { History } from '../journal/history.ts';
import { observe } from '../plan/plan.ts';
import { Workflow } from '../plan/workflow.ts';
import type { Mover } from '../products/moving.ts';
import type { Hooks } from './hooks.ts';
import type { Located } from './locate.ts';
import { recover, recoveryOf } from './recovery/recover.ts';
import { withJournal } from './writing.ts';

/** The recipe, its lists and its inputs as they are now, over a reading of the state. Nothing is written. */
export async function readWorkflow(
  { recipe, runDir, stateDir }: Required<Located>,
  history = new History(stateDir),
): Promise<Workflow> {
  const workflow = await Workflow.of(recipe, history, runDir);
  await observe(workflow);
  return workflow;
}

/** Takes the lease and settles what the last run left. Only what `work` does through its `mover` is journaled. */
export function withLease<T>(
  located: Required<Located>,
  hooks: Hooks,
  work: (workflow: Workflow, mover: Mover) => Promise<T>,
  /** A reading that nothing has been laid over yet, which spares another if it is still up to date. */
  earlier?: History,
): Promise<T> {
  return withJournal(located.stateDir, async (journal) => {
    await recover(
      recoveryOf(await Workflow.of(located.recipe, journal, located.runDir), journal, remark, hooks),
      false,
    );
    const open = [...journal.state.open.keys()];
    if (open.length > 0) {
      throw new UserError(
        `Jobs of an earlier run are still at work on ${someOf(open)}. Let "spflow run" finish them, or stop them with "spflow cancel".`,
        ExitCode.conflict,
      );
    }
    const workflow = await readWorkflow(located, earlier?.isLevelWith(journal) ? earlier : undefined);
    return work(workflow, { journal, ownership: workflow.ownership, notice: remark });
  });
}
