import { ExitCode } from '../../common/errors.ts';
import { type JsonOptions, printResult } from '../../common/print.ts';
import { audit, auditText } from '../../inspect/audit.ts';
import type { EnterOptions } from '../../inspect/entering.ts';
import { HOST } from '../hooks.ts';

export async function main(selector: string, options: EnterOptions & JsonOptions): Promise<ExitCode> {
  const found = await audit(selector, options, HOST);
  await printResult(options, found, () => auditText(found));
  return found.exit_code === 0 ? ExitCode.done : ExitCode.taskFailed;
}
