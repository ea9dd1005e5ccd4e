import { createHash } from 'node:crypto';

/** Choices that depend only on the seed, and are unrelated for neighbouring seeds. */
export function diceOf(seed) {
  let rolls = 0;
  const below = (limit) => createHash('md5').update(`${seed} ${rolls++}`).digest().readUInt32BE() % limit;
  return {
    below,
    chance: (percent) => below(100) < percent,
    pick: (choices) => (choices.length > 0 ? choices[below(choices.length)] : undefined),
  };
}
