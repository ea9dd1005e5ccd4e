import { basename } from 'node:path';
import type { Reason } from '../journal/records.ts';
import { conceal } from '../recipe/concealed.ts';
import { chunksOf, excerpt, type LogRange, logSplitter, withoutRank } from './log-lines.ts';

export const MAX_REASONS = 20;
/** Of a long log, this much of its start and of its end is read. */
const END_BYTES = 1 << 20;
const MAX_DISTINCT = 1000;

const TIMESTAMP = String.raw`(?:\d{1,4}[-/]\d\d[-/]\d{1,4}[ T])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?`;
const LEADING_TIMESTAMP = new RegExp(String.raw`^\[?${TIMESTAMP}\]?[\s:|-]*`);
const ANY_TIMESTAMP = new RegExp(TIMESTAMP, 'g');

/** The lines of these logs that match, the commonest first. Alike ones are merged under the first, less its timestamp. */
export async function findReasons(
  files: readonly string[],
  patterns: readonly RegExp[],
  part: RegExp | undefined,
): Promise<Reason[]> {
  const found = new Map<string, { text: string; count: number; parts: Set<string> }>();
  const matches = (text: string): boolean => patterns.some((pattern) => text.search(pattern) >= 0);
  for (const file of files) {
    const name = part && basename(file).match(part);
    // Reasons only explain a verdict, so a log that cannot be read must not change it.
    for (const line of await bothEnds(file).catch(() => [])) {
      const message = line.trimStart().replace(LEADING_TIMESTAMP, '');
      if (!matches(message) && !matches(line) && !matches(withoutRank(line, { prefixed: true }) ?? line)) continue;
      const text = excerpt(conceal(message));
      const key = generalise(text);
      if (!found.has(key) && found.size < MAX_DISTINCT) found.set(key, { text, count: 0, parts: new Set() });
      const reason = found.get(key);
      if (!reason) continue;
      reason.count++;
      if (name) reason.parts.add(name[1] ?? name[0]);
    }
  }
  return [...found.values()]
    .sort((a, b) => b.count - a.count)
    .slice(0, MAX_REASONS)
    .map((reason) => ({ ...reason, parts: [...reason.parts].sort(byNumberThenText) }));
}

/** What lines that differ only in timestamps, paths and numbers have in common. */
export function generalise(line: string): string {
  return line
    .replace(LEADING_TIMESTAMP, '')
    .replace(ANY_TIMESTAMP, '<time>')
    .replace(/[^\s'"()[\]=,:;]+/g, (word) => (/^[.~]*\/.|\/.*[/.\d]/.test(word) ? '<path>' : word))
    .replace(/\b0x[\da-f]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?/gi, 'N')
    .replace(/\s+/g, ' ')
    .trim();
}

/** The last lines that are not empty, long ones shortened. A log that cannot be read has none. */
export async function tailOf(log: LogRange, lines: number): Promise<string[]> {
  if (lines <= 0) return [];
  const bytes = (64 + lines) * 1024;
  const end = await linesIn(log, (size) => [Math.max(log.from, size - bytes), size]).catch(() => []);
  return end.slice(-lines).map(excerpt);
}

/** Bash 5.2 says this, with a line number, when `set -e` ends it in a `source` or an `eval` within a function. */
export const UNWOUND = /: line (\d+): pop_var_context: /;

/** The last lines that may tell why a script failed. */
export async function lastWordsOf(log: LogRange, lines: number): Promise<string[]> {
  if (lines <= 0) return [];
  return (await tailOf(log, lines + 10)).filter((text) => !UNWOUND.test(text)).slice(-lines);
}

async function bothEnds(path: string): Promise<string[]> {
  const log = { path, from: 0, prefixed: true };
  let long = false;
  const start = await linesIn(log, (size) => {
    long = size > 2 * END_BYTES;
    return [0, long ? END_BYTES : size];
  });
  if (!long) return start;
  return [...start.slice(0, -1), ...(await linesIn(log, (size) => [Math.max(0, size - END_BYTES), size]))];
}

async function linesIn(log: LogRange, span: (size: number) => [number, number]): Promise<string[]> {
  const lines: string[] = [];
  const splitter = logSplitter(log.prefixed, (line) => lines.push(line));
  let startsMidway = false;
  const chunks = chunksOf(log.path, (size) => {
    const bytes = span(size);
    startsMidway = bytes[0] > log.from;
    return bytes;
  });
  for await (const chunk of chunks) splitter.push(chunk);
  splitter.end();
  // The first line is then a fragment, worth showing only when there is nothing else.
  return lines.slice(startsMidway && lines.length > 1 ? 1 : 0).filter(Boolean);
}

function byNumberThenText(a: string, b: string): number {
  return Number(a) - Number(b) || (a < b ? -1 : 1);
}
