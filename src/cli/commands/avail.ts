import { ExitCode } from '../../common/errors.ts';
import { type JsonOptions, printResult } from '../../common/print.ts';
import { table } from '../../common/table.ts';
import { oneLine } from '../../common/wording.ts';
import { capacityOfTargets } from '../../remote/client/capacity.ts';

export async function main(options: JsonOptions & { target?: string[]; timeout: number }): Promise<ExitCode> {
  const targets = await capacityOfTargets(options.target, options.timeout);
  const rows = targets.flatMap(({ target, capacity }) =>
    (capacity ?? []).map((one) => [
      target,
      oneLine(one.partition ?? ''),
      one.free_cpus,
      one.cpus,
      one.free_gpus,
      one.gpus,
    ]),
  );
  const errors = targets.flatMap(({ error }) => (error ? oneLine(error) : []));
  const head = ['target', 'partition', 'free CPUs', 'of', 'free GPUs', 'of'];
  await printResult(options, { targets }, () => [...(rows.length > 0 ? [table(head, rows)] : []), ...errors]);
  return errors.length > 0 ? ExitCode.unknown : ExitCode.done;
}
