import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const SHEET = { campaign: { units: [{ name: 'item', file: 'items.csv', dir: 'run/${{ unit.id }}' }] } };
const sheet = (...rows) => `id,wanted\n${rows.join('\n')}\n`;
const gather = {
  for_each: false,
  depends_on: ['call'],
  script: 'cat /dev/null ${{ products.call.out | args }} > all',
  products: { all: 'all' },
};
const call = (more, product) => ({
  script: 'echo ${{ unit.id }} > ${{ products.out | args }}',
  products: { out: { path: 'calls/out', ...product } },
  ...more,
});

test('a false when skips the instance, in every view, and its dependents go on', async (t) => {
  const files = { 'items.csv': sheet('a,yes', 'b,no', 'c,'), 'raw/a': '' };
  const place = items(
    t,
    { call: call({ when: '${{ unit.wanted }}', inputs: ['raw/${{ unit.id }}'] }), gather },
    { files, ...SHEET },
  );
  const plan = await place.json('run', '--dry-run', '--forecast');
  assert.deepEqual([plan.to_run, plan.to_skip, plan.forecast.instances], [2, 2, 2]);
  assertRan(await place.ran(), 'call[a]', 'gather');
  assert.match(place.output, /4 of 4 done \(2 skipped\)/);
  assert.deepEqual(place.lines('all'), ['a']);
  assert.equal((await place.json('status')).counts.call.skipped, 2);
  assert.equal((await place.json('report')).tasks[0].skipped, 2);
  assert.match((await place.ok('why', 'call[b]')).output, /call\[b\] is skipped.*"when" is false: .*unit\.wanted/s);
  assert.match((await place.ok('logs', 'call[b]')).output, /Skipped: call\[b\]/);
  await place.ok('report', '--crate', 'crate');
  assert.doesNotMatch(place.read('crate/ro-crate-metadata.json'), /call\[b\]|run\/b\//);
  assertRan(await place.ran());
});

for (const life of ['temporary', 'plain', 'final']) {
  test(`an edit of when redoes only what it turns, and leaves no ${life} product of a skip`, async (t) => {
    const tasks = (when) => ({ call: call({ when }, life !== 'plain' && { [life]: true }), gather });
    const place = items(t, tasks(undefined));
    await place.ran();
    place.define(tasks("${{ unit.id != 'z' }}"));
    assertRan(await place.ran());
    place.define(tasks("${{ unit.id != 'b' }}"));
    assertRan(await place.ran(), 'gather', life === 'temporary' ? 'call[a]' : []);
    assert.deepEqual(place.lines('all'), ['a']);
    assert.deepEqual(
      readdirSync(place.path('run/b/calls')).map((name) => name.slice(0, 15)),
      life === 'final' ? ['out.spflow-kept'] : [],
    );
    place.define(tasks(undefined));
    assert.match((await place.ok('why', 'call[b]')).output, /"when" is now true/);
    await place.ran();
    assert.deepEqual(place.lines('all'), ['a', 'b']);
  });
}

test('when reads results and the sizes of reclaimed products, and a skip restores nothing', async (t) => {
  const tasks = (when) => ({
    make: {
      script: ['[[ ${{ unit.id }} == a ]] && n=3000000 || n=0', 'head -c $n /dev/zero > big', 'echo n=$n'],
      result: { n: 'n=(\\d+)' },
      products: { big: { path: 'big', temporary: true } },
    },
    call: call({ depends_on: ['make'], when }),
    after: { depends_on: ['call'], script: "echo ${{ products.call.out or 'nothing' }} > saw" },
  });
  const place = items(t, tasks('${{ results.make.n > 0 }}'));
  assertRan(await place.ran(), 'make[a]', 'make[b]', 'call[a]', 'after[a]', 'after[b]');
  assert.deepEqual(place.lines('run/b/saw'), ['nothing']);
  place.define(tasks('${{ products.make.big | size_mb == 3 }}'));
  assertRan(await place.ran());
  place.define(tasks('${{ products.make.big | size_mb > 3 }}'));
  assertRan(await place.ran(), 'after[a]');
});

test('a when that gives other text fails its instance, even one that was finished', async (t) => {
  const place = items(
    t,
    { call: call({ when: '${{ unit.wanted }}' }) },
    { files: { 'items.csv': sheet('a,1', 'b,1') }, ...SHEET },
  );
  await place.ran();
  place.write('items.csv', sheet('a,1', 'b,perhaps'));
  assertRan(await place.ranExiting(1));
  assert.match(place.output, /"when" gives the text "perhaps"/);
  assert.equal((await place.json('status')).counts.call.failed, 1);
  assert.ok(place.exists('run/b/calls/out'));
});

test('a skipped member of a group, a skipped split and a skipped lister leave the others to it', async (t) => {
  const when = "${{ unit.id == 'a' }}";
  const units = [
    { name: 'item', file: 'items.txt', dir: 'run/${{ unit.id }}' },
    { name: 'part', of: 'item', listed_by: 'find', file: '${{ parent.dir }}/parts' },
  ];
  const place = items(
    t,
    {
      find: { when, script: 'echo p > parts' },
      each: { for_each: 'part' },
      stage: {
        when,
        group: 'g',
        script: 'echo staged > ${{ products.copy }}',
        products: { copy: '${{ group.dir }}/copy' },
      },
      use: { group: 'g', depends_on: ['stage'], script: 'cat /dev/null ${{ products.stage.copy | args }} > used' },
      fit: {
        when,
        replicas: { count: 2, split: 4 },
        script: 'touch ${{ products.x }}',
        products: { x: 'x${{ replica.number }}' },
      },
      last: {
        depends_on: ['fit', 'each'],
        script: 'echo ${{ products.fit.x | length }} ${{ units.part | length }} > n',
      },
    },
    { campaign: { units } },
  );
  assertRan(
    await place.ran(),
    'find[a]',
    'each[p]',
    'stage[a]',
    'use[a]',
    'use[b]',
    'fit[a]',
    'fit[a]',
    'last[a]',
    'last[b]',
  );
  assert.deepEqual(
    ['a/used', 'b/used', 'a/n', 'b/n'].map((path) => place.read(`run/${path}`)),
    ['staged\n', '', '2 1\n', '0 0\n'],
  );
  assertRan(await place.ran());
});

for (const life of ['temporary', 'plain', 'final', 'persistent']) {
  test(`readers go without an optional ${life} product`, async (t) => {
    const script = '[[ ${{ unit.id }} == b ]] || echo ${{ unit.id }} > ${{ products.out }}';
    const tasks = { call: call({ script }, { optional: true, ...(life !== 'plain' && { [life]: true }) }), gather };
    const place = items(t, tasks);
    await place.ran();
    assert.deepEqual(place.lines('all'), ['a']);
    assertRan(await place.ran());
    assertRan(await place.ran('--force', 'gather'), 'gather', life === 'temporary' ? 'call[a]' : []);
    assert.equal((await place.json('why', 'call[b]')).instances[0].products[0].state, 'not_made');
  });
}

test('a restore that no longer makes an optional product redoes what stood on it', async (t) => {
  const script = [
    'test -e ../once-${{ unit.id }} || echo x > calls/out',
    'mktemp -u > /dev/null; : > ../once-${{ unit.id }}',
  ];
  const place = items(
    t,
    {
      call: call({ script }, { optional: true, temporary: true }),
      gather,
      other: { ...gather, script: 'cat /dev/null ${{ products.call.out | args }} > other', products: {} },
    },
    { files: { 'items.txt': 'a' } },
  );
  await place.ran();
  await place.ran('--force', 'other');
  assert.deepEqual([place.read('all'), place.read('other')], ['', '']);
});

test('allow_empty lets a list hold nothing, and a split divide 0', async (t) => {
  const tasks = (allow_empty) => ({
    find: {
      script: ['[[ ${{ unit.id }} == a ]] && echo p > parts || : > parts', 'echo n=$(wc -l < parts)'],
      result: { n: 'n=(\\d+)' },
    },
    each: { for_each: 'part', script: 'touch x', products: { x: 'x' } },
    fit: {
      depends_on: ['find'],
      replicas: { count: 2, split: '${{ results.find.n }}', allow_empty },
      script: 'touch ${{ products.y }}',
      products: { y: 'y${{ replica.number }}' },
    },
    last: {
      depends_on: ['each', 'fit'],
      script: 'echo ${{ products.each.x | length }} ${{ products.fit.y | length }} > n',
    },
  });
  const units = (allow_empty) => [
    { name: 'item', file: 'items.txt', dir: 'run/${{ unit.id }}' },
    { name: 'part', of: 'item', listed_by: 'find', file: '${{ parent.dir }}/parts', allow_empty },
  ];
  const strict = items(t, tasks(false), { campaign: { units: units(false) } });
  await strict.ranExiting(1);
  assert.match(strict.output, /is empty.*allow_empty: true/s);
  const place = items(t, tasks(true), { campaign: { units: units(true) } });
  await place.ran();
  assert.deepEqual([place.read('run/a/n'), place.read('run/b/n')], ['1 1\n', '0 0\n']);
  assert.match((await place.ok('why', 'fit[b]')).output, /is skipped.*nothing to divide/s);
  assertRan(await place.ran());
});

test('a skip stands for nothing once an attempt has been killed, so turning when back clears what that left', async (t) => {
  const tasks = (when) => ({
    call: call({ when, script: ['echo half > calls/out', 'echo begun >> "$HERE/trace"', 'sleep 60'] }),
  });
  const place = items(t, tasks(false), { files: { 'items.txt': 'a' } });
  await place.ran();
  place.define(tasks(true));
  const { child, result } = place.start('run');
  await place.untilRunning('begun');
  process.kill(-child.pid, 'SIGKILL');
  await result;
  place.takeTrace();
  place.define(tasks(false));
  assertRan(await place.ran());
  assert.ok(!place.exists('run/a/calls/out'));
});

test('a when that reads a result holds on units that are listed during the run', async (t) => {
  const units = {
    item: { file: 'items.txt' },
    part: { of: 'item', shared: true, listed_by: 'find', file: '${{ parent.dir }}/parts.txt' },
  };
  const place = items(
    t,
    {
      find: { script: 'echo p-${{ unit.id }} > parts.txt' },
      count: { for_each: 'part', script: 'echo n=0', result: { n: 'n=(\\d+)' } },
      fit: { for_each: 'part', depends_on: ['count'], when: '${{ results.count.n > 0 }}' },
    },
    { campaign: { units } },
  );
  assertRan(await place.ran('-j', '1'), 'find[a]', 'find[b]', 'count[p-a]', 'count[p-b]');
  assertRan(await place.ran());
});
