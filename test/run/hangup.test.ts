import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { test } from 'node:test';
import { commandLine } from '../../src/common/shell.ts';
import { isAlive, waiting } from '../support/unattended.ts';
import { bundle, until } from '../support/workspace.ts';

test('a run that prints to no terminal outlives a hangup, as under nohup', async (t) => {
  const place = waiting(t);
  const { child, result } = place.start('run');
  await place.untilRunning('work[a]');
  process.kill(-child.pid, 'SIGHUP');
  assert.equal((await place.status()).driver?.pid, child.pid);
  place.write('go', '');
  assert.equal((await result).code, 0);
  assert.deepEqual(place.takeTrace(), ['first[a]', 'work[a]']);
});

test('a hangup stops a run on a terminal, and its tasks', async (t) => {
  const place = waiting(t);
  const command = `exec ${commandLine([process.execPath, bundle, 'run'])}`;
  const closed = once(spawn('script', ['-qec', command, '/dev/null'], { cwd: place.dir, env: place.env }), 'exit');
  const task = await until(() => place.lines('pid')[0]);
  process.kill((await place.status()).driver.pid, 'SIGHUP');
  assert.equal((await closed)[0], 143);
  assert.equal(isAlive(task), false);
});
