import { randomBytes } from 'node:crypto';
import { UserError } from '../../common/errors.ts';
import { didYouMean } from '../../common/nearest.ts';
import { parseDuration } from '../../common/quantities.ts';
import { isoTime, oneLine } from '../../common/wording.ts';
import { loadTarget } from '../targets.ts';
import { type GrantAction, type GrantEntry, GrantLog, type Rule } from './log.ts';

const ACTIONS: readonly GrantAction[] = ['launch', 'relaunch', 'cancel'];
const APPROVAL_MS = 24 * 3600_000;

export interface RuleOptions {
  readonly target?: string[];
  readonly name?: string[];
  readonly action: string[];
  readonly quote: string;
}

export interface GrantOptions extends RuleOptions {
  readonly maxLive: string;
  readonly maxLaunches: string;
  readonly expires: string;
  readonly allowWarnings?: boolean;
}

export type RuleData = ReturnType<typeof ruleData>;

export function addGrant(options: GrantOptions): Promise<RuleData> {
  return addRule(options.quote, {
    t: 'grant',
    ...scopeOf(options),
    maxLive: limitOf('--max-live', options.maxLive),
    maxLaunches: limitOf('--max-launches', options.maxLaunches),
    expires: expiryOf(options.expires),
    allowsWarnings: options.allowWarnings,
  });
}

export function addDeny(options: RuleOptions): Promise<RuleData> {
  return addRule(options.quote, { t: 'deny', ...scopeOf(options) });
}

export function addApproval(hash: string, quote: string): Promise<RuleData> {
  const expires = Date.now() + APPROVAL_MS;
  return addRule(quote, { t: 'approval', actions: ['launch'], hash, maxLaunches: 1, expires, allowsWarnings: true });
}

export function listRules(): RuleData[] {
  const ledger = new GrantLog();
  return ledger.rules.map((rule) => ruleData(ledger, rule));
}

export function revokeRule(id: string): Promise<RuleData> {
  const { rules } = new GrantLog();
  const rule = rules.find((one) => one.id === id);
  if (rule) return enter({ t: 'revoke', id }, rule);
  const ids = rules.map((one) => one.id);
  throw new UserError(`The ledger has no record ${id}.${didYouMean(id, ids)}`);
}

function addRule(quote: string, terms: Omit<Rule, 'id' | 'quote'>): Promise<RuleData> {
  if (quote.trim() === '') throw new UserError("--quote must hold the user's own words.");
  const rule = { ...terms, id: `${terms.t[0]}-${randomBytes(4).toString('hex')}`, quote };
  return enter(rule, rule);
}

function enter(entry: GrantEntry, rule: Rule): Promise<RuleData> {
  return GrantLog.change((ledger, record) => {
    record(entry);
    return ruleData(ledger, rule);
  });
}

/** A misspelt target would make a deny that never matches. */
function scopeOf({ target, name, action }: RuleOptions): Pick<Rule, 'targets' | 'names' | 'actions'> {
  if (name?.includes('')) throw new UserError('--name is empty.');
  const list = name?.find((glob) => glob.replace(/\{.*\}|\[.*\]/g, '').includes(','));
  if (list)
    throw new UserError(
      `--name "${list}" has a comma. Give --name once for each name, or write [,] for a comma in one.`,
    );
  const actions = action
    .flatMap((list) => list.split(','))
    .map((word) => {
      const known = ACTIONS.find((one) => one === word.trim().toLowerCase());
      if (known) return known;
      throw new UserError(`--action must be launch, relaunch or cancel, not "${word}".`);
    });
  return { targets: target?.map((one) => loadTarget(one).name), names: name, actions };
}

function limitOf(flag: string, text: string): number | undefined {
  if (/^none$/i.test(text)) return undefined;
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new UserError(`${flag} must be a whole number above 0, or none.`);
}

function expiryOf(text: string): number | undefined {
  if (/^none$/i.test(text)) return undefined;
  const span = /[a-z]$/i.test(text) ? parseDuration(text) : undefined;
  const at = /^\d{4}-\d\d-\d\d/.test(text)
    ? Date.parse(text)
    : new Date(Date.now() + (span ?? Number.NaN) * 1000).getTime();
  if (at > Date.now()) return at;
  throw new UserError('--expires must be a duration such as 8h, an ISO time in the future, or none.');
}

function ruleData(ledger: GrantLog, rule: Rule) {
  const spent = ledger.spent(rule);
  return {
    id: rule.id,
    kind: rule.t,
    state: ledger.stateOf(rule),
    actions: rule.actions,
    targets: rule.targets ?? null,
    names: rule.names ?? null,
    hash: rule.hash ?? null,
    launches: spent.length,
    max_launches: rule.maxLaunches ?? null,
    live: spent.filter((use) => ledger.mayBeLive(use)).length,
    max_live: rule.maxLive ?? null,
    expires: rule.expires ? isoTime(rule.expires) : null,
    allows_warnings: rule.allowsWarnings === true,
    quote: rule.quote,
  };
}

export function ruleText(rule: RuleData): string[] {
  const scope = rule.hash
    ? `plan ${rule.hash}`
    : `${rule.names?.join(', ') ?? 'any run'} ${rule.targets ? `on ${rule.targets.join(', ')}` : 'anywhere'}`;
  const used = (count: number, most: number | null): string => (most ? `${count} of ${most}` : `${count}`);
  const terms = [
    rule.kind === 'grant' &&
      `${used(rule.launches, rule.max_launches)} launched, ${used(rule.live, rule.max_live)} live`,
    rule.kind === 'grant' && rule.allows_warnings && 'warnings allowed',
    rule.expires && `until ${rule.expires}`,
  ];
  const what = [`${rule.actions.join(', ')} of ${scope}`, ...terms].filter(Boolean).join('; ');
  return [oneLine(`${rule.id} ${rule.kind} (${rule.state}): ${what}`), `  "${oneLine(rule.quote)}"`];
}
