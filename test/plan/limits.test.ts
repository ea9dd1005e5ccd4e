import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items, numbers } from '../support/campaign.ts';
import { waitForGo } from '../support/unattended.ts';

const wide = (replicas) => ({ replicas: { count: 10_000, ...replicas } });
const listOf = (count) => `${numbers(count).join('\n')}\n`;

test('a plan past the limit is refused, whether the list or the recipe has grown', async (t) => {
  const place = items(t, { work: wide() }, { files: { 'items.txt': listOf(1001) } });
  for (const command of [['validate'], ['run', '--dry-run'], ['run']]) {
    const { output } = await place.exits(2, ...command);
    assert.match(output, /10,010,000 instances, over the limit of 10,000,000: 1,001 item units have 10,000 each/);
  }
  place.define({ work: {} });
  assertRan(await place.ran('--only', 'item=1'), 'work[1]');
  place.define({ work: wide({ split: 5 }) });
  assertRan(await place.ranExiting(2));
  assert.match(place.output, /over the limit of 10,000,000/);
});

test('a list that a task makes too long fails that task, and leaves a state that opens', async (t) => {
  const units = [
    { name: 'item', values: ['a'] },
    { name: 'part', of: 'item', listed_by: 'find', file: '${{ parent.dir }}/list' },
  ];
  const tasks = { find: { script: 'seq 1001 > list' }, work: { for_each: 'part', ...wide() } };
  const place = items(t, tasks, { campaign: { units } });
  assertRan(await place.ranExiting(1), 'find[a]');
  assert.match(place.output, /over the limit of 10,000,000/);
  assert.equal((await place.json('status')).counts.find.failed, 1);
});

test('a watched list that grows past the limit is not taken up', async (t) => {
  const tasks = { first: { script: waitForGo }, work: { depends_on: ['first'], ...wide({ split: 1 }) } };
  const place = items(t, tasks, { files: { 'items.txt': 'a\n' } });
  const run = place.start('run', '--watch');
  await place.untilRunning('first[a]');
  place.write('items.txt', listOf(1001));
  place.write('go', '');
  const { code, output } = await run.result;
  assert.deepEqual([code, /over the limit of 10,000,000/.test(output)], [2, true]);
  assertRan(place.takeTrace(), 'first[a]', 'work[a]');
});

test('a header that begins with # loses no row', async (t) => {
  const files = { 'plots.tsv': '#Plot\tsoil\nnorth\tclay\nsouth\tsand\n' };
  const sheet = (keys) =>
    items(t, { work: {} }, { files, campaign: { units: [{ name: 'item', file: 'plots.tsv', ...keys }] } });
  const unsettled = sheet({});
  assertRan(await unsettled.ranExiting(2));
  assert.match(unsettled.output, /plots.tsv:1: .* remove its "#"/);
  for (const id_column of ['Plot', '#plot']) assertRan(await sheet({ id_column }).ran(), 'work[north]', 'work[south]');
});
