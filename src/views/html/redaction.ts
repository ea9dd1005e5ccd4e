import { ifKnown } from '../../common/errors.ts';
import { remark } from '../../common/print.ts';
import { looksSecret, splitSetting } from '../../common/secrets.ts';
import type { RunRecord } from '../../journal/records.ts';
import { requestOfRun } from '../../journal/sealed-settings.ts';
import { conceal, HIDDEN } from '../../recipe/concealed.ts';
import type { Recipe } from '../../recipe/types.ts';

export type Redact = (text: string) => string;

/** A shorter value, such as `true`, would be hidden where it means something else. */
const LEAST_LENGTH = 6;
/** `NAME=`, `"name": ` or `--name `, and the value after it, which may itself be the next name. */
const SETTING = /(?<![\w-])(--[\w-]+ +|[\w-]+["']?(?: *= *|: +|:(?=["'])))(?=("[^"]*"|'[^']*'|[^\s&,;]+))/g;
const BY_PLACE = /(?<=\bbearer |authorization: basic )[^\s"']+|(?<=:\/\/[^/\s:]{0,200}:)[^/\s@]+(?=@)/gi;

/** A page gets passed around, so it hides what a log shows of these values, and whatever is set under a secret's name. */
export function redactorOf(settings: Iterable<readonly [name: string, value: string | undefined]>): Redact {
  const values = [...settings]
    .flatMap(([name, value = '']) => (looksSecret(name, '') ? value.split('\n') : []))
    // A path only says where a secret is kept.
    .filter((value) => value.length >= LEAST_LENGTH && !value.startsWith('/'))
    .sort((a, b) => b.length - a.length);
  return (text) =>
    withoutSettings(
      values.reduce((rest, value) => rest.replaceAll(value, HIDDEN), conceal(text)).replace(BY_PLACE, HIDDEN),
    );
}

function withoutSettings(text: string): string {
  let [kept, from] = ['', 0];
  for (const { 1: name = '', 2: value = '', index } of text.matchAll(SETTING)) {
    if (index < from || !looksSecret(`_${/\w[\w-]*/.exec(name)}`, '')) continue;
    kept += text.slice(from, index) + name + HIDDEN;
    from = index + name.length + value.length;
  }
  return kept + text.slice(from);
}

/** The redactor for a run's page. `recipe` is that of `-f`, and `given` the `NAME=VALUE` settings of the command line. */
export async function redactorOfRun(
  run: RunRecord | undefined,
  recipe: Recipe | undefined,
  given: readonly string[],
): Promise<Redact> {
  const names = given.map((setting) => splitSetting(setting)[0]);
  const unknown = run?.withheld.filter((name) => !names.includes(name)) ?? [];
  if (unknown.length === 0) return redactorOf([...Object.entries(process.env), ...(await settingsOf(run, recipe))]);
  remark(
    `warning: the last run set ${unknown.join(', ')}, which looked secret and was not stored. A log may show it, so the page leaves out all text from logs and messages. To keep that text, give it again with -f and --set.`,
  );
  return (text) => text && '(left out, since it may hold a secret)';
}

/** The recipe's variables and `env`, as far as they can be known from here. */
async function settingsOf(
  run: RunRecord | undefined,
  named: Recipe | undefined,
): Promise<[string, string | undefined][]> {
  const [{ loadRecipe }, { plannedScopes }] = await Promise.all([
    import('../../recipe/load.ts'),
    import('../../recipe/compose/resolve.ts'),
  ]);
  const recipe = named ?? (run && ifKnown(() => loadRecipe(requestOfRun(run).request)));
  const scopes = recipe && ifKnown(() => plannedScopes(recipe));
  if (!scopes) return [];
  const setting = (name: string, value: () => string): [string, string | undefined] => [name, ifKnown(value)];
  return [
    ...[...recipe.variables.keys()].map((name) => setting(name, () => scopes.variableText(name))),
    ...recipe.tasks.flatMap((task) => [
      ...[...task.variables.keys()].map((name) => setting(name, () => scopes.variableText(name, task))),
      ...[...task.env].map(([name, text]) => setting(name, () => text.render(scopes.of(task)))),
    ]),
  ];
}
