// Python's int(), float() and round().
import { divideHalfEven, roundFloat } from './decimal.ts';
import { fail, MAX_DIGITS, spend } from './limits.ts';
import { floatText, toText } from './text.ts';
import { Float, type Value, Verbatim } from './types.ts';
import { type Integer, integer, type Numeric } from './values.ts';

export function toDouble(number: Numeric): number {
  if (number instanceof Float) return number.value;
  const double = Number(number);
  return Number.isFinite(double) ? double : fail('The integer is too large for a float.');
}

export function truncate(number: Numeric): Integer {
  if (!(number instanceof Float)) return number;
  if (!Number.isFinite(number.value)) fail(`${floatText(number.value)} is not an integer.`);
  return integer(BigInt(Math.trunc(number.value)));
}

export const absolute = (value: Integer): bigint => BigInt(value < 0 ? -value : value);

export function roundHalfEven(number: Numeric, places: number): Numeric {
  if (number instanceof Float) return new Float(roundFloat(number.value, places));
  if (places >= 0) return number;
  const shift = Math.min(-places, MAX_DIGITS + 1);
  spend(shift);
  const unit = 10n ** BigInt(shift);
  const rounded = divideHalfEven(absolute(number), unit) * unit;
  return integer(number < 0 ? -rounded : rounded);
}

function bare(text: string): string {
  spend(5 + text.length / 8);
  if (text.length > MAX_DIGITS) return '';
  return text
    .trim()
    .toLowerCase()
    .replace(/(?<=[\da-z])_(?=[\da-z])/g, '');
}

export function parseFloatText(text: string): Float | undefined {
  const plain = bare(text);
  if (/^[+-]?inf(inity)?$/.test(plain)) return new Float(plain.startsWith('-') ? -Infinity : Infinity);
  if (/^[+-]?nan$/.test(plain)) return new Float(Number.NaN);
  return parseDecimal(plain) === undefined ? undefined : new Float(Number(plain));
}

const PREFIXES: Record<number, string> = { 2: '0b', 8: '0o', 16: '0x' };

export function parseIntegerText(text: string, givenBase: number): Integer | undefined {
  const [, sign, body = ''] = /^([+-]?)([\da-z]+)$/.exec(bare(text)) ?? [];
  const base = givenBase || ([2, 8, 16].find((candidate) => body.slice(0, 2) === PREFIXES[candidate]) ?? 10);
  const digits = body.slice(0, 2) === PREFIXES[base] ? body.slice(2) : body;
  if (digits === '' || base < 2 || base > 36) return undefined;
  spend(digits.length * 2);
  let value = 0n;
  for (const character of digits) {
    const digit = Number.parseInt(character, base);
    if (Number.isNaN(digit)) return undefined;
    value = value * BigInt(base) + BigInt(digit);
  }
  return integer(sign === '-' ? -value : value);
}

/** The value that an unquoted YAML scalar or a `--set` text stands for. */
export function inferScalar(text: string): Value {
  if (/^(true|True|TRUE)$/.test(text)) return true;
  if (/^(false|False|FALSE)$/.test(text)) return false;
  if (/^(yes|Yes|YES|on|On|ON)$/.test(text)) return new Verbatim(text, true);
  if (/^(no|No|NO|off|Off|OFF)$/.test(text)) return new Verbatim(text, false);
  const number = parseDecimal(text);
  // A commit such as 1234e567 only looks like a float.
  if (number === undefined || (number instanceof Float && !Number.isFinite(number.value))) return text;
  return toText(number) === text ? number : new Verbatim(text, number);
}

function parseDecimal(text: string): Numeric | undefined {
  if (text.length > MAX_DIGITS) return undefined;
  if (/^[+-]?\d+$/.test(text)) return integer(BigInt(text));
  return /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? new Float(Number(text)) : undefined;
}

/** Of a result as the journal holds it: `nan` as a program printed it, or a list that holds one. */
export function isNan(result: unknown): boolean {
  return Array.isArray(result) ? result.some(isNan) : typeof result === 'string' && /^[-+]?nan$/i.test(result);
}

/** A result that is `nan` or `inf` computes as a float, and prints as it was found. */
export function nonFiniteOf(text: string): Verbatim | undefined {
  const number = /^[-+]?(nan|inf(inity)?)$/i.test(text) ? parseFloatText(text) : undefined;
  return number && new Verbatim(text, number);
}
