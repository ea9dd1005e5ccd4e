import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { repository } from '../../support/workspace.ts';
import { archivePath, campaign, distinct, shapeStages, stagesOf, unitsOf } from './support.ts';

/** A campaign under the base.yaml of 0.1.0, which hides the bundled one until `upgrade`. */
function begun(t, options) {
  const place = campaign(t, { overlays: ['site.yaml'], ...options });
  fs.copyFileSync(new URL('released/base.yaml', import.meta.url), place.path('base.yaml'));
  fs.symlinkSync(`${repository}/recipes/shapepipe`, place.path('shapepipe'));
  // That recipe lacks these two, which demo.yaml and the ngmix config now read.
  const tasks = { tile_ngmix: { env: { NGMIX_VIGNET_DIR: '${{ products.tile_vignets.run }}' } } };
  place.write('site.yaml', { artifacts: { SOURCE: 'fs://${{ SHAPEPIPE_SRC }}' }, workflow: { tasks } });
  place.upgrade = async () => {
    place.remove('base.yaml');
    place.write('site.yaml', { variables: {} });
    place.faults();
    await place.ok('accept', ...place.recipe());
  };
  return place;
}

const archived = (place) => ['2605805', '2605806', '2605807', '2605808'].filter((id) => place.exists(archivePath(id)));

test('a finished campaign of 0.1.0 redoes nothing after one accept, and archives only what it makes again', async (t) => {
  const place = begun(t, { tiles: ['210.290', '211.290'] });
  await place.run();
  await place.upgrade();
  assert.deepEqual(await place.wouldRun(), []);
  assert.deepEqual(await place.run(), []);
  assert.deepEqual(archived(place), []);

  place.listTiles('210.290', '211.290', '210.291');
  assert.deepEqual(unitsOf(await place.run(), 'tile_'), ['210.291']);
  assert.deepEqual(archived(place), ['2605806', '2605807']);
  place.assertCatalogues();
});

test('a half-finished one runs only what was left, and archives the exposures that it still holds', async (t) => {
  const place = begun(t);
  place.faults('tile_ngmix 211.290/2 fail', 'tile_vignets 210.291 fail');
  await place.runExits(1);
  await place.upgrade();
  const runs = await place.run();
  assert.deepEqual(stagesOf(runs), [...shapeStages, 'tile_vignets']);
  assert.deepEqual(unitsOf(runs, 'tile_'), ['210.291', '211.290']);
  const chunks = runs.filter(({ stage, unit }) => stage === 'tile_ngmix' && unit === '211.290');
  assert.deepEqual(distinct(chunks.map(({ chunk }) => chunk)), [2]);
  assert.deepEqual(archived(place), ['2605806', '2605807']);
  place.assertCatalogues();
});

test('exposures that --no-clean kept are archived before they are reclaimed', async (t) => {
  const place = begun(t, { tiles: ['211.290'] });
  await place.run('--no-clean');
  await place.upgrade();
  assert.deepEqual(await place.run(), []);
  assert.deepEqual(archived(place), ['2605808']);
  assert.deepEqual(place.runFolders('run/exp/26/2605808'), ['run_sp_tile_Fe']);
});
