// The values of variables that a recipe marks as secret. This process shows and stores none of them.

import { ExpressionError, onDerivation } from '../expression/index.ts';
import { escapeRegex } from './python-regex.ts';

export const HIDDEN = '(hidden)';
/** A shorter text would turn up everywhere by chance. */
const LEAST_LENGTH = 4;
/** A message may cut a long value short, so this much of its start is hidden too, with the rest of that word. */
const START_LENGTH = 32;
const MOST_SECRETS = 1000;

/** By the environment variable that carries each to a Slurm job. */
const secrets = new Map<string, string>();
let pattern: RegExp | undefined;
const unrecorded = new Set<string>();

export function secretVariableOf(name: string): string {
  return `SPFLOW_SECRET_${name.replace(/\W/g, '_')}`;
}

/** `takesOver`: it is the variable's own value from now on, as for the next row of a table. */
export function keepSecret(name: string, value: string, takesOver = false): void {
  let variable = secretVariableOf(name);
  const displaced = takesOver ? secrets.get(variable) : undefined;
  if (takesOver) secrets.delete(variable);
  while ((secrets.get(variable) ?? value) !== value) variable += '_';
  if (!pattern) {
    concealOutput();
    onDerivation(keepDerived);
  }
  secrets.set(variable, value);
  const texts = [...secrets.values()].flatMap((text) => [text, JSON.stringify(text).slice(1, -1), ...text.split('\n')]);
  const starts = texts.filter(({ length }) => length > START_LENGTH).map((text) => text.slice(0, START_LENGTH));
  pattern = new RegExp(`${anyOf(texts).source}|(?:${anyOf(starts).source})\\S*`, 'g');
  if (displaced !== undefined && displaced !== value) keepSecret(name, displaced);
}

/** What a filter makes of a secret is one too, unless the secret still stands in it whole. */
function keepDerived(from: readonly string[], made: readonly string[]): void {
  if (from.every((text) => conceal(text) === text)) return;
  for (const text of made) {
    if (text.length < LEAST_LENGTH || aroundSecrets(text).length > 1) continue;
    if (secrets.size >= MOST_SECRETS)
      throw new ExpressionError(`Over ${MOST_SECRETS} values are made from secrets. Make this one in the script.`, 0);
    keepSecret(`MADE_${secrets.size}`, text);
  }
}

export function conceal(text: string): string {
  return pattern ? text.replace(pattern, HIDDEN) : text;
}

/** For a setting that may be a token. Its user may be shown it, and no record may quote it. */
export function keepUnrecorded(value: string): void {
  unrecorded.add(value);
}

/** Some plain data as a record may hold it. */
export function concealIn<T>(data: T): T {
  if (!pattern && unrecorded.size === 0) return data;
  const settings = anyOf([...unrecorded]);
  return JSON.parse(JSON.stringify(data), (_, value) =>
    typeof value === 'string' ? conceal(value).replace(settings, HIDDEN) : value,
  );
}

/** What sbatch is given, so that the job's script need not hold them. */
export function secretEnvironment(): Record<string, string> {
  return Object.fromEntries(secrets);
}

/** The text cut at each secret in it, which is given by the name of its environment variable. */
export function aroundSecrets(text: string): (string | { readonly variable: string })[] {
  if (secrets.size === 0) return [text];
  const variables = new Map([...secrets].map(([variable, value]) => [value, { variable }]));
  return text
    .split(new RegExp(`(${anyOf([...variables.keys()]).source})`))
    .map((part, at) => (at % 2 === 1 && variables.get(part)) || part);
}

function anyOf(texts: readonly string[]): RegExp {
  const longestFirst = texts.filter(({ length }) => length >= LEAST_LENGTH).sort((a, b) => b.length - a.length);
  return new RegExp(longestFirst.map(escapeRegex).join('|') || '(?!)', 'g');
}

/** At the streams, since messages come from many places and any of them may quote a value. */
function concealOutput(): void {
  for (const stream of [process.stdout, process.stderr]) {
    const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
    stream.write = (chunk: unknown, ...rest: unknown[]) =>
      write(typeof chunk === 'string' ? conceal(chunk) : chunk, ...rest);
  }
}
