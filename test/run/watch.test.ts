import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, items, psfs, survey, wholeTile } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

/** A survey of tile 1, whose run waits in `held` until it is mended. */
async function underway(t, held, args = ['--watch'], overlay = {}) {
  const place = survey(t, { tiles: [1], overlay });
  place.hold(held);
  const run = place.start('run', ...args);
  await place.untilRunning(held);
  return Object.assign(place, {
    append: (text) => fs.appendFileSync(place.path('tiles.txt'), text),
    untilSaid: (words) => until(() => words.test(run.output())),
    async finish() {
      place.mend();
      const { code, output } = await run.result;
      assert.equal(code, 0, output);
      return place.takeTrace();
    },
  });
}

test('an appended tile starts while the run goes on, and shares what is still there', async (t) => {
  const place = await underway(t, 'stamps[1]', ['--watch', '-j', '4']);
  place.append('2\n');
  await place.untilRunning('catalogue[2]');
  assertRan(await place.finish(), wholeTile(1), wholeTile(2), psfs(1, 2, 3));
  place.assertCatalogues([1, 2]);
  assert.deepEqual(place.intermediates(), []);
});

test('a tile appended at the last moment is taken up, with what was reclaimed restored', async (t) => {
  const place = await underway(t, 'catalogue[1]');
  place.append('2\n');
  assertRan(await place.finish(), wholeTile(1), wholeTile(2), psfs(1, 2, 2, 3));
  place.assertCatalogues([1, 2]);
});

test('a task over the whole list ends up with the longer list', async (t) => {
  const script = ['begin merge all', 'wc -l < "$SPFLOW_UPSTREAM_FILE" > "$HERE/merged"'];
  const overlay = { workflow: { tasks: [{ name: 'merge', depends_on: ['catalogue'], script }] } };
  const place = await underway(t, 'merge[all]', ['--watch', '-j', '4'], overlay);
  place.append('5\n');
  await place.untilRunning('catalogue[5]');
  await place.finish();
  assert.deepEqual(place.lines('merged'), ['2']);
  assertRan(await place.ran());
});

test('a list that is broken or gone for a while is reported, and the last good one stands', async (t) => {
  const place = await underway(t, 'stamps[1]');
  place.append('/not/an/id\n');
  await place.untilSaid(/cannot be used as it is/);
  place.remove('tiles.txt');
  await place.untilSaid(/tiles\.txt.*(not exist|missing)|(not exist|missing).*tiles\.txt/);
  place.list(1, 5);
  await place.untilSaid(/now 2 tile units/);
  assertRan(await place.finish(), wholeTile(1), wholeTile(5), psfs(1, 2, 5, 6));
});

test('without --watch a run keeps to the list it started with', async (t) => {
  const place = await underway(t, 'stamps[1]', []);
  place.append('2\n');
  assertRan(await place.finish(), wholeTile(1), psfs(1, 2));
});

test('a run whose list is still broken at its end finishes its work, and does not exit 0', async (t) => {
  const place = items(t, { work: { script: 'echo /not/an/id >> "$HERE/items.txt"' } });
  assertRan(await place.ranExiting(2, '--watch'), 'work[a]', 'work[b]');
  assert.match(place.output, /not a valid item id/);
});

test('a new unit whose own list is missing is not gathered over nothing', async (t) => {
  const units = { item: { file: 'items.txt' }, part: { of: 'item', file: '${{ parent.id }}.txt' } };
  const tasks = {
    work: { for_each: 'part', script: 'echo b >> "$HERE/items.txt"' },
    merge: { depends_on: ['work'] },
  };
  const place = items(t, tasks, { campaign: { units }, files: { 'items.txt': 'a\n', 'a.txt': 'p\n' } });
  assert.ok(!(await place.ranExiting(2, '--watch')).includes('merge[b]'));
  assert.match(place.output, /list of part units does not exist: .*b.txt/);
});
