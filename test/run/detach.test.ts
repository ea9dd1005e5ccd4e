import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { test } from 'node:test';
import { isAlive, STATE, waiting } from '../support/unattended.ts';
import { until, workspace } from '../support/workspace.ts';

const logsOf = (place) => readdirSync(place.path(STATE)).filter((name) => name.endsWith('.log'));

test('a detached run holds the lease on return, in its own session, with no secret in sight', async (t) => {
  const script = ['printf %s "$API_TOKEN" > "$HERE/seen"', 'until [[ -e $HERE/go ]]; do sleep 0.1; done'];
  const place = waiting(t, { top: { variables: { API_TOKEN: '' } } }, { script });
  const { pid, state_dir, log } = await place.json('run', '--detach', '--set', 'API_TOKEN=hunter2');
  assert.equal(state_dir, place.path(STATE));
  assert.equal((await place.status()).driver.pid, pid);
  assert.equal(readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ')[3], String(pid));
  for (const file of ['cmdline', 'environ'])
    assert.doesNotMatch(readFileSync(`/proc/${pid}/${file}`, 'utf8'), /hunter2/);
  assert.match((await place.exits(6, 'run', '--detach')).stderr, new RegExp(`pid ${pid}`));
  place.write('go', '');
  await until(() => !isAlive(pid));
  assert.equal(place.read('seen'), 'hunter2');
  assert.match(readFileSync(log, 'utf8'), /2 of 2/);
  assert.equal(logsOf(place).length, 1);
});

test('a question or a mistake comes back before anything is detached', async (t) => {
  const place = waiting(t, {}, { script: 'echo new > out', products: { out: { path: 'out', final: true } } });
  place.write('run/a/out', 'old');
  assert.match((await place.exits(4, 'run', '--detach')).stderr, /add --yes/);
  await place.exits(2, 'run', '--detach', '--only', 'absent');
  assert.deepEqual([logsOf(place), place.takeTrace()], [[], []]);
  assert.match((await place.ok('run', '--detach', '--yes')).stdout, /spflow cancel --state-dir/);
  await place.untilState('done');
  assert.equal(place.read('run/a/out'), 'new\n');
});

test("a plain recipe's log is in its run folder", async (t) => {
  const place = workspace(t, { 'sflow.yaml': { workflow: { name: 'w', tasks: { a: { script: ['echo said'] } } } } });
  const { pid, state_dir, log } = await place.json('run', '--detach');
  await until(() => !isAlive(pid));
  assert.equal(dirname(log), dirname(state_dir));
  assert.match(readFileSync(log, 'utf8'), /said/);
});
