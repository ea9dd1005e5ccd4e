import { randomUUID } from 'node:crypto';
import { orNothing } from '../common/system-errors.ts';
import { parseBoolean } from '../recipe/reader.ts';
import type { ResultPattern } from '../recipe/types.ts';

/** A number that JSON.stringify would spell otherwise than Python: a whole float, or an integer beyond a double. */
export class Numeral {
  constructor(
    /** The digits, where a double would lose some. */
    readonly value: number | string,
    readonly spelling: string,
  ) {}

  valueOf(): number {
    return Number(this.value);
  }
}

export function floatOf(value: number): number | Numeral {
  return Number.isInteger(value) && Math.abs(value) < 1e21 ? new Numeral(value, value.toFixed(1)) : value;
}

export function integerOf(value: bigint): number | Numeral {
  return Number.isSafeInteger(Number(value)) ? Number(value) : new Numeral(String(value), String(value));
}

export function withoutNumerals<T>(data: T): T {
  if (data instanceof Numeral) return data.value as T;
  if (Array.isArray(data)) return data.map(withoutNumerals) as T;
  if (typeof data !== 'object' || data === null) return data;
  return Object.fromEntries(Object.entries(data).map(([key, item]) => [key, withoutNumerals(item)])) as T;
}

/** Strings are matched only to step over them. Python writes NaN and Infinity, which JSON lacks. */
export const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|(NaN|-?Infinity)|-?\d[\d.eE+-]*/g;

// Node 20's JSON functions neither see nor write a number's text, so it travels as a string that no data can hold.
export function parseJson(text: string): unknown {
  // First as it stands, for its errors.
  JSON.parse(text.replace(JSON_TOKEN, (token, nonFinite) => (nonFinite ? 'null' : token)));
  const mark = randomUUID();
  const marked = text.replace(JSON_TOKEN, (token, nonFinite) => {
    if (nonFinite) return 'null';
    return token.startsWith('"') ? token : `"${mark}${token}"`;
  });
  return JSON.parse(marked, (_key, item) => {
    if (typeof item !== 'string' || !item.startsWith(mark)) return item;
    const token = item.slice(mark.length);
    return /[.e]/i.test(token) ? floatOf(Number(token)) : integerOf(BigInt(token));
  });
}

export function jsonText(data: unknown, arrange = (item: unknown): unknown => item): string {
  const mark = randomUUID();
  const text = JSON.stringify(
    data,
    (_key, item) => (item instanceof Numeral ? mark + item.spelling : arrange(item)),
    2,
  );
  return `${text.replace(new RegExp(`"${mark}([^"]*)"`, 'g'), '$1')}\n`;
}

const INTEGER = /^[-+]?\d+(_\d+)*$/;
const DECIMAL = /^[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;

/** Each gives undefined for text that is not of its type. */
const CASTS: Record<ResultPattern['type'], (text: string) => unknown> = {
  auto: (text) => integer(text) ?? decimal(text) ?? truth(text) ?? collection(text) ?? text,
  string: (text) => text,
  int: integer,
  float: (text) => decimal(text) ?? nonFinite(text),
  bool: parseBoolean,
  json,
};

/** The value of matched text, or undefined if it is not of that type. */
export function cast(text: string, type: ResultPattern['type']): unknown {
  return CASTS[type](type === 'string' ? text : text.trim());
}

function integer(text: string): number | Numeral | undefined {
  return INTEGER.test(text) ? integerOf(BigInt(text.replaceAll('_', ''))) : undefined;
}

function decimal(text: string): number | Numeral | undefined {
  const value = DECIMAL.test(text) ? Number(text.replaceAll('_', '')) : Number.NaN;
  return Number.isFinite(value) ? floatOf(value) : undefined;
}

function nonFinite(text: string): number | undefined {
  if (/^[-+]?nan$/i.test(text)) return Number.NaN;
  if (!/^[-+]?inf(inity)?$/i.test(text)) return undefined;
  return text.startsWith('-') ? -Infinity : Infinity;
}

function truth(text: string): boolean | undefined {
  return /^(true|false)$/i.test(text) ? parseBoolean(text) : undefined;
}

function collection(text: string): unknown {
  return /^[[{]/.test(text) ? json(text) : undefined;
}

function json(text: string): unknown {
  return orNothing(() => parseJson(text));
}
