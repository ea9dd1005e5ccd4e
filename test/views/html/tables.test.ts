import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { workspace } from '../../support/workspace.ts';
import { browser, shows } from './support.ts';

const open = browser();

/** `call` skips chrY for A and fails on B+chr1, and `age` skips A altogether. */
const cohort = {
  'sheet.csv': 'sample,sex,x\nA,f,0\nB,m,1\n',
  'sflow.yaml': {
    campaign: {
      units: [
        { name: 'sample', file: 'sheet.csv', id_column: 'sample', position: ['${{ unit.x }}', 0] },
        { name: 'chrom', values: ['chr1', 'chrY'] },
      ],
    },
    workflow: {
      name: 'cohort',
      tasks: {
        call: {
          for_each: ['sample', 'chrom'],
          when: "${{ unit.chrom.id != 'chrY' or unit.sample.sex == 'm' }}",
          script: ['echo n=4', 'test ${{ unit.id }} != B+chr1'],
          result: { n: 'n=(\\d)' },
        },
        joint: { for_each: 'chrom', depends_on: ['call'], script: ['true'] },
        age: { for_each: 'sample', when: "${{ unit.sex == 'm' }}", script: ['true'] },
      },
    },
  },
};

test('crossed units and skipped instances, in the results and on the page', requires('chromium'), async (t) => {
  const place = workspace(t, cohort);
  await place.exits(1, 'run');
  const [head, ...rows] = (await place.ok('report', '--table', 'results', '--format', 'csv')).stdout.trim().split('\n');
  assert.equal(head, 'instance,task,kind,unit,state,sample,sample.sex,sample.x,chrom,n');
  assert.deepEqual(rows.map((row) => row.split(',').slice(3).join()).sort(), [
    'A+chr1,done,A,f,0,chr1,4',
    'A+chrY,skipped,A,f,0,chrY,',
    'B+chr1,failed,B,m,1,chr1,',
    'B+chrY,done,B,m,1,chrY,4',
  ]);

  await place.ok('report', '--html', 'report.html');
  const page = await open(t, place.path('report.html'));
  await shows(page, '.figure', /Instances6 of 8 done.*2 skipped/);
  await shows(page, '#tasks th', 'skipped');
  await shows(page, '#results tr', /A\+chrY\] skipped/);
  assert.equal(await page.locator('.box title').first().textContent(), 'call: 2 done, 1 skipped, 1 failed');
  await page.getByLabel('Find sample units by id').fill('A');
  await shows(page, '#map-sample .reading', /A skipped/);
  for (const [query, count] of [
    ['sample=B chrom=chr1', 1],
    ['sample=A', 0],
    ['call[B+chr1]', 1],
  ]) {
    await page.getByLabel('Search the failures').fill(query);
    await shows(page, '#failures output', `${count} of 1 failed`);
  }
});
