import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { redactorOf } from '../../../src/views/html/redaction.ts';
import { workspace } from '../../support/workspace.ts';
import { dataIn, dataOf, field } from './support.ts';

test('only an earlier report or an empty file is replaced', async (t) => {
  const place = workspace(t, { ...field(), 'empty.html': '', 'index.html': '<!doctype html>\n<p>Mine</p>' });
  await place.exits(1, 'run');
  for (const file of ['sflow.yaml', '.spflow/field/journal.jsonl', 'index.html']) {
    const before = place.read(file);
    assert.match((await place.exits(2, 'report', '--html', file)).stderr, /not a report that spflow wrote/);
    assert.equal(place.read(file), before);
  }
  assert.match((await place.exits(2, 'report', '--html', 'plot')).stderr, /plot is a folder/);
  assert.match((await place.exits(2, 'report', '--html', 'a.txt/r.html')).stderr, /Cannot write a.txt\/r.html/);

  await place.ok('report', '--html', 'empty.html');
  assert.equal((await place.ok('report', '--html', 'web/r.html')).stdout, 'web/r.html\n');
  fs.chmodSync(place.path('web/r.html'), 0o600);
  fs.symlinkSync('web/r.html', place.path('link.html'));
  await place.ok('report', '--html', 'link.html', 'sow');
  assert.deepEqual(dataIn(place.read('web/r.html')).selectors, ['sow']);
  assert.equal(fs.statSync(place.path('web/r.html')).mode & 0o777, 0o600);
  assert.deepEqual(fs.readdirSync(place.path('web')), ['r.html']);
});

test('--html goes with no other format', async (t) => {
  const place = workspace(t);
  for (const other of [['--json'], ['--query', 'counts'], ['--format', 'csv'], ['--table', 'units']]) {
    const { stderr } = await place.exits(2, 'report', '--html', 'r.html', ...other);
    assert.ok(stderr.includes(`cannot go with ${other[0]}`), stderr);
  }
  assert.ok(!place.exists('r.html'));
});

test('a position added to a finished campaign shows with -f, and without it after the next run', async (t) => {
  const place = workspace(t, field(null));
  await place.exits(1, 'run');
  place.write('sflow.yaml', field(['${{ $number(unit.north) + 0.5 }}', '${{ variables.STEP.value }}'])['sflow.yaml']);
  assert.equal((await dataOf(place)).kinds[0].map, undefined);
  assert.deepEqual((await dataOf(place, '-f', 'sflow.yaml')).kinds[0].map.units[2].slice(0, 3), ['c', 1.5, 10]);
  await place.exits(1, 'run', '--set', 'STEP=2.50');
  assert.deepEqual((await dataOf(place)).kinds[0].map.units[2].slice(0, 3), ['c', 1.5, 2.5]);

  place.write('sflow.yaml', field(['${{ 1 / unit.north | int }}', '${{ "nort" }}${{ unit.north }}'])['sflow.yaml']);
  const { unplaced } = (await dataOf(place, '-f', 'sflow.yaml')).kinds[0].map;
  assert.deepEqual(
    unplaced.map(({ ids }) => ids.join('')),
    ['ab', 'cde'],
  );
  assert.match(unplaced.map(({ problem }) => problem).join(), /zero.*nort/);
});

test("ShapePipe's tiles lie where their numbers put them on the sky", async (t) => {
  const { kinds } = await dataOf(workspace(t), '-f', 'base.yaml', '-f', 'demo.yaml');
  assert.deepEqual(kinds[0].map.units[1].slice(0, 3), ['210.291', 105, 55.5]);
});

test('a secret that a log shows stays out of the page', async (t) => {
  const script = ['echo "ERROR $STORE_TOKEN ${{ DB_PASSWORD }} api_key=inline3"; exit 1'];
  const tasks = [
    {
      name: 'leak',
      script,
      probes: {
        completeness: { floors: { out: { glob: 'x', min: 1 } }, reasons: { logs: 'logs/*.log', patterns: ['ERROR'] } },
      },
    },
  ];
  const recipe = { variables: { DB_PASSWORD: 'recipe2' }, campaign: {}, workflow: { name: 'leaky', tasks } };
  const place = workspace(t, { 'sflow.yaml': recipe }, { env: { STORE_TOKEN: 'environment1' } });
  await place.exits(1, 'run');
  assert.doesNotMatch(place.read('.spflow/leaky/journal.jsonl'), /environment1|recipe2|inline3/);
  for (const args of [[], ['-f', 'sflow.yaml']]) {
    const { stdout } = await place.ok('report', '--html', '-', ...args);
    assert.doesNotMatch(stdout, /environment1|recipe2|inline3/);
    assert.deepEqual(dataIn(stdout).failures[0].lines, ['ERROR (hidden) (hidden) api_key=(hidden)']);
  }
});

test("a secret of a task stays out too, and one that only the run's --set knew keeps all log text out", async (t) => {
  const leak = {
    variables: { MY_SECRET: 'of-the-task' },
    env: { API_KEY: 'in-its-env', WHERE: '${{ task.attempt }}' },
    script: ['echo "$API_KEY ${{ MY_SECRET }} ${{ DB_PASSWORD }} ${{ TOKEN }}"; exit 1'],
  };
  const variables = { DB_PASSWORD: 'of-the-recipe', TOKEN: '' };
  const place = workspace(t, { 'sflow.yaml': { variables, campaign: {}, workflow: { name: 'w', tasks: { leak } } } });
  const set = ['--set', 'TOKEN=on-the-line'];
  await place.exits(1, 'run', ...set);
  const bare = await place.ok('report', '--html', '-');
  assert.deepEqual(dataIn(bare.stdout).failures[0].lines, ['(left out, since it may hold a secret)']);
  assert.ok(!bare.stdout.includes('on-the-line'));
  assert.match(bare.stderr, /set TOKEN, which looked secret.*leaves out all text/);
  const told = await place.ok('report', '--html', '-', '-f', 'sflow.yaml', ...set);
  assert.deepEqual([dataIn(told.stdout).failures[0].lines, told.stderr], [['(hidden) (hidden) (hidden) (hidden)'], '']);
});

test('what is set under a secret name is hidden, and ordinary errors are not', () => {
  const redact = redactorOf([
    ['TOKEN_FILE', '/etc/token'],
    ['USE_TOKEN', 'true'],
  ]);
  for (const [text, expected = text] of [
    ["KeyError: 'flux' is not true of /etc/token"],
    ['ERROR: password: "two words" refused', 'ERROR: password: (hidden) refused'],
    [
      'get https://me:pw@host/x?a=1&access_token=abc&b=2',
      'get https://me:(hidden)@host/x?a=1&access_token=(hidden)&b=2',
    ],
    ['{"secret":"abc"} --api-key abc Bearer a.b.c', '{"secret":(hidden)} --api-key (hidden) Bearer (hidden)'],
  ])
    assert.equal(redact(text), expected);
});
