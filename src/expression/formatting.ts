// Python's `%` and str.format.
import { fixed, general, isNegative, scientific } from './decimal.ts';
import { checkCharacters, fail, spend, spendCharacters } from './limits.ts';
import { absolute, toDouble, truncate } from './numbers.ts';
import { floatText, repeatText, repr, toText } from './text.ts';
import { Float, Mapping, Tuple, type Value, Verbatim } from './types.ts';
import {
  asNumber,
  charactersOf,
  expectInteger,
  expectMapping,
  expectNumber,
  isList,
  kindOf,
  lengthOf,
  type Numeric,
} from './values.ts';

interface Layout {
  fill: string;
  /** `=` puts the fill between the sign and the digits. */
  align: string;
  sign: string;
  alternate: boolean;
  width: number;
  grouping: string;
  precision: number | undefined;
  type: string;
}

const RADIXES: Record<string, number> = { d: 10, x: 16, X: 16, o: 8, b: 2 };

export function pad(text: string, width: number, align: string, fill: string): string {
  const gap = width - lengthOf(text);
  if (gap <= 0) return text;
  const before = align === '<' ? 0 : align === '^' ? Math.floor(gap / 2) : gap;
  checkCharacters(width);
  return repeatText(fill, before) + text + repeatText(fill, gap - before);
}

function layOutText(text: string, { precision, width, align, fill }: Layout): string {
  const cut = precision === undefined ? text : charactersOf(text).slice(0, precision);
  return pad(typeof cut === 'string' ? cut : cut.join(''), width, align, fill);
}

function floatDigits(value: number, { type, precision }: Layout): string {
  if (!Number.isFinite(value)) return floatText(Math.abs(value)) + (type === '%' ? '%' : '');
  if (type === '%') return `${fixed(value, precision ?? 6)}%`;
  if (type === 'f' || type === 'F') return fixed(value, precision ?? 6);
  if (type === 'e' || type === 'E') return scientific(value, precision ?? 6);
  const digits = Math.max(1, precision ?? 6);
  if (type !== '') return general(value, digits);
  if (precision === undefined) return floatText(Math.abs(value));
  return general(value, digits, digits - 1).replace(/^\d+$/, '$&.0');
}

function layOutNumber(number: Numeric, layout: Layout): string {
  const { type, precision = 0, width, align, fill, grouping } = layout;
  spendCharacters(precision);
  const radix = RADIXES[type];
  let digits: string;
  let negative: boolean;
  if (radix === undefined) {
    const value = toDouble(number) * (type === '%' ? 100 : 1);
    [digits, negative] = [floatDigits(value, layout), isNegative(value)];
  } else {
    if (number instanceof Float) fail(`The format "${type}" needs an integer, not a float.`);
    const bare = absolute(number).toString(radix);
    spend(bare.length);
    [digits, negative] = [bare.padStart(precision, '0'), number < 0];
  }
  const prefix = (negative ? '-' : layout.sign) + (layout.alternate && radix && radix !== 10 ? `0${type}` : '');
  if (grouping !== '') {
    const zeroWidth = align === '=' && fill === '0' ? width - prefix.length : 0;
    digits = grouped(digits, grouping, radix === undefined || radix === 10 ? 3 : 4, zeroWidth);
  }
  if (/[A-Z]/.test(type)) digits = digits.toUpperCase();
  if (align === '=') return prefix + pad(digits, width - prefix.length, '>', fill);
  return pad(prefix + digits, width, align, fill);
}

/** Leading zeros, up to `zeroWidth` characters in all, are grouped too. */
function grouped(digits: string, separator: string, size: number, zeroWidth: number): string {
  const whole = digits.slice(0, digits.search(size === 3 ? /\D|$/ : /\W|$/));
  let result = digits.slice(whole.length);
  for (let count = 0; count < whole.length || result.length < zeroWidth; count++) {
    spend(2);
    result = (whole.at(-1 - count) ?? '0') + (count > 0 && count % size === 0 ? separator : '') + result;
  }
  return result;
}

/** Replaces each match of a format's `pattern`, within the limits. */
function fillIn(format: string, pattern: RegExp, field: (match: RegExpExecArray) => string): string {
  spendCharacters(format.length);
  let result = '';
  let position = 0;
  for (const match of format.matchAll(pattern)) {
    spend(15);
    const text = format.slice(position, match.index) + field(match);
    checkCharacters(result.length + text.length);
    result += text;
    position = match.index + match[0].length;
  }
  return result + format.slice(position);
}

export function formatPercent(format: string, operand: Value): string {
  const values = operand instanceof Tuple ? operand.items : [operand];
  let used = 0;
  const next = (): Value => {
    const value = values[used++];
    return value === undefined ? fail('The format needs more values.') : value;
  };
  const size = (text: string): number => (text === '*' ? expectInteger(next()) : Number(text));
  const result = fillIn(format, /%(?:\(([^()]*)\))?([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?[hlL]?(.?)/gs, (match) => {
    const [whole, key, flags = '', widthText = '', precisionText, type = ''] = match;
    if (whole === '%%') return '%';
    const width = size(widthText);
    const layout: Layout = {
      fill: ' ',
      align: flags.includes('-') || width < 0 ? '<' : '>',
      sign: ['+', ' '].find((sign) => flags.includes(sign)) ?? '',
      alternate: flags.includes('#'),
      width: Math.abs(width),
      grouping: '',
      precision: precisionText === undefined ? undefined : Math.max(0, size(precisionText)),
      type: /[iu]/.test(type) ? 'd' : type,
    };
    const value = key === undefined ? next() : expectMapping(operand).get(key);
    if (value === undefined) fail(`The format needs a value named "${key}".`);
    if (type === 's' || type === 'r') return layOutText(type === 's' ? toText(value) : repr(value), layout);
    if (type === 'c') return layOutText(characterOf(value), { ...layout, precision: undefined });
    if (!/[diuoxXeEfFgG]/.test(type)) fail(`"${whole.slice(0, 40)}" is not a format. Write "%%" for a percent sign.`);
    if (flags.includes('0') && layout.align === '>') Object.assign(layout, { fill: '0', align: '=' });
    const number = expectNumber(value);
    return layOutNumber(layout.type === 'd' ? truncate(number) : number, layout);
  });
  if (used < values.length && !(operand instanceof Mapping || isList(operand))) {
    fail(`The format has places for ${used} of its ${values.length} values.`);
  }
  return result;
}

function characterOf(value: Value): string {
  if (typeof value === 'string' && lengthOf(value) === 1) return value;
  const code = expectInteger(value);
  return code >= 0 && code <= 0x10ffff ? String.fromCodePoint(code) : fail(`No character has the code ${code}.`);
}

/** A field is a position or a name. It cannot reach into a value, as Python's `{0.name}` can. */
export function formatBraces(format: string, values: readonly Value[], named: ReadonlyMap<string, Value>): string {
  let used = 0;
  const fields = /\{\{|\}\}|\{(\w*)(?:!([rs]))?(?::((?:[^{}]|\{\w*\}){0,100}))?\}|[{}]/g;
  const field = ([whole, name, conversion, spec = '']: RegExpExecArray): string => {
    if (whole === '{{' || whole === '}}') return whole.charAt(0);
    if (name === undefined) fail(`The format has a stray "${whole}". A field looks like {}, {0}, {name} or {:03d}.`);
    const value = /^\d*$/.test(name) ? values[name === '' ? used++ : Number(name)] : named.get(name);
    if (value === undefined) fail(`The format has no value for ${whole}.`);
    const converted = conversion === undefined ? value : conversion === 'r' ? repr(value) : toText(value);
    return formatValue(converted, fillIn(spec, fields, field));
  };
  return fillIn(format, fields, field);
}

function formatValue(value: Value, spec: string): string {
  if (spec === '') return toText(value);
  const refuse = (): never => fail(`The format "${spec.slice(0, 40)}" does not suit ${kindOf(value)}.`);
  const [, fill, align, sign, alternate, zero, width, grouping = '', precision, type = ''] =
    /^(?:(.)?([<>=^]))?([-+ ])?(#)?(0)?(\d*)([,_])?(?:\.(\d+))?([sbdoxXeEfFgG%])?$/su.exec(spec) ?? refuse();
  const isText =
    typeof value === 'string' || (value instanceof Verbatim && (type === 's' || /^(.?[<>^])?[1-9]\d*$/.test(spec)));
  const layout: Layout = {
    fill: fill ?? zero ?? ' ',
    align: align ?? (isText ? '<' : zero ? '=' : '>'),
    sign: sign === '-' ? '' : (sign ?? ''),
    alternate: alternate !== undefined,
    width: Number(width),
    grouping,
    precision: precision === undefined ? undefined : Number(precision),
    type,
  };
  if (isText) {
    const numeric = sign || alternate || grouping || align === '=' || !/^s?$/.test(type);
    return numeric ? refuse() : layOutText(toText(value), layout);
  }
  const number = asNumber(value) ?? refuse();
  if (type === '' && !(number instanceof Float)) layout.type = 'd';
  const radix = RADIXES[layout.type];
  if (type === 's' || (radix && (precision !== undefined || (grouping === ',' && radix !== 10)))) refuse();
  return layOutNumber(number, layout);
}
