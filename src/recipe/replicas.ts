import { range } from '../common/collections.ts';
import { grouped } from '../common/words.ts';
import { toText } from '../expression/index.ts';
import type { Value } from '../expression/types.ts';
import type * as Format from './generated/format.ts';
import type { Reader } from './reader.ts';
import { textOf } from './text.ts';
import { positionOf } from './tree.ts';
import type { Replicas, Variable } from './types.ts';

const MAX_REPLICAS = 100_000;
/** Of all tasks together. */
export const MAX_TOTAL_REPLICAS = 1_000_000;
/** A replica's name is also the name of a folder and of a log file. */
const MAX_SUFFIX_LENGTH = 120;
const NO_SWEEP: ReadonlyMap<string, Value> = new Map();

export function readReplicas(spec: Format.Replicas, variables: ReadonlyMap<string, Variable>, read: Reader): Replicas {
  const swept = readSweep(spec, variables, read);
  const count = read.integer(spec.count);
  const combinations = swept.reduce((product, { domain }) => product * domain.length, 1);
  if (swept.length > 0 && count !== undefined && count !== combinations) {
    read.problems.error(
      `"count" is ${count}, but the sweep has ${combinations} combinations. Leave "count" out.`,
      spec.count?.at,
    );
  }
  if (swept.length > 0 && spec.split)
    read.problems.error('Replicas either sweep "variables" or "split" a range.', spec.split.at);
  if (spec.weights && !spec.split)
    read.problems.error('"weights" needs "split", the number of items that they weigh.', spec.weights.at);

  if (spec.allow_empty && !spec.split) read.problems.error('"allow_empty" needs "split".', spec.allow_empty.at);

  let length = swept.length > 0 ? combinations : (count ?? 1);
  if (length > MAX_REPLICAS) {
    const message = `${grouped(length)} replicas are over the limit of ${grouped(MAX_REPLICAS)} for a task.`;
    read.problems.error(message, positionOf(spec, swept.length > 0 ? 'variables' : 'count'));
    length = 1;
  }
  const axes = swept.map(({ name, domain }, position) => ({
    stride: swept.slice(position + 1).reduce((product, later) => product * later.domain.length, 1),
    points: domain.map((value) => ({ name, value, label: toText(value).replace(/[^\p{L}\p{N}_+=:,@]/gu, '_') })),
  }));
  const pointsOf = (index: number): { name: string; value: Value; label: string }[] =>
    axes.flatMap(({ stride, points }) => points[Math.floor(index / stride) % points.length] ?? []);
  const labelsOf = (index: number): string[] => pointsOf(index).map(({ label }) => label);
  return {
    allowEmpty: read.boolean(spec.allow_empty) ?? false,
    sequential: read.choice(spec.policy, ['parallel', 'sequential']) === 'sequential',
    suffixes:
      swept.length > 0 ? distinct(range(length).map((index) => labelsOf(index).join('_'))) : range(length).map(String),
    sweep: (index) => (swept.length > 0 ? new Map(pointsOf(index).map(({ name, value }) => [name, value])) : NO_SWEEP),
    split: spec.split && textOf(spec.split),
    weights: spec.weights && textOf(spec.weights),
  };
}

function readSweep(spec: Format.Replicas, variables: ReadonlyMap<string, Variable>, read: Reader): Variable[] {
  const swept: Variable[] = [];
  for (const scalar of spec.variables ?? []) {
    const variable = read.lookUp(scalar, 'variable', variables);
    if (variable?.domain.length === 0)
      read.problems.error(`Variable "${variable.name}" has no "domain" to sweep.`, scalar.at);
    else if (variable && swept.includes(variable)) read.problems.error(`"${variable.name}" is swept twice.`, scalar.at);
    else if (variable) swept.push(variable);
  }
  return swept;
}

/** Values such as 1.2 and 1-2 give the same name, so the later replica also gets its index. */
function distinct(names: readonly string[]): string[] {
  const suffixes = names.map((name) => name.slice(0, MAX_SUFFIX_LENGTH));
  const reserved = new Set(suffixes);
  const taken = new Set<string>();
  return suffixes.map((suffix, index) => {
    let name = suffix;
    while (taken.has(name) || (name !== suffix && reserved.has(name))) name += `_${index}`;
    taken.add(name);
    return name;
  });
}
