import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, fromStamps, items, psfs, survey, traced, wholeTile } from '../support/campaign.ts';

const ids = (kind) => `\${{ units.${kind} | map(attribute='id') | join(' ') }}`;

/** Fields hold tiles, which hold exposures. Tile t2 is in both fields, and exposure x2 in two tiles. */
function threeLevels(t, tasks) {
  const units = [
    { name: 'field', file: 'fields.txt' },
    { name: 'tile', of: 'field', shared: true, file: 'lists/${{ parent.id }}' },
    { name: 'exposure', of: 'tile', shared: true, listed_by: 'find', file: '${{ parent.dir }}/list' },
  ];
  const lists = { f1: 't1\nt2', f2: 't2\nt3', f3: 't4', t1: 'x2\nx1\nx1', t2: 'x2\nx3', t3: 'x4', t4: 'x4\nx5' };
  const files = Object.fromEntries(Object.entries(lists).map(([id, list]) => [`lists/${id}`, list]));
  const find = { for_each: 'tile', script: 'cp "$HERE/lists/${{ unit.id }}" list' };
  return items(t, { find, ...tasks }, { campaign: { units }, files: { 'fields.txt': 'f1\nf2\n', ...files } });
}

test('a link down two levels waits for the related units alone, each made once', async (t) => {
  const place = threeLevels(t, {
    reduce: { for_each: 'exposure', script: '[[ ! -e $HERE/bad-${{ unit.id }} ]]' },
    stack: { for_each: 'field', depends_on: ['reduce'], script: `echo ${ids('exposure')} > seen` },
  });
  place.write('bad-x4', '');
  const reduced = ['x1', 'x2', 'x3', 'x4'].map((id) => `reduce[${id}]`);
  assertRan(await place.ranExiting(1), 'find[t1]', 'find[t2]', 'find[t3]', reduced, 'stack[f1]');
  place.remove('bad-x4');
  assertRan(await place.ran(), 'reduce[x4]', 'stack[f2]');
  assert.deepEqual([place.read('field/f1/seen'), place.read('field/f2/seen')], ['x1 x2 x3\n', 'x2 x3 x4\n']);
  place.write('fields.txt', 'f1\nf2\nf3\n');
  assertRan(await place.ran(), 'find[t4]', 'reduce[x5]', 'stack[f3]');
});

test('a link up waits for every parent, and a new parent redoes the shared unit', async (t) => {
  const place = threeLevels(t, {
    prepare: { for_each: 'field', script: 'touch ready' },
    reduce: {
      for_each: 'exposure',
      depends_on: ['prepare'],
      script: `for field in ${ids('field')}; do [[ -e $HERE/field/$field/ready ]] && echo $field; done > seen`,
    },
  });
  await place.ran();
  assert.deepEqual([place.lines('exposure/x1/seen'), place.lines('exposure/x2/seen')], [['f1'], ['f1', 'f2']]);
  place.write('fields.txt', 'f1\nf2\nf3\n');
  assertRan(await place.ran(), 'prepare[f3]', 'find[t4]', 'reduce[x4]', 'reduce[x5]');
  assert.deepEqual(place.lines('exposure/x4/seen'), ['f2', 'f3']);
});

test('after orders shared units behind their parents, and a longer list changes nothing for them', async (t) => {
  const place = threeLevels(t, {
    index: { for_each: null, depends_on: ['find'], script: 'touch indexed' },
    reduce: { for_each: 'exposure', after: ['index'], script: '[[ -e $HERE/indexed ]]' },
  });
  await place.ran();
  place.write('fields.txt', 'f1\nf2\nf3\n');
  assertRan(await place.ran(), 'find[t4]', 'index', 'reduce[x5]');
});

test('a changed list that exists beforehand redoes its parent alone', async (t) => {
  const place = threeLevels(t, {
    stack: { for_each: 'field', depends_on: ['find'], script: `echo ${ids('tile')} > seen` },
  });
  await place.ran();
  place.write('lists/f2', 't2\n');
  assertRan(await place.ran(), 'stack[f2]');
  assert.equal(place.read('field/f2/seen'), 't2\n');
});

test('a tile’s exposures start while another tile is still listing', async (t) => {
  const place = survey(t, { tiles: [1, 5] });
  place.hold('find[5]');
  const { result } = place.start('run', '-j', '2');
  await place.untilRunning('catalogue[1]');
  place.mend();
  assert.equal((await result).code, 0);
  assertRan(place.takeTrace(), wholeTile(1), wholeTile(5), psfs(1, 2, 5, 6));
});

for (const [what, list, message] of [
  ['an empty list', '', /empty|no exposure/],
  ['two names for one id', 'e2p\ne2q', /e2p.*e2q/],
  ['another name than a neighbour’s', 'e2q', /e2[pq].*e2[pq]/],
  ['a name that the id pattern does not match', '../e2', /does not match/],
]) {
  test(`${what} fails the task that listed it`, async (t) => {
    const place = survey(t, { tiles: [1] });
    await place.ran();
    place.list(1, 2);
    place.fault('find[2]', `echo '${list}' > exposures.txt; exit 0`);
    assertRan(await place.ranExiting(1), 'find[2]');
    assert.match(place.output, message);
    place.mend();
    assertRan(await place.ran(), wholeTile(2), psfs(2, 3));
  });
}

test('a failed exposure blocks only its tiles', async (t) => {
  const place = survey(t, { tiles: [1, 2, 3] });
  place.fault('psf[e2]');
  await place.ranExiting(1);
  assert.deepEqual(
    place.filesIn('products').filter((name) => name.endsWith('.txt')),
    ['3.txt'],
  );
  const { counts } = await place.json('status');
  assert.deepEqual([counts.psf.failed, counts.catalogue.blocked, counts.catalogue.done], [1, 2, 1]);
  place.mend();
  assertRan(await place.ran(), psfs(2), fromStamps(1), fromStamps(2));
});

test('a task over the whole list finds its upstream instances in a file', async (t) => {
  const place = items(t, {
    make: { script: 'echo n=7 | tee out', result: { n: 'n=(\\d+)' }, products: { out: { path: 'out' } } },
    merge: { for_each: null, depends_on: ['make'], script: 'cp "$SPFLOW_UPSTREAM_FILE" upstream' },
  });
  await place.ran();
  const seen = place
    .records('upstream')
    .map(({ name, id, dir, products, results }) => [name, id, dir, products.out, results.n]);
  assert.deepEqual(
    seen,
    ['a', 'b'].map((id) => [`make[${id}]`, id, place.path('run', id), place.path('run', id, 'out'), 7]),
  );
  place.write('items.txt', 'a\nb\nc\n');
  assertRan(await place.ran(), 'make[c]', 'merge');
  place.write('items.txt', 'c\n');
  assertRan(await place.ran(), 'merge');
  assert.equal(place.lines('upstream').length, 1);
});

test('allow_failed runs on what succeeded, and again only when that set changes', async (t) => {
  const merge = {
    depends_on: ['catalogue'],
    allow_failed: true,
    script: ['begin merge all', 'cp "$SPFLOW_UPSTREAM_FILE" upstream'],
  };
  const place = survey(t, { overlay: { workflow: { tasks: { merge } } } });
  const merged = () => place.records('upstream').map(({ id }) => id);
  place.fault('psf[e3]');
  await place.ranExiting(1);
  assert.deepEqual(merged(), ['1']);
  assertRan(await place.ranExiting(1), psfs(3));
  place.mend();
  assertRan(await place.ran(), psfs(3), fromStamps(2), 'merge[all]');
  assert.deepEqual(merged(), ['1', '2']);
  assertRan(await place.ran());
});

test('ids keep their zeros, from values and from a file', async (t) => {
  const recipe = (source) => `
campaign:
  units: [{ name: tile, ${source} }]
workflow:
  name: zeros
  tasks:
    - { name: say, for_each: tile, script: ['echo \${{ unit.id }} "\${PWD##*/}" >> ../../trace'] }
`;
  for (const source of ['values: [210.290, 210.29, 007]', 'file: tiles.txt']) {
    const place = traced(t, { 'sflow.yaml': recipe(source), 'tiles.txt': '210.290\n210.29\n007\n' });
    assertRan(await place.ran(), '210.290 210.290', '210.29 210.29', '007 007');
    assertRan(await place.ran('--force', 'say[210.290]'), '210.290 210.290');
  }
});

test('a list left by an earlier attempt does not count', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  place.fault('find[1]', 'exit 0');
  assertRan(await place.ranExiting(1, '--force', 'find'), 'find[1]');
});
