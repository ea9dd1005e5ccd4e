import { printResult } from '../../common/print.ts';
import { counted } from '../../common/words.ts';
import { OTHER_DEFINITION } from '../../plan/changes.ts';
import { accept } from '../../run/accept.ts';
import type { AmendOptions } from '../../run/amend.ts';
import { amenderFor } from '../hooks.ts';

export async function main(selectors: string[], options: AmendOptions): Promise<void> {
  const { changes, accepted, overtaken, toRun, renamed } = await accept(selectors, options, amenderFor(options));
  const lines = Object.entries(accepted).map(([task, units]) => {
    const was = renamed.find(({ to }) => to === task)?.from;
    const edits = (changes.get(task) ?? []).filter((edit) => !was || edit !== OTHER_DEFINITION);
    if (was) edits.unshift(`renamed from ${was}`);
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
  await printResult(
    options,
    { accepted, renamed: Object.fromEntries(renamed.map(({ from, to }) => [from, to])), to_run: toRun },
    () => text,
  );
}
