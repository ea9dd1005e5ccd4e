import assert from 'node:assert/strict';
import { test } from 'node:test';
import { balance } from '../../src/recipe/weights.ts';
import { randomFrom } from '../schedule/support.ts';
import { items, numbers } from '../support/campaign.ts';

const tasks = (replicas = { weights: '${{ products.count.weights }}' }) => ({
  count: { script: ['cp "$HERE/weights.txt" weights'], products: { weights: 'weights' } },
  fit: {
    depends_on: ['count'],
    replicas: { count: 3, split: 8, ...replicas },
    script: [
      '[[ ! -e $HERE/fail${{ replica.number }} ]]',
      'echo ${{ replica.first }}-${{ replica.last }} > ${{ products.range }}',
    ],
    products: { range: 'range${{ replica.number }}' },
  },
});
const campaign = (t, weights, replicas) =>
  items(t, tasks(replicas), { files: { 'items.txt': 'a\n', 'weights.txt': weights } });
const rangesOf = (place) => numbers(3).map((number) => place.read(`run/a/range${number}`).trim());
const UNEVEN = '6\n3\n3\n1\n1\n1\n1\n2\n';

test('a split is cut into ranges of equal weight, however its file was saved', async (t) => {
  for (const text of [UNEVEN, '\uFEFF# epochs\r\n6.0\r\n 3 \r\n\r\n3e0\r\n1\r\n1\r\n1\r\n1\r\n2']) {
    const place = campaign(t, text);
    await place.ok('run');
    assert.deepEqual(rangesOf(place), ['1-1', '2-3', '4-8']);
  }
});

test('weights that are added to a begun campaign redo nothing, and leave a begun cut as it is', async (t) => {
  const place = campaign(t, UNEVEN, {});
  place.write('fail2', '');
  await place.ranExiting(1);
  place.remove('fail2');
  place.define(tasks());
  assert.deepEqual(await place.ran(), ['fit[a]']);
  assert.deepEqual(rangesOf(place), ['1-2', '3-5', '6-8']);
});

test('without the file the ranges are of equal length, and the run says so', async (t) => {
  const place = campaign(t, UNEVEN, { weights: 'absent.txt' });
  assert.match((await place.ok('run')).output, /there is no \S+run\/a\/absent.txt\. Without its weights, fit is cut/);
  assert.deepEqual(rangesOf(place), ['1-2', '3-5', '6-8']);
});

test('a file that is not one weight an item fails the task, with its line', async (t) => {
  for (const [text, message] of [
    [UNEVEN.replace('3', '1,5'), /weights:2: a weight is one number of at least 0, such as 2.5, and not "1,5"/],
    [UNEVEN.replace('2', '-2'), /weights:8: a weight/],
    ['1\n2\n', /has 2 weights, but the split has 8 items/],
  ])
    assert.match((await campaign(t, text).exits(1, 'run')).output, message);
  const unsplit = campaign(t, UNEVEN, { split: null, weights: 'w' });
  assert.match((await unsplit.exits(2, 'validate')).output, /"weights" needs "split"/);
});

test('no other cut has a lighter heaviest range', () => {
  const total = (weights) => weights.reduce((a, b) => a + b, 0);
  const best = (weights, count) =>
    count === 1
      ? total(weights)
      : Math.min(
          ...numbers(weights.length - count + 1).map((end) =>
            Math.max(total(weights.slice(0, end)), best(weights.slice(end), count - 1)),
          ),
        );
  const random = randomFrom('weights');
  for (let turn = 0; turn < 300; turn++) {
    const weights = [0, ...numbers(1 + (turn % 9)).map(() => Math.floor(random() ** 3 * 20)), 1];
    const count = 1 + Math.floor(random() * weights.length);
    const cut = balance(weights, count);
    assert.deepEqual([new Set(cut.ends).size, cut.ends.at(-1)], [count, weights.length]);
    assert.equal(Math.max(...cut.weights), best(weights, count));
  }
});
