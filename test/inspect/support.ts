import assert from 'node:assert/strict';
import { commandsIn } from '../docs/command-lines.ts';
import { items } from '../support/campaign.ts';

/** `make` leaves a temporary folder, from which `fit` makes a final file. `fit` fails while the file `broken` exists. */
export function pipeline(t, { fit = {}, make = {}, more = {}, ...options } = {}) {
  const tasks = {
    make: {
      script: ['mkdir raw', 'echo raw ${{ unit.id }} > raw/data'],
      products: { raw: { path: 'raw', temporary: true } },
      ...make,
    },
    fit: {
      depends_on: ['make'],
      script: ['mkdir work', 'cat raw/data > fit.txt', 'test ! -e "$HERE/broken"', 'echo fitted >> fit.txt'],
      products: { work: 'work', fit: { path: 'fit.txt', final: true } },
      ...fit,
    },
    ...more,
  };
  return Object.assign(items(t, tasks, options), { tasks });
}

/** The arguments of the command that a run's closing lines offer. */
export function offered(output, name) {
  const line = RegExp(`spflow ${name} .*?(?=  #)`).exec(output)?.[0];
  assert.ok(line, `no "${name}" in:\n${output}`);
  return commandsIn(line)[0];
}

export const copiesIn = (place, dir) => place.filesIn(dir).filter((name) => name.includes('spflow-'));
