import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, fromFit, fromStamps, items, numbers, psfs, survey, wholeTile } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

const stores = (place) => [...new Set(place.filesIn('run/exp').map((name) => name.split('/')[0]))];
const temporary = (path, script = 'true') => ({
  make: { script, products: { store: { path, temporary: true } } },
  use: { depends_on: ['make'] },
});

test('a product goes during the run, once its last reader is done', async (t) => {
  const place = survey(t);
  place.hold('stamps[2]');
  const { result } = place.start('run', '-j', '2');
  await until(
    () => place.exists('products/1.txt') && place.exists('run/exp/e3/psf') && !place.exists('run/exp/e1/psf'),
  );
  assert.ok(place.exists('run/exp/e2/psf'));
  place.mend();
  assert.equal((await result).code, 0);
  assert.deepEqual(place.intermediates(), []);
});

test('--no-clean and clean: false leave reclaiming to a later run', async (t) => {
  const place = survey(t);
  await place.ran('--no-clean');
  place.overlay({ campaign: { clean: false } });
  await place.ran();
  assert.deepEqual(stores(place), ['e1', 'e2', 'e3']);
  place.overlay({});
  assertRan(await place.ran());
  assert.deepEqual(place.intermediates(), []);
});

test('a failed reader keeps its hold, also when dropped from the list, until it is ignored', async (t) => {
  const place = survey(t);
  place.fault('stamps[2]');
  await place.ranExiting(1);
  assert.deepEqual(stores(place), ['e2', 'e3']);
  place.list(1);
  assertRan(await place.ran());
  assert.deepEqual(stores(place), ['e2', 'e3']);
  place.overlay({ campaign: { units: [{ name: 'tile', ignore: [2] }] } });
  assertRan(await place.ran());
  assert.deepEqual(stores(place), []);
  place.assertCatalogues([1]);
});

test('a finished unit that is dropped keeps its catalogue, and is still finished when it returns', async (t) => {
  const place = survey(t);
  await place.ran();
  place.list(3);
  assertRan(await place.ran(), wholeTile(3), psfs(3, 4));
  place.list(1, 2, 3);
  assertRan(await place.ran());
  place.assertCatalogues([1, 2, 3]);
});

test('an ignored exposure is not run, and its tile goes on without it', async (t) => {
  const place = survey(t, { tiles: [1], overlay: { campaign: { units: [{ name: 'exposure', ignore: ['e1'] }] } } });
  assertRan(await place.ran(), wholeTile(1), psfs(2));
  assert.equal(place.lines('products/1.txt')[0], '1 e2-plain v1');
});

test('read_by holds a product for a later task', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.edit({ stamps: { products: { store: { read_by: ['fit', 'catalogue'] } } } });
  place.fault('catalogue[1]');
  await place.ranExiting(1);
  assert.deepEqual(place.intermediates(), ['tiles/1/chunk-1', 'tiles/1/chunk-2', 'tiles/1/stamps']);
});

test('a purge during the run is made good', async (t) => {
  const place = survey(t, { tiles: [1, 2, 3] });
  place.fault('fit_1[1]', 'rm -rf "$HERE"/run/exp "$HERE"/run/tiles/[23]');
  const ran = await place.ran('-j', '1');
  assertRan([...new Set(ran)], [1, 2, 3].map(wholeTile), psfs(1, 2, 3, 4));
  assertRan(
    ran.filter((name) => /^psf\[e[12]/.test(name)),
    psfs(1, 2, 2),
  );
  place.assertCatalogues([1, 2, 3]);
});

test('a purge under a running task costs a retry at most', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.edit({ fit: { retries: { count: 1, interval: 0 } } });
  place.fault('fit_1[1]', 'rm -r "$HERE/faults" "$HERE/run"');
  await place.ran('-j', '1');
  place.assertCatalogues([1]);
});

test('links into an archive are reclaimed, and the archive is untouched', async (t) => {
  const script = 'mkdir store; ln -s "$HERE"/archive{,/image} store/; ln -s "$HERE/archive" link';
  const place = items(t, {}, { files: { 'archive/image': 'pixels' } });
  const tasks = temporary('store', script);
  tasks.make.products.link = { path: 'link/', temporary: true };
  place.define(tasks);
  await place.ran();
  assert.deepEqual([fs.readdirSync(place.path('run/a')), place.read('archive/image')], [['logs'], 'pixels']);
});

test('a product behind a link is neither cleared nor reclaimed', async (t) => {
  const place = items(t, temporary('link/image'), {
    files: { 'archive/image': 'pixels', 'run/a/other': '', 'items.txt': 'a' },
  });
  fs.symlinkSync(place.path('archive'), place.path('run/a/link'));
  assert.match((await place.exits(2, 'run')).output, /behind the link/);
  assert.equal(place.read('archive/image'), 'pixels');
});

test('among many folders, one that is a link to another unit’s is still seen', async (t) => {
  const ids = numbers(2000);
  const place = items(t, temporary('out', 'touch out'), { files: { 'items.txt': ids.join('\n') } });
  for (const id of ids.slice(0, -1)) fs.mkdirSync(place.path(`run/${id}`), { recursive: true });
  fs.symlinkSync('1999', place.path('run/2000'));
  assert.match(
    (await place.ok('run', '--only', 'item=2000')).output,
    /is also the temporary product "store" of make\[1999\]/,
  );
  assert.ok(place.exists('run/1999/out'));
});

test('a path that is not one instance’s own is refused before anything runs', async (t) => {
  const place = items(t, {}, { files: { 'data/input': '' } });
  place.env.HOME = place.path('home/me');
  const inWorkspace = (path) => `\${{ workspace.dir }}/${path}`;
  const paths = [
    '/',
    '..',
    '',
    '../shared',
    ...['', 'products', 'products/.spflow', 'products/.spflow/${{ unit.id }}', 'home', 'data', 'items.txt'].map(
      inWorkspace,
    ),
    'final',
  ];
  for (const path of paths) {
    const tasks = temporary(path);
    place.define({
      ...tasks,
      use: { ...tasks.use, inputs: ['data/input'], products: { out: { path: 'final/out', final: true } } },
    });
    // A dry-run, so that a guard that fails deletes nothing.
    assert.match((await place.exits(2, 'run', '--dry-run')).output, /sflow\.yaml:\d+:\d+/, path);
  }
  place.define(temporary('..'));
  assertRan(await place.ranExiting(2));
});

test('a restore brings back a task’s temporary product and keeps its final one', async (t) => {
  const place = survey(t, { tiles: [1] });
  const summary = { path: 'summary', final: true };
  place.edit({ stamps: { setup: ['echo $RANDOM$RANDOM > summary'], products: { summary } } });
  await place.ran();
  const before = place.read('run/tiles/1/summary');
  assertRan(await place.ran('--force', 'fit'), fromStamps(1), psfs(1, 2));
  assert.deepEqual([place.intermediates(), place.read('run/tiles/1/summary')], [['tiles/1/summary'], before]);
});

test('a product that loses its last reader to enabled: false is kept', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.edit({ catalogue: { enabled: false } });
  await place.ran();
  assert.deepEqual(place.intermediates(), ['tiles/1/chunk-1', 'tiles/1/chunk-2']);
  place.edit({});
  assertRan(await place.ranExiting(4));
  assertRan(await place.ran('--yes'), fromFit(1).at(-1));
});

test('a product whose path was edited takes nobody else’s files with it', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran('--no-clean');
  place.write('other/e1/psf/precious', 'of another campaign');
  place.overlay({ campaign: { units: [{ name: 'exposure', dir: 'other/${{ unit.id }}' }] } });
  assertRan(await place.ran());
  assert.deepEqual(place.filesIn('other'), ['e1/psf/precious']);
});
