import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, items, JOURNAL } from '../support/campaign.ts';

/** `index` writes V into a persistent file, and fails after that if V is "bad". Each item copies the file. */
function indexed(t, more = []) {
  const tasks = {
    index: {
      for_each: '',
      script: ['echo $V > db', 'test $V != bad'],
      products: { db: { path: 'db', persistent: true } },
    },
    use: {
      depends_on: ['index'],
      script: ['cp ${{ products.index.db }} used', more].flat(),
      products: { used: { path: 'used', final: true } },
    },
  };
  return items(t, tasks, { files: { 'items.txt': 'a\n' }, top: { variables: { V: 'one' } } });
}

test('a persistent product that a failed edit wrote into is made again before it is read', async (t) => {
  const place = indexed(t);
  await place.ran();
  await place.ranExiting(1, '-s', 'V=bad');
  place.write('items.txt', 'a\nb\n');
  assertRan(await place.ran(), 'index', 'use[b]');
  assert.equal(place.read('run/b/used'), 'one\n');
});

const WAYS_BACK = {
  'a copy that keeps times': (backup, state) => {
    fs.rmSync(state, { recursive: true });
    fs.cpSync(backup, state, { recursive: true, preserveTimestamps: true });
  },
  'a rename': (backup, state) => {
    fs.rmSync(state, { recursive: true });
    fs.renameSync(backup, state);
  },
  'a later copy over the old files': (backup, state) => {
    for (const name of ['journal.jsonl', 'snapshot'])
      fs.writeFileSync(`${state}/${name}`, fs.readFileSync(`${backup}/${name}`));
    const tomorrow = new Date(Date.now() + 86_400_000);
    fs.utimesSync(`${state}/journal.jsonl`, tomorrow, tomorrow);
  },
};

/** The state has forgotten the run that `between` stands for. Only `use[b]` is left to do. */
async function rolledBack(
  t,
  putBack,
  between = (place) => place.ran('-s', 'V=two', '--only', 'index'),
  before = () => {},
) {
  const place = indexed(t);
  await place.ran();
  await before(place);
  const [state, backup] = [place.path('products/.spflow'), place.path('../backup')];
  fs.cpSync(state, backup, { recursive: true });
  await between(place);
  putBack(backup, state);
  place.write('items.txt', 'a\nb\n');
  return place;
}

for (const [way, putBack] of Object.entries(WAYS_BACK)) {
  test(`a state that comes back by ${way} asks about a persistent product that is newer`, async (t) => {
    const place = await rolledBack(t, putBack);
    assertRan(await place.ranExiting(4));
    assert.match(
      place.output,
      /db may have changed since this copy of the state was made\nA persistent product is not moved/,
    );
    assertRan(await place.ranExiting(4));
    assertRan(await place.ran('--yes'), 'index', 'use[b]');
    assert.equal(place.read('run/b/used'), 'one\n');
    place.write('db', 'updated in place\n');
    place.write('items.txt', 'a\nb\nc\n');
    assertRan(await place.ran(), 'use[c]');
  });
}

test('adopt takes a persistent product that is newer than the state', async (t) => {
  const place = await rolledBack(t, WAYS_BACK['a rename']);
  assert.deepEqual((await place.json('adopt', '--yes')).adopted, { index: 1 });
  assertRan(await place.ran(), 'use[b]');
  assert.equal(place.read('run/b/used'), 'two\n');
});

test('a state that comes back asks nothing about a persistent product that is older', async (t) => {
  const place = await rolledBack(t, WAYS_BACK['a rename'], () => {});
  assertRan(await place.ran(), 'use[b]');
});

test('a change to a persistent product under a state that never left asks nothing', async (t) => {
  const place = indexed(t);
  await place.ran();
  place.write('db', 'updated in place\n');
  place.write('items.txt', 'a\nb\n');
  assertRan(await place.ran(), 'use[b]');
});

test('a workspace that was once moved still asks after a state comes back', async (t) => {
  const place = await rolledBack(t, WAYS_BACK['a rename'], undefined, async (first) => {
    first.rewriteJournal((record) => (record.t === 'run' ? { ...record, stateDir: '/gone/products/.spflow' } : record));
    await first.ran();
    assert.ok(first.records().some((record) => record.t === 'move'));
  });
  assertRan(await place.ranExiting(4));
});

test('after a chmod of the state, what readers add to a persistent product stays', async (t) => {
  const place = indexed(t, 'echo ${{ unit.id }} >> ${{ products.index.db }}');
  await place.ran();
  fs.chmodSync(place.path(JOURNAL), 0o664);
  for (const ids of ['a b', 'a b c']) {
    place.write('items.txt', ids.replaceAll(' ', '\n'));
    assertRan(await place.ran('--yes'), `use[${ids.at(-1)}]`);
  }
  assert.deepEqual(place.lines('db'), ['one', 'a', 'b', 'c']);
});
