import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';
import { requires } from '../support/services.ts';

const SHEET = { campaign: { units: [{ name: 'item', file: 'items.csv', dir: 'run/${{ unit.id }}' }] } };

test('named inputs are paths, lists and globs, and an empty cell drops out', async (t) => {
  const files = {
    'items.csv': "id,r1,r2\na,a 1.fq,a'2.fq\nb,b.fq,\n",
    'a 1.fq': '1\n',
    "a'2.fq": '2\n',
    'b.fq': 'b\n',
    ref: 'r\n',
    'idx/y.i': 'y\n',
    'idx/x.i': 'x\n',
  };
  const inputs = { ref: 'ref', index: 'idx/*.i', reads: ['${{ unit.r1 }}', '${{ unit.r2 }}'] };
  const script =
    'cat ${{ inputs.ref | args }} ${{ inputs.index | args }} ${{ inputs.reads | args }} > ${{ products.out | args }}';
  const place = items(
    t,
    { map: { inputs, script, products: { out: 'deep/er/out' } } },
    { files, ...SHEET, name: 'my [work]' },
  );
  await place.ran();
  assert.deepEqual(
    [place.lines('run/a/deep/er/out').join(''), place.lines('run/b/deep/er/out').join('')],
    ['rxy12', 'rxyb'],
  );
  place.write('b.fq', 'B\n');
  assertRan(await place.ran(), 'map[b]');
  place.write('idx/z.i', 'z\n');
  assertRan(await place.ran(), 'map[a]', 'map[b]');
  place.remove('idx');
  assertRan(await place.ran());
  assert.match((await place.exits(2, 'run', '--force', 'map')).output, /the input .*idx\/\*\.i does not exist/);
});

test('a gather gets products and results as lists sorted by id, less what failed', async (t) => {
  const place = items(
    t,
    {
      make: {
        script: ['[[ ${{ unit.id }} != x ]]', 'echo ${{ unit.id }} > out', 'echo n=${{ unit.id | length }}'],
        result: { n: 'n=(\\d+)' },
        products: { out: 'out' },
      },
      all: {
        for_each: false,
        depends_on: ['make'],
        allow_failed: true,
        script: '(cat ${{ products.make.out | args }}; echo ${{ results.make.n | args }}) > all',
      },
    },
    { files: { 'items.txt': 'ccc\nx\na\nbb\n' } },
  );
  await place.ranExiting(1);
  assert.deepEqual(place.lines('all'), ['a', 'bb', 'ccc', '1 2 3']);
});

test('resources, timeout and floors read the unit, results and sizes, and are no part of identity', async (t) => {
  const files = { 'items.csv': 'id,cpus,files\na,1,1\nb,2,2\n', 'a.in': 'x', 'b.in': Buffer.alloc(3 << 20) };
  const tasks = (spare) => ({
    count: { script: 'echo n=7', result: { n: 'n=(\\d+)' } },
    work: {
      depends_on: ['count'],
      inputs: { data: '${{ unit.id }}.in' },
      resources: { cpus: '${{ unit.cpus }}', memory: `\${{ 2 * (inputs.data | size_mb) + ${spare} }}M` },
      timeout: '${{ results.count.n }}m',
      script: ['echo ${{ task.cpus }} ${{ task.memory }} > got', 'touch 1.x 2.x'],
      probes: { completeness: { floors: { x: { glob: '*.x', min: '${{ unit.files }}' } } } },
    },
  });
  const place = items(t, tasks(10), { files, ...SHEET });
  assert.match((await place.ok('run', '--dry-run')).output, /work .* varies +varies +varies/);
  await place.ran('-j', '2');
  assert.match((await place.ok('show', 'work[b]')).output, /2 CPUs, 16M/);
  assert.deepEqual([place.read('run/a/got'), place.read('run/b/got')], ['1 12\n', '2 16\n']);
  assert.equal(place.records().find(({ t, task }) => t === 'start' && task === 'work').timeout, 420);
  place.define(tasks(20));
  assertRan(await place.ran());
  place.write('items.csv', 'id,cpus,files\na,1,2\nb,2,3\nc,many,1\n');
  place.write('c.in', '');
  assertRan(await place.ranExiting(1), 'work[b]', 'count[c]');
  assert.match(place.output, /floor x has 2 of 3/);
  assert.match(place.output, /Expected a whole number.*"many"/);
});

test('a group is sized for its own unit', async (t) => {
  const member = { group: 'g', resources: { memory: '${{ unit.mb }}M' }, script: 'echo ${{ task.memory }} >> got' };
  const place = items(
    t,
    { one: member, two: { ...member, depends_on: ['one'] } },
    { files: { 'items.csv': 'id,mb\na,10\nb,30\n' }, ...SHEET },
  );
  await place.ran();
  assert.deepEqual([place.read('run/a/got'), place.read('run/b/got')], ['10\n10\n', '30\n30\n']);
});

test('early_cutoff stops at a rerun that gives the same, but not for those that read past it', async (t) => {
  const tasks = (text, early_cutoff = true) => ({
    raw: { script: `echo ${text} > raw`, products: { raw: 'raw' } },
    first: {
      depends_on: ['raw'],
      early_cutoff,
      script: 'head -c1 raw > first',
      products: { first: { path: 'first', temporary: true } },
    },
    next: { depends_on: ['first'], script: 'cp first next', products: { next: 'next' } },
    last: { depends_on: ['next'], script: 'cp next last', products: { last: 'last' } },
    past: { depends_on: ['first'], script: 'cp ${{ products.raw.raw }} past', products: { past: 'past' } },
  });
  const place = items(t, tasks('ax'), { files: { 'items.txt': 'a' } });
  await place.ran();
  for (const text of ['ay', 'az']) {
    place.define(tasks(text));
    assertRan(await place.ran(), 'raw[a]', 'first[a]', 'past[a]');
  }
  assertRan(await place.ran());
  assert.equal((await place.json('status')).state, 'done');
  assertRan(await place.ran('--force', 'last'), 'last[a]');
  assertRan(await place.ran('--force', 'next'), 'first[a]', 'next[a]', 'last[a]');
  place.define(tasks('bz'));
  await place.ran('--until', 'first');
  assertRan(await place.ran(), 'next[a]', 'last[a]', 'past[a]');
  assert.equal(place.read('run/a/last'), 'b');
});

for (const [how, train] of Object.entries({
  'a pattern of digits': { result: { loss: 'loss: ([\\d.]+)' } },
  'a float and the least of them': {
    result: { patterns: [{ name: 'loss', regex: 'loss: (\\S+)', type: 'float', aggregate: 'min' }] },
  },
  'a result file': { result: { file: 'r.json' } },
})) {
  test(`a nan found by ${how} is a warning, and loses`, async (t) => {
    const script = [
      '[[ ${{ unit.id }} == a ]] && loss=NaN || loss=0.5',
      '[[ $loss != NaN ]] || echo loss: 0.1',
      'echo loss: $loss',
      'echo "{\\"loss\\": $loss}" > r.json',
    ];
    const losses = 'results.train.loss';
    const pick = {
      for_each: false,
      depends_on: ['train'],
      script: `echo \${{ ${losses} | min }} \${{ ${losses} | max }} \${{ ${losses} | sum }} > best`,
    };
    const place = items(t, { train: { ...train, script }, pick });
    await place.ran();
    assert.equal(place.read('best'), '0.5 0.5 nan\n');
    assert.match(place.output, /1 instance of train gave nan for the result loss/);
  });
}

test('an input that another task makes is refused at its line, with what to write instead', async (t) => {
  const make = { script: 'touch out', products: { out: 'out' } };
  for (const [for_each, path] of [
    ['item', 'run/${{ unit.id }}/out'],
    [false, 'run/c/out'],
    [false, 'run/*/out'],
  ]) {
    const place = items(t, { make, use: { for_each, inputs: { x: path } } }, { files: { 'items.txt': 'a\nb\nc\n' } });
    assertRan(await place.ranExiting(2));
    assert.match(
      place.output,
      /sflow.yaml:\d+.*product "out" of make\[.*depends_on: \[make\].*products\.make\.out \| args/s,
    );
  }
});

test('mistakes in the new keys are told at once', async (t) => {
  const place = items(t, {
    a: { when: "unit.id == 'a'", inputs: ['x'], script: ['echo ${{ inputs.x }} ${{ task.memory }}'] },
    b: {
      inputs: { reads: '*.fq' },
      script: 'cat ${{ inputs.reads }} ${{ inputs.read | args }}',
      timeout: '${{ results.a.n }}',
    },
    c: { early_cutoff: true, replicas: { count: 2, split: 4 } },
  });
  const { output } = await place.exits(2, 'validate');
  for (const message of [
    /"when" is one whole expression/,
    /inputs: \{ NAME: PATH \}/,
    /task.memory is what/,
    /"\| args"/,
    /Did you mean "reads"/,
    /needs "a" in "depends_on"/,
    /task that gathers it/,
  ])
    assert.match(output, message);
});

test(
  'on Slurm each job asks for its own size, and one that no node could hold fails alone',
  requires('slurm'),
  async (t) => {
    const work = { resources: { memory: '${{ unit.mb }}M' }, script: 'echo $SLURM_MEM_PER_NODE > got' };
    const top = { backends: { cluster: { type: 'slurm', mode: 'jobs', time: 5, memory: '1G' } } };
    const place = items(t, { work }, { files: { 'items.csv': 'id,mb\na,100\nb,9000\nc,200\n' }, top, ...SHEET });
    assertRan(await place.ranExiting(1), 'work[a]', 'work[c]');
    assert.deepEqual([place.read('run/a/got'), place.read('run/c/got')], ['100\n', '200\n']);
    assert.match(place.output, /8\.8G, where a node has 1G/);
  },
);
