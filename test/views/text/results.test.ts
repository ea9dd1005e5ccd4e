import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../../support/workspace.ts';
import { dataOf } from '../html/support.ts';

const recipe = (extra = '') => ({
  variables: { RATE: { value: '0.1', domain: ['0.1', '0.010'], type: 'string' } },
  campaign: { units: [{ name: 'star', file: 'stars.csv' }] },
  workflow: {
    name: 'w',
    tasks: {
      look: { for_each: 'star', script: ['true'] },
      fit: {
        for_each: 'star',
        replicas: { variables: ['RATE'] },
        env: { DEC: '${{ unit.dec }}' },
        script: [`echo "g=$DEC tile=210.290 state==cmd"${extra}`],
        result: { g: 'g=(\\S+)', tile: 'tile=(\\S+)', state: 'state=(\\S+)' },
        probes: { completeness: { require: { south: '${{ result.g < 0 }}' } } },
      },
    },
  },
});
const RESULTS = ['report', '--table', 'results'];

test('a row for each instance, with its columns, swept values and results', async (t) => {
  const place = workspace(t, { 'stars.csv': 'id,dec,api_token\na,-1.5,hunter22\nb,2,\n', 'sflow.yaml': recipe() });
  await place.exits(1, 'run');
  const csv = async (...args) => (await place.ok(...RESULTS, '--format', 'csv', ...args)).stdout.trim().split('\n');
  const [head, first, , third, ...rest] = await csv();
  assert.equal(head, 'instance,task,kind,unit,state,id,dec,api_token,RATE,g,tile,result.state');
  assert.match(first, /^fit_0.1\[a\],fit,star,a,done,a,-1.5,hunter22,0.1,-1.5,210.290,'=cmd$/);
  assert.match(third, /\[b\],fit,star,b,failed,b,2,,0.1,2,210.290/, 'with the values that it failed by');
  assert.equal(rest.length, 1);

  const [, row, ...others] = await place.json(...RESULTS, 'star=a');
  assert.deepEqual(
    [row.swept, row.results, row.result_texts, others],
    [{ RATE: '0.010' }, { g: -1.5, tile: 210.29, state: '=cmd' }, { tile: '210.290' }, []],
  );
  assert.match((await place.ok(...RESULTS)).stdout, /fit_0.1\[a\] +done +a +-1.5 .* 210\.290 +=cmd/);
  assert.doesNotMatch(JSON.stringify((await dataOf(place)).results), /hunter22/);

  place.write('sflow.yaml', recipe('; true'));
  const stale = await csv('-f', 'sflow.yaml', 'star=a');
  assert.match(stale[1], /,pending,a,-1.5,hunter22,0.1$/, 'results that are out of date are not shown');
});

test('a plain recipe has it too, and one without results says so', async (t) => {
  const place = workspace(t, {
    'sflow.yaml': { workflow: { name: 'w', tasks: { fit: { script: ['echo n=3'], result: { n: 'n=(\\d)' } } } } },
  });
  await place.ok('run');
  assert.deepEqual((await place.json(...RESULTS))[0].results, { n: 3 });
  place.write('sflow.yaml', { workflow: { name: 'w', tasks: { fit: { script: ['true'] } } } });
  await place.ok('run');
  assert.match((await place.ok(...RESULTS)).stdout, /The table of results is empty/);
});
