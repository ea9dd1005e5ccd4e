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
