import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { repository, workspace } from '../../support/workspace.ts';

export const standIn = join(repository, 'recipes/shapepipe/stand-in');

/** Each tile's object count and exposures. The first two share one exposure; the third stands alone. */
export const smallSurvey = {
  '210.290': [20, '2605805p', '2605806p'],
  '210.291': [17, '2605807p', '2605806p'],
  '211.290': [3, '2605808p'],
};

export const exposureStages = ['exp_get_images', 'exp_mask', 'exp_psf', 'exp_split', 'exp_star_cat'];
export const shapeStages = ['tile_make_cat', 'tile_merge_cats', 'tile_ngmix'];

export const distinct = (values) => [...new Set(values)].sort();
export const stagesOf = (runs) => distinct(runs.map(({ stage }) => stage));
export const unitsOf = (runs, prefix) =>
  distinct(runs.filter(({ stage }) => stage.startsWith(prefix)).map(({ unit }) => unit));
export const rangesOf = (runs, tile) =>
  runs
    .filter(({ stage, unit }) => stage === 'tile_ngmix' && unit === tile)
    .sort((a, b) => a.chunk - b.chunk)
    .map(({ range }) => range);

export const cataloguePath = (tile, root = 'products') =>
  `${root}/tiles/${tile.slice(0, 2)}/${tile}/final_cat-${tile}.fits`;

export const archivePath = (id) => `products/exp/${id.slice(0, 2)}/${id}/psf/${id}.tar`;

/** The rows of one of the stand-in's FITS tables, as "NUMBER TILE_ID". */
export function rowsOf(file) {
  const rows = fs.readFileSync(file, 'latin1').slice(5760).trim();
  return rows.split('\n').map((row) => row.trim());
}

export const expectedRows = (tile, objects) => Array.from({ length: objects }, (_, n) => `${n + 1} ${tile}`);

/**
 * A workspace set up to run base.yaml with the stand-in: `survey/`, `tiles.txt`, an editable `config/` and a trace.
 * `fragments` come before demo.yaml and `overlays` after it. Change `place.fragments` or `place.set` between runs.
 */
export function campaign(t, { survey = smallSurvey, tiles, fragments = [], overlays = [], set = {}, ...options } = {}) {
  const lines = Object.entries(survey).map(([tile, entry]) => `${tile} ${entry.join(' ')}\n`);
  const place = workspace(t, { 'survey/survey.txt': lines.join(''), 'trace.jsonl': '' }, options);
  const isLater = fragments.some((name) => ['maskless.yaml', 'image_sims.yaml'].includes(name));
  fs.cpSync(join(standIn, isLater ? 'config-later' : 'config'), place.path('config'), { recursive: true });

  Object.assign(place, {
    fragments,
    set: { TILES: 'tiles.txt', INPUT_TILES: 'survey', CONFIG_DIR: 'config', CHUNKS: 2, ...set },
    recipe: () => [
      ...['base.yaml', ...place.fragments, 'demo.yaml', ...overlays].flatMap((file) => ['-f', file]),
      ...Object.entries(place.set).flatMap(([name, value]) => ['--set', `${name}=${value}`]),
    ],
    listTiles: (...ids) => place.write('tiles.txt', `${ids.join('\n')}\n`),
    /** Replaces the stand-in's faults in one step, since a hanging stage polls the file. */
    faults(...faults) {
      place.write('faults.new', `${faults.join('\n')}\n`);
      fs.renameSync(place.path('faults.new'), place.path('faults.txt'));
    },
    editConfig: (name) => fs.appendFileSync(place.path('config', name), '# edited\n'),
    replaceInConfig(name, old, replacement) {
      const text = place.read(`config/${name}`);
      assert.ok(text.includes(old), `${name} lacks ${old}`);
      place.write(`config/${name}`, text.split(old).join(replacement));
    },
    trace: () => place.lines('trace.jsonl').map((line) => JSON.parse(line)),
    started: () => place.trace().filter(({ event }) => event === 'start'),
    /** Runs the campaign, expecting that exit code, and returns the stand-in's starts during that run. */
    async runExits(code, ...args) {
      const before = place.started().length;
      place.lastRun = await place.exits(code, 'run', ...place.recipe(), ...args);
      return place.started().slice(before);
    },
    run: (...args) => place.runExits(0, ...args),
    /** The tasks of which a run would start any instance. */
    async wouldRun(...args) {
      const { counts } = await place.json('run', ...place.recipe(), '--dry-run', ...args);
      return distinct(Object.keys(counts).filter((task) => counts[task].to_run > 0));
    },
    counts: async () => (await place.json('status', ...place.recipe())).counts,
    /** The run folders left in a tile's or an exposure's output/. */
    runFolders: (unitDir) => fs.readdirSync(place.path(unitDir, 'output')).filter((name) => name.startsWith('run_')),
    /** Every tile named, or all, has a catalogue with each of its objects once. */
    assertCatalogues(ids = place.lines('tiles.txt'), root = 'products') {
      for (const id of ids) {
        assert.deepEqual(rowsOf(place.path(cataloguePath(id, root))), expectedRows(id, survey[id][0]));
      }
    },
  });
  place.listTiles(...(tiles ?? Object.keys(survey)));
  return place;
}

export function assertEachRanOnce(runs) {
  const names = runs.map(({ stage, unit, chunk }) => `${stage} ${unit} ${chunk}`);
  assert.deepEqual(names.toSorted(), distinct(names));
}
