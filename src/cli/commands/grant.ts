import { type JsonOptions, printResult } from '../../common/print.ts';
import {
  addApproval,
  addDeny,
  addGrant,
  type GrantOptions,
  listRules,
  type RuleData,
  type RuleOptions,
  revokeRule,
  ruleText,
} from '../../remote/grants/rules.ts';

export const verbs = {
  add: async (options: GrantOptions & JsonOptions) => show(await addGrant(options), options),
  deny: async (options: RuleOptions & JsonOptions) => show(await addDeny(options), options),
  approve: async (hash: string, options: JsonOptions & { quote: string }) =>
    show(await addApproval(hash, options.quote), options),
  revoke: async (id: string, options: JsonOptions) => show(await revokeRule(id), options),
  list(options: JsonOptions & { all?: boolean }): Promise<void> {
    const records = listRules().filter(({ state }) => options.all || state === 'active');
    const none = ['Nothing is granted or denied in this folder.'];
    return printResult(options, { records }, () => (records.length > 0 ? records.flatMap(ruleText) : none));
  },
};

function show(rule: RuleData, options: JsonOptions): Promise<void> {
  return printResult(options, rule, () => ruleText(rule));
}
