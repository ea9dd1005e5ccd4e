import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { assertRan, items } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { waitForGo } from '../../support/unattended.ts';
import { until } from '../../support/workspace.ts';
import { ended } from './batch-support.ts';

test('a chain of shepherds forces once, and keeps to its selection and its state', requires('slurm'), async (t) => {
  const name = `force-${randomUUID()}`;
  t.after(() => spawnSync('scancel', [`--name=${name}`]));
  const backends = [{ name: 'cluster', type: 'slurm', job_name: name, time: '5:00', memory: '500M' }];
  const tasks = { first: {}, work: { depends_on: ['first'], script: [waitForGo] } };
  const place = items(t, tasks, { top: { backends }, files: { go: '' } });
  await place.ran('--state-dir', 'elsewhere');
  place.remove('go');
  const batch = ['batch', '--submit', '-J', name, '-e', '--mem=1G', '--state-dir', 'elsewhere'];
  assert.match((await place.exits(2, ...batch, '--force', 'frist')).stderr, /There is no task "frist"/);

  const { slurm_job_id: first } = await place.json(...batch, '--force', 'first', '--only', 'item=a');
  await place.untilRunning('work[a]');
  const [, second] = await until(() =>
    /queued: job (\d+)/.exec(place.lines(`sflow_output/${first}-sflow-submit.err`).join()),
  );
  execFileSync('scancel', ['--batch', '--signal=USR2', first]);
  await until(() => place.lines('trace').length === 3);
  place.write('go', '');
  assert.equal((await ended(t, second)).state, 'COMPLETED');
  assertRan(place.takeTrace(), 'first[a]', 'work[a]', 'work[a]');
});
