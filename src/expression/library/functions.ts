import { fail, spend, spendItems } from '../limits.ts';
import { Mapping, type Value } from '../types.ts';
import { Dict, expectInteger, expectNumber, type Integer, integer, itemsOf, pairsOf } from '../values.ts';
import { type Builtin, variadic } from './builtin.ts';

function range(args: readonly Value[]): Integer[] {
  const bounds = args.map((value) => {
    expectInteger(value);
    return BigInt(expectNumber(value) as Integer);
  });
  const [start = 0n, stop = 0n, step = 1n] = bounds.length === 1 ? [0n, ...bounds] : bounds;
  if (step === 0n) fail('The step of a range cannot be zero.');
  const length = Math.max(0, Number((stop - start + step + (step > 0 ? -1n : 1n)) / step));
  spendItems(length);
  const [first, stride] = [Number(start), Number(step)];
  const small = bounds.every((bound) => Math.abs(Number(bound)) < 2 ** 50);
  const items: Integer[] = new Array(length);
  for (let index = 0; index < length; index++) {
    items[index] = small ? first + index * stride : integer(start + BigInt(index) * step);
  }
  return items;
}

function pairsIn(source: Value): (readonly [Value, Value])[] {
  if (source instanceof Mapping) return pairsOf(source);
  return itemsOf(source).map((item) => {
    const [key, value, extra] = itemsOf(item);
    const isPair = key !== undefined && value !== undefined && extra === undefined;
    return isPair ? [key, value] : fail('dict() needs pairs of a key and a value.');
  });
}

export const functions: Record<string, Builtin> = {
  dict: variadic((_, args, keywords) => {
    if (args.length > 1) fail('dict() takes one mapping or list of pairs, and named arguments.');
    const pairs = [...args.flatMap(pairsIn), ...keywords];
    spend(5 * pairs.length);
    return new Dict(pairs);
  }),
  range: {
    check(_, count, keywords) {
      if (count < 1 || count > 3 || [...keywords].length > 0) fail('Write range(stop) or range(start, stop, step).');
    },
    call: (_, args) => range(args),
  },
};
