import assert from 'node:assert/strict';
import { renameSync } from 'node:fs';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';

const product = (path, life) => ({ out: { path, ...(life && { [life]: true }) } });

function campaign(t, tasks, options) {
  const units = [{ name: 'u', values: [1], dir: '${{ variables.OUT }}/${{ unit.id }}' }];
  const workflow = { name: 'w', tasks: tasks.map((task) => ({ for_each: 'u', ...task })) };
  return workspace(t, { 'sflow.yaml': { variables: { OUT: 'A', P: 1 }, campaign: { units }, workflow } }, options);
}

const maker = { name: 'a', script: ['echo P=$P > a.txt'], products: product('a.txt', 'final') };

test('an older final product at a path that is used again does not pass for the current one', async (t) => {
  const place = campaign(t, [maker]);
  await place.ok('run');
  await place.ok('run', '-s', 'OUT=B', '-s', 'P=2');
  await place.exits(4, 'run', '-s', 'P=2');
  await place.ok('run', '-s', 'P=2', '--yes');
  assert.equal(place.read('A/1/a.txt'), 'P=2\n');
});

test('a final product that was moved is still its own', async (t) => {
  const place = campaign(t, [maker]);
  await place.ok('run');
  renameSync(place.path('A'), place.path('B'));
  assert.equal((await place.json('run', '-s', 'OUT=B', '--dry-run')).to_run, 0);
  await place.ok('run', '-s', 'OUT=B', '-s', 'P=2');
  assert.equal(place.read('B/1/a.txt'), 'P=2\n');
});

test('a final product made by hand after a failure can be adopted', async (t) => {
  const place = campaign(t, [{ ...maker, script: ['false'] }]);
  await place.exits(1, 'run');
  place.write('A/1/a.txt', 'by hand\n');
  await place.exits(4, 'run');
  assert.deepEqual((await place.json('adopt')).adopted, { a: 1 });
  await place.ok('run');
  assert.equal(place.read('A/1/a.txt'), 'by hand\n');
});

test("a result file that is another task's product is read, not cleared", async (t) => {
  const stats = { name: 'a', script: [`echo '{"n": 3}' > stats.json`], products: product('stats.json', 'final') };
  const place = campaign(t, [
    stats,
    { name: 'b', depends_on: ['a'], script: ['true'], result: { file: 'stats.json' } },
  ]);
  await place.ok('run');
  assert.equal(place.read('A/1/stats.json'), '{"n": 3}\n');
});

test('a final product that only links to a temporary one fails, and the target is kept', async (t) => {
  const link = { name: 'b', depends_on: ['a'], script: ['ln -s a.txt b.txt'], products: product('b.txt', 'final') };
  const place = campaign(t, [{ ...maker, products: product('a.txt', 'temporary') }, link]);
  assert.match((await place.exits(1, 'run')).output, /b\.txt is a link into the temporary product "out" of a\[1\]/);
  assert.ok(place.exists('A/1/a.txt'));
});

test('a product that a later script names is held for it', async (t) => {
  const place = campaign(t, [
    { ...maker, products: product('a.txt', 'temporary') },
    { name: 'b', depends_on: ['a'], script: ['true'] },
    {
      name: 'c',
      depends_on: ['b'],
      script: ['cat ${{ products.a.out | quote }} > c.txt'],
      products: product('c.txt', 'final'),
    },
  ]);
  await place.ok('run');
  assert.equal(place.read('A/1/c.txt'), 'P=1\n');
  assert.ok(!place.exists('A/1/a.txt'));
});

test("another workflow's state is not taken over unasked", async (t) => {
  const place = campaign(t, [maker]);
  await place.ok('run', '--state-dir', 'state');
  place.write('other.yaml', { workflow: { name: 'other' } });
  const refusal = await place.exits(4, 'run', 'sflow.yaml', 'other.yaml', '-s', 'P=2', '--state-dir', 'state');
  assert.match(refusal.stderr, /state of the workflow "w"/);
});

test("the caller's shell options do not reach the runner", async (t) => {
  const place = campaign(t, [maker], { env: { SHELLOPTS: 'errexit:nounset:noglob', TMOUT: '1' } });
  await place.ok('run');
  assert.equal(place.read('A/1/a.txt'), 'P=1\n');
});
