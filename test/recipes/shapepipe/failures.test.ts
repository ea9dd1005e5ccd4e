import assert from 'node:assert/strict';
import { test } from 'node:test';
import { campaign, cataloguePath, unitsOf } from './support.ts';

test('an exposure with 38 of 40 PSF files warns and goes on', async (t) => {
  const place = campaign(t, { tiles: ['210.290'] });
  place.faults('exp_psf 2605805 lose psfex_interp_runner 2');
  await place.run();
  place.assertCatalogues();
  const { done, warned, failed } = (await place.counts()).exp_psf;
  assert.deepEqual({ done, warned, failed }, { done: 2, warned: 1, failed: 0 });
  const { output } = await place.ok('report', ...place.recipe());
  assert.match(output, /Not enough stars to interpolate the psf/);
});

for (const [what, fault] of [
  ['no PSF file', 'lose psfex_interp_runner 40'],
  ['a short SExtractor count', 'lose sextractor_runner 1'],
  ['exit 1 with full counts', 'fail-late'],
]) {
  test(`an exposure with ${what} fails, and only its tiles wait`, async (t) => {
    const place = campaign(t);
    place.faults(`exp_psf 2605806 ${fault}`);
    const runs = await place.runExits(1);
    assert.equal(runs.filter(({ stage, unit }) => stage === 'exp_psf' && unit === '2605806').length, 3);
    assert.deepEqual(unitsOf(runs, 'tile_vignets'), ['211.290']);
    place.assertCatalogues(['211.290']);
    assert.ok(!place.exists(cataloguePath('210.290')) && !place.exists(cataloguePath('210.291')));
    const counts = await place.counts();
    assert.deepEqual([counts.exp_psf.done, counts.exp_psf.failed, counts.tile_make_cat.blocked], [3, 1, 2]);

    place.faults();
    const repair = await place.run();
    assert.deepEqual(unitsOf(repair, 'exp_'), ['2605806']);
    assert.deepEqual(unitsOf(repair, 'tile_'), ['210.290', '210.291']);
    place.assertCatalogues();
  });
}

test('a chunk that is killed once is retried alone, in a cleared run folder', async (t) => {
  const place = campaign(t, { tiles: ['210.290'] });
  place.faults('tile_ngmix 210.290/2 oom once');
  const runs = await place.run();
  const chunks = runs.filter(({ stage }) => stage === 'tile_ngmix').map(({ chunk }) => chunk);
  assert.deepEqual(chunks.sort(), [1, 2, 2]);
  place.assertCatalogues();
});

test('a tile that is not in the archive, or has no objects, costs only itself', async (t) => {
  const survey = { '210.290': [5, '2605805p'], '210.291': [0, '2605805p'] };
  const place = campaign(t, { survey, tiles: ['210.290', '210.291', '999.999'] });
  const runs = await place.runExits(1);
  assert.match(place.lastRun.output, /No image of 999\.999/);
  assert.deepEqual(unitsOf(runs, 'tile_ngmix'), ['210.290']);
  assert.deepEqual(JSON.parse(place.read('products/index/missing.json')), ['999.999']);
  place.assertCatalogues(['210.290']);
});

test('a tile id that lost its zero in a spreadsheet is refused by name', async (t) => {
  const place = campaign(t, { tiles: ['210.291', '210.29'] });
  assert.deepEqual(await place.runExits(2), []);
  assert.match(place.lastRun.output, /tiles\.txt:2.*210\.29\b/s);
});
