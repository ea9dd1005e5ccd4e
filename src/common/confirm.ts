import { createInterface } from 'node:readline/promises';
import { ExitCode, UserError } from './errors.ts';

/** Throws unless the person at the terminal says yes. */
export async function confirm(questions: readonly { text: string }[], refusal = 'Nothing was started.'): Promise<true> {
  const text = questions.map((question) => question.text).join('\n\n');
  if (!process.stdin.isTTY) throw new UserError(`${text}\n\n${refusal} To go ahead, add --yes.`, ExitCode.needsUser);
  const terminal = createInterface(process.stdin, process.stderr);
  const answer = await terminal.question(`${text}\n\nGo ahead? [y/N] `).catch(() => '');
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new UserError(refusal, ExitCode.needsUser);
  return true;
}
