import { once } from 'node:events';
import { ExitCode, UserError } from '../../common/errors.ts';
import type { DetachedRun, DriverMessage } from '../../run/detach.ts';
import { checkedFor } from '../../run/preconditions.ts';
import { runHere } from '../run-here.ts';

/** The child of `startDetached`. */
export async function main(): Promise<ExitCode> {
  const send = process.send?.bind(process);
  if (!send) throw new UserError('This is the driver of "spflow run --detach", and is not started by hand.');
  const abandon = (): never => process.exit(ExitCode.terminated);
  process.on('disconnect', abandon);
  const [{ request, options, folders, argv }] = (await once(process, 'message')) as [DetachedRun];
  process.argv.splice(2, Number.POSITIVE_INFINITY, ...argv);
  const say = async (message: DriverMessage): Promise<true> => {
    send(message);
    await once(process, 'message');
    return true;
  };
  const started = async (): Promise<void> => {
    process.once('message', () => process.off('disconnect', abandon));
    await say('started');
  };
  try {
    const checked = await checkedFor(request, options);
    return await runHere(request, checked, folders, options, { confirm: (questions) => say({ questions }), started });
  } finally {
    process.off('disconnect', abandon);
  }
}
