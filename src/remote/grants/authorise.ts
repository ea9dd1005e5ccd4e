import { randomBytes } from 'node:crypto';
import picomatch from 'picomatch';
import { confirm } from '../../common/confirm.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { markOfThisProcess } from '../../common/processes.ts';
import { GrantLog, type Rule, type Use } from './log.ts';

export type Deed = Pick<Use, 'action' | 'name' | 'workflow' | 'hash' | 'repeat'> & {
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

const reaches = ({ targets }: Rule, { target }: Deed): boolean => !targets || targets.includes(target ?? '');

/** A deny is read widely: in any letter case, by the workflow's name too, and one of `launch` stops a relaunch. An unknown name is empty, and matches. */
function denialOf(ledger: GrantLog, deed: Deed): UserError | undefined {
  const deny = ledger.rules.find(
    (rule) =>
      rule.t === 'deny' &&
      ledger.standingOf(rule) === 'active' &&
      rule.actions.some((action) => action === deed.action || (action === 'launch' && deed.action === 'relaunch')) &&
      reaches(rule, deed) &&
      [deed.name, deed.workflow].some((name) => name === '' || matchesName(rule.names ?? ['*'], name, true)),
  );
  if (!deny) return undefined;
  return new UserError(
    `${deny.id} denies the ${deed.action} of "${deed.name}": ${JSON.stringify(deny.quote)}\nNo grant or --yes lifts a deny. Only the user can revoke it.`,
    ExitCode.refused,
  );
}

export async function refuseIfDenied(deed: Deed): Promise<void> {
  const denial = denialOf(new GrantLog(), deed);
  if (!denial) return;
  const { action, target = '', name } = deed;
  await GrantLog.change((_, record) => record({ t: 'refusal', action, target, name, why: denial.message }));
  throw denial;
}

/** Why a rule that names the deed does not cover it. */
function shortfallOf(ledger: GrantLog, rule: Rule, deed: Deed): string | undefined {
  const standing = ledger.standingOf(rule);
  if (deed.action === 'cancel') return standing === 'active' || standing === 'used up' ? undefined : `is ${standing}`;
  if (standing !== 'active') return `is ${standing}`;
  if (deed.hasWarnings && !rule.allowsWarnings) return 'does not allow a plan with warnings';
  const live = ledger.spent(rule).filter((use) => ledger.mayBeLive(use)).length;
  return live >= (rule.maxLive ?? Number.POSITIVE_INFINITY) ? `has ${live} live, which is its most` : undefined;
}

/**
 * Records the use of whatever covers the deed, or else gives the reasons why nothing does. A deny is thrown.
 * `isAgreed`: the person at the terminal has said yes.
 */
export function authorise(deed: Deed & { target: string }, nonce: string, isAgreed = false): Promise<Use | string[]> {
  return GrantLog.change((ledger, record) => {
    const { hasWarnings: _, ...facts } = deed;
    const refuse = (why: string): void =>
      record({ t: 'refusal', action: deed.action, target: deed.target, name: deed.name, why });
    const denial = denialOf(ledger, deed);
    if (denial) {
      refuse(denial.message);
      throw denial;
    }
    const named = ledger.rules.filter((rule) => rule.actions.includes(deed.action) && reaches(rule, deed));
    const rules = [
      ...named.filter(({ t, hash }) => t === 'approval' && hash === deed.hash),
      ...named.filter(({ t, names = ['*'] }) => t === 'grant' && matchesName(names, deed.name)),
    ];
    const by = rules.find((rule) => !shortfallOf(ledger, rule, deed))?.id ?? (isAgreed ? 'terminal' : undefined);
    if (by === undefined) {
      refuse('nothing covers it');
      return rules.map((rule) => `${rule.id} ${shortfallOf(ledger, rule, deed)}.`);
    }
    const use: Use = { t: 'use', nonce, by, sender: markOfThisProcess(), ...facts };
    record(use);
    return use;
  });
}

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
