import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items } from '../../support/campaign.ts';

test('a reason that is too long keeps its end, wherever it is shown', async (t) => {
  const line = `ERROR in ${'/a/long/folder'.repeat(60)}: no stars were found`;
  const probes = { completeness: { reasons: { logs: 'own.txt', patterns: ['ERROR'] } } };
  const missing = { products: { out: `${'folder/'.repeat(30)}the-last-name` } };
  const place = items(t, {
    fit: { script: [`echo "${line}" | tee own.txt`, 'exit 1'], probes },
    missing,
    last: { depends_on: ['missing'] },
  });
  await place.ranExiting(1);
  const why = (await place.ok('why', 'fit[a]')).stdout;
  for (const text of [place.output, why]) {
    assert.match(text, /^ +reason +ERROR in .*….*: no stars were found$/m);
    assert.match(text, /^ +output +ERROR in .*….*: no stars were found$/m);
  }
  assert.match(place.output, /^failed +fit\[a\]: exit code 1: ERROR.*….*: no stars were found$/m);
  const report = (await place.ok('report')).stdout;
  assert.match(report, /ERROR in .*….*: no stars were found/);
  assert.match(report, /product out was not made.*….*the-last-name/);
  assert.match((await place.ok('why', 'last[a]')).stdout, /blocked by .*….*the-last-name$/m);
  assert.match((await place.ok('why', 'missing[a]')).stdout, /attempts .*….*the-last-name/);
});

test('a size that was only declared is not shown as measured', async (t) => {
  const tasks = {
    make: { script: ['echo x > out'], products: { out: { path: 'out', temporary: true, size: '1M' } } },
    use: { depends_on: ['make'], script: ['exit 1'] },
  };
  const declared = items(t, tasks);
  assert.match((await declared.ok('run', '--dry-run')).stdout, /Sizes are as declared, and not measured, for make.out/);
  await declared.ranExiting(1);
  assert.match((await declared.ok('status')).stdout, /2 products on disk, 2M estimated from declared sizes;/);
  assert.equal((await declared.json('status')).temporary.estimated_bytes, 2 * 2 ** 20);

  const measured = items(t, tasks, { campaign: { disk_budget: '10M' } });
  await measured.ranExiting(1);
  assert.match((await measured.ok('status')).stdout, /2 products on disk, \S+ measured;/);
  assert.equal((await measured.json('status')).temporary.estimated_bytes, 0);
  assert.doesNotMatch((await measured.ok('run', '--dry-run')).stdout, /as declared/);
});
