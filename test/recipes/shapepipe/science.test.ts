// What could give wrong shapes without any error from ShapePipe.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { encodeLine } from '../../../src/journal/lines.ts';
import { workspace } from '../../support/workspace.ts';
import { campaign, cataloguePath, rowsOf, shapeStages, stagesOf, standIn, unitsOf } from './support.ts';

const TILE = 'run/tiles/21/211.290/output';
/** The stand-in leaves each config in its run's logs, as it read it. */
const detection = (place) => place.read(`${TILE}/run_sp_tile_Sx/logs/config_tile_Sx.ini`);
const shapes = (place) => place.read(`${TILE}/run_sp_tile_ngmix_Ng1u/logs/config_tile_Ng_template.ini`);

test("science options have the values of ShapePipe's workflow, and changing one redoes what reads it", async (t) => {
  const place = campaign(t, { tiles: ['211.290'], fragments: ['maskless.yaml'] });
  place.env.SP_DEFECT_FILL = 'left in the shell';
  await place.run('--no-clean');
  assert.match(detection(place), /^SEG_VIGNET = True$/m);
  assert.match(detection(place), /^CCD_SIZE = 33,2080,1,4612$/m);
  assert.match(shapes(place), /^BLEND_HANDLING = uberseg$/m);
  assert.match(shapes(place), /^DEFECT_FILL = $/m);

  place.set.BLEND_HANDLING = 'noisefill';
  assert.deepEqual(stagesOf(await place.run('--no-clean')), shapeStages);
  assert.match(shapes(place), /^BLEND_HANDLING = noisefill$/m);
});

test('simulations have trimmed CCDs, and five stores from one run of vignetmaker or from two', async (t) => {
  const place = campaign(t, { survey: { '211.290': [3, '2605808'] }, fragments: ['image_sims.yaml'] });
  await place.run('--no-clean');
  assert.match(detection(place), /^CCD_SIZE = 1,2048,1,4612$/m);
  assert.equal(fs.readdirSync(place.path(TILE, 'run_sp_tile_PiViVi/vignetmaker_runner/output')).length, 5);

  const config = 'config_tile_PiViVi_fake.ini';
  place.replaceInConfig(config, 'vignetmaker_runner', 'vignetmaker_runner, vignetmaker_runner');
  await place.run('--no-clean', '--until', 'tile_vignets');
  place.replaceInConfig(config, ', background_rms', '');
  await place.runExits(1, '--until', 'tile_vignets');
  assert.match(place.lastRun.output, /stores has 4 of 5/);
});

test('base.yaml exports what the later configs read as well', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  fs.copyFileSync(`${standIn}/config-later/config_tile_PiViVi_psfex.ini`, place.path('config/config_tile_PiViVi.ini'));
  const template = 'config_tile_Ng_template.ini';
  fs.copyFileSync(`${standIn}/config-later/${template}`, place.path('config', template));
  await place.run();
  place.assertCatalogues();
});

test('a stage depends on the files that its config names, behind links too, and on no others', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], fragments: ['maskless.yaml'] });
  place.replaceInConfig('config_tile_Sx.ini', 'gauss_3.0_7x7.conv', 'small.conv');
  place.remove('config/gauss_3.0_7x7.conv');
  place.write('example/small.conv', 'one\n');
  fs.symlinkSync('../example/small.conv', place.path('config/small.conv'));
  await place.run('--no-clean');
  place.write('config/gauss_3.0_7x7.conv', 'unused\n');
  assert.deepEqual(await place.wouldRun(), []);
  place.write('example/small.conv', 'two\n');
  assert.deepEqual(await place.wouldRun(), ['tile_detect', ...shapeStages, 'tile_vignets']);
});

test('other images never pass as finished work', async (t) => {
  const place = campaign(t, { survey: { '211.290': [3, '2605808'] }, fragments: ['image_sims.yaml'] });
  await place.run();
  place.write('sheared/survey.txt', '211.290 5 2605808\n');
  assert.ok((await place.wouldRun('--set', 'INPUT_EXPOSURES=sheared')).includes('exp_get_images'));
  place.set.INPUT_TILES = 'sheared';
  await place.run();
  assert.equal(rowsOf(place.path(cataloguePath('211.290'))).length, 5);

  fs.mkdirSync(place.path('empty'));
  place.set.INPUT_TILES = 'empty';
  await place.runExits(1);
});

test('a link that leads to other images is noticed, and a workspace that is moved whole is not', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], set: { INPUT_TILES: 'inputs' } });
  const link = (target) => {
    fs.rmSync(place.path('inputs'), { force: true });
    fs.symlinkSync(target, place.path('inputs'));
  };
  link('survey');
  await place.run();
  place.write('sheared/survey.txt', '211.290 5 2605808p\n');
  link('sheared');
  assert.ok((await place.wouldRun()).includes('tile_get_images'));
  link('survey');
  assert.deepEqual(await place.wouldRun(), []);

  const elsewhere = workspace(t);
  fs.rmdirSync(elsewhere.dir);
  fs.renameSync(place.dir, elsewhere.dir);
  assert.match((await elsewhere.ok('run', ...place.recipe())).output, /nothing to run/);
});

test('with an hour of work at stake, other images make the run ask', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  await place.run();
  const journal = 'products/.spflow/journal.jsonl';
  const slow = place.lines(journal).map((line) => {
    const { crc, ...record } = JSON.parse(line);
    return encodeLine(record.t === 'end' ? { ...record, seconds: 600 } : record);
  });
  place.write(journal, slow.join(''));
  fs.rmSync(place.path(journal, '../snapshot'), { force: true });
  fs.renameSync(place.path('survey'), place.path('moved'));
  place.set.INPUT_TILES = 'moved';
  assert.deepEqual(await place.runExits(4), []);
  assert.match(place.lastRun.output, /INPUT_TILES.*survey.*moved/);
  await place.ok('accept', ...place.recipe());
  assert.deepEqual(await place.run(), []);
});

test("edits to ShapePipe's source and to its star script make stale what ran them; bytecode does not", async (t) => {
  const place = campaign(t, { tiles: ['211.290'], set: { SHAPEPIPE_DIR: 'checkout' } });
  fs.cpSync(standIn, place.path('checkout'), { recursive: true });
  await place.run('--no-clean');
  place.write('checkout/src/__pycache__/run.pyc', 'compiled');
  place.write('checkout/README', 'notes');
  assert.deepEqual(await place.wouldRun(), []);

  fs.appendFileSync(place.path('checkout/star_cats'), '# edited\n');
  const stale = await place.wouldRun();
  assert.ok(['star_catalogue', 'exp_star_cat', 'exp_mask'].every((task) => stale.includes(task)));
  assert.ok(!stale.includes('exp_split'));
  fs.appendFileSync(place.path('checkout/src/runners.sh'), '# edited\n');
  assert.ok((await place.wouldRun()).includes('tile_get_images'));
});

test('a chunk that measured nothing fails, and one that lost over half warns', async (t) => {
  const place = campaign(t, { tiles: ['210.290'] });
  place.faults('tile_ngmix 210.290/1 skip 10', 'tile_ngmix 210.290/2 skip 5');
  await place.runExits(1);
  assert.match(place.lastRun.output, /shapes/);
  assert.ok(!place.exists(cataloguePath('210.290')));
  const before = (await place.counts()).tile_ngmix;
  assert.deepEqual([before.failed, before.done, before.warned], [1, 1, 0]);

  place.faults('tile_ngmix 210.290/1 skip 6');
  await place.run();
  const after = (await place.counts()).tile_ngmix;
  assert.deepEqual([after.done, after.warned], [2, 1]);
  assert.equal(rowsOf(place.path(cataloguePath('210.290'))).length, 9);
});

test("files with another unit's id do not meet a floor", async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  place.faults('tile_uncompress * misname', 'exp_split * misname');
  const runs = await place.runExits(1);
  assert.match(place.lastRun.output, /uncompress_fits_runner has 0 of 1/);
  assert.match(place.lastRun.output, /split_exp_runner has 0 of 121/);
  assert.deepEqual(unitsOf(runs, 'tile_detect'), []);
});

test("an exposure's old run folder, which tiles would read in place of the new one, is moved away", async (t) => {
  const place = campaign(t, { tiles: ['211.290'], fragments: ['maskless.yaml'] });
  const old = 'run_sp_exp_SxSePsfPi/psfex_runner/output/half-written';
  place.write(`run/exp/26/2605808/output/${old}`, 'of the earlier chain');
  await place.run();
  assert.equal(place.read(`run/exp/26/2605808/${old}`), 'of the earlier chain');
});

test('an image that is replaced under its old name makes finished work stale', async (t) => {
  const place = campaign(t, { survey: { '211.290': [3, '2605808p'] } });
  Object.assign(place.set, { CHUNKS: 1, INPUT_EXPOSURES: place.path('raw') });
  place.write('raw/survey.txt', '211.290 3 2605808p\n');
  place.write('raw/2605808p.weight.fits.fz', 'first');
  await place.run();
  place.write('raw/2605808p.weight.fits.fz', 'second');
  const stages = stagesOf(await place.run());
  assert.ok(stages.includes('exp_get_images') && stages.includes('tile_make_cat'));
  assert.ok(!stages.includes('tile_get_images'));
});
