import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { workspace } from '../../support/workspace.ts';
import { archivePath, campaign, shapeStages, stagesOf, unitsOf } from './support.ts';

const DEMO = ['-f', 'base.yaml', '-f', 'demo.yaml'];

test('a half-done tree with no state, as another runner leaves it, is taken over and finished', async (t) => {
  const place = workspace(t);
  await place.ok('run', ...DEMO, '--only', 'tile=210.290');
  place.remove('products/.spflow');

  await place.ok('adopt', '--yes', ...DEMO);
  const { counts } = await place.json('run', ...DEMO, '--dry-run');
  assert.deepEqual(counts.tile_make_cat, { total: 4, to_run: 3 });
  await place.ok('run', ...DEMO);
  const [{ adopted, attempts }] = (await place.json('why', 'tile_make_cat[210.290]')).instances;
  assert.ok(adopted);
  assert.ok(attempts.length <= 1, 'the catalogue was made again');
});

test("a Snakemake tree, which has no logs of ours, is carried on by the guide's commands", async (t) => {
  const survey = { '210.290': [20, '2605805p'], '210.291': [17, '2605806p'], '211.290': [3, '2605807p'] };
  const place = campaign(t, { survey });
  place.faults('tile_ngmix 210.291/2 fail', 'exp_psf 2605807 lose sextractor_runner 9');
  await place.runExits(1);
  place.faults();
  const logs = fs.readdirSync(place.path('run'), { recursive: true }).filter((path) => /\d\/logs$/.test(path));
  for (const path of ['products/.spflow', archivePath('2605806'), 'products/index/star_catalogue.json'])
    place.remove(path);
  for (const path of logs) place.remove(`run/${path}`);
  place.write('products/index/missing.json', '["by Snakemake"]');
  place.remove('.spflow');
  const variables = Object.entries(place.set).map(([name, value]) => ({ name, value }));
  place.write('sflow.yaml', { include: ['base.yaml', 'demo.yaml'], variables });
  place.recipe = () => [];

  const { adopted } = await place.json('adopt', '--dry-run');
  assert.equal(adopted.tile_detect, 3);
  assert.ok(!place.exists('run/tiles/21/210.291/logs'));
  await place.ok('adopt', '--yes');
  const runs = await place.run('--yes');
  assert.deepEqual(stagesOf(runs), ['exp_psf', 'star_catalogue', ...shapeStages, 'tile_vignets']);
  assert.deepEqual(unitsOf(runs, 'exp_'), ['2605807']);
  assert.deepEqual(unitsOf(runs, 'tile_'), ['210.291', '211.290']);
  assert.deepEqual(unitsOf(runs, 'tile_vignets'), ['211.290']);
  assert.deepEqual(JSON.parse(place.read('products/index/missing.json')), []);
  assert.ok(place.exists(archivePath('2605807')));
  assert.ok((await place.json('why', 'exp_persist[2605805]')).instances[0].adopted);
  place.assertCatalogues();
});
