import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { repository, until, workspace } from '../../support/workspace.ts';
import { campaign, cataloguePath, expectedRows, rangesOf, rowsOf, stagesOf, standIn, unitsOf } from './support.ts';

const files = (...names) => names.flatMap((name) => ['-f', name]);
const away = (t, env = {}) =>
  workspace(
    t,
    { 'tiles.txt': '210.290\n210.291\n' },
    { env: { SLURM_ACCOUNT: undefined, SBATCH_ACCOUNT: undefined, ...env } },
  );

test('the main job plans away from the cluster, with only a tile list', async (t) => {
  const place = away(t);
  const main = ['run', ...files('base.yaml', 'nibi.yaml'), '--set', 'CHUNKS=8', '--dry-run'];
  const { output } = await place.ok(...main);
  assert.match(output, /salloc/);
  assert.match(output, /shapepipe\.sif/);
  assert.doesNotMatch(output, /--account|--partition/);
  assert.match((await place.ok(...main, '--set', 'ACCOUNT=def-lab_cpu')).output, /--account[= ]def-lab_cpu/);
  assert.match((await away(t, { SBATCH_ACCOUNT: 'rrg-lab_cpu' }).ok(...main)).output, /--account[= ]rrg-lab_cpu/);
  assert.equal((await place.json(...main)).counts.tile_ngmix.total, 16);
  assert.deepEqual(fs.readdirSync(place.dir), ['tiles.txt']);
});

test('every fragment plans with nibi.yaml, and data.yaml is the plan without one', async (t) => {
  const place = away(t);
  const plan = (...names) => place.json('run', ...files('base.yaml', ...names, 'nibi.yaml'), '--dry-run');
  for (const name of fs.readdirSync(join(repository, 'fragments')).filter((file) => file.endsWith('.yaml'))) {
    const branches = name === 'shear_branches.yaml' ? 5 : 1;
    assert.equal((await plan(name)).counts.tile_make_cat.to_run, 2 * branches, name);
  }
  assert.deepEqual((await plan('data.yaml')).counts, (await plan()).counts);
});

test('stages ask for what upstream measured, and the container sees the disk that later configs work on', async (t) => {
  const place = away(t);
  const { output } = await place.ok('run', ...files('base.yaml', 'nibi.yaml'), '--dry-run');
  for (const row of [/tile_detect .* 1 +6\.8G +20m /, /tile_vignets .* 8 +31\.3G /, /tile_ngmix .* 1 +4\.9G /])
    assert.match(output, row);
  const { recipe } = await place.json('compose', 'base.yaml', 'nibi.yaml');
  assert.ok(recipe.operators.find(({ name }) => name === 'container').binds.includes('/local'));
});

test('the star script is run from a copy that an edit cannot reach', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], overlays: ['stars.yaml'], set: { STAR_SCRIPT: 'stars.sh' } });
  place.write('stars.sh', `exec bash '${standIn}/star_cats' "$@"\n`);
  place.write('stars.yaml', { variables: { STAR_CATS: { value: 'bash ${{ artifacts.STARS.path | quote }}' } } });
  place.faults('exp_get_images * hang');
  const { result } = place.start('run', ...place.recipe());
  await until(() => stagesOf(place.started()).includes('exp_get_images'));
  place.write('stars.sh', 'exit 1\n');
  place.faults();
  assert.equal((await result).code, 0);
  assert.ok((await place.wouldRun()).includes('exp_star_cat'));
});

test('slurm.yaml passes on the partition, nodes, their size and the time', async (t) => {
  const settings = ['PARTITION=long', 'NODES=3', 'TIME=2-00:00:00', 'NODE_CPUS=32', 'NODE_MEMORY=64G'].flatMap(
    (setting) => ['--set', setting],
  );
  const { output } = await away(t).ok('run', ...files('base.yaml', 'slurm.yaml'), ...settings, '--dry-run');
  for (const flag of [/--partition[= ]long/, /--nodes[= ]3/, /--time[= ]2-00:00:00/, /--cpus-per-task=32 --mem=65536M/])
    assert.match(output, flag);
});

test('a missing tile list is named, with the place that asks for it', async (t) => {
  const { output } = await workspace(t).exits(2, 'run', ...files('base.yaml', 'nibi.yaml'), '--dry-run');
  assert.match(output, /common\.yaml:\d+:\d+/);
  assert.match(output, /tiles\.txt/);
});

test('image_sims.yaml runs without masks, stars or a PSF fit', async (t) => {
  const survey = { '210.290': [34321, '2605805', '2605806'] };
  const place = campaign(t, { survey, fragments: ['image_sims.yaml'], set: { CHUNKS: 8 } });
  const runs = await place.run('--no-clean');
  place.assertCatalogues();
  assert.deepEqual(rangesOf(runs, '210.290').at(-1), [30031, 34321]);
  assert.deepEqual(
    stagesOf(runs).filter((stage) => !stage.startsWith('tile_')),
    ['exp_get_images', 'exp_psf', 'exp_split'],
  );
  assert.equal(place.read('run/tiles/21/210.290/tile_numbers.txt'), '210-290\n');
  assert.ok(!place.exists('run/exp/26/2605805/output/run_sp_exp_SxSePsf/psfex_runner'));
});

test('shear_branches.yaml runs the branches as one campaign, each on its own images and exposures', async (t) => {
  const branches = ['1z2z', '1p2z', '1m2z', '1z2p', '1z2m'];
  const tiles = ['210.290', '210.291'];
  const set = { INPUT_TILES: 'inputs', BRANCH_TILES: 'of-{branch}', BRANCH_EXPOSURES: 'of-{branch}', CHUNKS: 1 };
  const place = campaign(t, { tiles, fragments: ['image_sims.yaml', 'shear_branches.yaml'], set });
  for (const [n, branch] of branches.entries())
    place.write(`inputs/of-${branch}/survey.txt`, tiles.map((tile) => `${tile} ${n + 1} 2605808\n`).join(''));
  await place.run('--only', 'branch=1p2z');
  assert.equal((await place.counts()).tile_make_cat.done, 2);
  await place.run();
  for (const [n, branch] of branches.entries()) {
    for (const tile of tiles)
      assert.deepEqual(rowsOf(place.path(cataloguePath(tile, `products/${branch}`))), expectedRows(tile, n + 1));
  }
  const { exp_split, tile_make_cat } = await place.counts();
  assert.deepEqual([exp_split.done, tile_make_cat.done], [5, 10]);
  assert.deepEqual(await place.run(), []);
  place.fragments.push('merge_catalogues.yaml');
  await place.runExits(1);
  assert.match(place.lastRun.output, /cannot hold several shear branches/);
});

test('batch makes a campaign of each shear branch, with its own inputs, roots and state', async (t) => {
  const branches = ['1z2z', '1p2z', '1m2z', '1z2p', '1z2m'];
  const place = workspace(t, { 'tiles.txt': '211.290\n' });
  for (const [n, branch] of branches.entries()) {
    for (const kind of ['tiles', 'exp']) {
      place.write(`inputs/${branch}/images/SP_${kind}/survey.txt`, `211.290 ${n + 1} 2605808\n`);
    }
  }
  const recipe = [...files('base.yaml', 'image_sims.yaml', 'demo.yaml'), '--set', 'TILES=tiles.txt'];
  const job = ['--nodes', '1', '--account', 'lab', '--partition', 'main'];
  const csv = join(repository, 'fragments/shear_branches.csv');
  const { output } = await place.ok('batch', ...recipe, ...job, '--bulk-input', csv);
  const scripts = output.match(/\/\S+\.sh$/gm);

  for (const [n, branch] of branches.entries()) {
    execFileSync('bash', [scripts[n]], { env: place.env, stdio: 'pipe' });
    const catalogue = place.path(cataloguePath('211.290', `products/${branch}`));
    assert.deepEqual(rowsOf(catalogue), expectedRows('211.290', n + 1));
    assert.ok(place.exists(`products/${branch}/.spflow`) && place.exists(`run/${branch}/exp`));
  }
});

test('maskless.yaml runs the later chain, and fetches a catalogue to join once told where', async (t) => {
  const place = campaign(t, { tiles: ['210.290'], fragments: ['maskless.yaml'] });
  const runs = await place.run('--no-clean');
  place.assertCatalogues();
  assert.doesNotMatch(stagesOf(runs).join(' '), /mask|star|get_catalogue/);
  assert.ok(place.exists('run/exp/26/2605805/output/run_sp_exp_SxSePsf/mask_query_runner'));

  place.set.INPUT_CATALOGUES = place.path('survey');
  const joined = await place.run();
  assert.deepEqual(stagesOf(joined).slice(0, 2), ['tile_detect', 'tile_get_catalogue']);
  place.assertCatalogues();
});

test('vos.yaml needs no local images, and expects 4 and 6 files', async (t) => {
  const { output } = await away(t).ok('run', ...files('base.yaml', 'vos.yaml'), '--dry-run');
  assert.doesNotMatch(output, /_IMAGES does not exist/);

  const place = campaign(t, { tiles: ['211.290'], fragments: ['vos.yaml'] });
  place.set.INPUT_TILES = place.path('survey');
  for (const [config, stage] of [
    ['config/config_tile_Git.ini', 'tile_get_images'],
    ['config/config_exp_Gie.ini', 'exp_get_images'],
  ]) {
    const original = place.read(config);
    place.write(config, original.replace('$SP_RETRIEVE', 'symlink'));
    await place.runExits(1);
    assert.equal((await place.counts())[stage].failed, 1);
    place.write(config, original);
  }
  await place.run();
  place.assertCatalogues();
});

test('clean_tiles.yaml and merge_catalogues.yaml redo nothing in a finished campaign', async (t) => {
  const place = campaign(t, { tiles: ['210.290', '211.290'] });
  await place.run();
  place.fragments = ['data.yaml', 'clean_tiles.yaml'];
  await place.runExits(4);
  assert.ok(place.runFolders('run/tiles/21/210.290').includes('run_sp_Ms'));
  assert.deepEqual(await place.run('--yes'), []);
  assert.deepEqual(place.runFolders('run/tiles/21/210.290'), ['run_sp_tile_Fe']);

  place.fragments.push('merge_catalogues.yaml');
  assert.deepEqual(await place.run(), []);
  assert.equal(rowsOf(place.path('products/final_cat.fits')).length, 23);

  place.remove('run');
  place.listTiles('210.290', '210.291', '211.290');
  assert.deepEqual(unitsOf(await place.run(), 'tile_'), ['210.291']);
  assert.deepEqual(place.runFolders('run/tiles/21/210.291'), ['run_sp_tile_Fe']);
  assert.equal(rowsOf(place.path('products/final_cat.fits')).length, 40);
  place.assertCatalogues();
});

test('the merge leaves out a failed tile, and takes it in once repaired', async (t) => {
  const place = campaign(t, { tiles: ['210.290', '211.290'], fragments: ['merge_catalogues.yaml'] });
  const merged = () => rowsOf(place.path('products/final_cat.fits')).sort();
  place.faults('tile_vignets 210.290 fail');
  await place.runExits(1);
  assert.deepEqual(merged(), expectedRows('211.290', 3));
  place.faults();
  await place.run();
  assert.deepEqual(merged(), [...expectedRows('210.290', 20), ...expectedRows('211.290', 3)].sort());
});

test('a config or run folder that upstream renamed takes one line to follow', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], overlays: ['names.yaml'] });
  const variables = { CONFIG: 'config_tile_cat.ini', RUN: 'output/run_sp_tile_cat' };
  place.write('names.yaml', { workflow: { tasks: [{ name: 'tile_make_cat', variables }] } });
  place.write('config/config_tile_cat.ini', place.read('config/config_tile_Mc.ini').replace('_Mc', '_tile_cat'));
  place.remove('config/config_tile_Mc.ini');
  await place.run();
  place.assertCatalogues();
});

test("a mistake in one's own fragment is shown at its place in that fragment", async (t) => {
  const place = away(t);
  for (const [line, culprit] of [
    ['resorces: { cpus: 1 }', /resorces/],
    ['depends_on: [tile_vignettes]', /tile_vignettes/],
    ['env: { N: "${{ CHUNKS + }}" }', /CHUNKS \+/],
  ]) {
    place.write('mine.yaml', `workflow:\n  tasks:\n    - name: tile_ngmix\n      ${line}\n`);
    const { output } = await place.exits(2, 'run', ...files('base.yaml', 'mine.yaml'), '--dry-run');
    assert.match(output, /mine\.yaml:4:\d+/);
    assert.match(output, culprit);
    assert.doesNotMatch(output, /^\s+at .*:\d+:\d+/m);
  }
});
