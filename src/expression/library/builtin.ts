import { ownEntry } from '../../common/collections.ts';
import { didYouMean } from '../../common/nearest.ts';
import { fail } from '../limits.ts';
import type { Value } from '../types.ts';
import type { Missing } from '../values.ts';

export type Keywords = ReadonlyMap<string, Value>;

/** A filter, test, method or function. */
export interface Builtin<Subject = Value> {
  /** Throws unless a call of this shape is possible. */
  check(name: string, count: number, keywords: Iterable<string>): void;
  call(subject: Subject, args: readonly Value[], keywords: Keywords): Value | Missing;
}

export const REQUIRED = Symbol('required');
export const NO_KEYWORDS: Keywords = new Map();

/** `parameters` holds each one's default, in order. */
export function builtin<Subject = Value>(
  parameters: Record<string, Value | typeof REQUIRED>,
  run: (subject: Subject, ...args: Value[]) => Value | Missing,
): Builtin<Subject> {
  const names = Object.keys(parameters);
  return {
    check(name, count, keywords) {
      const given = [...keywords];
      if (count > names.length) fail(`Too many arguments for ${name}(${names.join(', ')}).`);
      for (const keyword of given) {
        if (!names.includes(keyword)) fail(`${name} has no argument "${keyword}".${didYouMean(keyword, names)}`);
        if (names.indexOf(keyword) < count) fail(`${name} is given "${keyword}" twice.`);
      }
      const absent = names.slice(count).find((wanted) => parameters[wanted] === REQUIRED && !given.includes(wanted));
      if (absent !== undefined) fail(`${name} needs the argument "${absent}".`);
    },
    call(subject, args, keywords) {
      if (args.length === names.length) return run(subject, ...args);
      const named = (name: string): Value => (keywords.has(name) ? keywords.get(name) : parameters[name]) as Value;
      return run(subject, ...args, ...names.slice(args.length).map(named));
    },
  };
}

/** One that takes any arguments. */
export function variadic<Subject = Value>(call: Builtin<Subject>['call']): Builtin<Subject> {
  return { check() {}, call };
}

export function lookUp<Entry>(table: Record<string, Entry>, kind: string, name: string): Entry {
  const entry = ownEntry(table, name);
  if (entry !== undefined) return entry;
  const shown = name.slice(0, 80);
  return fail(`There is no ${kind} "${shown}".${didYouMean(shown, Object.keys(table))}`);
}
