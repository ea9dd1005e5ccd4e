import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';

/** Each instance ends only after both have printed, so a shared log would give both the same last match. */
const recipe = (dir) => `
campaign: { units: { item: { file: items.csv, dir: "${dir}" } } }
workflow:
  name: shared
  tasks:
    print:
      for_each: item
      script: |
        echo n \${{ unit.id }}
        cd \${{ workspace.dir | args }}
        touch printed-\${{ unit.id }}
        until [[ $(echo printed-*) == 'printed-1 printed-2' ]]; do sleep 0.05; done
      result: { n: 'n (\\d+)' }
    gather: { depends_on: [print], script: "echo \${{ results.print.n | args }} > all" }
`;

for (const [dir, log] of [
  ['.', 'logs/print.2.log'],
  ['${{ unit.batch }}', 'b/logs/print.2.log'],
  ['${{ unit.batch }}-${{ unit.id }}', 'b-2/logs/print.log'],
]) {
  test(`under dir ${dir}, each unit has its own log and results`, async (t) => {
    const place = workspace(t, { 'sflow.yaml': recipe(dir), 'items.csv': 'id,batch\n1,b\n2,b\n' });
    await place.ok('run', '-j', '2');
    assert.equal(place.read('all'), '1 2\n');
    assert.equal(place.read(log), 'n 2\n');
    assert.doesNotMatch((await place.ok('logs', 'print[2]')).stdout, /n 1/);
  });
}

const writer = (more = {}, file = 'result.json') => ({
  script: `echo '{"n": 1}' > ${file}`,
  result: { file },
  ...more,
});
const sharing = (t, tasks, items = 'id,batch\n1,b\n2,b\n') =>
  workspace(t, {
    'items.csv': items,
    'sflow.yaml': {
      campaign: { units: { item: { file: 'items.csv', dir: '${{ unit.batch }}' } } },
      workflow: { name: 'shared', tasks },
    },
  });

test('instances that may run at once cannot share a result file or a manifest', async (t) => {
  const probes = { completeness: { floors: { any: { glob: '*', min: 1 } }, manifest: 'made.json' } };
  for (const [tasks, message] of [
    [{ a: writer({ for_each: 'item' }) }, /a\[1\] and a\[2\] may run at once, .* same result file, .*unit\.id/],
    [{ a: writer({ replicas: { count: 2 } }) }, /a_0 and a_1 may run at once, .*replica\.number/],
    [{ a: writer(), b: writer() }, /a and b may run at once, .*Give each task its own/],
    [{ a: { for_each: 'item', script: 'true', probes } }, /same manifest/],
  ])
    assert.match((await sharing(t, tasks).exits(2, 'run')).output, message);
});

test('a result file that only later units share fails the second to start', async (t) => {
  const place = sharing(t, { a: writer({ for_each: 'item' }) }, 'id,batch\n1,x\n2,y\n3,z\n4,z\n');
  assert.match((await place.exits(1, 'run', '-j', '4')).output, /a\[3\] and a\[4\] may run at once/);
});

test('a result file may be shared by instances that take turns, or that are skipped', async (t) => {
  for (const tasks of [
    { a: writer({ for_each: 'item' }, '${{ unit.id }}.json') },
    { a: writer(), b: writer({ when: false }) },
    { a: writer({ for_each: 'item', max_parallel: 1, products: { kept: { path: 'result.json', persistent: true } } }) },
  ])
    await sharing(t, tasks).ok('run');
});
