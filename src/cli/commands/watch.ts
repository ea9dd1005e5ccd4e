import { type ExitCode, UserError } from '../../common/errors.ts';
import { print } from '../../common/print.ts';
import { followReceipt } from '../../remote/client/receipts.ts';
import { type WatchOptions, watchLaunches } from '../../remote/client/watch.ts';

export async function main(
  receipt: string | undefined,
  options: WatchOptions,
  command: { getOptionValueSource(key: string): string | undefined },
): Promise<ExitCode> {
  if (receipt === undefined) return watchLaunches(options);
  const other = Object.keys(options).find(
    (key) => key !== 'once' && key !== 'interval' && command.getOptionValueSource(key) === 'cli',
  );
  if (other) throw new UserError(`--${other} cannot go with a receipt, which takes only --once and --interval.`);
  return followReceipt(receipt, { ...options, tell: print });
}
