// The methods of Python's str, dict and list that change nothing.

import { ownEntry } from '../../common/collections.ts';
import { sliceOf } from '../access.ts';
import { valuesEqual } from '../comparison.ts';
import { formatBraces, pad } from '../formatting.ts';
import { fail, spendCharacters } from '../limits.ts';
import { joinTexts, repr, substitute } from '../text.ts';
import { Mapping, Tuple, type Value } from '../types.ts';
import {
  asSequence,
  asText,
  entryOf,
  expectInteger,
  expectText,
  isTruthy,
  itemsOf,
  keysOf,
  kindOf,
  lengthOf,
  type Missing,
  pairsOf,
} from '../values.ts';
import { type Builtin, builtin, type Keywords, lookUp, REQUIRED, variadic } from './builtin.ts';
import * as strings from './strings.ts';

type TextMethod = Builtin<string>;

const matching = (pattern: RegExp): TextMethod => builtin({}, (text) => text !== '' && !pattern.test(text));

const justifying = (align: '<' | '>' | '^'): TextMethod =>
  builtin({ width: REQUIRED, fillchar: ' ' }, (text, width, fill) => strings.justify(text, width, fill, align));

const stripping = (side: 'start' | 'end' | 'both'): TextMethod =>
  builtin({ chars: null }, (text, characters) => strings.strip(text, characters, side));

const splitting = (split: typeof strings.split): TextMethod =>
  builtin({ sep: null, maxsplit: -1 }, (text, separator, cuts) => split(text, separator, expectInteger(cuts)));

/** One that looks at `text[start:end]`, which begins `skipped` characters in. */
function searching(run: (window: string, sought: Value, skipped: number) => Value): TextMethod {
  return builtin({ sub: REQUIRED, start: null, end: null }, (text, sought, start, end) =>
    run(sliceOf(text, start, end) as string, sought, start === null ? 0 : lengthOf(sliceOf(text, null, start))),
  );
}

function finding(search: 'indexOf' | 'lastIndexOf', mustExist: boolean): TextMethod {
  return searching((window, sought, skipped) => {
    const index = window[search](expectText(sought));
    if (index >= 0) return skipped + lengthOf(window.slice(0, index));
    return mustExist ? fail(`The text does not hold ${repr(sought).slice(0, 80)}.`) : -1;
  });
}

const affixed = (test: 'startsWith' | 'endsWith'): TextMethod =>
  searching((window, affix) =>
    (affix instanceof Tuple ? itemsOf(affix) : [affix]).some((one) => window[test](expectText(one))),
  );

function partitioning(search: 'indexOf' | 'lastIndexOf'): TextMethod {
  return builtin({ sep: REQUIRED }, (text, given) => {
    const separator = expectText(given) || fail('The separator is empty.');
    const index = text[search](separator);
    if (index < 0) return new Tuple(search === 'indexOf' ? [text, '', ''] : ['', '', text]);
    return new Tuple([text.slice(0, index), separator, text.slice(index + separator.length)]);
  });
}

const textMethods: Record<string, TextMethod> = {
  capitalize: builtin({}, strings.capitalize),
  center: justifying('^'),
  count: searching((window, sought) =>
    sought === '' ? lengthOf(window) + 1 : strings.splitOn(window, expectText(sought), -1).length - 1,
  ),
  endswith: affixed('endsWith'),
  find: finding('indexOf', false),
  format: variadic(formatBraces),
  index: finding('indexOf', true),
  isalnum: matching(/[^\p{L}\p{N}]/u),
  isalpha: matching(/\P{L}/u),
  isdecimal: matching(/\P{Nd}/u),
  isdigit: matching(/\P{Nd}/u),
  islower: builtin({}, strings.isLower),
  isnumeric: matching(/\P{N}/u),
  isspace: matching(/\S/),
  isupper: builtin({}, strings.isUpper),
  join: builtin({ iterable: REQUIRED }, (text, items) => joinTexts(itemsOf(items).map(expectText), text)),
  ljust: justifying('<'),
  lower: builtin({}, (text) => text.toLowerCase()),
  lstrip: stripping('start'),
  partition: partitioning('indexOf'),
  removeprefix: builtin({ prefix: REQUIRED }, (text, prefix) =>
    text.startsWith(expectText(prefix)) ? text.slice(expectText(prefix).length) : text,
  ),
  removesuffix: builtin({ suffix: REQUIRED }, (text, suffix) =>
    text.endsWith(expectText(suffix)) ? text.slice(0, text.length - expectText(suffix).length) : text,
  ),
  replace: builtin({ old: REQUIRED, new: REQUIRED, count: -1 }, (text, old, replacement, count) =>
    strings.replace(text, expectText(old), expectText(replacement), expectInteger(count)),
  ),
  rfind: finding('lastIndexOf', false),
  rindex: finding('lastIndexOf', true),
  rjust: justifying('>'),
  rpartition: partitioning('lastIndexOf'),
  rsplit: splitting(strings.splitFromEnd),
  rstrip: stripping('end'),
  split: splitting(strings.split),
  splitlines: builtin({ keepends: false }, (text, keepEnds) => strings.splitLines(text, isTruthy(keepEnds))),
  startswith: affixed('startsWith'),
  strip: stripping('both'),
  title: builtin({}, (text) => substitute(text, /\p{Cased}+/gu, strings.capitalize)),
  upper: builtin({}, (text) => text.toUpperCase()),
  zfill: builtin({ width: REQUIRED }, (text, width) => {
    const sign = /^[+-]/.test(text) ? text.charAt(0) : '';
    return sign + pad(text.slice(sign.length), expectInteger(width) - sign.length, '>', '0');
  }),
};

const mappingMethods: Record<string, Builtin<Mapping>> = {
  get: builtin({ key: REQUIRED, default: null }, (mapping, key, fallback) => {
    const value = entryOf(mapping, key);
    return value === undefined ? fallback : value;
  }),
  items: builtin({}, (mapping) => pairsOf(mapping).map((pair) => new Tuple(pair))),
  keys: builtin({}, keysOf),
  values: builtin({}, (mapping) => pairsOf(mapping).map(([, value]) => value)),
};

const listMethods: Record<string, Builtin<readonly Value[]>> = {
  count: builtin({ value: REQUIRED }, (items, sought) => items.filter((item) => valuesEqual(item, sought)).length),
  index: builtin({ value: REQUIRED }, (items, sought) => {
    const index = items.findIndex((item) => valuesEqual(item, sought));
    return index >= 0 ? index : fail(`The list does not hold ${repr(sought).slice(0, 80)}.`);
  }),
};

/** Which method is meant depends on the subject, so a name is all that can be checked beforehand. */
export function methodNamed(name: string): Builtin {
  if (name !== 'cycle') lookUp<unknown>({ ...textMethods, ...mappingMethods, ...listMethods }, 'method', name);
  return variadic((subject, args, keywords) => callMethod(name, subject, args, keywords));
}

/** The `loop` of a `for`: a mapping with one method. */
export abstract class Cycler extends Mapping {
  abstract cycle(values: readonly Value[]): Value;
}

function callMethod(name: string, subject: Value, args: readonly Value[], keywords: Keywords): Value | Missing {
  const call = <Subject>(table: Record<string, Builtin<Subject>>, receiver: Subject): Value | Missing => {
    const method = ownEntry(table, name) ?? fail(`Cannot call ${name}() on ${kindOf(subject)}.`);
    method.check(name, args.length, keywords.keys());
    return method.call(receiver, args, keywords);
  };
  if (subject instanceof Cycler && name === 'cycle') return subject.cycle(args);
  if (subject instanceof Mapping) return call(mappingMethods, subject);
  if (asSequence(subject)) return call(listMethods, itemsOf(subject));
  const text = asText(subject);
  if (text === undefined) return call({}, subject);
  spendCharacters(text.length);
  return call(textMethods, text);
}
