import { conceal, HIDDEN } from '../../common/concealed.ts';
import { looksSecret } from '../../common/secrets.ts';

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

/** For a run that had a secret whose value is not known here. */
export const leaveOut: Redact = (text) => text && '(left out, since it may hold a secret)';

function withoutSettings(text: string): string {
  let [kept, from] = ['', 0];
  for (const { 1: name, 2: value, index } of text.matchAll(SETTING)) {
    if (index < from || !looksSecret(`_${/\w[\w-]*/.exec(name!)}`, '')) continue;
    kept += text.slice(from, index) + name + HIDDEN;
    from = index + name!.length + value!.length;
  }
  return kept + text.slice(from);
}
