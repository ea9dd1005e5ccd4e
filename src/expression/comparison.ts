import { deeper, fail, spend, spendCharacters } from './limits.ts';
import { Mapping, type Value } from './types.ts';
import {
  asNumber,
  asSequence,
  asText,
  entryOf,
  expectText,
  isList,
  itemsOf,
  keysOf,
  kindOf,
  magnitude,
  pairsOf,
} from './values.ts';

export function valuesEqual(left: Value, right: Value): boolean {
  return equal(left, right, 0);
}

function equal(left: Value, right: Value, depth: number): boolean {
  if (typeof left === 'string' || typeof right === 'string') {
    const [a, b] = [asText(left), asText(right)];
    if (a !== undefined && a.length === b?.length) spendCharacters(a.length);
    return a === b;
  }
  if (asNumber(left) !== undefined && asNumber(right) !== undefined) return compare(left, right) === 0;
  if (left === right) return true;
  if (left instanceof Mapping && right instanceof Mapping) {
    if (keysOf(left).length !== keysOf(right).length) return false;
    return pairsOf(left).every(([key, value]) => {
      const other = entryOf(right, key);
      return other !== undefined && equal(value, other, deeper(depth));
    });
  }
  const [a, b] = [asSequence(left), asSequence(right)];
  if (!a || !b || isList(left) !== isList(right) || a.length !== b.length) return false;
  return a.every((item, index) => equal(item, b[index]!, deeper(depth)));
}

/** Negative, zero or positive; NaN when either side is. */
export function compare(left: Value, right: Value): number {
  spend(0.5);
  const [x, y] = [asNumber(left), asNumber(right)];
  if (x !== undefined && y !== undefined) return order(magnitude(x), magnitude(y));
  const [s, t] = [asText(left), asText(right)];
  if (s !== undefined && t !== undefined) {
    spendCharacters(Math.min(s.length, t.length) / 4);
    return order(s, t);
  }
  const [a, b] = [asSequence(left), asSequence(right)];
  if (!a || !b || isList(left) !== isList(right)) fail(`Cannot order ${kindOf(left)} against ${kindOf(right)}.`);
  for (const [index, item] of a.entries()) {
    const other = b[index];
    if (other !== undefined && !equal(item, other, deeper(0))) return compare(item, other);
  }
  return a.length - b.length;
}

function order<T>(left: T, right: T): number {
  if (left < right) return -1;
  if (left > right) return 1;
  return left <= right ? 0 : Number.NaN;
}

function contains(container: Value, item: Value): boolean {
  if (container instanceof Mapping) return entryOf(container, item) !== undefined;
  const text = asText(container);
  if (text === undefined) return itemsOf(container).some((candidate) => valuesEqual(candidate, item));
  spendCharacters(text.length);
  return text.includes(expectText(item));
}

export const comparisons = {
  '==': valuesEqual,
  '!=': (left, right) => !valuesEqual(left, right),
  '<': (left, right) => compare(left, right) < 0,
  '<=': (left, right) => compare(left, right) <= 0,
  '>': (left, right) => compare(left, right) > 0,
  '>=': (left, right) => compare(left, right) >= 0,
  in: (left, right) => contains(right, left),
  'not in': (left, right) => !contains(right, left),
} satisfies Record<string, (left: Value, right: Value) => boolean>;
