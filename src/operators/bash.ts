import { commandLine } from '../common/shell.ts';
import { lines, scriptOf, shell } from './carry.ts';
import type { Command, Launch } from './types.ts';

export function bashCommand(launch: Launch): Command {
  const { argv, env } = shell('SCRIPT', lines(launch.setup, scriptOf(launch)), launch.name, launch.shellOptions);
  return { argv, env: { ...launch.env, ...env } };
}

/** A shell that runs `setup` and then becomes `command`, so that `module load` can supply the program. */
export function afterSetup(setup: string, launch: Launch, command: Command): Command {
  const text = lines(setup, `exec ${commandLine(command.argv)}`);
  const { argv, env } = shell('SETUP', text, launch.name, launch.shellOptions);
  return { argv, env: { ...command.env, ...env } };
}
