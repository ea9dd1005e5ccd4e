import { isoTime, oneLine } from '../../common/wording.ts';
import type { GrantLog, Rule } from './log.ts';

export function ruleData(ledger: GrantLog, rule: Rule) {
  const spent = ledger.spent(rule);
  return {
    id: rule.id,
    kind: rule.t,
    state: ledger.standingOf(rule),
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

export function ruleText(rule: ReturnType<typeof ruleData>): string[] {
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
