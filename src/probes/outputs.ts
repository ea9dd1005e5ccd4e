import { getOrCreate } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { escapeRegex } from '../recipe/python-regex.ts';
import type { OutputPattern } from '../recipe/types.ts';
import { detached, type LogRange, readLogLines, withoutRank } from './log-lines.ts';
import { cast, floatOf, integerOf } from './numerals.ts';

/** A field found once is a scalar and one found more often a list. A log with no output gives undefined. */
export async function collectOutputs(
  specs: readonly Pick<OutputPattern, 'pattern'>[],
  log: LogRange,
): Promise<Record<string, unknown> | undefined> {
  const parsers = specs.map((spec) => compileFormat(spec.pattern));
  const hits = new Map<string, unknown[]>();
  let empty = true;
  await readLogLines(log, (line) => {
    if (!line) return;
    empty = false;
    for (const [name, value] of firstMatch(parsers, line) ?? firstMatch(parsers, withoutRank(line, log)) ?? []) {
      getOrCreate(hits, name, () => []).push(typeof value === 'string' ? detached(value) : value);
    }
  });
  if (empty) return undefined;
  return Object.fromEntries([...hits].map(([name, values]) => [name, values.length === 1 ? values[0] : values]));
}

/** What is wrong with a pattern, if anything. */
export function checkOutputPattern(pattern: string): string | undefined {
  try {
    compileFormat(pattern);
    return undefined;
  } catch (error) {
    if (error instanceof UserError) return error.message;
    throw error;
  }
}

function firstMatch(parsers: readonly LineParser[], line: string | undefined): ReturnType<LineParser> {
  if (line === undefined) return undefined;
  for (const parser of parsers) {
    const fields = parser(line);
    if (fields) return fields;
  }
  return undefined;
}

/** The named fields of a line that matches as a whole. */
type LineParser = (line: string) => [name: string, value: unknown][] | undefined;

interface FieldType {
  /** `run` repeats a digit or letter as far as the field's width allows. */
  pattern(run: string): string;
  /** Only numbers have one. It gets the text without its sign. */
  number?(text: string): number | bigint;
}

const float = (text: string): number => Number(cast(text, 'float'));
const whole = (text: string): bigint => BigInt(text);
const inBase = (letter: string, digit: string): FieldType => ({
  pattern: () => `(?:0[${letter}${letter.toUpperCase()}])?${digit}+`,
  number: (text) => whole(text.replace(new RegExp(`^(0${letter})?`, 'i'), `0${letter}`)),
});
const NON_FINITE = 'nan|NAN|inf|INF';
const WORD = String.raw`\p{L}\p{N}_`;

const TYPES = new Map<string, FieldType>([
  ['d', { pattern: (run) => `\\d${run}|0[xX][\\da-fA-F]${run}|0[bB][01]${run}|0[oO][0-7]${run}`, number: whole }],
  ['n', { pattern: () => String.raw`\d{1,3}(?:[,.]\d{3})*`, number: (text) => whole(text.replace(/\D/g, '')) }],
  ['b', inBase('b', '[01]')],
  ['o', inBase('o', '[0-7]')],
  ['x', inBase('x', '[\\da-fA-F]')],
  ['%', { pattern: () => String.raw`\d+(?:\.\d+)?%`, number: (text) => float(text.slice(0, -1)) / 100 }],
  ['f', { pattern: () => String.raw`\d*\.\d+`, number: float }],
  ['F', { pattern: () => String.raw`\d*\.\d+`, number: float }],
  ['e', { pattern: () => String.raw`\d*\.\d+[eE][-+]?\d+|${NON_FINITE}`, number: float }],
  ['g', { pattern: () => String.raw`\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|${NON_FINITE}`, number: float }],
  ['l', { pattern: () => '[a-zA-Z]+' }],
  ['w', { pattern: () => `[${WORD}]+` }],
  ['W', { pattern: () => `[^${WORD}]+` }],
  ['s', { pattern: () => '\\s+' }],
  ['S', { pattern: () => '\\S+' }],
  ['D', { pattern: () => '\\D+' }],
]);

const TOKEN = /(\{\{|\}\}|\{[\w-]*(?:\.[\w-]+|\[[^\]]+\])*(?::[^}]+)?\})/;
const SPEC = /^(?:(?<fill>.)?(?<align>[<>=^]))?[-+ ]?(?<zero>0)?(?<width>\d+)?(?:\.(?<precision>\d+))?(?<type>.*)$/s;

interface Field {
  readonly name: string;
  readonly spec: string;
  /** A regular expression with one group. */
  readonly source: string;
  convert(text: string): unknown;
}

/** Compiles a pattern in the format of Python's `parse`, such as `loss: {loss:f}`. A bad one is a `UserError`. */
function compileFormat(pattern: string): LineParser {
  const fields: Field[] = [];
  const literals: string[] = [];
  const sources = pattern.split(TOKEN).map((token, index) => {
    if (token === '{{' || token === '}}') return escapeRegex(token.charAt(0));
    if (index % 2 === 1) return addField(fields, token);
    const unclosed = /\{\w+(:\S*|$)/.exec(token);
    if (unclosed) throw new UserError(`"${unclosed[0]}" lacks its closing "}". Write a literal brace as "{{".`);
    literals.push(token);
    return escapeRegex(token);
  });
  const regex = new RegExp(`^${sources.join('')}$`, 'su');
  return (line) => {
    // Several untyped fields would backtrack for long over a line that cannot match.
    const match = literals.every((literal) => line.includes(literal)) ? regex.exec(line) : null;
    if (!match) return undefined;
    return fields.flatMap(({ name, convert }, index) => (name ? [[name, convert(match[index + 1]!)]] : []));
  };
}

function addField(fields: Field[], token: string): string {
  const [label = '', ...rest] = token.slice(1, -1).split(':');
  const spec = rest.join(':');
  const name = /^\d*$/.test(label) ? '' : label;
  const earlier = name ? fields.findIndex((field) => field.name === name) : -1;
  if (earlier >= 0) {
    if (fields[earlier]?.spec !== spec) throw new UserError(`The field "${name}" is repeated with another format.`);
    return `(?:\\${earlier + 1})`;
  }
  const field = compileField(name, spec);
  fields.push(field);
  return field.source;
}

function compileField(name: string, spec: string): Field {
  const { zero, width, precision, type: letter = '', ...padding } = SPEC.exec(spec)!.groups!;
  const type = TYPES.get(letter);
  if (letter && !type) {
    throw new UserError(
      `"${letter}" in {${name}:${spec}} is no field type. Use ${[...TYPES.keys()].join(' ')} or none.`,
    );
  }
  if (!type && precision && Number(width ?? 1) > Number(precision)) {
    throw new UserError(`{${name}:${spec}} can match nothing: its least width is above its greatest.`);
  }
  const { align = width ? '>' : undefined, fill = align === '=' || zero ? '0' : ' ' } = padding;
  const fills = `(?:${escapeRegex(fill)})*`;
  const before = align === '>' || align === '^' ? (zero ? ' *' : fills) : '';
  const behind = align === '<' || align === '^' ? fills : '';
  const body = type?.pattern(Number(width) > 0 ? `{1,${width}}` : '+') ?? `.{${width ?? 1},${precision ?? ''}}?`;
  const number = type?.number;
  if (!number) return { name, spec, source: `${before}(${body})${behind}`, convert: (text) => text };
  const innerFill = align === '=' && fill !== '0' ? fills : '';
  const lead = new RegExp(`^[-+ ]?${innerFill}`, 'u');
  return {
    name,
    spec,
    source: `${before}([-+ ]?${innerFill}(?:${body}))${behind}`,
    convert(text) {
      const size = number(text.replace(lead, ''));
      const value = text.startsWith('-') ? -size : size;
      return typeof value === 'bigint' ? integerOf(value) : floatOf(value);
    },
  };
}
