import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { archivePath, campaign, exposureStages, stagesOf, unitsOf } from './support.ts';

const tar = (place, id, flag, ...names) =>
  execFileSync('tar', [flag, place.path(archivePath(id)), ...names], { encoding: 'utf8' });
const members = (place, id, pattern) =>
  tar(place, id, '-tf')
    .split('\n')
    .filter((name) => pattern.test(name));

test("an exposure's models, validation files and lost CCDs' logs outlive it", async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  place.faults('exp_psf * lose psfex_interp_runner 2');
  await place.run();
  assert.deepEqual(place.runFolders('run/exp/26/2605808'), ['run_sp_tile_Fe']);
  assert.equal(members(place, '2605808', /^star_split_ratio_80-2605808-\d+\.psf$/).length, 40);
  assert.equal(members(place, '2605808', /^validation_psf-2605808-\d+\.fits$/).length, 38);
  assert.equal(members(place, '2605808', /process-2605808-3[89]\.log$/).length, 8);
  assert.equal(members(place, '2605808', /./).length, 86);
  assert.match(tar(place, '2605808', '-xOf', 'psfex_interp_runner/logs/process-2605808-39.log'), /Not enough stars/);

  place.remove(archivePath('2605808'));
  assert.deepEqual(stagesOf(await place.run()), exposureStages);
  assert.ok(place.exists(archivePath('2605808')));
});

test('keeping more, or nothing, redoes no fit and no tile', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  await place.run('--no-clean');
  place.set.PSF_KEEP = '*.psf star_split_ratio_20-*';
  assert.deepEqual(await place.run('--no-clean'), []);
  assert.equal(members(place, '2605808', /^star_split_ratio_20/).length, 40);
  place.write('none.yaml', { workflow: { tasks: { exp_persist: { enabled: false } } } });
  delete place.set.PSF_KEEP;
  assert.deepEqual(await place.wouldRun('-f', 'none.yaml'), []);
});

test('an exposure is not reclaimed while its archive cannot be written', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], set: { PSF_KEEP: '*.model' } });
  await place.runExits(1);
  assert.match(place.lastRun.output, /matches PSF_KEEP/);
  assert.ok(place.runFolders('run/exp/26/2605808').includes('run_sp_exp_SxSePsfPi'));
});

test('an exposure with a starless CCD is waived, its tiles finish, and the others keep their floors', async (t) => {
  const place = campaign(t);
  place.faults('exp_psf 2605806 lose setools_runner 1', 'exp_psf 2605808 lose setools_runner 1');
  await place.runExits(1);
  assert.match(place.lastRun.output, /setools_runner has 78 of 80/);
  assert.equal((await place.counts()).tile_make_cat.blocked, 3);

  await place.ok('waive', 'exp_psf[2605806]', '--reason', 'CCD 39 has no stars', ...place.recipe());
  const runs = await place.runExits(1);
  assert.deepEqual(unitsOf(runs, 'exp_'), ['2605808']);
  place.assertCatalogues(['210.290', '210.291']);
  const { done, warned, failed } = (await place.counts()).exp_psf;
  assert.deepEqual({ done, warned, failed }, { done: 3, warned: 1, failed: 1 });
  assert.match((await place.spflow('report', ...place.recipe())).output, /CCD 39 has no stars/);
  assert.match(tar(place, '2605806', '-xOf', 'setools_runner/logs/process-2605806-39.log'), /catalogue is empty/);
});
