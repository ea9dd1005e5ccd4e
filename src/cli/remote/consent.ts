import { randomBytes } from 'node:crypto';
import { ExitCode, UserError } from '../../common/errors.ts';
import { authorise, type Deed } from '../../remote/authority.ts';
import type { Use } from '../../remote/grant-log.ts';
import { confirm } from '../confirm.ts';

export const newNonce = (): string => randomBytes(8).toString('hex');

/** Takes the use of a record that covers the deed, or else asks the person at the terminal. `--yes` is neither. */
export async function obtainUse(deed: Deed & { target: string }, question: string, advice: string): Promise<Use> {
  const nonce = newNonce();
  const first = await authorise(deed, nonce);
  if (!Array.isArray(first)) return first;
  if (!process.stdin.isTTY) {
    const lines = [`Nothing covers the ${deed.action} of "${deed.name}" on ${deed.target}.`, ...first, advice];
    throw new UserError(lines.join('\n'), ExitCode.needsUser);
  }
  await confirm([...first, question].map((text) => ({ about: 'launch', text })));
  return (await authorise(deed, nonce, true)) as Use;
}
