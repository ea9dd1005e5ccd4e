import { fromJson, inferScalar, lazyMapping, type Mapping, nonFiniteOf, type Value } from '../expression/index.ts';
import type { Verdict } from '../journal/records.ts';

/** One attempt's results, as expressions read them. */
export function resultsOf({ results = {}, resultTexts = {} }: Verdict = {}): Mapping {
  const resultOf = (name: string): Value | undefined => {
    if (!Object.hasOwn(results, name)) return undefined;
    const found = results[name];
    const typed =
      (typeof found === 'string' && nonFiniteOf(found)) ||
      inferScalar(Object.hasOwn(resultTexts, name) ? String(resultTexts[name]) : '');
    return typeof typed === 'string' ? fromJson(results[name]) : typed;
  };
  return lazyMapping(() => Object.keys(results), resultOf);
}
