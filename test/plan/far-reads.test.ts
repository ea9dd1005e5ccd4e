import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

test('a task follows what it reads, even where the task between has no instance for its unit', async (t) => {
  const tasks = (text) => ({
    first: {
      script: [`echo ${text} > first`, `echo n=${text}`],
      result: { n: 'n=(\\d+)' },
      products: { out: 'first' },
    },
    between: { for_each: 'pair', depends_on: ['first'], script: 'true' },
    file: { depends_on: ['between'], script: 'cp ${{ products.first.out | args }} file', products: { out: 'file' } },
    value: { depends_on: ['between'], script: 'echo ${{ results.first.n }} > value', products: { out: 'value' } },
  });
  const units = [
    { name: 'item', file: 'items.csv', dir: 'run/${{ unit.id }}' },
    { name: 'pair', file: 'pairs.csv', refs: { left: 'item' } },
  ];
  const files = { 'items.csv': 'id\na\nalone\n', 'pairs.csv': 'id,left\np,a\n' };
  const place = items(t, tasks(1), { files, campaign: { units } });
  await place.ran();
  place.define(tasks(2));
  await place.ran();
  assert.deepEqual([place.read('run/alone/file'), place.read('run/alone/value')], ['2\n', '2\n']);
});

test('early_cutoff does not take a link for the same because it leads to the same place', async (t) => {
  const tasks = {
    stage: { inputs: ['raw'], early_cutoff: true, script: 'ln -s ../../raw link', products: { link: 'link' } },
    copy: { depends_on: ['stage'], script: 'cp link copy', products: { copy: 'copy' } },
  };
  const place = items(t, tasks, { files: { 'items.txt': 'a', raw: 'one' } });
  await place.ran();
  place.write('raw', 'another');
  assertRan(await place.ran(), 'stage[a]', 'copy[a]');
  assert.equal(place.read('run/a/copy'), 'another');
});

test('a cell that is read through a cross cannot lead a product out of its folder', async (t) => {
  const units = { item: { file: 'items.csv' }, side: { values: ['x'] } };
  const make = { for_each: ['item', 'side'], script: 'true', products: { out: '${{ unit.item.label }}.txt' } };
  const place = items(t, { make }, { files: { 'items.csv': 'id,label\na,../../out\n' }, campaign: { units } });
  assert.match(
    (await place.exits(2, 'run')).output,
    /unit\.item\.label is "\.\.\/\.\.\/out", and data in a path may not/,
  );
});

test('a temporary product that holds the weights of a split is there when it is cut', async (t) => {
  const tasks = {
    weigh: {
      script: "printf '9\\n1\\n1\\n1\\n' > weights",
      products: { weights: { path: 'weights', temporary: true } },
    },
    between: { depends_on: ['weigh'], script: 'true' },
    work: {
      depends_on: ['between'],
      replicas: { count: 2, split: 4, weights: '${{ products.weigh.weights }}' },
      script: 'echo ${{ replica.last }} > ${{ products.last | args }}',
      products: { last: 'last${{ replica.index }}' },
    },
  };
  const place = items(t, tasks, { files: { 'items.txt': 'a' } });
  await place.ran();
  await place.ran('--force', 'work');
  assert.doesNotMatch(place.output, /Without its weights/);
  assert.equal(place.read('run/a/last0'), '1\n');
});
