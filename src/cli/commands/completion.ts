import { ExitCode } from '../../common/errors.ts';
import { print } from '../../common/print.ts';
import { SCRIPTS, type Shell } from '../../completion/shells.ts';

export async function main(shell: Shell): Promise<ExitCode> {
  print(SCRIPTS[shell]);
  return ExitCode.done;
}
