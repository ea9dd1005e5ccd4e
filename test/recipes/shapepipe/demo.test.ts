import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { workspace } from '../../support/workspace.ts';
import {
  assertEachRanOnce,
  campaign,
  cataloguePath,
  expectedRows,
  exposureStages,
  rangesOf,
  rowsOf,
  unitsOf,
} from './support.ts';

const demo = ['run', '-f', 'base.yaml', '-f', 'demo.yaml'];

test('the demo runs from an empty folder: every object once, every shared exposure once', async (t) => {
  const place = workspace(t, { 'trace.jsonl': '' });
  const { output } = await place.ok(...demo);
  assert.match(output, /tile_make_cat/);

  const tiles = { '210.290': 34321, '210.291': 30637, '211.290': 35037, '211.291': 32712 };
  for (const [tile, objects] of Object.entries(tiles)) {
    assert.deepEqual(rowsOf(place.path(cataloguePath(tile))), expectedRows(tile, objects));
  }
  const trace = place.lines('trace.jsonl');
  const runs = trace.map((line) => JSON.parse(line)).filter(({ event }) => event === 'start');
  assertEachRanOnce(runs);
  for (const stage of exposureStages) assert.equal(unitsOf(runs, stage).length, 6);
  assert.equal(rangesOf(runs, '210.290').length, 8);
  assert.deepEqual(rangesOf(runs, '210.290').at(-1), [30031, 34321]);

  const report = 'products/index/run_report.json';
  const written = JSON.parse(place.read(report));
  assert.deepEqual(written, await place.json('report'));

  place.write(report, '{\n  "status": "of Snakemake"\n}');
  await place.ok(...demo);
  assert.deepEqual(place.lines('trace.jsonl'), trace);
  assert.deepEqual(JSON.parse(place.read(report)), written);
  const kept = readdirSync(place.path('products/index')).filter((name) => name.startsWith('run_report.json.'));
  assert.match(place.read(`products/index/${kept}`), /of Snakemake/);
});

test('three objects make three chunks, and -b is the CPUs granted', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], set: { CHUNKS: 8 } });
  const runs = await place.run('-j', '3');
  assert.equal(rangesOf(runs, '211.290').join(' '), '1,1 2,2 3,3');
  place.assertCatalogues();
  const workers = Object.fromEntries(runs.map(({ stage, workers }) => [stage, workers]));
  assert.deepEqual([workers.tile_get_images, workers.exp_psf], [1, 3]);
});

test('a workspace with a space and an apostrophe works, and tile 210.290 keeps its zero', async (t) => {
  const place = campaign(t, {
    name: "tonight's run, $HOME & co",
    tiles: ['210.290'],
    fragments: ['merge_catalogues.yaml'],
  });
  await place.run();
  place.assertCatalogues();
  assert.deepEqual(rowsOf(place.path('products/final_cat.fits')), expectedRows('210.290', 20));
  assert.equal(place.read('run/tiles/21/210.290/tile_numbers.txt'), '210.290\n');
  assert.ok(place.exists('run/tiles/21/210.290/output/run_sp_Mc/make_cat_runner/output/final_cat-210-290.fits'));
});

test('exposure stores, vignettes and chunks are reclaimed, and the archive they link to is not', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  const archive = place.read('survey/survey.txt');
  await place.run('--no-clean');
  assert.equal(place.runFolders('run/exp/26/2605808').length, 5);

  assert.deepEqual(await place.run(), []);
  assert.deepEqual(place.runFolders('run/exp/26/2605808'), ['run_sp_tile_Fe']);
  assert.ok(!place.exists('run/exp/26/2605808/star_cat_exp'));
  assert.deepEqual(
    place.runFolders('run/tiles/21/211.290'),
    ['Mc', 'Ms', 'tile_Fe', 'tile_Git', 'tile_Mh_exp', 'tile_Sx', 'tile_Uz'].map((name) => `run_sp_${name}`),
  );
  assert.equal(place.read('survey/survey.txt'), archive);
});

test(
  'SQLite reads the index, which names unlisted tiles too, and failed ones apart',
  requires('sqlite3'),
  async (t) => {
    const place = campaign(t, { tiles: ['210.290', '210.291'] });
    const query = (sql) => execFileSync('sqlite3', [place.path('products/index/run_index.sqlite'), sql]).toString();
    const missing = () => JSON.parse(place.read('products/index/missing.json'));
    place.faults('tile_find_exposures 210.291 fail');
    await place.runExits(1);
    assert.equal(query('SELECT * FROM tiles'), '210.290|210|2\n');
    assert.deepEqual(missing(), ['210.291']);
    assert.equal(statSync(place.path('products/index/run_index.sqlite')).mode, statSync(place.path('tiles.txt')).mode);
    place.assertCatalogues(['210.290']);

    place.faults();
    place.listTiles('210.291');
    await place.run();
    assert.equal(query('SELECT * FROM tiles ORDER BY 1'), '210.290|210|2\n210.291|210|2\n');
    assert.equal(query('SELECT name FROM exposures ORDER BY exp_id'), '2605805p\n2605806p\n2605807p\n');
    assert.equal(query("SELECT tile_id FROM tile_exposures WHERE exp_id = '2605806' ORDER BY 1"), '210.290\n210.291\n');
    assert.deepEqual(missing(), []);
  },
);
