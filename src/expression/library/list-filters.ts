import { attributeReader, sliceOf } from '../access.ts';
import { arithmetic } from '../arithmetic.ts';
import { compare, valuesEqual } from '../comparison.ts';
import { fail, spend, spendCharacters, spendItems } from '../limits.ts';
import { joinTexts, toText } from '../text.ts';
import { Float, Tuple, type Value } from '../types.ts';
import {
  asNumber,
  asText,
  expectInteger,
  expectMapping,
  expectText,
  hashOf,
  isList,
  isTruthy,
  itemsOf,
  lengthOf,
  Missing,
  pairsOf,
  present,
} from '../values.ts';
import { type Builtin, builtin, lookUp, REQUIRED, variadic } from './builtin.ts';
import { tests } from './tests.ts';

type KeyOf = (item: Value) => Value;

/** What items are ordered or told apart by. Jinja ignores letter case unless asked. */
function keyOf(attribute: Value, caseSensitive: Value = true, fallback: Value = null): KeyOf {
  const read = attributeReader(attribute);
  const folds = !isTruthy(caseSensitive);
  return (item) => {
    const found = read(item);
    const key = found instanceof Missing && fallback !== null ? fallback : present(found);
    if (!folds || typeof key !== 'string') return key;
    spendCharacters(key.length);
    return key.toLowerCase();
  };
}

/** Python would let a nan win wherever it came first. Here it loses in either direction. */
function nanLast(a: Value, b: Value): number {
  const rank = (value: Value): number => {
    const number = asNumber(value);
    return number instanceof Float && Number.isNaN(number.value) ? 1 : 0;
  };
  return rank(a) - rank(b);
}

export function sortedBy<Item>(items: readonly Item[], key: (item: Item) => Value, reverse = false): Item[] {
  return items
    .map((item) => ({ item, key: key(item) }))
    .sort((a, b) => nanLast(a.key, b.key) || (reverse ? compare(b.key, a.key) : compare(a.key, b.key)))
    .map(({ item }) => item);
}

const nothingIn = (filter: string): Missing => new Missing(() => `An empty list has no ${filter} item.`);

function extreme(name: string, sign: number): Builtin {
  return builtin({ case_sensitive: false, attribute: null }, (value, caseSensitive, attribute) => {
    const items = itemsOf(value);
    const key = keyOf(attribute, caseSensitive);
    if (items.length === 0) return nothingIn(name);
    const keyed = items.map((item) => ({ item, key: key(item) }));
    return keyed.reduce((best, other) =>
      (nanLast(best.key, other.key) || sign * compare(other.key, best.key)) > 0 ? other : best,
    ).item;
  });
}

function end(name: string, index: number): Builtin {
  return builtin({}, (value) => {
    const item = (isList(value) ? value : itemsOf(value)).at(index);
    return item === undefined ? nothingIn(name) : item;
  });
}

function selecting(keep: boolean, byAttribute: boolean): Builtin {
  return variadic((value, args, keywords) => {
    const attribute = byAttribute ? args[0] : null;
    if (attribute === undefined) fail('This filter needs the name of an attribute.');
    const read = attributeReader(attribute);
    const [name, ...rest] = args.slice(byAttribute ? 1 : 0);
    if (name === undefined) return itemsOf(value).filter((item) => isTruthy(present(read(item))) === keep);
    const test = lookUp(tests, 'test', expectText(name));
    test.check(expectText(name), rest.length, keywords.keys());
    spend(lengthOf(value));
    return itemsOf(value).filter((item) => test.call(read(item), rest, keywords) === keep);
  });
}

function positive(value: Value): number {
  const count = expectInteger(value);
  return count > 0 ? count : fail(`Expected a count of 1 or more, not ${count}.`);
}

/** `map(attribute=...)`. The other form, `map('filter')`, lives with the table of filters. */
export const mapAttribute: Builtin = builtin({ attribute: REQUIRED, default: null }, (value, attribute, fallback) =>
  itemsOf(value).map(keyOf(attribute, true, fallback)),
);

export const listFilters: Record<string, Builtin> = {
  batch: builtin({ linecount: REQUIRED, fill_with: null }, (value, count, fill) => {
    const [items, size] = [itemsOf(value), positive(count)];
    const batches: Value[][] = [];
    for (let start = 0; start < items.length; start += size) batches.push(items.slice(start, start + size));
    if (fill !== null) spendItems(size);
    for (const last = batches.at(-1); fill !== null && last && last.length < size; ) last.push(fill);
    return batches;
  }),
  count: builtin({}, lengthOf),
  dictsort: builtin({ case_sensitive: false, by: 'key', reverse: false }, (value, caseSensitive, by, reverse) => {
    if (by !== 'key' && by !== 'value') fail('dictsort sorts by "key" or by "value".');
    const pairs = pairsOf(expectMapping(value)).map((pair) => new Tuple(pair));
    return sortedBy(pairs, keyOf(by === 'key' ? 0 : 1, caseSensitive), isTruthy(reverse));
  }),
  first: end('first', 0),
  groupby: builtin(
    { attribute: REQUIRED, default: null, case_sensitive: false },
    (value, attribute, fallback, exact) => {
      const [key, label] = [keyOf(attribute, exact, fallback), keyOf(attribute, true, fallback)];
      const groups: [Value, ...Value[]][] = [];
      for (const item of sortedBy(itemsOf(value), key)) {
        const group = groups.at(-1);
        if (group && valuesEqual(key(group[0]), key(item))) group.push(item);
        else groups.push([item]);
      }
      return groups.map((group) => new Tuple([label(group[0]), group]));
    },
  ),
  items: builtin({}, (value) => pairsOf(expectMapping(value)).map((pair) => new Tuple(pair))),
  join: builtin({ d: '', attribute: null }, (value, separator, attribute) =>
    joinTexts(itemsOf(value).map(keyOf(attribute)).map(toText), toText(separator)),
  ),
  last: end('last', -1),
  length: builtin({}, lengthOf),
  list: builtin({}, itemsOf),
  max: extreme('largest', 1),
  min: extreme('smallest', -1),
  reject: selecting(false, false),
  rejectattr: selecting(false, true),
  reverse: builtin({}, (value) => sliceOf(asText(value) ?? itemsOf(value), null, null, -1)),
  select: selecting(true, false),
  selectattr: selecting(true, true),
  slice: builtin({ slices: REQUIRED, fill_with: null }, (value, count, fill) => {
    const [items, slices] = [itemsOf(value), positive(count)];
    spendItems(slices);
    const [size, longer] = [Math.floor(items.length / slices), items.length % slices];
    const start = (index: number): number => index * size + Math.min(index, longer);
    return Array.from({ length: slices }, (_, index) => {
      const part = items.slice(start(index), start(index + 1));
      return fill !== null && index >= longer ? [...part, fill] : part;
    });
  }),
  sort: builtin({ reverse: false, case_sensitive: false, attribute: null }, (value, reverse, exact, attribute) => {
    const keys = (typeof attribute === 'string' ? attribute.split(',', 100) : [attribute]).map((one) =>
      keyOf(one, exact),
    );
    const key: KeyOf = (keys.length === 1 && keys[0]) || ((item) => keys.map((read) => read(item)));
    return sortedBy(itemsOf(value), key, isTruthy(reverse));
  }),
  sum: builtin({ attribute: null, start: 0 }, (value, attribute, start) => {
    if (typeof start === 'string') fail('sum does not add text. Use join.');
    return itemsOf(value)
      .map(keyOf(attribute))
      .reduce((total, item) => arithmetic['+'](total, item), start);
  }),
  unique: builtin({ case_sensitive: false, attribute: null }, (value, caseSensitive, attribute) => {
    const key = keyOf(attribute, caseSensitive);
    const seen = new Set<string>();
    spend(5 * lengthOf(value));
    return itemsOf(value).filter((item) => seen.size < seen.add(hashOf(key(item))).size);
  }),
};
