import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { GROUPED } from '../recovery/slurm/support.ts';
import { killDuring } from '../recovery/support.ts';
import { assertRan, fromStamps, items, numbers, psfs, survey, wholeTile } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

/** Gives the workspace a node-local disk of its own. */
function withScratch(place) {
  fs.mkdirSync(place.path('node'));
  Object.assign(place.env, { TMPDIR: place.path('node'), SLURM_TMPDIR: undefined });
  return Object.assign(place, { scratch: () => fs.readdirSync(place.path('node')) });
}
const grouped = (t, options) => withScratch(survey(t, { overlay: GROUPED, ...options }));

test('each unit’s group has a private folder, which is removed afterwards', async (t) => {
  const place = grouped(t);
  for (const tile of [1, 2])
    place.fault(`fit_0[${tile}]`, 'stat -c "%a %n" "$(dirname "$(readlink stamps)")" >> "$HERE/seen"');
  assertRan(await place.ran(), wholeTile(1), wholeTile(2), psfs(1, 2, 3));
  place.assertCatalogues([1, 2]);
  assert.equal(new Set(place.lines('seen')).size, 2);
  for (const line of place.lines('seen')) assert.ok(line.startsWith(`700 ${place.path('node')}/`), line);
  assert.deepEqual(place.scratch(), []);
  assertRan(await place.ran());
});

test('a retry finds the folder as it was, and a later run has its producers run again', async (t) => {
  const place = grouped(t, { tiles: [1] });
  place.edit([
    ...GROUPED.workflow.tasks.filter(({ name }) => name !== 'fit'),
    { name: 'fit', group: 'shape', retries: { count: 1, interval: 0 } },
  ]);
  place.fault('fit_1[1]');
  assertRan(await place.ranExiting(1), 'find[1]', psfs(1, 2), 'stamps[1]', 'fit_0[1]', 'fit_1[1]', 'fit_1[1]');
  assert.deepEqual(place.scratch(), []);
  place.mend();
  assertRan(await place.ran(), fromStamps(1));
  place.assertCatalogues([1]);
});

test('a killed driver leaves no folder, and the next makes again only what is read', async (t) => {
  const place = grouped(t, { tiles: [1] });
  await killDuring(place, 'catalogue[1]');
  await until(() => place.scratch().length === 0);
  assertRan(await place.ran(), 'catalogue[1]');
  place.assertCatalogues([1]);
});

test('when a group’s runner is killed, its producers run again in the same run', async (t) => {
  const tasks = {
    make: { group: 'g', script: 'touch ${{ group.dir | quote }}/made' },
    use: {
      group: 'g',
      depends_on: ['make'],
      script: [
        'test -e ${{ group.dir | quote }}/made',
        'if mkdir once; then kill -KILL $(ps -o ppid= -p $PPID); sleep 600; fi',
      ],
    },
  };
  const place = withScratch(items(t, tasks, { files: { 'items.txt': 'a\n' } }));
  assertRan(await place.ran(), 'make[a]', 'make[a]', 'use[a]', 'use[a]');
  assert.deepEqual(place.scratch(), []);
});

test('a group waits for all that its members need from outside', async (t) => {
  const tasks = {
    outside: { script: 'sleep 0.3; touch ready' },
    first: { group: 'g', script: 'test -e ready' },
    second: { group: 'g', depends_on: ['first', 'outside'] },
  };
  assert.equal((await withScratch(items(t, tasks)).ran()).length, 6);
});

test('a group that lists units does not hold its host for members that come later', async (t) => {
  const tiles = numbers(4);
  const script = ['begin other ${{ unit.id }}', 'test -e ${{ group.dir | quote }}/made'];
  const tasks = [
    {
      name: 'fetch',
      for_each: 'tile',
      group: 'prep',
      script: ['begin fetch ${{ unit.id }}', 'touch ${{ group.dir | quote }}/made'],
    },
    { name: 'find', group: 'prep', depends_on: ['fetch'] },
    { name: 'other', for_each: 'tile', group: 'prep', depends_on: ['fetch'], required_by: ['stamps'], script },
  ];
  const place = withScratch(survey(t, { tiles, overlay: { workflow: { tasks } } }));
  const each = tiles.map((tile) => [`other[${tile}]`, ...wholeTile(tile)]);
  assertRan(
    (await place.ran('-j', '2')).filter((name) => !name.startsWith('fetch')),
    each,
    psfs(1, 2, 3, 4, 5),
  );
});

test('grouping a finished campaign redoes nothing', async (t) => {
  const place = withScratch(survey(t, { tiles: [1] }));
  await place.ran();
  place.edit(['stamps', 'fit', 'catalogue'].map((name) => ({ name, group: 'shape' })));
  assertRan(await place.ran());
  assertRan(await place.ran('--force', 'stamps'), psfs(1, 2), fromStamps(1));
});

test('a path that leaves a group and returns, and an outside reader of its folder, are errors', async (t) => {
  const place = items(t, { a: { group: 'g' }, b: { depends_on: ['a'] }, c: { group: 'g', depends_on: ['b'] } });
  assert.match((await place.exits(2, 'run')).output, /leaves a group and enters it again/);
  place.define({ a: { group: 'g', products: { made: { path: '${{ group.dir }}/made' } } }, b: { depends_on: ['a'] } });
  assert.match((await place.exits(2, 'run')).output, /"b" cannot read it/);
});
