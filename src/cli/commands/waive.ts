import { ExitCode, UserError } from '../../common/errors.ts';
import { print, printJson, wantsJson } from '../../common/print.ts';
import { firstLines, oneLine, paragraphs, titled } from '../../common/wording.ts';
import { counted, shortened } from '../../common/words.ts';
import type { AmendOptions } from '../../run/amend.ts';
import { waive } from '../../run/waive.ts';
import { amenderFor } from '../hooks.ts';

const MOST_LISTED = 20;
const MOST_CHARACTERS = 1000;

export async function main(selectors: string[], options: AmendOptions & { reason: string }): Promise<ExitCode> {
  const reason = oneLine(options.reason);
  if (reason === '' || reason.length > MOST_CHARACTERS)
    throw new UserError(`--reason takes a text of up to ${MOST_CHARACTERS} characters, which every report will show.`);
  const { waived, refused, toRun } = await waive(selectors, reason, options, amenderFor(options));
  const exitCode = waived.length === 0 && refused.length > 0 ? ExitCode.badInput : ExitCode.done;
  if (wantsJson(options)) {
    await printJson({ waived, refused, to_run: toRun }, options.query);
    return exitCode;
  }
  const lines = paragraphs(
    listed(
      options.dryRun ? 'Would waive:' : 'Waived:',
      waived.map(({ instance, shortfalls }) => `${instance}: ${shortfalls.join('; ')}`),
    ),
    listed(
      'These run again, and pass if they fall no shorter:',
      waived.flatMap(({ instance, runs_again: why }) => (why === null ? [] : `${instance}: ${why}`)),
    ),
    listed(
      'Not waived:',
      refused.map(({ instance, why }) => `${instance}: ${why}`),
    ),
  );
  if (exitCode !== ExitCode.done)
    throw new UserError([...lines, 'Only a short floor or an unmet check can be waived.'].join('\n'));
  const none = ['Nothing was waived: none of these has failed or falls short.'];
  print(...(waived.length > 0 ? lines : none), `${counted(toRun, 'instance')} left to run.`);
  return exitCode;
}

function listed(title: string, lines: readonly string[]): string[] {
  const shown = lines.map((line) => shortened(oneLine(line), 300));
  return titled(title, firstLines(shown, MOST_LISTED, ' (--json lists them)'));
}
