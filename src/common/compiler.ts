import { setFlagsFromString } from 'node:v8';

const MANY = 2000;
let isTuned = false;

/**
 * Call before a loop over `count` items. A large plan runs many loops once each, and spends most of them waiting for V8
 * to compile. With less inlining that wait is shorter, which saves about an eighth. A small plan would lose, since any
 * flag voids the saved bytecode of the Node modules that are loaded after it.
 */
export function tuneCompilerFor(count: number): void {
  if (count < MANY || isTuned) return;
  isTuned = true;
  setFlagsFromString('--max-inlined-bytecode-size-cumulative=150');
}
