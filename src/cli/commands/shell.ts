import type { ExitCode } from '../../common/errors.ts';
import { openShell, type ShellOptions } from '../../inspect/shell.ts';
import { HOST } from '../hooks.ts';

/** As with ssh, the exit code is that of what was run. */
export async function main(selector: string, options: ShellOptions): Promise<ExitCode> {
  return (await openShell(selector, options, HOST)) as ExitCode;
}
