import { ExitCode } from '../../common/errors.ts';
import type { CampaignOptions } from '../../run/locate.ts';
import { LogPrinter, type TailOptions } from '../../views/logs.ts';
import { select } from '../../views/view.ts';
import { openView } from '../reading.ts';

export async function main(
  selectors: string[],
  options: CampaignOptions & TailOptions & { follow?: boolean },
): Promise<ExitCode> {
  if (options.target)
    return (await import('../../remote/client/read.ts')).readThere(options.target, 'logs', [selectors], options);
  const view = await openView(options);
  const printer = new LogPrinter(options);
  if (options.follow && view.driver) {
    const { follow } = await import('../../views/follow.ts');
    await follow(view.located.stateDir, (current) => select(current, selectors), printer);
  } else {
    await printer.printWhole(view, await select(view, selectors));
  }
  return ExitCode.done;
}
