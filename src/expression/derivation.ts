// Tells a listener which texts an operation made from which, so that what is made from a secret can be hidden too.

import { Mapping, type Value } from './types.ts';
import { asSequence, asText, Dict, pairsOf } from './values.ts';

type Listener = (from: readonly string[], made: readonly string[]) => void;

let listener: Listener | undefined;

export function onDerivation(listen: Listener): void {
  listener = listen;
}

/** Returns `made`. */
export function derived<T>(made: T, ...from: unknown[]): T {
  listener?.(textsIn(from), textsIn(made));
  return made;
}

/** A scope is not searched, since that would evaluate all of it. What is taken from it passes here on its own. */
function textsIn(data: unknown): string[] {
  const value = data as Value;
  const text = asText(value);
  if (text !== undefined) return [text];
  if (value instanceof Mapping) return value instanceof Dict ? textsIn(pairsOf(value)) : [];
  if (data instanceof Map) return textsIn([...data.values()]);
  return (asSequence(value) ?? (data && typeof data === 'object' ? Object.values(data) : [])).flatMap(textsIn);
}
