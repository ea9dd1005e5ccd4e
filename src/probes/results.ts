import { stat } from 'node:fs/promises';
import { isAbsent, messageOf } from '../common/errors.ts';
import { refresh } from '../common/file-cache.ts';
import { readInTurn } from '../common/shortage.ts';
import { decodeText } from '../common/text-file.ts';
import { isNan } from '../expression/index.ts';
import type { ResultPattern } from '../recipe/types.ts';
import { detached, everyMatch, excerpt, type LogRange, matchesIn, readLogLines } from './log-lines.ts';
import { cast, floatOf, JSON_TOKEN, Numeral, parseJson, withoutNumerals } from './numerals.ts';

/** What a task's result.json says of its results, and `texts`. Its numbers may be `Numeral`s. */
export interface ParsedResults {
  ok: boolean;
  source: { type: 'log' | 'file'; path: string };
  values: Record<string, unknown>;
  metadata: Record<string, unknown>;
  matches: Record<string, Match[]>;
  errors: string[];
  /** Each scalar value as the task wrote it: `210.290`, where the value is 210.29. */
  texts: Record<string, string>;
}

interface Match {
  /** From 1, at the attempt's first line. */
  line: number;
  value: unknown;
  text: string;
}

/** For each name, the first so many are recorded. Aggregates cover them all. */
export const MAX_MATCHES = 1000;
const MAX_CAST_ERRORS = 10;
const MAX_FILE_BYTES = 64 << 20;

/** With `seesNan`, `nan` and `inf` are found wherever a pattern would find a number, and any nan makes an aggregate one. */
export async function collectResults(
  patterns: readonly ResultPattern[],
  log: LogRange,
  seesNan = false,
): Promise<ParsedResults> {
  const source = { type: 'log', path: log.path } as const;
  const collectors = patterns.map((pattern) => new Collector(pattern, log, seesNan));
  let number = 0;
  try {
    await readLogLines(log, (line) => {
      number++;
      for (const collector of collectors) collector.take(line, number);
    });
  } catch (error) {
    return failed(source, `cannot read ${log.path}: ${messageOf(error)}`);
  }
  const missing = collectors.filter((each) => each.pattern.required && each.result() === undefined);
  const byName = <T>(pick: (collector: Collector) => T | undefined): Record<string, T> =>
    definedOnly(collectors.map((each) => [each.pattern.name, pick(each)]));
  return {
    ok: missing.length === 0,
    source,
    values: byName((each) => each.result()?.value),
    metadata: byName(({ pattern: { unit = null, type, aggregate } }) => ({ unit, type, aggregate })),
    matches: byName((each) => each.matches),
    errors: [
      ...collectors.flatMap((each) => each.errors()),
      ...missing.map(({ pattern }) => `${pattern.name}: required, but /${pattern.regex.source}/ found no value`),
    ],
    texts: byName((each) => scalarText(each.result())),
  };
}

interface Found {
  readonly value: unknown;
  readonly text?: string;
}

const NON_FINITE = /^[-+]?(nan|inf(inity)?)$/i;
const NON_FINITE_WORD = /-?\b(nan|inf(inity)?)\b/gi;
/** Each takes such a word's place in a line, followed by the word's number: as a decimal, and as a whole number. */
const STAND_INS = ['7.31415', '731415'];

const NUMERIC_AGGREGATES = new Set(['min', 'max', 'avg', 'sum']);

/** Folds the matches of one pattern as they come. */
class Collector {
  readonly matches: Match[] = [];
  private readonly regex: RegExp;
  private readonly castErrors: string[] = [];
  private skipped = 0;
  private count = 0;
  private sum = 0;
  private sawFloat = false;
  private chosen?: Found;
  private nan?: Found;
  private readonly list: unknown[] = [];

  constructor(
    readonly pattern: ResultPattern,
    private readonly log: LogRange,
    private readonly seesNan: boolean,
  ) {
    this.regex = everyMatch(pattern.regex);
  }

  take(line: string, number: number): void {
    const { name, type, aggregate } = this.pattern;
    for (const captured of this.capturesIn(line)) {
      const text = detached(captured);
      // The journal, as JSON, could hold it only as null.
      const value = this.seesNan && type !== 'string' && NON_FINITE.test(text.trim()) ? text.trim() : cast(text, type);
      if (value === undefined || (NUMERIC_AGGREGATES.has(aggregate) && !isNumeric(value))) {
        const wanted = value === undefined ? `of type ${type}` : `a number, which ${aggregate} needs`;
        if (++this.skipped > MAX_CAST_ERRORS) continue;
        this.castErrors.push(`${name}: "${excerpt(text)}" on line ${number} is not ${wanted}`);
        continue;
      }
      if (++this.count <= MAX_MATCHES) this.matches.push({ line: number, value, text: excerpt(line) });
      this.fold({ value, text: type === 'string' ? text : text.trim() });
    }
  }

  result(): Found | undefined {
    if (this.count === 0) return undefined;
    if (this.nan && NUMERIC_AGGREGATES.has(this.pattern.aggregate)) return this.nan;
    switch (this.pattern.aggregate) {
      case 'list':
        return { value: this.list };
      case 'count':
        return { value: this.count };
      case 'sum':
        return { value: this.sawFloat ? floatOf(this.sum) : this.sum };
      case 'avg':
        return { value: floatOf(this.sum / this.count) };
      default:
        return this.chosen;
    }
  }

  errors(): string[] {
    const more = this.skipped - MAX_CAST_ERRORS;
    return more > 0 ? [...this.castErrors, `${this.pattern.name}: ${more} more matches were skipped`] : this.castErrors;
  }

  /** A pattern such as `loss: ([\d.]+)` would pass over `loss: nan`, and leave an earlier epoch's loss standing. */
  private capturesIn(line: string): string[] {
    const inLine = (text: string): string[] =>
      [...matchesIn(text, this.regex, this.log)].flatMap((match) => capture(match, this.pattern.group) ?? []);
    const found = inLine(line);
    if (!this.seesNan || this.pattern.type === 'string' || !/nan|inf/i.test(line)) return found;
    for (const standIn of STAND_INS) {
      const words: string[] = [];
      const again = inLine(line.replace(NON_FINITE_WORD, (word) => `${standIn}${words.push(word) - 1}`));
      const wordOf = (text: string): string | undefined =>
        text.startsWith(standIn) ? words[Number(text.slice(standIn.length))] : undefined;
      if (again.length > found.length && again.some(wordOf)) return again.map((text) => wordOf(text) ?? text);
    }
    return found;
  }

  private fold(found: Found): void {
    const { aggregate } = this.pattern;
    if (this.seesNan && isNan(found.value)) this.nan = found;
    if (aggregate === 'list') this.list.push(found.value);
    if (aggregate === 'sum' || aggregate === 'avg') this.sum += Number(found.value);
    this.sawFloat ||= !Number.isSafeInteger(found.value);
    const replaces =
      !this.chosen ||
      aggregate === 'last' ||
      (aggregate === 'min' && Number(found.value) < Number(this.chosen.value)) ||
      (aggregate === 'max' && Number(found.value) > Number(this.chosen.value));
    if (replaces) this.chosen = found;
  }
}

function capture(match: RegExpExecArray, group: string | number | undefined): string | undefined {
  if (group !== undefined) return match.groups?.[group] ?? match[Number(group)];
  if (match.groups && 'value' in match.groups) return match.groups.value;
  return match[match.length > 1 ? 1 : 0];
}

function isNumeric(value: unknown): boolean {
  return typeof value === 'string'
    ? cast(value, 'float') !== undefined
    : value instanceof Numeral || typeof value !== 'object';
}

function scalarText(found: Found | undefined): string | undefined {
  const value = withoutNumerals(found?.value);
  if (!found || typeof value === 'object') return undefined;
  return typeof value === 'string' ? value : (found.text ?? String(value));
}

/** A JSON object of values, or a result.json whose values are taken over. */
export async function readResultFile(path: string): Promise<ParsedResults> {
  const source = { type: 'file', path } as const;
  let content: unknown;
  let asWritten: Record<string, unknown>;
  try {
    await refresh(path);
    const file = await stat(path);
    if (!file.isFile()) return failed(source, `${path} is not a file`);
    if (file.size > MAX_FILE_BYTES) return failed(source, `${path} is over the limit of ${MAX_FILE_BYTES >> 20} MiB`);
    const text = decodeText(await readInTurn(path), path);
    content = parseJson(text);
    asWritten = JSON.parse(text.replace(JSON_TOKEN, (token) => (token.startsWith('"') ? token : `"${token}"`)));
  } catch (error) {
    const problem = error instanceof SyntaxError ? 'is not valid JSON' : 'cannot be read';
    return failed(source, isAbsent(error) ? `${path} was not written` : `${path} ${problem}: ${messageOf(error)}`);
  }
  if (!isObject(content)) return failed(source, `${path} must hold a JSON object, such as {"name": 1}`);
  if (content.schema_version !== 'sflow.result.v1' || !isObject(content.values)) {
    return { ok: true, source, values: content, metadata: {}, matches: {}, errors: [], texts: scalarTexts(asWritten) };
  }
  return {
    ok: content.ok !== false,
    source,
    values: content.values,
    metadata: isObject(content.metadata) ? content.metadata : {},
    matches: isObject(content.matches) ? (content.matches as ParsedResults['matches']) : {},
    errors: Array.isArray(content.errors) ? content.errors.map(String) : [],
    texts: scalarTexts(asWritten.values as Record<string, unknown>),
  };
}

/** A JSON file's NaN and Infinity are read as null, which would pass for the smallest of all. These keep their text. */
export function nonFiniteIn({ texts }: ParsedResults): Record<string, string> {
  return Object.fromEntries(Object.entries(texts).filter(([, text]) => NON_FINITE.test(text)));
}

function scalarTexts(values: Record<string, unknown>): Record<string, string> {
  return definedOnly(Object.entries(values).map(([name, value]) => [name, scalarText({ value })]));
}

function definedOnly<T>(entries: [string, T | undefined][]): Record<string, T> {
  return Object.fromEntries(entries.filter((entry): entry is [string, T] => entry[1] !== undefined));
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Numeral);
}

function failed(source: ParsedResults['source'], error: string): ParsedResults {
  return { ok: false, source, values: {}, metadata: {}, matches: {}, errors: [error], texts: {} };
}
