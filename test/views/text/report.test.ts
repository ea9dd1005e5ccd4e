import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'csv-parse/sync';
import { survey } from './support.ts';

const LOSSES = {
  'psf-007': 'lose 0 1; lose 1 1; lose 2 1; lose 3 1',
  'psf-008': 'lose 2 5',
  'psf-010': 'lose 2 11; lose 3 7',
};

test('the report names lost parts, groups reasons and keeps failed units out of loss rates', async (t) => {
  const place = survey(t, LOSSES);
  await place.run(1);
  const report = await place.json('report');
  assert.deepEqual(report.counts, (await place.json('status')).counts);
  assert.deepEqual(report.losses, [
    { task: 'psf', floor: 'models', instances: 3, short: 2, expected: 12, lost: 3, loss_rate: 0.25 },
  ]);
  assert.deepEqual(
    report.parts.map(({ part, lost, units }) => [part, lost, units]),
    [
      ['2', 2, ['008', '010']],
      ['3', 1, ['010']],
    ],
  );
  assert.deepEqual(
    report.reasons.map(({ failed, warned, lines }) => [failed, warned, lines]),
    [[1, 2, 7]],
  );
  assert.deepEqual(report.blocked, [
    { task: 'psf', kind: 'exposure', unit: '007', blocked_kind: 'tile', blocked_units: ['210.290', '210.291'] },
  ]);
  assert.deepEqual(Object.fromEntries(report.units.map(({ unit, state }) => [unit, state])), {
    '210.290': 'blocked',
    '210.291': 'blocked',
    '211.290': 'done',
    '007': 'failed',
    '008': 'warned',
    '009': 'done',
    '010': 'warned',
  });

  // Exposure 010 is reclaimed, and its losses are still known.
  assert.ok(!place.exists('exp/010/psf'));
  assert.equal(report.tasks.find(({ task }) => task === 'psf').reclaimed, 1);
  const { stdout } = await place.ok('report');
  assert.match(stdout, /psf\[010\] +warned +models +2 +4 +2, 3$/m);
  assert.match(stdout, /psf\[007\] +2 +tile +210\.290, 210\.291$/m);
  assert.match(stdout, /25\.0%/);

  const selected = await place.json('report', 'exposure=01*');
  assert.deepEqual([Object.keys(selected.counts), selected.losses[0].loss_rate], [['psf'], 0.5]);
  assert.equal((await place.ok('report', '--table', 'failures', '--query', 'unit')).stdout, '"007"\n');
  assert.match((await place.exits(2, 'report', 'pfs')).stderr, /no task "pfs"/);
  assert.match((await place.exits(2, 'report', '--json', '--format', 'csv')).stderr, /cannot go with/);
});

test('a tile that two failed exposures block is listed under both', async (t) => {
  const place = survey(t, { 'psf-007': 'exit 1', 'psf-008': 'exit 1' });
  await place.run(1);
  const blocked = await place.json('report', '--table', 'blocked');
  assert.deepEqual(
    blocked.map(({ unit, blocked_units }) => [unit, blocked_units]),
    [
      ['007', ['210.290', '210.291']],
      ['008', ['210.290']],
    ],
  );
  assert.deepEqual(
    (await place.why('catalogue[210.290]')).blocked_by.map(({ instance }) => instance),
    ['psf[007]', 'psf[008]'],
  );
});

test('text from logs is neither a formula in CSV nor a command to the terminal', async (t) => {
  const line = String.raw`printf '=SUM(A1;A2),"x" \007\033[2J\302\233\n'`;
  const place = survey(t, { 'psf-007': `${line} | tee psf/ccd-1.log; exit 1` });
  const outputs = [(await place.run(1)).output];
  const csv = async (table) =>
    parse((await place.ok('report', '--format', 'csv', '--table', table)).stdout, { columns: true });
  assert.equal((await csv('reasons'))[0].reason, String.raw`'=SUM(A1;A2),"x" \x07\x9b`);
  assert.deepEqual((await csv('units')).map(({ unit }) => unit).slice(0, 4), ['210.290', '210.291', '211.290', '007']);
  assert.deepEqual(await csv('parts'), []);
  for (const args of [
    ['report'],
    ['report', '--json'],
    ['why', 'psf[007]'],
    ['why', 'psf[007]', '--json'],
    ['logs', 'psf[007]'],
  ]) {
    outputs.push((await place.ok(...args)).output);
  }
  for (const output of outputs) {
    assert.match(output, /=SUM/);
    assert.doesNotMatch(output, /(?!\n)\p{Cc}/u);
  }
});

test('long tables are cut with a note, and --all prints every row', async (t) => {
  const ids = Array.from({ length: 25 }, (_, index) => `t${index}`);
  const place = survey(t);
  place.write('tiles.txt', ids.join('\n'));
  const { output } = await place.run(1);
  assert.equal(output.match(/^find\[t\d+\] failed \(/gm).length, 3);
  assert.match(output, /Also failed: .* and 17 more/);
  const rows = async (...args) => (await place.ok('report', '--table', 'failures', ...args)).stdout;
  assert.equal((await rows()).match(/find\[/g).length, 20);
  assert.match(await rows(), /5 more rows/);
  assert.equal((await rows('--all')).match(/find\[/g).length, 25);
  assert.deepEqual(await place.json('report', '--query', 'reasons.failed'), 25);
});

test('a run ends with its failures, what they block and what to type next', async (t) => {
  const place = survey(t, { ...LOSSES, 'psf-007': 'echo no such image; exit 3' });
  const { output } = await place.run(1, '--force', 'find');
  assert.match(output, /Warning: 2 instances of psf made fewer files than wanted by the floor models/);
  assert.match(output, /psf\[007\] failed \(exit, attempt 2\).*\n +output +fitting 007\n +no such image\n/);
  assert.ok(output.includes(place.path('exp/007/logs/psf.log')));
  assert.match(output, /blocks +8 instances, and with them tile 210\.290, 210\.291/);
  assert.match(output, /spflow why 'psf\[007\]'/);
  assert.match(output, /spflow run -f survey\.yaml -j 4 +#/);
});
