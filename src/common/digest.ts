import { hash } from 'node:crypto';

// A digest is a 52-bit integer, so that it fits a typed array and a JSON number, and two can be added exactly.
// It is only ever compared with the earlier digest of the same thing, never looked up among many.
const LOW = 2 ** 32;
const RANGE = 2 ** 52;

export function digestOf(content: string | Buffer): number {
  return Number.parseInt(hash('sha256', content).slice(0, 13), 16) || 1;
}

/** Folds `value` into `digest`. The order of folding matters, and the result is never 0. */
export function fold(digest: number, value: number): number {
  const low = scramble((digest >>> 0) ^ scramble((value >>> 0) + 0x9e3779b9));
  const high = scramble(((digest / LOW) | 0) + scramble(((value / LOW) | 0) ^ low));
  return (high >>> 12) * LOW + (scramble(low + high) >>> 0) || 1;
}

/** A quicker `digestOf` for the many short ids and paths of a campaign. */
export function foldText(digest: number, text: string): number {
  let folded = fold(digest, text.length);
  for (let at = 0; at < text.length; at += 3) {
    const three = text.charCodeAt(at) * LOW + (text.charCodeAt(at + 1) || 0) * 65536 + (text.charCodeAt(at + 2) || 0);
    folded = fold(folded, three);
  }
  return folded;
}

/** Joins the digests of a set, whose order must not matter. */
export function addDigests(a: number, b: number): number {
  const sum = a + b;
  return sum >= RANGE ? sum - RANGE : sum;
}

function scramble(word: number): number {
  const first = Math.imul(word ^ (word >>> 16), 0x7feb352d);
  const second = Math.imul(first ^ (first >>> 15), 0x846ca68b);
  return second ^ (second >>> 16);
}
