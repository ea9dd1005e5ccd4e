import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const REASON = '=CCD 3 has <no> stars';
const waive = (place, selector, ...flags) => place.json('waive', selector, '--reason', REASON, ...flags);

/** `psf` makes as many files as n.ID says, and needs three. */
function models(t, { product = { temporary: true }, min = 3, psf = {}, ...options } = {}) {
  const tasks = (least, more = {}) => ({
    psf: {
      script: ['mkdir out', 'for n in $(seq $(cat "$HERE/n.${{ unit.id }}")); do echo $n > out/$n.psf; done'],
      products: { out: { path: 'out', ...product } },
      probes: { completeness: { floors: { models: { glob: 'out/*.psf', min: least } }, manifest: 'psf.json' } },
      ...psf,
      ...more,
    },
    use: { depends_on: ['psf'], script: ['cat out/* > cat'], products: { cat: { path: 'cat', final: true } } },
  });
  const place = items(t, tasks(min), { files: { 'n.a': '3', 'n.b': '2' }, ...options });
  return Object.assign(place, { redefine: (...args) => place.define(tasks(...args)) });
}

test('a waived attempt is a success without running again, and every report shows it', async (t) => {
  const place = models(t);
  await place.ranExiting(1);
  const command = /waive +spflow waive 'psf\[b\]' --reason TEXT/;
  assert.match(place.output, command);
  assert.match((await place.ok('why', 'psf[b]')).stdout, command);

  const shortfall = 'floor models has 2 of 3 files';
  const expected = {
    waived: [{ instance: 'psf[b]', shortfalls: [shortfall], runs_again: null }],
    refused: [],
    to_run: 1,
  };
  const before = place.records();
  assert.deepEqual(await waive(place, 'psf', '--dry-run'), expected);
  assert.deepEqual([place.records(), place.exists('run/b/psf.json')], [before, false]);
  assert.deepEqual(await waive(place, 'psf'), expected);
  const { status, waived } = JSON.parse(place.read('run/b/psf.json'));
  assert.deepEqual([status, waived], ['warned', REASON]);

  assertRan(await place.ran(), 'use[b]');
  assert.deepEqual([place.lines('run/b/cat'), place.exists('run/b/out')], [['1', '2'], false]);
  const line = `psf[b]: ${shortfall}; reason: ${REASON}`;
  assert.ok(place.output.includes(`Waived:  ${line}`), place.output);
  assert.ok((await place.ok('status')).stdout.includes(line));
  assert.equal((await place.json('status')).counts.psf.warned, 1);
  assert.match((await place.ok('why', 'psf[b]')).stdout, /is done, with a warning.*waived +\S+ \S+; =CCD 3/s);
  assert.match((await place.ok('report')).stdout, /Waivers\n.*\n +psf\[b\] +floor models has 2 of 3 files +=CCD 3/);
  for (const name of ['status', 'report', 'run']) assert.equal((await place.json(name)).waivers[0].reason, REASON);
  assert.match((await place.ok('report', '--format', 'csv')).stdout, /,waived,skipped\r?\npsf,.*,1,\r?\n/);
  assert.match((await place.ok('report', '--format', 'csv', '--table', 'waivers')).stdout, /'=CCD 3 has <no> stars/);
  await place.ok('report', '--html', 'report.html');
  assert.match(place.read('report.html'), /"waivers":\[\{"instance":"psf\[b\]"/);

  place.write('items.txt', 'a\nb\nc\n');
  place.write('n.c', '2');
  assertRan(await place.ranExiting(1), 'psf[c]');
});

test('a restore that is no shorter passes, a shorter one fails, and a new identity has no waiver', async (t) => {
  const place = models(t);
  await place.ranExiting(1);
  await waive(place, 'item=b');
  await place.ran();
  place.remove('products/.spflow/snapshot');
  assertRan(await place.ran('--force', 'use[b]'), 'psf[b]', 'use[b]');
  assert.match(place.output, /Waived: +psf\[b\]/);
  place.write('n.b', '1');
  assertRan(await place.ranExiting(1, '--force', 'use[b]'), 'psf[b]');
  assert.equal((await waive(place, 'psf[b]')).waived[0].runs_again, null);
  assertRan(await place.ran(), 'use[b]');
  place.write('n.b', '3');
  await place.ran('--force', 'use[b]');
  assert.deepEqual((await place.json('status')).waivers, [], 'a restore that is whole needs none');
  place.write('n.b', '2');
  assertRan(await place.ranExiting(1, '--force', 'psf[b]'), 'psf[b]');
  assert.deepEqual((await place.json('status')).waivers, []);
});

for (const [what, meddle] of [
  ['lost a file', (place) => place.remove('run/b/out/1.psf')],
  ['were edited', (place) => place.write('run/b/out/1.psf', '9\n')],
  ['are gone', (place) => place.remove('run/b/out')],
]) {
  test(`an attempt whose products ${what} runs again under its waiver`, async (t) => {
    const place = models(t);
    await place.ranExiting(1);
    meddle(place);
    assert.match((await waive(place, 'psf[b]')).waived[0].runs_again, /run\/b\/out has changed since it failed/);
    assert.equal((await place.json('status')).waivers.length, 1);
    assertRan(await place.ran('--yes'), 'psf[b]', 'use[b]');
    assert.deepEqual(place.lines('run/b/cat'), ['1', '2']);
  });
}

test('an earlier final product never stands in for that of a waived attempt', async (t) => {
  const place = models(t, { product: { final: true }, min: 2 });
  await place.ran();
  place.redefine(3, { script: ['mkdir out', 'echo x > out/1.psf', 'echo y > out/2.psf'] });
  await place.ranExiting(1);
  await waive(place, 'psf');
  await place.ran();
  assert.deepEqual(place.lines('run/b/cat'), ['x', 'y']);
});

test('finished work that is waived survives a raised floor, and the rest is redone', async (t) => {
  const place = models(t, { min: 1 });
  await place.ran();
  place.redefine(4);
  await waive(place, 'psf[b]');
  place.write('n.a', '4');
  assertRan(await place.ran(), 'psf[a]', 'use[a]');
  assert.match(place.output, /psf\[b\]: floor models has 2 of 4 files/);
});

test('a waived check holds for one chunk with the same results, and its lists and results are kept', async (t) => {
  const fit = {
    replicas: { count: 2, split: 4 },
    script: ['echo "got $(cat "$HERE/n.${{ replica.number }}")"', 'touch ${{ replica.number }}'],
    result: { got: 'got (\\d+)' },
    products: { out: { path: '${{ replica.number }}', temporary: true } },
    probes: { completeness: { require: { all: '${{ result.got == 2 }}' } } },
  };
  const sum = { depends_on: ['fit'], script: ['echo ${{ results.fit.got | sum }} > sum'] };
  const place = items(t, { fit, sum }, { files: { 'items.txt': 'a\n', 'n.1': '2', 'n.2': '1' } });
  await place.ranExiting(1);
  assert.match((await place.ok('waive', 'fit_1[a]', '--reason', 'x')).stdout, /fit_1\[a\]: check all is not met/);
  assertRan(await place.ran(), 'sum[a]');
  assert.deepEqual(place.lines('run/a/sum'), ['3']);
  assertRan(await place.ran('--force', 'sum'), 'fit[a]', 'fit[a]', 'sum[a]');
  place.write('n.2', '0');
  await place.ranExiting(1, '--force', 'sum');
  assert.deepEqual((await place.json('status')).failed, ['fit_1[a]']);
});

test('the units that a waived attempt listed are run', async (t) => {
  const units = [
    { name: 'item', values: ['a'] },
    { name: 'part', of: 'item', listed_by: 'find', file: '${{ parent.dir }}/parts' },
  ];
  const probes = { completeness: { floors: { two: { glob: 'par*', min: 2 } } } };
  const tasks = { find: { script: ['echo p > parts'], probes }, work: { for_each: 'part' } };
  const place = items(t, tasks, { campaign: { units } });
  await place.ranExiting(1);
  assert.equal((await waive(place, 'find')).to_run, 1);
  assertRan(await place.ran(), 'work[p]');
});

test('any other fault is refused by name, and so is an attempt of an earlier recipe', async (t) => {
  const place = models(t);
  const refusal = async (selector) => (await place.exits(2, 'waive', selector, '--reason', 'x')).stderr;
  await place.ranExiting(1);
  assert.match((await place.ok('waive', 'psf[a]', '--reason', 'x')).stdout, /Nothing was waived/);
  assert.match((await place.exits(2, 'waive', 'psf[b]')).stderr, /--reason/);
  assert.match((await place.exits(2, 'waive', 'psf[b]', '--reason', ' ')).stderr, /--reason takes a text/);
  for (const [edit, fault] of [
    [{ script: ['mkdir out; exit 3'] }, /\(exit\): exit code 3/],
    [{ script: ['true'] }, /product out was not made/],
    [{ script: ['mkdir out'], result: { patterns: [{ name: 'n', regex: 'n=(.)', required: true }] } }, /n: required/],
  ]) {
    place.redefine(3, edit);
    assert.match(await refusal('psf[b]'), /psf\[b\]: it has (been changed since|another fault)/);
    await place.ranExiting(1);
    assert.doesNotMatch(place.output, /spflow waive/);
    assert.match(await refusal('psf[b]'), fault);
  }
  assert.ok(!place.records().some((record) => record.t === 'waiver'));
});

test('waive is refused while a run holds the lease', async (t) => {
  const place = items(t, { wait: { script: ['until [[ -e $HERE/go ]]; do sleep 0.02; done'] } });
  const { result } = place.start('run');
  await place.untilRunning('wait[a]');
  const [waived, accepted] = [await place.spflow('waive', 'wait', '--reason', 'x'), await place.spflow('accept')];
  assert.deepEqual([waived.code, waived.stderr], [accepted.code, accepted.stderr]);
  assert.notEqual(waived.code, 0);
  place.write('go', '');
  await result;
});
