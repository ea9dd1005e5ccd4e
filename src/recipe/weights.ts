// `replicas.weights`: a file of one number an item, and the cut that it leads to.
import { sum } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { decodeText } from '../common/text-file.ts';
import { counted, shortened } from '../common/words.ts';

const NUMBER = /^\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** Blank lines and lines that begin with `#` are left out. */
export function parseWeights(bytes: Buffer, file: string, total: number): number[] {
  const weights = decodeText(bytes, file)
    .split(/\r\n?|\n/)
    .flatMap((line, index) => {
      const text = line.trim();
      if (text === '' || text.startsWith('#')) return [];
      if (NUMBER.test(text) && Number.isFinite(Number(text))) return Number(text);
      const found = JSON.stringify(shortened(text, 40));
      throw new UserError(`${file}:${index + 1}: a weight is one number of at least 0, such as 2.5, and not ${found}`);
    });
  if (weights.length !== total)
    throw new UserError(
      `${file} has ${counted(weights.length, 'weight')}, but the split has ${counted(total, 'item')}`,
    );
  if (!Number.isFinite(sum(weights))) throw new UserError(`the weights in ${file} are too large to add up`);
  return weights;
}

/**
 * Cuts the items into `count` ranges, none empty, of which the heaviest is as light as it can be. Gives the last item
 * of each, counted from 1, and its weight. Gives nothing if all weigh the same.
 */
export function balance(weights: readonly number[], count: number): { ends: number[]; weights: number[] } | undefined {
  const total = sum(weights);
  if (weights.every((weight) => weight === weights[0])) return undefined;
  const within = (limit: number): { ends: number[]; weights: number[] } => {
    const cut = { ends: [] as number[], weights: [] as number[] };
    let load = 0;
    for (const [item, weight] of weights.entries()) {
      load += weight;
      const next = weights[item + 1] ?? Number.POSITIVE_INFINITY;
      // Each range that is still to come needs an item.
      if (load + next <= limit && weights.length - item > count - cut.ends.length) continue;
      cut.ends.push(item + 1);
      cut.weights.push(load);
      load = 0;
    }
    return cut;
  };
  let [tooLight, enough] = [0, total];
  while (enough - tooLight > total * 1e-12) {
    const limit = (tooLight + enough) / 2;
    if (within(limit).ends.length > count) tooLight = limit;
    else enough = limit;
  }
  return within(enough);
}
