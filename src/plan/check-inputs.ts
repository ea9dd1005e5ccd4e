import picomatch from 'picomatch';
import { LIFE } from '../products/lives.ts';
import { Problems } from '../recipe/diagnostics.ts';
import type { Diagnostic, Product, Text } from '../recipe/types.ts';
import type { Instance } from './graph.ts';
import type { Resolver } from './resolver.ts';

interface Made {
  readonly instance: Instance;
  readonly product: Product;
  readonly path: string;
}

/** Tasks are linked by name. An input that names another task's product would be read before it is made. */
function madeInput(text: Text, reader: string, { instance, product }: Made): Diagnostic {
  const maker = instance.stage.name;
  const what = `This input is the product "${product.name}" of ${instance.name}`;
  const message =
    maker === reader
      ? `${what}, which is cleared before it runs. To update it in place, mark it "persistent: true".`
      : `${what}. "inputs" is for your own files. Take it out, give "${reader}" depends_on: [${maker}], and write \${{ products.${maker}.${product.name} | args }} in its script.`;
  return { message, at: text.at };
}

/** Holds the inputs of some instances against the products of some. `makerOf` finds the one that is or holds a path. */
export function checkInputs(
  resolver: Resolver,
  readers: readonly Instance[],
  made: readonly Made[],
  makerOf: (path: string) => Made | undefined,
): void {
  const problems = new Problems();
  const told = new Set<Text>();
  for (const reader of readers) {
    for (const text of resolver.taskOf(reader.stage).inputs) {
      for (const { path, matches } of new Problems().attempt(() => resolver.inputEntries(text, reader)) ?? []) {
        const isMatch = path.includes('*') ? picomatch(path, { noextglob: true }) : undefined;
        const maker = makerOf(matches?.[0] ?? path) ?? (isMatch && made.find((one) => isMatch(one.path)));
        if (!maker || !LIFE[maker.product.life].isStamped || told.has(text)) continue;
        const { message, at } = madeInput(text, reader.stage.name, maker);
        problems.error(message, at);
        told.add(text);
      }
    }
  }
  problems.throwIfAny();
}
