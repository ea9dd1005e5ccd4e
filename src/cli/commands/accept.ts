import { printResult } from '../../common/print.ts';
import { counted } from '../../common/words.ts';
import { acceptEdits } from '../../plan/accept.ts';
import { Demand } from '../../plan/demand.ts';
import { changesOf, describeChange } from '../../plan/reasons.ts';
import { type AmendOptions, amend, countByTask } from '../amend.ts';

export async function main(selectors: string[], options: AmendOptions): Promise<void> {
  const { result, toRun } = await amend(selectors, options, (layout, isChosen) => {
    const planned = { demand: new Demand(layout.identities), history: layout.history };
    layout.identities.workAll();
    const changes = new Map(
      layout.graph.stages.map((stage) => [stage.name, changesOf(planned, stage).map(describeChange)]),
    );
    const { accepted, overtaken } = acceptEdits(layout, isChosen);
    return { changes, overtaken, accepted: countByTask(layout, accepted) };
  });
  const { changes, accepted, overtaken } = result;
  const lines = Object.entries(accepted).map(([task, units]) => {
    const edits = (changes.get(task) ?? []).filter((change) => !change.startsWith('upstream '));
    return `  ${task}, ${counted(units, 'unit')}: ${edits.slice(0, 5).join('; ') || 'the tasks before it were edited'}`;
  });
  const none = overtaken > 0 ? 'Nothing can be accepted.' : 'No edit has made finished work stale.';
  const some = options.dryRun ? 'Would accept as harmless:' : 'Accepted as harmless:';
  const rest =
    overtaken > 0
      ? [
          `${counted(overtaken, 'finished instance')} must run again all the same: forced, or standing on work that has changed.`,
        ]
      : [];
  const text = [lines.length > 0 ? some : none, ...lines, ...rest, `${counted(toRun, 'instance')} left to run.`];
  await printResult(options, { accepted, to_run: toRun }, () => text);
}
