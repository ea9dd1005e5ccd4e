import { sum } from '../../common/collections.ts';
import { printResult } from '../../common/print.ts';
import { longTable } from '../../common/table.ts';
import { firstLines, oneLine, paragraphs, titled } from '../../common/wording.ts';
import { counted } from '../../common/words.ts';
import { adopt } from '../../run/adopt.ts';
import type { AmendOptions } from '../../run/amend.ts';
import { amenderFor } from '../hooks.ts';

const MOST_REFUSALS = 20;

export async function main(selectors: string[], options: AmendOptions): Promise<void> {
  const { adopted, refused, toRun } = await adopt(selectors, options, amenderFor(options));
  const refusals = refused.map(({ name, why }) => `${name}: ${oneLine(why)}`);
  const lines = paragraphs(
    longTable(['task', 'adopted'], Object.entries(adopted)),
    titled('Not adopted, and made again if needed:', firstLines(refusals, MOST_REFUSALS, ' (--json lists them)')),
    [
      `${options.dryRun ? 'Would adopt' : 'Adopted'} ${counted(sum(Object.values(adopted)), 'instance')}; ${counted(toRun, 'instance')} left to run.`,
    ],
  );
  await printResult(options, { adopted, refused, to_run: toRun }, () => lines);
}
