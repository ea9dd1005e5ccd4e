import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { renameSync } from 'node:fs';
import { hostname } from 'node:os';
import { test } from 'node:test';
import { isAlive, STATE, waiting } from '../support/unattended.ts';
import { until, workspace } from '../support/workspace.ts';

async function running(t) {
  const place = waiting(t);
  const run = place.start('run');
  const task = Number(await until(() => place.lines('pid')[0]));
  return { place, run, task };
}

test('cancel stops the driver and its tasks, and the next run carries on', async (t) => {
  const { place, run, task } = await running(t);
  const { driver, unknown } = await place.json('cancel');
  assert.deepEqual([driver.pid, driver.stopped, unknown], [run.child.pid, true, []]);
  assert.equal((await run.result).code, 143);
  assert.equal(isAlive(task), false);
  assert.match((await place.ok('cancel')).stdout, /^Nothing of .* is running/);
  place.takeTrace();
  place.write('go', '');
  assert.deepEqual(await place.ran(), ['work[a]']);
});

test('a driver on another host is asked through the state', async (t) => {
  const { place, run } = await running(t);
  place.editLease({ host: 'elsewhere' });
  assert.match((await place.ok('cancel')).stdout, /Stopped the driver, pid \d+ on elsewhere/);
  assert.equal((await run.result).code, 143);
});

test('after a killed driver, cancel needs no recipe and spares a recycled pid', async (t) => {
  const { place, run, task } = await running(t);
  run.child.kill('SIGKILL');
  await run.result;
  const stranger = spawn('sleep', ['100']);
  t.after(() => stranger.kill());
  place.remove('sflow.yaml');

  place.editLease({ host: 'elsewhere' });
  assert.match((await place.exits(5, 'cancel', '--wait', '1')).stdout, /has not answered/);
  place.editLease({ host: hostname(), pid: stranger.pid });
  assert.equal((await place.json('cancel')).driver, null);
  assert.deepEqual([isAlive(stranger.pid), isAlive(task)], [true, false]);
  assert.equal((await place.status()).last_run.exit_code, 143);
});

test('a copy of a running campaign leaves the original alone, and runs once that has ended', async (t) => {
  const { place, run, task } = await running(t);
  const copy = workspace(t);
  execFileSync('cp', ['-a', `${place.dir}/.`, copy.dir]);
  const { stderr } = await copy.exits(6, 'run');
  assert.match(stderr, /was copied from/);
  assert.doesNotMatch(stderr, /cancel/);
  assert.equal((await copy.json('cancel')).driver, null);
  assert.equal((await copy.json('status')).driver, null);
  assert.equal(isAlive(task), true);
  for (const each of [place, copy]) each.write('go', '');
  assert.equal((await run.result).code, 0);
  await copy.ok('run');
});

test("a state that was moved under its driver is still that driver's", async (t) => {
  const { place, run } = await running(t);
  renameSync(place.path(STATE), place.path('moved'));
  assert.match((await place.exits(6, 'run', '--state-dir', 'moved')).stderr, /Another spflow is at work/);
  assert.equal((await place.json('status', '--state-dir', 'moved')).driver.pid, run.child.pid);
  renameSync(place.path('moved'), place.path(STATE));
});
