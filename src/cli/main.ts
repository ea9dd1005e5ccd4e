import { CommanderError } from 'commander';
import { ExitCode, isDiskFull, messageOf, UserError } from '../common/errors.ts';
import { isSystemError } from '../common/system-errors.ts';
import { buildProgram } from './program.ts';

// A reader that has gone, such as `head`, must not take a running campaign down with it.
process.stderr.on('error', () => {});
process.stdout.on('error', (error) => {
  if (isDiskFull(error) && !process.listeners('exit').includes(reportLostOutput)) process.on('exit', reportLostOutput);
});
process.on('uncaughtException', (error) => process.exit(report(error)));

buildProgram()
  .parseAsync()
  .catch((error: unknown) => {
    process.exitCode = report(error);
  });

function report(error: unknown): ExitCode {
  if (error instanceof CommanderError) return error.exitCode === 0 ? ExitCode.done : ExitCode.badInput;
  // What is neither foreseen nor the system's is a fault in spflow, and its trace is needed.
  const isFault = !(error instanceof UserError) && !isSystemError(error);
  const text = (isFault && (error as Error | undefined)?.stack) || messageOf(error);
  process.stderr.write(`${isSystemError(error) ? 'spflow ' : ''}${text}\n`);
  return error instanceof UserError ? error.exitCode : ExitCode.unknown;
}

function reportLostOutput(): void {
  process.stderr.write('The output is cut short: the disk that takes it is full. Free some space, and try again.\n');
  process.exitCode ||= ExitCode.unknown;
}
