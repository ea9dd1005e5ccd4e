import { ExitCode } from '../../common/errors.ts';
import { print } from '../../views/print.ts';
import { SCRIPTS } from '../completion/shells.ts';
import type { Shell } from '../setup-commands.ts';

export async function main(shell: Shell): Promise<ExitCode> {
  print(SCRIPTS[shell]);
  return ExitCode.done;
}
