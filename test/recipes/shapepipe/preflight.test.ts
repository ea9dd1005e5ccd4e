import assert from 'node:assert/strict';
import { test } from 'node:test';
import { campaign } from './support.ts';

test('every mismatch between the configs and the recipe is named at once, before anything starts', async (t) => {
  const place = campaign(t, { tiles: ['211.290'] });
  place.replaceInConfig('config_tile_Mc.ini', 'run_sp_Mc', 'run_sp_tile_Mc');
  place.replaceInConfig('config_tile_Fe.ini', 'run_sp_tile_Fe', 'run_sp_Fe');
  place.replaceInConfig('config_tile_Ng_template.ini', '${SP_NGMIX_CHUNK}u', '1u');
  place.replaceInConfig('config_tile_Uz.ini', 'RUN_DATETIME = False\n', '');
  place.replaceInConfig('config_exp_Sp.ini', '.fitsfz', '$SP_EXTENSION');
  place.replaceInConfig('config_exp_psfex.ini', ', psfex_interp_runner', '');
  place.remove('config/default_tile.sex');
  place.remove('config/mask_default');
  assert.deepEqual(await place.runExits(2), []);
  for (const problem of [
    /tile_make_cat: config_tile_Mc\.ini:4: RUN_NAME is run_sp_tile_Mc, .* RUN to output\/run_sp_tile_Mc/,
    /tile_find_exposures: .* FIND_RUN to output\/run_sp_Fe/,
    /tile_ngmix: .* RUN_NAME is run_sp_tile_ngmix_Ng1u/,
    /tile_uncompress: .* RUN_DATETIME must be False/,
    /exp_split: config_exp_Sp\.ini:\d+: \$SP_EXTENSION is not set/,
    /exp_psf: .* the floor psfex_interp_runner cannot be met/,
    /tile_detect: .*default_tile\.sex does not exist/,
    /exp_mask: config_onthefly\.mask: .*mask_default does not exist/,
  ])
    assert.match(place.lastRun.output, problem);
  assert.ok(!place.exists('run'));
  assert.match((await place.spflow('doctor', ...place.recipe())).output, /RUN_NAME is run_sp_tile_Mc/);
});

test('a config in the shape of the real ones passes, however it was saved', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], overlays: ['mine.yaml'] });
  const lines = [
    '# Reads $SLURM_TMPDIR and $SP_CONFIG/gone.sex',
    '[DEFAULT]',
    'run_name: run_sp_tile_Mc   ',
    '#RUN_NAME = run_sp_old',
    'RUN_DATETIME = FALSE',
    '[EXECUTION]',
    'MODULE = ${SP_PSF}_interp_runner,',
    '         make_cat_runner',
    '[MAKE_CAT_RUNNER]',
    '; MASK = $UNSET',
    'PARAMS = $SP_CONFIG//default.param, ${SP_CONFIG}/default.conv',
    'OPTIONS = --certfile=$HOME/.ssl/none.pem ${SP_UNSET:-a,b} $MINE $FROM_SETUP',
    'STORE = $NGMIX_VIGNET_DIR/vignet{file_number_string}.sqlite',
    '[MCCD_RUNNER]',
    'UNUSED = $UNSET/$SP_CONFIG/gone.ini',
  ];
  place.write('config/config_tile_Mc.ini', `\uFEFF${lines.join('\r\n')}`);
  const task = { variables: { RUN: 'output/run_sp_tile_Mc' }, env: { MINE: '' }, setup: ['export FROM_SETUP=1'] };
  place.write('mine.yaml', { workflow: { tasks: { tile_make_cat: task } } });
  assert.equal((await place.run('--until', 'tile_get_images')).length, 1);
});

test('names that pair differently at another commit are named, and the advice makes the campaign run', async (t) => {
  const place = campaign(t, { tiles: ['211.290'], fragments: ['maskless.yaml'], overlays: ['names.yaml'] });
  place.write('names.yaml', { variables: {} });
  place.replaceInConfig('config_exp_psfex.ini', 'run_sp_exp_SxSePsf', 'run_sp_exp_SxSePsfPi');
  for (const name of ['Ms', 'Mc']) place.replaceInConfig(`config_tile_${name}.ini`, 'run_sp_tile_Ms', 'run_sp_Ms');
  await place.runExits(2);
  const advice = [...place.lastRun.output.matchAll(/(\w+): config.* RUN to (\S+)\./g)];
  assert.deepEqual(
    advice.map(([, task]) => task),
    ['exp_psf', 'tile_merge_cats'],
  );
  place.write('names.yaml', { workflow: { tasks: advice.map(([, name, RUN]) => ({ name, variables: { RUN } })) } });
  await place.run();
  place.assertCatalogues();
});
