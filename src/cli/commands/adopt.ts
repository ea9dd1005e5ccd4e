import { sum } from '../../common/collections.ts';
import { printResult } from '../../common/print.ts';
import { longTable } from '../../common/table.ts';
import { indented, oneLine, paragraphs } from '../../common/wording.ts';
import { counted } from '../../common/words.ts';
import { adopt } from '../../run/adopt.ts';
import type { AmendOptions } from '../../run/amend.ts';
import { amenderFor } from '../hooks.ts';

const MOST_REFUSALS = 20;

export async function main(selectors: string[], options: AmendOptions): Promise<void> {
  const { adopted, refused, toRun } = await adopt(selectors, options, amenderFor(options));
  const refusals = refused.slice(0, MOST_REFUSALS).map(({ name, why }) => `${name}: ${oneLine(why)}`);
  if (refused.length > MOST_REFUSALS) refusals.push(`and ${refused.length - MOST_REFUSALS} more (--json lists them)`);
  const lines = paragraphs(
    longTable(['task', 'adopted'], Object.entries(adopted)),
    refusals.length > 0 ? ['Not adopted, and made again if needed:', ...indented(refusals)] : [],
    [
      `${options.dryRun ? 'Would adopt' : 'Adopted'} ${counted(sum(Object.values(adopted)), 'instance')}; ${counted(toRun, 'instance')} left to run.`,
    ],
  );
  await printResult(options, { adopted, refused, to_run: toRun }, () => lines);
}
