import { randomBytes } from 'node:crypto';
import { UserError } from '../../common/errors.ts';
import { didYouMean } from '../../common/nearest.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import { parseDuration } from '../../common/quantities.ts';
import { type Action, GrantLog, type Rule } from '../../remote/grants/log.ts';
import { ruleData, ruleText } from '../../remote/grants/rules.ts';
import { loadTarget } from '../../remote/targets.ts';

const ACTIONS: readonly Action[] = ['launch', 'relaunch', 'cancel'];
const APPROVAL_MS = 24 * 3600_000;

interface Scope extends JsonOptions {
  readonly target?: string[];
  readonly name?: string[];
  readonly action: string[];
  readonly quote: string;
}

export const verbs = {
  add: (options: Scope & { maxLive: string; maxLaunches: string; expires: string; allowWarnings?: boolean }) =>
    add(options, {
      t: 'grant',
      ...scopeOf(options),
      maxLive: limitOf('--max-live', options.maxLive),
      maxLaunches: limitOf('--max-launches', options.maxLaunches),
      expires: expiryOf(options.expires),
      allowsWarnings: options.allowWarnings,
    }),

  deny: (options: Scope) => add(options, { t: 'deny', ...scopeOf(options) }),

  approve: (hash: string, options: JsonOptions & { quote: string }) =>
    add(options, {
      t: 'approval',
      actions: ['launch'],
      hash,
      maxLaunches: 1,
      expires: Date.now() + APPROVAL_MS,
      allowsWarnings: true,
    }),

  async list(options: JsonOptions & { all?: boolean }): Promise<void> {
    const ledger = new GrantLog();
    const records = ledger.rules
      .map((rule) => ruleData(ledger, rule))
      .filter(({ state }) => options.all || state === 'active');
    if (wantsJson(options)) await printJson({ records }, options.query);
    else print(...(records.length > 0 ? records.flatMap(ruleText) : ['Nothing is granted or denied in this folder.']));
  },

  async revoke(id: string, options: JsonOptions): Promise<void> {
    const { rules } = new GrantLog();
    const rule = rules.find((one) => one.id === id);
    if (!rule)
      throw new UserError(
        `The ledger has no record ${id}.${didYouMean(
          id,
          rules.map((one) => one.id),
        )}`,
      );
    await enter({ t: 'revoke', id }, rule, options);
  },
};

function add(options: JsonOptions & { quote: string }, terms: Omit<Rule, 'id' | 'quote'>): Promise<void> {
  if (options.quote.trim() === '') throw new UserError("--quote must hold the user's own words.");
  const rule = { ...terms, id: `${terms.t[0]}-${randomBytes(4).toString('hex')}`, quote: options.quote };
  return enter(rule, rule, options);
}

async function enter(entry: Rule | { t: 'revoke'; id: string }, rule: Rule, options: JsonOptions): Promise<void> {
  const data = await GrantLog.change((ledger, record) => {
    record(entry);
    return ruleData(ledger, rule);
  });
  if (wantsJson(options)) await printJson(data, options.query);
  else print(...ruleText(data));
}

/** A misspelt target would make a deny that never matches. */
function scopeOf({ target, name, action }: Scope): Pick<Rule, 'targets' | 'names' | 'actions'> {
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
