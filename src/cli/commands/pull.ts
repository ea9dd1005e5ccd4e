import { ExitCode } from '../../common/errors.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import { counted, someOf } from '../../common/words.ts';
import { pull } from '../../remote/client/sync.ts';
import { loadTarget } from '../../remote/targets.ts';

export async function main(paths: string[], options: JsonOptions & { target: string; to: string }): Promise<ExitCode> {
  const { pulled, replaced } = await pull(loadTarget(options.target), paths, options.to);
  if (wantsJson(options)) await printJson({ target: options.target, pulled, replaced }, options.query);
  else
    print(
      `Pulled ${counted(pulled.length, 'file')} from ${options.target}.`,
      ...(replaced.length > 0 ? [`The files that it replaced are kept: ${someOf(replaced)}`] : []),
    );
  return ExitCode.done;
}
