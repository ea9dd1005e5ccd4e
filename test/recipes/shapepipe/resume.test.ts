import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { until } from '../../support/workspace.ts';
import {
  assertEachRanOnce,
  campaign,
  cataloguePath,
  exposureStages,
  rangesOf,
  shapeStages,
  stagesOf,
  unitsOf,
} from './support.ts';

test('appending a tile to a reclaimed campaign runs that tile and the exposures it needs', async (t) => {
  const place = campaign(t, { tiles: ['210.290', '211.290'] });
  await place.run();
  place.listTiles('210.290', '211.290', '210.291');
  const runs = await place.run();
  assertEachRanOnce(runs);
  assert.deepEqual(unitsOf(runs, 'tile_'), ['210.291']);
  assert.deepEqual(unitsOf(runs, 'exp_'), ['2605806', '2605807']);
  place.assertCatalogues();
  assert.deepEqual(await place.wouldRun(), []);
});

test('deleting one catalogue redoes that tile alone', async (t) => {
  const place = campaign(t);
  await place.run();
  place.remove(cataloguePath('210.290'));
  const runs = await place.run();
  assert.deepEqual(unitsOf(runs, 'tile_'), ['210.290']);
  assert.deepEqual(unitsOf(runs, 'exp_'), ['2605805', '2605806']);
  place.assertCatalogues();
});

test('chunks, memory, the backend, the account and moved folders redo nothing, once moved images are accepted', async (t) => {
  const place = campaign(t, { tiles: ['210.290'] });
  await place.run();
  place.write('more.yaml', '# A comment.\nworkflow: { tasks: [{ name: tile_ngmix, resources: { memory: 20G } }] }\n');
  assert.deepEqual(await place.wouldRun('-f', 'slurm.yaml', '--set', 'ACCOUNT=other'), []);

  for (const folder of ['run', 'products', 'survey', 'config'])
    fs.renameSync(place.path(folder), place.path(`${folder}2`));
  Object.assign(place.set, {
    CHUNKS: 5,
    RUN_DIR: place.path('run2'),
    PRODUCTS_DIR: 'products2',
    INPUT_TILES: 'survey2',
    CONFIG_DIR: 'config2',
  });
  assert.ok((await place.wouldRun('-f', 'more.yaml')).includes('tile_get_images'));
  const { accepted } = await place.json('accept', ...place.recipe());
  assert.deepEqual(Object.keys(accepted).sort(), ['exp_get_images', 'tile_get_images']);
  assert.deepEqual(await place.run('-f', 'more.yaml'), []);
});

test('changing CHUNKS on a half-done tile still gives each object once', async (t) => {
  const place = campaign(t, { tiles: ['210.290', '211.290'], set: { CHUNKS: 4 } });
  place.faults('tile_ngmix 210.290/3 fail');
  await place.runExits(1);
  place.faults();
  place.set.CHUNKS = 3;
  const runs = await place.run();
  assert.deepEqual(stagesOf(runs), shapeStages);
  assert.deepEqual(unitsOf(runs, 'tile_'), ['210.290']);
  assert.equal(rangesOf(runs, '210.290').join(' '), '1,6 7,13 14,20');
  place.assertCatalogues();
  assert.ok(!place.runFolders('run/tiles/21/210.290').some((name) => name.includes('ngmix')));
});

test('editing the ngmix config redoes ngmix onward, unless accepted; a later edit is still noticed', async (t) => {
  const place = campaign(t, { tiles: ['210.290'] });
  await place.run();
  place.editConfig('config_tile_Ng_template.ini');
  const runs = await place.run();
  assertEachRanOnce(runs);
  // The reclaimed vignettes are restored, and so are the exposures that they are cut from.
  assert.deepEqual(stagesOf(runs), [...exposureStages, ...shapeStages, 'tile_vignets']);
  place.assertCatalogues();

  place.editConfig('config_tile_Ng_template.ini');
  await place.ok('accept', ...place.recipe());
  assert.deepEqual(await place.run(), []);

  place.editConfig('config_tile_Ng_template.ini');
  assert.ok((await place.wouldRun()).includes('tile_ngmix'));
});

test("editing a stage's config redoes that stage onward and no other", async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  await place.run('--no-clean');
  place.write('config/config_tile_unused.ini', '[DEFAULT]\n');
  const fromVignets = [...shapeStages, 'tile_vignets'];
  for (const [file, stages] of Object.entries({
    'config_tile_Mc.ini': ['tile_make_cat'],
    'config_tile_Ng_template.ini': shapeStages,
    'default_tile.sex': ['tile_detect', ...fromVignets],
    'default.psfex': ['exp_persist', 'exp_psf', ...fromVignets],
    'mask_default/default.ww': ['exp_mask', 'exp_persist', 'exp_psf', ...fromVignets],
    'config_tile_unused.ini': [],
  })) {
    const original = place.read(`config/${file}`);
    place.editConfig(file);
    assert.deepEqual(await place.wouldRun('--no-clean'), stages, file);
    place.write(`config/${file}`, original);
  }
});

test('a forced rerun that fails leaves the old catalogue in place', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  await place.run();
  place.faults('tile_make_cat * fail-late');
  const runs = await place.runExits(1, '--force', 'tile_make_cat[211.290]');
  assert.deepEqual(unitsOf(runs, 'tile_make_cat'), ['211.290']);
  place.assertCatalogues();
});

test('with RUN_DIR deleted, a half-done campaign completes and a finished one does nothing', async (t) => {
  const place = campaign(t);
  place.faults('tile_ngmix 210.291/2 fail');
  await place.runExits(1);
  place.faults();
  place.remove('run');
  assert.deepEqual(unitsOf(await place.run(), 'tile_'), ['210.291']);
  place.assertCatalogues();

  place.remove('run');
  assert.deepEqual(await place.run(), []);
});

test('editing the config folder cannot reach a running campaign', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  place.faults('tile_detect * hang');
  const { result } = place.start('run', ...place.recipe());
  await until(() => stagesOf(place.started()).includes('tile_detect'));
  place.write('config/config_tile_Mc.ini', 'RUN_NAME = $UNSET\n');
  place.faults();
  const { code, output } = await result;
  assert.equal(code, 0, output);
  place.assertCatalogues();
});
