import { ExitCode, messageOf, UserError } from '../../common/errors.ts';
import { configDir } from '../../common/package-root.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import { table } from '../../common/table.ts';
import { oneLine } from '../../common/wording.ts';
import { capacityOf } from '../../remote/client/capacity.ts';
import { loadTarget, targetNames } from '../../remote/targets.ts';

export async function main(options: JsonOptions & { target?: string[]; timeout: number }): Promise<ExitCode> {
  const names = options.target?.map((name) => loadTarget(name).name) ?? targetNames();
  if (names.length === 0)
    throw new UserError(
      `There is no target in ${configDir()}/targets or in a pack. Write one as docs/remote.md shows.`,
    );
  const ask = async (target: string) => {
    try {
      return { target, capacity: await capacityOf(loadTarget(target), options.timeout), error: null };
    } catch (error) {
      return { target, capacity: null, error: messageOf(error) };
    }
  };
  const targets = await Promise.all(names.map(ask));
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
  if (wantsJson(options)) await printJson({ targets }, options.query);
  else
    print(
      ...(rows.length > 0 ? [table(['target', 'partition', 'free CPUs', 'of', 'free GPUs', 'of'], rows)] : []),
      ...errors,
    );
  return errors.length > 0 ? ExitCode.unknown : ExitCode.done;
}
