import { type JsonOptions, printResult } from '../../common/print.ts';
import { counted, someOf } from '../../common/words.ts';
import { pull } from '../../remote/client/sync.ts';
import { loadTarget } from '../../remote/targets.ts';

export async function main(paths: string[], options: JsonOptions & { target: string; to: string }): Promise<void> {
  const { pulled, replaced } = await pull(loadTarget(options.target), paths, options.to);
  await printResult(options, { target: options.target, pulled, replaced }, () => [
    `Pulled ${counted(pulled.length, 'file')} from ${options.target}.`,
    ...(replaced.length > 0 ? [`The files that it replaced are kept: ${someOf(replaced)}`] : []),
  ]);
}
