// Python's str() and repr().
import { deeper, fail, spend, spendCharacters } from './limits.ts';
import { Float, Mapping, Tuple, type Value, Verbatim } from './types.ts';
import { asSequence, pairsOf } from './values.ts';

export function toText(value: Value): string {
  return typeof value === 'string' ? value : repr(value);
}

export function repr(value: Value, depth = 0): string {
  if (typeof value === 'number') return String(value);
  if (typeof value === 'string') return textLiteral(value);
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'bigint') {
    const digits = String(value);
    spend(digits.length);
    return digits;
  }
  if (value === null) return 'None';
  if (value instanceof Verbatim) return value.text;
  if (value instanceof Float) return floatText(value.value);
  const inner = (item: Value): string => repr(item, deeper(depth));
  const listed = (parts: string[]): string => joinTexts(parts, ', ');
  if (value instanceof Mapping) return `{${listed(pairsOf(value).map(([k, v]) => `${inner(k)}: ${inner(v)}`))}}`;
  if (value instanceof Tuple) return `(${listed(value.items.map(inner))}${value.items.length === 1 ? ',' : ''})`;
  return `[${listed(value.map(inner))}]`;
}

export function joinTexts(parts: readonly string[], separator: string): string {
  spendCharacters(parts.reduce((length, part) => length + part.length + separator.length, 0));
  return parts.join(separator);
}

export function repeatText(text: string, times: number): string {
  if (times <= 0 || text === '') return '';
  spendCharacters(text.length * times);
  return text.repeat(times);
}

/** A replacement by pattern that counts towards the limits. */
export function substitute(text: string, pattern: RegExp, replace: (match: string) => string): string {
  spendCharacters(text.length);
  // V8 collects every match before it calls a replacer, so they are counted first.
  for (pattern.lastIndex = 0; pattern.test(text); ) spend(5);
  return text.replace(pattern, replace);
}

export function floatText(value: number): string {
  if (Number.isNaN(value)) return 'nan';
  if (!Number.isFinite(value)) return value < 0 ? '-inf' : 'inf';
  if (value === 0) return Object.is(value, -0) ? '-0.0' : '0.0';
  spend(2);
  const size = Math.abs(value);
  if (size >= 1e16 || size < 1e-4) return value.toExponential().replace(/(e[+-])(\d)$/, '$10$2');
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

const ESCAPES: Record<string, string> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t', "'": "\\'" };

function textLiteral(text: string): string {
  const mark = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = substitute(text, /[\\'\p{C}]|[^\P{Z} ]/gu, (character) => {
    if (character === "'" && mark === '"') return character;
    const hex = character.codePointAt(0)!.toString(16);
    const [letter, width] = hex.length <= 2 ? ['x', 2] : hex.length <= 4 ? ['u', 4] : ['U', 8];
    return ESCAPES[character] ?? `\\${letter}${hex.padStart(width, '0')}`;
  });
  return mark + escaped + mark;
}

/** A value or the items of a list, however nested, as texts. None and empty text are left out. */
export function wordsOf(value: Value, depth = 0): string[] {
  if (value === null || value === '') return [];
  if (value instanceof Mapping)
    fail('Expected a path or a list of them, not a mapping. Pick one entry, as in inputs.NAME.');
  return asSequence(value)?.flatMap((item) => wordsOf(item, deeper(depth))) ?? [toText(value)];
}
