import { print } from '../../common/print.ts';
import { SCRIPTS, type Shell } from '../../completion/shells.ts';

export async function main(shell: Shell): Promise<void> {
  print(SCRIPTS[shell]);
}
