import assert from 'node:assert/strict';
import { test } from 'node:test';
import { plain } from '../sflow/support.ts';
import { assertRan, items } from '../support/campaign.ts';

const backends = { here: { type: 'local', gpus_per_node: 4 } };
const using = (count) => ({ resources: { gpus: { count } }, script: ['echo $CUDA_VISIBLE_DEVICES >> "$HERE/seen"'] });
const masked = (t, mask, count) =>
  items(t, { work: using(count) }, { top: { backends }, env: { CUDA_VISIBLE_DEVICES: mask } });

for (const [mask, count, given] of [
  ['5,2', 2, '5,2'],
  ['GPU-8932f937,MIG-1b2c', 2, 'GPU-8932f937,MIG-1b2c'],
  ['3', 1, '3'],
  ['3,-1,0', 1, '3'],
]) {
  test(`under the mask ${mask}, tasks take turns on ${given}`, async (t) => {
    const place = masked(t, mask, count);
    await place.ran('-j', '2');
    assert.deepEqual(place.lines('seen'), [given, given]);
  });
}

for (const mask of ['', '-1', '7']) {
  test(`the mask "${mask}" is too narrow for a task of two GPUs, so nothing starts`, async (t) => {
    const place = masked(t, mask, 2);
    assertRan(await place.ranExiting(2));
    assert.match(place.output, /task "work" needs 2 GPUs, and CUDA_VISIBLE_DEVICES=".*" allows (none|1)\./);
  });
}

test('a plain recipe is placed within the mask, or refused', async (t) => {
  const w = plain(t, { a: using(1), b: using(1) }, { backends });
  Object.assign(w.env, { HERE: w.dir, CUDA_VISIBLE_DEVICES: '6' });
  assert.match((await w.exits(8, 'run')).output, /needs 2 GPUs, and CUDA_VISIBLE_DEVICES="6" allows 1/);
  w.env.CUDA_VISIBLE_DEVICES = '6,GPU-77';
  await w.ok('run');
  assert.deepEqual(w.lines('seen').sort(), ['6', 'GPU-77']);
});
