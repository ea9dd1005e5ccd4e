import { readFileSync, statSync } from 'node:fs';
import { isNode, LineCounter, parseDocument } from 'yaml';
import { messageOf, UserError } from '../common/errors.ts';
import { didYouMean } from '../common/nearest.ts';
import { decodeText } from '../common/text-file.ts';

const MOST_BYTES = 1024 * 1024;

type Path = readonly (string | number)[];
/** Reads one value of a target or a policy. Every scalar arrives as the text that was typed. */
type SettingShape<T> = (value: unknown, path: Path) => T;

class Misfit extends Error {
  constructor(
    message: string,
    readonly path: Path,
  ) {
    super(message);
  }
}

function misfit(message: string, path: Path): never {
  throw new Misfit(message, path);
}

export function scalar<T>(expected: string, parse: (text: string) => T | undefined): SettingShape<T> {
  return (value, path) =>
    (typeof value === 'string' ? parse(value) : undefined) ?? misfit(`must be ${expected}.`, path);
}

export const text = scalar('text', (value) => value || undefined);

/** A single value counts as a list of one. */
export function listOf<T>(item: SettingShape<T>): SettingShape<T[]> {
  return (value, path) => [value].flat().map((one, index) => item(one, [...path, index]));
}

export function mapOf<T>(item: SettingShape<T>): SettingShape<Record<string, T>> {
  return (value, path) =>
    Object.fromEntries(entriesOf(value, path).map(([key, one]) => [key, item(one, [...path, key])]));
}

export function fields<S extends Record<string, SettingShape<unknown>>>(
  shapes: S,
): SettingShape<{ readonly [K in keyof S]?: ReturnType<S[K]> }> {
  const known = new Map(Object.entries(shapes));
  const read = (key: string, value: unknown, path: Path): unknown => {
    const shape = known.get(key) ?? misfit(`is not a known key.${didYouMean(key, [...known.keys()])}`, path);
    return shape(value, path);
  };
  return (value, path) =>
    Object.fromEntries(entriesOf(value, path).map(([key, one]) => [key, read(key, one, [...path, key])])) as never;
}

function entriesOf(value: unknown, path: Path): [string, unknown][] {
  return value?.constructor === Object ? Object.entries(value) : misfit('must be a mapping.', path);
}

export function readSettings<T>(file: string, shape: SettingShape<T>): T {
  const lineCounter = new LineCounter();
  let document: ReturnType<typeof parseDocument> | undefined;
  try {
    if (statSync(file).size > MOST_BYTES) throw new Error('it is larger than the limit of 1M');
    document = parseDocument(decodeText(readFileSync(file), file), { schema: 'failsafe', lineCounter });
    if (document.errors[0]) throw document.errors[0];
    return shape(document.toJS(), []);
  } catch (error) {
    if (error instanceof UserError) throw error;
    if (!(error instanceof Misfit)) throw new UserError(`Cannot read ${file}: ${messageOf(error)}`);
    const node = [error.path, error.path.slice(0, -1)].map((path) => document?.getIn(path, true)).find(isNode);
    const { line } = lineCounter.linePos(node?.range?.[0] ?? 0);
    throw new UserError(`${file}:${line || 1}: ${error.path.join('.') || 'the file'} ${error.message}`);
  }
}
