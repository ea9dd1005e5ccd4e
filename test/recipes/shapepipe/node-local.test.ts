import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertEachRanOnce, campaign, stagesOf } from './support.ts';

function onNode(t, fragments) {
  const place = campaign(t, { tiles: ['211.290'], fragments });
  fs.mkdirSync(place.path('node'));
  Object.assign(place.env, { TMPDIR: place.path('node'), SLURM_TMPDIR: undefined });
  return place;
}

for (const chain of ['data.yaml', 'maskless.yaml']) {
  test(`node_local.yaml keeps the store of ${chain} on the node, and its logs where they can be read`, async (t) => {
    const place = onNode(t, [chain, 'node_local.yaml']);
    place.faults('tile_vignets * fail-late');
    await place.runExits(1);
    assert.match(place.lastRun.output, /A worker crashed/);
    assert.match(JSON.stringify((await place.json('report', ...place.recipe())).reasons), /ERROR: .*A worker crashed/);

    place.faults();
    assertEachRanOnce(await place.run('--no-clean'));
    place.assertCatalogues();
    const files = 'run/tiles/21/211.290/output/run_sp_tile_PiViVi/vignetmaker_runner_run_2/output';
    assert.ok(fs.readlinkSync(place.path(files)).startsWith(place.path('node')));
    assert.deepEqual(fs.readdirSync(place.path('node')), []);
    await place.run();
    assert.ok(!place.runFolders('run/tiles/21/211.290').includes('run_sp_tile_PiViVi'));
  });
}

test('node_local.yaml takes over a half-done tile, and neither it nor jobs.yaml redoes finished work', async (t) => {
  const place = onNode(t, []);
  place.faults('tile_make_cat * fail');
  await place.runExits(1);
  place.faults();
  place.fragments = ['node_local.yaml'];
  assert.ok(!stagesOf(await place.run()).includes('tile_ngmix'));
  place.assertCatalogues();
  for (const fragments of [[], ['jobs.yaml'], ['jobs.yaml', 'node_local.yaml'], ['node_local.yaml', 'jobs.yaml']]) {
    place.fragments = fragments;
    assert.deepEqual(await place.wouldRun(), [], String(fragments));
  }
});

test('a short TIME, however it is spelt, needs no other change', async (t) => {
  const place = onNode(t, ['slurm.yaml', 'merge_catalogues.yaml']);
  for (const [time, longest] of Object.entries({
    30: '15m',
    '10:00': '5m',
    '01:30:00': '45m',
    '0-4': '2h',
    '2h': '1h',
  })) {
    const { output } = await place.ok('run', ...place.recipe(), '--set', `TIME=${time}`, '--dry-run');
    assert.match(output, new RegExp(`tile_ngmix .* ${longest} `), time);
  }
  place.fragments = ['jobs.yaml', 'node_local.yaml'];
  await place.ok('run', ...place.recipe(), '--set', 'TIME=10', '--dry-run');
});
