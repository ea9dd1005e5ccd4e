import assert from 'node:assert/strict';
import { test } from 'node:test';
import { serve } from '../sflow/support.ts';
import { against, SECRET, upload } from './support.ts';

const tasks = {
  r: { replicas: { count: 2 }, script: ['true'], uploads: [upload('*.csv', { to: 'x/', on_error: 'fail' })] },
};

test('a dry-run lists the uploads and calls nobody', async (t) => {
  const { url, requests } = await serve(t);
  const workflow = { upload_all: { target: 'store' } };
  const w = against(t, url, tasks, { workflow, store: { prefix: 'runs' } });
  const { uploads, s3_credentials: credentials } = await w.json('run', '--dry-run');
  assert.deepEqual(
    uploads.map(({ task, to, on_error }) => [task, to, on_error]),
    [
      ['r_0', 's3://lab/runs/x/*_r_0.csv', 'fail'],
      ['r_1', 's3://lab/runs/x/*_r_1.csv', 'fail'],
      [null, 's3://lab/runs/wf.zip', 'warn'],
    ],
  );
  assert.equal(credentials.found, true);
  const { output } = await w.ok('run', '--dry-run');
  assert.match(output, /r_1: .*\/r_1\/\*\.csv -> s3:/);
  assert.ok(!output.includes(SECRET));
  assert.deepEqual([requests, w.runs()], [[], []]);
});

test('the preflight reads profiles, and neither runs their programs nor asks for a role', async (t) => {
  const { url, requests } = await serve(t);
  const env = { AWS_PROFILE: 'work', AWS_CONFIG_FILE: 'config' };
  const w = against(t, url, tasks, {
    env,
    files: { config: '[profile work]\r\ncredential_process = touch asked\r\n' },
  });
  assert.match((await w.ok('run', '--dry-run')).output, /from the AWS profile "work"/);
  w.write('config', '');
  assert.match((await w.ok('run', '--dry-run')).output, /none found.*AWS_PROFILE names "work"/);
  w.env.AWS_CONTAINER_CREDENTIALS_FULL_URI = url;
  assert.match((await w.ok('run', '--dry-run')).output, /the container's role/);
  assert.deepEqual([requests, w.exists('asked')], [[], false]);
});

test('a key that cannot work is refused before anything runs', async (t) => {
  const uploads = [upload('*.csv', { to: 'one.csv' }), upload('a.csv', { to: '../a.csv' })];
  const w = against(t, (await serve(t)).url, { a: { script: ['true'], uploads } });
  const { output } = await w.exits(2, 'run');
  assert.match(output, /"to" must end in "\/"/);
  assert.match(output, /may not hold "\.\."/);
});
