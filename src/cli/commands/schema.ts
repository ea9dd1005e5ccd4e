import { readFileSync, realpathSync } from 'node:fs';
import { ExitCode } from '../../common/errors.ts';
import { print } from '../../common/print.ts';

export async function main(): Promise<ExitCode> {
  // The build leaves it beside the launcher, with the files of schema/ joined.
  print(readFileSync(realpathSync(process.argv[1]!).replace(/\.cjs$/, '.schema.json'), 'utf8').trimEnd());
  return ExitCode.done;
}
