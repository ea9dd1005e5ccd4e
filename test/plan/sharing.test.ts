import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, traced } from '../support/campaign.ts';

/** Samples A and B each have a lane L1 with reads of their own, and B has L2 too. */
function samples(t, lane = {}, { listedByTask = true, tasks = {} } = {}) {
  const reads = { 'fq/A/L1': 'a1\n', 'fq/B/L1': 'b1\n', 'fq/B/L2': 'b2\n' };
  const place = traced(t, { ...reads, 'samples.txt': 'A\nB\n', 'A.txt': 'L1\n', 'B.txt': 'L1\nL2\n' });
  const source = listedByTask
    ? { listed_by: 'find', file: '${{ parent.dir }}/lanes' }
    : { file: '${{ parent.id }}.txt' };
  place.define = (keys) =>
    place.write('sflow.yaml', {
      campaign: { units: { sample: { file: 'samples.txt' }, lane: { of: 'sample', ...source, ...keys } } },
      workflow: {
        name: 'lanes',
        env: { HERE: '${{ workspace.dir }}' },
        tasks: {
          find: { for_each: 'sample', script: ['cp "$HERE/${{ unit.id }}.txt" lanes'] },
          map: {
            for_each: 'lane',
            script: [
              'lane=${{ units.sample[-1].id }}/${{ unit.id }}',
              'echo $lane >> "$HERE/trace"',
              'cp "$HERE/fq/$lane" bam',
            ],
            products: { bam: 'bam' },
          },
          merge: {
            for_each: 'sample',
            depends_on: ['map'],
            script: ["for dir in ${{ units.lane | map(attribute='dir') | join(' ') }}; do cat $dir/bam; done > all"],
            products: { all: { path: 'all', final: true } },
          },
          ...tasks,
        },
      },
    });
  place.define(lane);
  place.merged = () => ['A', 'B'].map((id) => place.lines(`sample/${id}/all`));
  return place;
}

for (const listedByTask of [true, false]) {
  const lists = listedByTask ? 'lists that a task makes' : 'lists that exist beforehand';
  test(`one id in two ${lists} stops the run until the recipe says what it means`, async (t) => {
    const place = samples(t, {}, { listedByTask });
    for (const _ of ['found in this run', 'known from the last']) {
      assertRan(await place.ranExiting(2));
      assert.match(place.output, /sflow.yaml:\d+:\d+: lane L1 is listed by both sample A and sample B/);
      assert.match(place.output, /^ +shared: false .*\n +shared: true /m);
    }
    place.define({ shared: false });
    assertRan(await place.ran(), 'A/L1', 'B/L1', 'B/L2');
    assert.deepEqual(place.merged(), [['a1'], ['b1', 'b2']]);
    assert.equal(place.read('sample/A/lane/L1/bam'), 'a1\n');
    assertRan(await place.ran());
  });

  test(`with ${lists}, "shared: true" redoes nothing, and "shared: false" makes new units`, async (t) => {
    const place = samples(t, {}, { listedByTask });
    place.write('A.txt', 'L3\n');
    place.write('fq/A/L3', 'a3\n');
    await place.ran();
    place.define({ shared: true });
    assert.equal((await place.json('run', '--dry-run')).to_run, 0);
    place.write('A.txt', 'L1\n');
    await place.ran('--force', 'find[A]');
    assert.deepEqual(place.merged(), [['b1'], ['b1', 'b2']]);
    place.define({ shared: false });
    assertRan(await place.ran(), 'A/L1', 'B/L1', 'B/L2');
    assert.deepEqual(place.merged(), [['a1'], ['b1', 'b2']]);
  });
}

test('a unit whose tasks know nothing of its parents is shared without a word', async (t) => {
  const map = {
    for_each: 'lane',
    script: ['echo ${{ unit.id }} | tee bam >> "$HERE/trace"'],
    products: { bam: 'bam' },
  };
  assertRan(await samples(t, {}, { tasks: { map } }).ran(), 'L1', 'L2');
  const waiting = samples(t, {}, { tasks: { map: { ...map, after: ['find'] } } });
  assertRan(await waiting.ranExiting(2));
});

test('selectors, ignore, reports and the upstream file tell the lanes of two samples apart', async (t) => {
  const index = { depends_on: ['map'], script: ['cp "$SPFLOW_UPSTREAM_FILE" upstream'] };
  const lane = { shared: false, dir: 'lanes/${{ parent.id }}-${{ unit.id }}' };
  const place = samples(t, lane, { tasks: { index } });
  assertRan(await place.ran('--only', 'lane=A/L1'), 'A/L1');
  assertRan(await place.ran(), 'B/L1', 'B/L2');
  assert.deepEqual(
    place.records('upstream').map(({ name, id, parent, unit_name, dir }) => [name, id, parent, unit_name, dir]),
    ['A/L1', 'B/L1', 'B/L2']
      .map((key) => key.split('/'))
      .map(([parent, id]) => [`map[${parent}/${id}]`, id, parent, id, place.path(`lanes/${parent}-${id}`)]),
  );
  assertRan(await place.ran('--force', 'map[B/L1]'), 'B/L1');
  assertRan(await place.ran('--force', 'map[B/*]'), 'B/L1', 'B/L2');
  assertRan(await place.ran('--force', 'map[L1]'), 'A/L1', 'B/L1');
  assertRan(await place.ran('--force', 'lane=*'), 'A/L1', 'B/L1', 'B/L2');
  assert.match((await place.ok('why', 'map[A/L1]')).stdout, /map\[A\/L1\]/);
  await place.ok('report', '--html', 'report.html');

  place.define({ ...lane, ignore: ['B/L1'] });
  assertRan(await place.ran());
  assert.deepEqual(place.merged(), [['a1'], ['b2']]);
  place.define({ ...lane, ignore: ['L2'] });
  assertRan(await place.ran());
  assert.deepEqual(place.merged(), [['a1'], ['b1']]);
});

test('a new sample with the same lane names redoes no other', async (t) => {
  const place = samples(t, { shared: false });
  await place.ran();
  place.write('fq/C/L1', 'c1\n');
  place.write('C.txt', 'L1\n');
  place.write('samples.txt', 'A\nB\nC\n');
  assertRan(await place.ran(), 'C/L1');
});

test('two parents’ own units cannot have one folder, and a shared unit has no one parent', async (t) => {
  const place = samples(t, { shared: false, dir: 'lanes/${{ unit.id }}' }, { listedByTask: false });
  assertRan(await place.ranExiting(2));
  assert.match(place.output, /would give the two one folder.*\n +dir: \$\{\{ parent.dir \}\}/);
  place.define({ shared: true, dir: '${{ parent.dir }}/${{ unit.id }}' });
  assertRan(await place.ranExiting(2));
  assert.match(place.output, /in its "dir" if it has "shared: false"/);
});
