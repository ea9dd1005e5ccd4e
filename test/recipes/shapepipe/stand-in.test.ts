import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { campaign, standIn } from './support.ts';

// The campaign tests prove something only as far as the stand-in refuses a recipe's mistakes.
test('the stand-in refuses an unset variable, an old run folder, a missing chunk and a missing input', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  await place.run('--no-clean');
  const tile = place.path('run/tiles/21/211.290');
  const stage = (config, env) =>
    spawnSync('bash', [join(standIn, 'src/shapepipe_run'), '-c', place.path('config', config), '-b', '1'], {
      cwd: tile,
      env: { PATH: process.env.PATH, SP_RUN: tile, SP_UNIT_NUM: '-211-290', ...env },
      encoding: 'utf8',
    });
  const refuses = ({ status, stderr }, reason) => {
    assert.equal(status, 1);
    assert.match(stderr, reason);
  };
  const clear = (name) => fs.rmSync(join(tile, 'output', name), { recursive: true });

  refuses(stage('config_merge_sep_cats.ini'), /NGMIX_N_CHUNKS is not set/);
  refuses(stage('config_merge_sep_cats.ini', { NGMIX_N_CHUNKS: '2' }), /run_sp_Ms already exists/);
  clear('run_sp_Ms');
  refuses(stage('config_merge_sep_cats.ini', { NGMIX_N_CHUNKS: '3' }), /Chunk 3 is missing/);
  clear('run_sp_Mc');
  refuses(stage('config_tile_Mc.ini'), /No input file ngmix-211-290\.fits/);
  clear('run_sp_tile_Mh_exp');
  place.remove('run/exp/26/2605808/output/run_sp_exp_Sp');
  refuses(stage('config_tile_Mh_exp.ini', { SP_EXP: place.path('run/exp') }), /exposure 2605808/);
});
