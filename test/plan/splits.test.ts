import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

function split(t, totals, products) {
  const files = { 'items.txt': Object.keys(totals).join('\n') };
  for (const [id, total] of Object.entries(totals)) files[`run/${id}/total`] = `total: ${total}\n`;
  const tasks = {
    count: { script: 'cat total', result: { total: 'total: (\\S+)' } },
    work: {
      depends_on: ['count'],
      replicas: { count: '${{ CHUNKS }}', split: '${{ results.count.total }}' },
      script:
        'echo ${{ replica.index }} ${{ replica.number }} ${{ replica.first }}-${{ replica.last }} > part-${{ replica.number }}',
      products,
    },
    gather: { depends_on: ['work'], script: 'cat $(seq -f part-%g ${{ task.work | length }}) > all' },
  };
  return items(t, tasks, { files, top: { variables: { CHUNKS: { value: 8, tracked: false } } } });
}

test('ranges cover 1..N, larger last, and none is empty', async (t) => {
  const place = split(t, { many: 34321, few: 3 });
  await place.ran();
  const many = place.lines('run/many/all');
  assert.deepEqual([many.length, many[0], many[7]], [8, '0 1 1-4290', '7 8 30031-34321']);
  assert.deepEqual(place.lines('run/few/all'), ['0 1 1-1', '1 2 2-2', '2 3 3-3']);
});

test('a total below 1, or no whole number, fails that unit alone', async (t) => {
  const place = split(t, { none: 0, half: 2.5, word: 'many', one: 1 });
  const ran = await place.ranExiting(1);
  assertRan(
    ran.filter((name) => !name.startsWith('count')),
    'work[one]',
    'gather[one]',
  );
  assert.equal((await place.json('status')).counts.gather.blocked, 3);
});

for (const life of ['final', 'plain']) {
  test(`a new cut leaves no ${life} chunk of the old one`, async (t) => {
    const place = split(
      t,
      { a: 12 },
      { part: { path: 'part-${{ replica.number }}', ...(life === 'final' && { final: true }) } },
    );
    await place.ran('--set', 'CHUNKS=3');
    assertRan(await place.ran('--set', 'CHUNKS=2'));
    await place.ran('--set', 'CHUNKS=2', '--force', 'work');
    assert.deepEqual(place.filesIn('run/a'), ['all', 'part-1', 'part-2', 'total']);
    assert.deepEqual(place.lines('run/a/all'), ['0 1 1-6', '1 2 7-12']);
  });
}

test('a result that another task reads must be in this attempt’s output', async (t) => {
  const place = split(t, { a: 2 });
  await place.ran();
  place.write('run/a/total', 'nothing to say\n');
  assertRan(await place.ranExiting(1, '--force', 'count'), 'count[a]');
  assert.match(place.output, /result total was not found/);
});

test('results reach a script as they were printed, and text stays text', async (t) => {
  const place = items(t, {
    say: {
      script: `echo 'tile 210.290 label $(touch hacked) it'"'"s`,
      result: { tile: 'tile (\\S+)', label: 'label (.*)' },
    },
    use: { depends_on: ['say'], script: 'echo ${{ results.say.tile }} ${{ results.say.label | quote }} > seen' },
  });
  await place.ran();
  assert.equal(place.read('run/a/seen'), "210.290 $(touch hacked) it's\n");
  assert.deepEqual(place.filesIn('run/a'), ['seen']);
});

test('a replica that is dropped leaves no temporary product behind', async (t) => {
  const part = { path: 'part-${{ replica.number }}', temporary: true };
  const tasks = (count) => ({
    work: { replicas: { count }, script: 'touch part-${{ replica.number }}', products: { part } },
    gather: { depends_on: ['work'] },
  });
  const place = items(t, tasks(3));
  await place.ran('--no-clean');
  place.define(tasks(2));
  assertRan(await place.ran(), 'gather[a]', 'gather[b]');
  assert.deepEqual(place.filesIn('run'), []);
});

test('what a dropped chunk once read is not taken for an edit during the run', async (t) => {
  const cut = (split) => ({ fit: { replicas: { count: 2, split }, script: 'bash ../../fit.sh' } });
  const place = items(t, cut(2), { files: { 'items.txt': 'a\n', 'fit.sh': 'true\n' } });
  await place.ran();
  place.define(cut(1));
  assertRan(await place.ran(), 'fit[a]');
});
