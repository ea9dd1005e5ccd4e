// What may follow `|`.
import { posix } from 'node:path';
import { slurmSeconds } from '../../common/quantities.ts';
import { quote } from '../../common/shell.ts';
import { sliceOf } from '../access.ts';
import { arithmetic } from '../arithmetic.ts';
import { formatPercent } from '../formatting.ts';
import { deeper, fail, spend, spendCharacters } from '../limits.ts';
import { mappingOf } from '../mappings.ts';
import { absolute, parseFloatText, parseIntegerText, roundHalfEven, toDouble, truncate } from '../numbers.ts';
import { floatText, joinTexts, repeatText, substitute, toText, wordsOf } from '../text.ts';
import { Float, Mapping, Tuple, type Value, Verbatim } from '../types.ts';
import {
  asNumber,
  asSequence,
  asText,
  expectInteger,
  expectNumber,
  expectText,
  integer,
  isList,
  isTruthy,
  itemsOf,
  lengthOf,
  pairsOf,
  present,
} from '../values.ts';
import { type Builtin, builtin, lookUp, REQUIRED, variadic } from './builtin.ts';
import { listFilters, mapAttribute, sortedBy } from './list-filters.ts';
import { megabytesOf } from './sizes.ts';
import * as strings from './strings.ts';

/** A filter that takes any value as the text it prints. */
function onText(parameters: Parameters<typeof builtin>[0], run: (text: string, ...args: Value[]) => Value): Builtin {
  return builtin(parameters, (value, ...args) => {
    const text = toText(value);
    spendCharacters(text.length);
    return run(text, ...args);
  });
}

let quotedWords: string[] | undefined;

/** With the words that `quote` and `args` had to put in quotes meanwhile. */
export function quotedDuring<T>(evaluate: () => T): { value: T; quoted: readonly string[] } {
  const [outer, quoted] = [quotedWords, [] as string[]];
  quotedWords = quoted;
  try {
    return { value: evaluate(), quoted };
  } finally {
    quotedWords = outer;
  }
}

export function shellWord(text: string): string {
  if (text.includes("'")) spend(2 * strings.splitOn(text, "'", -1).length);
  const word = quote(text);
  if (word !== text && text !== '') quotedWords?.push(word);
  return word;
}

/** An absolute part starts the path anew, and an empty one adds nothing. */
function joinPaths(list: Value): string {
  if (!isList(list)) fail('path_join takes a list, as in [workspace.dir, FOLDER] | path_join.');
  const parts = itemsOf(list).map((part) => toText(part));
  const root = parts.findLastIndex((part) => part.startsWith('/'));
  return posix.join(joinTexts(parts.slice(Math.max(0, root)).filter(Boolean), '/')).replace(/(?<=.)\/$/, '');
}

function toInteger(value: Value, fallback: Value, base: Value): Value {
  const text = base === 10 && typeof value !== 'string' ? undefined : asText(value);
  const number =
    text === undefined ? asNumber(value) : (parseIntegerText(text, expectInteger(base)) ?? parseFloatText(text));
  return number === undefined || (number instanceof Float && Number.isNaN(number.value)) ? fallback : truncate(number);
}

function round(value: Value, precision: Value, method: Value): Value {
  if (method === 'common') return roundHalfEven(expectNumber(value), expectInteger(precision));
  if (method !== 'ceil' && method !== 'floor') fail('round goes by "common", "ceil" or "floor".');
  const scale = arithmetic['**'](10, precision);
  const scaled = expectNumber(arithmetic['*'](expectNumber(value), scale));
  return arithmetic['/'](scaled instanceof Float ? truncate(new Float(Math[method](scaled.value))) : scaled, scale);
}

function indent(text: string, width: Value, first: Value, blank: Value): string {
  const margin = typeof width === 'string' ? width : repeatText(' ', expectInteger(width));
  const lines = strings.splitLines(`${text}\n`, false).map((line, index) => {
    const indented = index === 0 ? isTruthy(first) : line !== '' || isTruthy(blank);
    return indented ? margin + line : line;
  });
  return joinTexts(lines, '\n');
}

function shorten(text: string, length: Value, killWords: Value, ending: Value, leeway: Value): string {
  const room = expectInteger(length) - lengthOf(expectText(ending));
  if (room < 0) fail('truncate needs a length no shorter than its ending.');
  if (lengthOf(text) <= expectInteger(length) + expectInteger(leeway)) return text;
  const kept = sliceOf(text, null, room) as string;
  return (
    (isTruthy(killWords) || !kept.includes(' ') ? kept : kept.slice(0, kept.lastIndexOf(' '))) + expectText(ending)
  );
}

function urlEncode(value: Value): string {
  const encode = (part: Value, unsafe: RegExp): string =>
    substitute(toText(part), unsafe, (text) => Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&'));
  if (!(value instanceof Mapping || isList(value))) return encode(value, /[^\w.~/-]/gu);
  const pairs = value instanceof Mapping ? pairsOf(value) : itemsOf(value).map(itemsOf);
  const field = (part: Value): string => encode(part, /[^\w.~-]/gu).replaceAll('%20', '+');
  return joinTexts(
    pairs.map((pair) => pair.map(field).join('=')),
    '&',
  );
}

// The compiler handles an undefined subject; this is the rest.
export const withDefault = builtin({ default_value: '', boolean: false }, (value: Value, fallback, whenFalse) =>
  isTruthy(whenFalse) && !isTruthy(value) ? fallback : value,
);

export const filters: Record<string, Builtin> = {
  ...listFilters,
  abs: builtin({}, (value) => {
    const number = expectNumber(value);
    return number instanceof Float ? new Float(Math.abs(number.value)) : integer(absolute(number));
  }),
  args: builtin({}, (value) => joinTexts(wordsOf(value).map(shellWord), ' ')),
  basename: onText({}, (path) => posix.basename(path)),
  capitalize: onText({}, strings.capitalize),
  center: onText({ width: 80 }, (text, width) => strings.justify(text, width, ' ', '^')),
  d: withDefault,
  default: withDefault,
  dirname: onText({}, (path) => posix.dirname(path)),
  float: builtin({ default: new Float(0) }, (value, fallback) => {
    const number = typeof value === 'string' ? parseFloatText(value) : asNumber(value);
    return number === undefined ? fallback : new Float(toDouble(number));
  }),
  format: variadic((format, args, keywords) => {
    if (args.length > 0 && keywords.size > 0) fail('format takes values by position or by name, not both.');
    return formatPercent(toText(format), keywords.size > 0 ? mappingOf(keywords) : new Tuple(args));
  }),
  indent: onText({ width: 4, first: false, blank: false }, indent),
  int: builtin({ default: 0, base: 10 }, toInteger),
  lower: onText({}, (text) => text.toLowerCase()),
  map: {
    check(name, count, keywords) {
      if (count === 0) mapAttribute.check(name, count, keywords);
    },
    call(value, args, keywords) {
      const [first, ...rest] = args;
      if (first === undefined) return mapAttribute.call(value, args, keywords);
      const name = expectText(first);
      const filter = lookUp(filters, 'filter', name);
      filter.check(name, rest.length, keywords.keys());
      spend(2 * lengthOf(value));
      return itemsOf(value).map((item) => present(filter.call(item, rest, keywords)));
    },
  },
  minutes: onText({}, (time) => new Float((slurmSeconds(time.trim()) ?? 0) / 60)),
  path_join: builtin({}, joinPaths),
  quote: onText({}, shellWord),
  replace: onText({ old: REQUIRED, new: REQUIRED, count: null }, (text, old, replacement, count) =>
    strings.replace(text, toText(old), toText(replacement), count === null ? -1 : expectInteger(count)),
  ),
  round: builtin({ precision: 0, method: 'common' }, round),
  // Nothing is escaped for HTML, so there is nothing to switch off.
  safe: builtin({}, toText),
  size_mb: builtin({}, (value) => megabytesOf(wordsOf(value))),
  string: builtin({}, toText),
  title: onText({}, (text) => substitute(text, /[^-\s({[<]+/g, strings.capitalize)),
  tojson: builtin({ indent: null }, jsonText),
  trim: onText({ chars: null }, (text, characters) => strings.strip(text, characters, 'both')),
  truncate: onText({ length: 255, killwords: false, end: '...', leeway: 5 }, shorten),
  upper: onText({}, (text) => text.toUpperCase()),
  urlencode: builtin({}, urlEncode),
  wordcount: onText(
    {},
    (text) =>
      strings.split(
        substitute(text, /[^\p{L}\p{N}_]+/gu, () => ' '),
        null,
        -1,
      ).length,
  ),
};

/** Jinja's `tojson`: sorted keys, ASCII only, and no `<`, `>`, `&` or `'`. */
export function jsonText(root: Value, indent: Value): string {
  const unit = indent === null ? undefined : (asText(indent) ?? repeatText(' ', expectInteger(indent)));
  const block = (open: string, parts: string[], close: string, depth: number): string => {
    if (unit === undefined || parts.length === 0) return open + joinTexts(parts, ', ') + close;
    const margin = `\n${repeatText(unit, depth)}`;
    return open + margin + unit + joinTexts(parts, `,${margin}${unit}`) + margin + close;
  };
  const write = (value: Value, depth: number): string => {
    const inner = (item: Value): string => write(item, deeper(depth));
    const items = asSequence(value);
    if (items) return block('[', items.map(inner), ']', depth);
    if (!(value instanceof Mapping)) return scalar(value);
    const entries = sortedBy(pairsOf(value), ([key]) => key).map(
      ([key, item]) => `${scalar(asText(key) ?? scalar(key))}: ${inner(item)}`,
    );
    return block('{', entries, '}', depth);
  };
  return write(root, 0);
}

function scalar(value: Value): string {
  if (typeof value === 'string') return `"${substitute(value, /[^ -~]|["\\<>&']/g, escaped)}"`;
  if (value instanceof Verbatim) {
    return /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i.test(value.text) ? value.text : scalar(value.value);
  }
  if (value instanceof Float) return Number.isFinite(value.value) ? floatText(value.value) : String(value.value);
  return value === null || typeof value === 'boolean' ? String(value) : toText(value);
}

function escaped(character: string): string {
  const short = JSON.stringify(character).slice(1, -1);
  return short.length === 2 ? short : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
