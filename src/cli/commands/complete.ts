import type { Command } from 'commander';
import { print } from '../../common/print.ts';
import { candidatesFor } from '../../completion/candidates.ts';
import { readLine, replyTo, type Shell } from '../../completion/shells.ts';

/** Answers a press of Tab. The line comes in the environment, so that `ps` shows no secret from it. */
export async function main(shell: Shell, _options: object, command: Command): Promise<void> {
  const line = readLine(command.parent ?? command, process.env.COMP_LINE ?? '');
  // A recipe with a mistake in it must not write over the prompt.
  const candidates = await candidatesFor(line).catch(() => []);
  print(...candidates.map((candidate) => replyTo(shell, line, candidate)));
}
