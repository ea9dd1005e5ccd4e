import { ExitCode } from '../../common/errors.ts';
import { type JsonOptions, printResult, remark } from '../../common/print.ts';
import { orNothing } from '../../common/system-errors.ts';
import { counted, someOf } from '../../common/words.ts';
import { History } from '../../journal/history.ts';
import { checkDenies } from '../../remote/guards.ts';
import { type CampaignOptions, locate } from '../../run/locate.ts';
import { cancelRun } from '../../run/recovery/stopping.ts';

export async function main(options: CampaignOptions & JsonOptions & { wait: number }): Promise<ExitCode> {
  if (options.target) return (await import('../../remote/client/read.ts')).cancelThere(options.target, options);
  const { stateDir } = await locate(options);
  // The name is empty when unknown: a damaged journal must not keep its driver from being stopped.
  await checkDenies('cancel', () => orNothing(() => new History(stateDir).state.outline?.name) ?? '');
  const cancellation = await cancelRun(stateDir, options.wait, remark);
  const { driver, shepherds, jobs, unknown } = cancellation;
  const ended = (ids: string[], noun: string): string | false =>
    ids.length > 0 && `Ended ${counted(ids.length, noun)}: ${someOf(ids)}.`;
  const lines = [
    driver?.stopped && `Stopped the driver, pid ${driver.pid} on ${driver.host}. Finished work is kept.`,
    ended(shepherds, 'shepherd job'),
    ended(jobs, 'job'),
    ...unknown,
  ].flatMap((line) => line || []);
  const text = lines.length > 0 ? lines : [`Nothing of ${stateDir} is running.`];
  await printResult(options, { state_dir: stateDir, ...cancellation }, () => text);
  return unknown.length > 0 ? ExitCode.unknown : ExitCode.done;
}
