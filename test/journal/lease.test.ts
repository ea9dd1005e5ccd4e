import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { STATE, waiting } from '../support/unattended.ts';

const LEASE = `${STATE}/lease.1`;

async function running(t) {
  const place = waiting(t);
  const run = place.start('run');
  await place.untilRunning('work[a]');
  return { place, run };
}

test('a driver whose lease has another owner stops, and leaves that lease as it is', async (t) => {
  const { place, run } = await running(t);
  place.editLease({ token: 'another' });
  const { code, output } = await run.result;
  assert.equal(code, 7);
  assert.match(output, /lease.1 was removed or taken over/);
  assert.notEqual(fs.statSync(place.path(LEASE)).mtimeMs, 0);
});

test('removing the lease lets no second driver in before the first has stopped', async (t) => {
  const { place, run } = await running(t);
  run.child.kill('SIGSTOP');
  place.remove(LEASE);
  const second = await place.spflow('run');
  run.child.kill('SIGCONT');
  assert.deepEqual([second.code, (await run.result).code], [6, 7]);
  assert.match(second.output, /has lost its lease/);
  place.takeTrace();
  place.write('go', '');
  assert.deepEqual(await place.ran(), ['work[a]']);
});
