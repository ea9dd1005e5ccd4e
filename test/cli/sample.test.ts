import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';

test('every sample is listed with what it is', async (t) => {
  const w = workspace(t);
  const { samples } = await w.json('sample');
  assert.deepEqual(
    samples.filter(({ description }) => !description),
    [],
  );
  assert.match((await w.ok('sample', '--list')).stdout, /^hello +Two tasks/m);
  assert.match((await w.exits(2, 'sample', 'helo')).stderr, /Did you mean "hello"/);
});

test('hello runs once copied', async (t) => {
  const w = workspace(t);
  await w.ok('sample', 'hello.yaml', '-o', 'sflow.yaml');
  await w.ok('run', '--set', 'WHO=you all');
  const run = w.read('.spflow/.last-run');
  assert.deepEqual(JSON.parse(w.read(`${run}/../count/result.json`)).values, { words: 3 });
});

test('what a sample includes or reads comes along', async (t) => {
  const w = workspace(t);
  for (const name of ['base', 'image_sims', 'demo']) await w.ok('sample', name, '-o', 'mine');
  const { files, recipe } = await w.json('compose', 'mine/base.yaml', 'mine/image_sims.yaml', 'mine/demo.yaml');
  assert.deepEqual(
    files,
    ['shapepipe/common', 'base', 'maskless', 'image_sims', 'demo'].map((name) => w.path(`mine/${name}.yaml`)),
  );
  assert.equal(recipe.variables.SHAPEPIPE_DIR.value, w.path('mine/shapepipe/stand-in'));
  assert.ok(w.exists('mine/shapepipe/stand-in/survey/tiles.txt'));
});

test('nothing is replaced without --force, and then nothing is copied either', async (t) => {
  const w = workspace(t, { 'slurm.yaml': 'mine' });
  assert.match((await w.exits(2, 'sample', 'nibi')).stderr, /would replace slurm\.yaml/);
  assert.deepEqual([w.read('slurm.yaml'), w.exists('nibi.yaml')], ['mine', false]);
  await w.ok('sample', 'nibi', '--force');
  assert.match(w.read('slurm.yaml'), /type: slurm/);
});
