import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, traced } from '../support/campaign.ts';

function recipe({ make = 'make', fit = 'fit', twin = undefined, extra = '' } = {}) {
  const making = {
    for_each: 'item',
    script: ['echo ran >> ../../trace', `echo raw${extra} > raw`],
    products: { raw: { path: 'raw', temporary: true } },
  };
  const script = ['echo ran >> ../../trace', `cat \${{ products.${make}.raw }} > fit`];
  const tasks = {
    [make]: making,
    [fit]: { for_each: 'item', depends_on: [make], script, products: { fit: { path: 'fit', final: true } } },
    ...(twin && { [twin]: { ...making, products: {} } }),
  };
  return {
    campaign: { state_dir: 'products/.spflow', units: [{ name: 'item', values: ['a', 'b'] }] },
    workflow: { name: 'renames', tasks },
  };
}

test('renamed tasks are recognised, and accept keeps their work', async (t) => {
  const place = traced(t, { 'sflow.yaml': recipe() });
  await place.ran();
  place.write('sflow.yaml', recipe({ make: 'prepare', fit: 'measure' }));
  assert.match((await place.ok('run', '--dry-run')).output, /make renamed.*spflow accept/);
  assert.match((await place.ok('why', 'measure[a]')).stdout, /seems to be fit renamed/);
  assert.deepEqual((await place.json('clean', '--yes')).removed, []);
  assert.match((await place.ok('accept', '--dry-run')).stdout, /prepare, 2 units: renamed from make\n/);
  const { renamed, to_run: toRun } = await place.json('accept');
  assert.deepEqual([renamed, toRun], [{ make: 'prepare', fit: 'measure' }, 0]);
  assertRan(await place.ran());
  assert.equal((await place.json('why', 'item/a/fit')).files[0].chain[1].instance, 'prepare[a]');
  place.remove('item/a/fit');
  assert.equal((await place.ran()).length, 2);
});

test('a run asks before it redoes much work that was only renamed', async (t) => {
  const place = traced(t, { 'sflow.yaml': recipe() });
  await place.ran();
  place.rewriteJournal((record) => (record.t === 'end' ? { ...record, seconds: 4000 } : record));
  place.write('sflow.yaml', recipe({ fit: 'measure' }));
  assertRan(await place.ranExiting(4));
  assert.match(place.output, /Task measure seems to be fit renamed.*first run: spflow accept/s);
});

test('a task that was edited too, or that two could be, is not taken for renamed', async (t) => {
  const place = traced(t, { 'sflow.yaml': recipe() });
  await place.ran();
  for (const change of [{ extra: '2' }, { twin: 'other' }]) {
    place.write('sflow.yaml', recipe({ make: 'prepare', ...change }));
    assert.deepEqual((await place.json('accept', '--dry-run')).renamed, {});
  }
});
