import { randomBytes } from 'node:crypto';
import picomatch from 'picomatch';
import { confirm } from '../../common/confirm.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { markOfThisProcess } from '../../common/processes.ts';
import { GrantLog, type GrantUse, type Rule } from './log.ts';

export type Operation = Pick<GrantUse, 'action' | 'name' | 'workflow' | 'hash' | 'repeat'> & {
  /** Absent for this machine. */
  readonly target?: string;
  readonly hasWarnings?: boolean;
};

/** A name is no path: `*` also matches a slash. */
export function matchesName(globs: readonly string[], name: string, nocase = false): boolean {
  const flat = (text: string): string => text.replaceAll('/', '\u2215');
  return globs.some(
    (glob) => glob === name || picomatch.isMatch(flat(name), flat(glob), { dot: true, nocase, keepQuotes: true }),
  );
}

const reaches = ({ targets }: Rule, { target }: Operation): boolean => !targets || targets.includes(target ?? '');

/** A deny is read widely: in any letter case, by the workflow's name too, and one of `launch` stops a relaunch. An unknown name is empty, and matches. */
function denialOf(ledger: GrantLog, operation: Operation): UserError | undefined {
  const deny = ledger.rules.find(
    (rule) =>
      rule.t === 'deny' &&
      ledger.stateOf(rule) === 'active' &&
      rule.actions.some(
        (action) => action === operation.action || (action === 'launch' && operation.action === 'relaunch'),
      ) &&
      reaches(rule, operation) &&
      [operation.name, operation.workflow].some((name) => name === '' || matchesName(rule.names ?? ['*'], name, true)),
  );
  if (!deny) return undefined;
  return new UserError(
    `${deny.id} denies the ${operation.action} of "${operation.name}": ${JSON.stringify(deny.quote)}\nNo grant or --yes lifts a deny. Only the user can revoke it.`,
    ExitCode.refused,
  );
}

export async function refuseIfDenied(operation: Operation): Promise<void> {
  const denial = denialOf(new GrantLog(), operation);
  if (!denial) return;
  const { action, target = '', name } = operation;
  await GrantLog.change((_, record) => record({ t: 'refusal', action, target, name, why: denial.message }));
  throw denial;
}

/** Why a rule that names the operation does not cover it. */
function shortfallOf(ledger: GrantLog, rule: Rule, operation: Operation): string | undefined {
  const state = ledger.stateOf(rule);
  if (operation.action === 'cancel') return state === 'active' || state === 'used up' ? undefined : `is ${state}`;
  if (state !== 'active') return `is ${state}`;
  if (operation.hasWarnings && !rule.allowsWarnings) return 'does not allow a plan with warnings';
  const live = ledger.spent(rule).filter((use) => ledger.mayBeLive(use)).length;
  return live >= (rule.maxLive ?? Number.POSITIVE_INFINITY) ? `has ${live} live, which is its most` : undefined;
}

/**
 * Records the use of whatever covers the operation, or else gives the reasons why nothing does. A deny is thrown.
 * `isAgreed`: the person at the terminal has said yes.
 */
export function authorise(
  operation: Operation & { target: string },
  nonce: string,
  isAgreed = false,
): Promise<GrantUse | string[]> {
  return GrantLog.change((ledger, record) => {
    const { hasWarnings: _, ...facts } = operation;
    const refuse = (why: string): void =>
      record({ t: 'refusal', action: operation.action, target: operation.target, name: operation.name, why });
    const denial = denialOf(ledger, operation);
    if (denial) {
      refuse(denial.message);
      throw denial;
    }
    const named = ledger.rules.filter((rule) => rule.actions.includes(operation.action) && reaches(rule, operation));
    const rules = [
      ...named.filter(({ t, hash }) => t === 'approval' && hash === operation.hash),
      ...named.filter(({ t, names = ['*'] }) => t === 'grant' && matchesName(names, operation.name)),
    ];
    const by = rules.find((rule) => !shortfallOf(ledger, rule, operation))?.id ?? (isAgreed ? 'terminal' : undefined);
    if (by === undefined) {
      refuse('nothing covers it');
      return rules.map((rule) => `${rule.id} ${shortfallOf(ledger, rule, operation)}.`);
    }
    const use: GrantUse = { t: 'use', nonce, by, sender: markOfThisProcess(), ...facts };
    record(use);
    return use;
  });
}

export const newNonce = (): string => randomBytes(8).toString('hex');

/** Takes the use of a record that covers the operation, or else asks the person at the terminal. `--yes` is neither. */
export async function obtainUse(
  operation: Operation & { target: string },
  question: string,
  advice: string,
): Promise<GrantUse> {
  const nonce = newNonce();
  const first = await authorise(operation, nonce);
  if (!Array.isArray(first)) return first;
  if (!process.stdin.isTTY) {
    const lines = [
      `Nothing covers the ${operation.action} of "${operation.name}" on ${operation.target}.`,
      ...first,
      advice,
    ];
    throw new UserError(lines.join('\n'), ExitCode.needsUser);
  }
  await confirm([...first, question].map((text) => ({ about: 'launch', text })));
  return (await authorise(operation, nonce, true)) as GrantUse;
}
