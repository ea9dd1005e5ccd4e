import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRefused, campaign } from '../recipe/support.ts';
import { assertRan, items } from '../support/campaign.ts';

const fit = (require, rest = {}) => ({
  script: ['echo "measured $(cat "$HERE/n.${{ unit.id }}")"', 'touch out'],
  result: { measured: 'measured (\\d+)' },
  products: { out: 'out' },
  probes: { completeness: { require } },
  ...rest,
});
const use = { depends_on: ['fit'] };
const files = { 'n.a': '10', 'n.b': '3' };

test('a check that is not met fails the attempt, and every view gives it with the values that it read', async (t) => {
  const top = { variables: { LEAST: 5 } };
  const place = items(t, { fit: fit({ shapes: '${{ result.measured >= LEAST }}' }), use }, { files, top });
  assertRan(await place.ranExiting(1), 'fit[a]', 'fit[b]', 'use[a]');
  const message = 'check shapes is not met: result.measured >= LEAST, with result.measured = 3, LEAST = 5';
  assert.ok(place.output.includes(`fit[b] failed (incomplete): ${message}`), place.output);
  assert.ok((await place.ok('why', 'fit[b]')).stdout.includes(message));
  assert.deepEqual((await place.json('status')).failed, ['fit[b]']);
  assert.deepEqual((await place.ok('report', '--format', 'csv', '--table', 'checks')).stdout.trim().split(/\r?\n/), [
    'instance,task,kind,unit,state,check,expression,values',
    'fit[b],fit,item,b,failed,shapes,result.measured >= LEAST,"result.measured = 3, LEAST = 5"',
  ]);
  await place.ok('report', '--html', 'report.html');
  assert.match(place.read('report.html'), /result.measured = 3, LEAST = 5/);
  assertRan(await place.ran('--set', 'LEAST=3'), 'fit[b]', 'use[b]');
});

test('a check reads its replica, its unit and the results upstream', async (t) => {
  const count = { script: ['echo "objects 10"'], result: { objects: 'objects (\\d+)' } };
  const check = '${{ result.measured >= replica.last - replica.first + 1 and results.count.objects > 9 and unit.id }}';
  const replicas = { count: 3, split: '${{ results.count.objects }}' };
  const chunks = fit({ all: `${check.slice(0, -2)} != 'c' }}` }, { depends_on: ['count'], replicas, products: {} });
  const place = items(t, { count, fit: chunks }, { files });
  await place.ranExiting(1);
  const { failures } = await place.json('report');
  assert.deepEqual(
    failures.map(({ instance }) => instance),
    ['fit_2[b]'],
  );
  assert.match(failures[0].message, /measured = 3, replica.last = 10, replica.first = 7, results.count.objects = 10/);
});

test('a check under warn lets the work go on, and is counted as a warning', async (t) => {
  const require = [{ name: 'most', check: '${{ result.measured > 5 }}', warn: true }];
  const place = items(t, { fit: fit(require), use }, { files });
  assertRan(await place.ran(), 'fit[a]', 'fit[b]', 'use[a]', 'use[b]');
  assert.match(place.output, /Warning: 1 instance of fit did not meet the check most\./);
  assert.equal((await place.json('status')).counts.fit.warned, 1);
  assert.match((await place.ok('why', 'fit[b]')).stdout, /with a warning.*\n +short +check most is not met/);
  assert.match((await place.ok('report')).stdout, /Checks that were not met\n.*\n +fit\[b\] +warned +most/);
  await place.ok('report', '--html', 'report.html');
  assert.match(place.read('report.html'), /result.measured = 3/);

  place.define({ fit: fit({}), use });
  assertRan(await place.ran());
  assert.equal((await place.json('status')).counts.fit.warned, 0);
});

test('a check that is added or tightened later judges finished work by its recorded results', async (t) => {
  const place = items(t, { fit: fit({}), use }, { files, top: { variables: { LEAST: 1 } } });
  await place.ran();
  place.define({ fit: fit({ most: { check: '${{ result.measured > 5 }}', warn: true } }), use });
  assert.match((await place.ok('why', 'fit[b]', '-f', 'sflow.yaml')).stdout, /check most is not met/);
  assertRan(await place.ran());
  assert.equal((await place.json('report')).checks[0].values, 'result.measured = 3');

  place.define({ fit: fit({ shapes: '${{ result.measured >= LEAST }}' }), use });
  assertRan(await place.ran());
  assert.equal((await place.json('status')).counts.fit.warned, 0);
  const checked = () => place.records().filter(({ t }) => t === 'checked').length;
  assert.equal(checked(), 4);
  assertRan(await place.ran());
  assert.equal(checked(), 4, 'an unchanged check is not evaluated again');

  const plan = await place.ok('run', '--set', 'LEAST=4', '--dry-run', '--verbose');
  assert.match(plan.stdout, /fit\[b\] +its results fail a check that is new or edited: check shapes is not met/);
  place.write('n.b', '4');
  assertRan(await place.ran('--set', 'LEAST=4'), 'fit[b]', 'use[b]');
});

test('finished work that lacks the result of a new check is not done, even after accept', async (t) => {
  const place = items(t, { fit: fit({}, { result: undefined }) }, { files });
  await place.ran();
  place.define({ fit: fit({ some: '${{ result.measured > 0 }}' }) });
  await place.ok('accept');
  assertRan(await place.ran(), 'fit[a]', 'fit[b]');
});

test('a check that cannot be evaluated, or that gives text, is not met', async (t) => {
  const require = { some: '${{ result.measured > 0 }}', text: '${{ unit.id }}' };
  const place = items(t, { fit: fit(require) }, { files: { ...files, 'n.b': 'nothing' } });
  await place.ranExiting(1);
  assert.match(place.output, /fit\[b\] failed .* check some cannot be evaluated: result.measured > 0 \(.*measured/);
  assert.match(place.output, /fit\[a\] failed .*It gives text, not true or false/);
});

test('adoption judges the checks too', async (t) => {
  const made = { 'run/a/out': '', 'run/b/out': '', 'run/a/r.json': '{"n": 9}', 'run/b/r.json': '{"n": 0}' };
  const first = fit({ some: '${{ result.n > 0 }}' }, { result: { file: 'r.json' } });
  const probes = { completeness: { require: { enough: '${{ results.fit.n > 8 }}' } } };
  const second = { ...use, products: { cat: 'cat' }, probes };
  const place = items(t, { fit: first, second }, { files: { ...made, 'run/a/cat': '' } });
  for (const flags of [['--dry-run'], []]) {
    const { adopted, refused } = await place.json('adopt', '-f', 'sflow.yaml', ...flags);
    assert.deepEqual(adopted, { fit: 1, second: 1 });
    assert.deepEqual(refused, [{ name: 'fit[b]', why: 'check some is not met: result.n > 0, with result.n = 0' }]);
  }
});

for (const [check, pattern] of [
  ['»"result.n > 0"', /one whole expression/],
  ['»"${{ result.n }} > ${{ 3 }}"', /one whole expression/],
  ['"${{ »result.m > 0 }}"', /result has no "m"/],
  ['"${{ »results.find.n > 0 }}"', /needs "find" in "depends_on"/],
  ['{ »chek: x }', /Did you mean "check"/],
]) {
  test(`the check ${check} is refused at its place`, (t) => {
    const task = `a: { for_each: tile, script: [x], result: { n: "(.)" }, probes: { completeness: { require: { c: ${check} } } } }`;
    assertRefused(t, campaign(task), pattern);
  });
}
