import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until, workspace } from '../../support/workspace.ts';
import { gate, survey } from './support.ts';

const FAIL_ONCE = 'if [ ! -e tried ]; then touch tried; echo first try; exit 1; fi';

test('logs prints one log bare, several under headings, and says which have none', async (t) => {
  const place = survey(t, { 'psf-008': 'seq 30000; printf unfinished', 'psf-009': 'exit 1' });
  await place.run(1);
  assert.equal((await place.ok('logs', 'psf[007]')).stdout, 'fitting 007\n');
  assert.equal((await place.ok('logs', 'psf[008]', '--tail', '2')).stdout, '30000\nunfinished\n');
  assert.equal((await place.ok('logs', 'psf[008]', '-n', '20001')).stdout.split('\n')[0], '10001');
  assert.equal((await place.ok('logs', 'psf[007]', '--tail', '9')).stdout, 'fitting 007\n');
  const several = await place.ok('logs', 'psf[007]', 'psf[010]', 'tile=210.291');
  assert.equal(several.stdout, '==> psf[007] <==\nfitting 007\n\n==> psf[010] <==\nfitting 010\n');
  assert.match(several.stderr, /Printed nothing: find\[210\.291\]\.\nNot started: stamps\[210\.291\]/);
  assert.match((await place.ok('logs', 'find[210.290]')).stderr, /printed nothing/);
  assert.deepEqual((await place.json('logs', 'psf[007]')).logs, [
    { instance: 'psf[007]', log: place.path('exp/007/logs/psf.log'), lines: ['fitting 007'] },
  ]);
  assert.equal((await place.ok('logs', 'psf[007]', '--follow')).stdout, 'fitting 007\n');
  assert.match((await place.exits(2, 'logs', 'psf[077]')).stderr, /No listed exposure matches "077"/);
});

test('--follow waits for a unit to be listed, crosses a retry and ends with the instance', async (t) => {
  const place = survey(t, {
    'find-211.290': gate('find'),
    'psf-010': `${FAIL_ONCE}; echo second try; ${gate('psf')}; echo last words`,
    'stamps-211.290': gate('stamps'),
  });
  const run = place.startRun();
  await place.reaches('find');
  const logs = place.start('logs', 'psf[010]', '--follow');
  await until(() => logs.output().includes('Waiting'));
  place.open('find');
  await until(() => logs.output().includes('second try'));
  place.open('psf');
  const { code, stdout, stderr } = await logs.result;
  assert.equal(code, 0);
  assert.match(stdout, /^fitting 010\nfirst try\n\n--- attempt 2.*\nfitting 010\nsecond try\nlast words\n$/);
  assert.match(stderr, /psf\[010\] failed \(exit\)/);
  assert.equal(run.child.exitCode, null);
  place.open('stamps');
  assert.equal((await run.result).code, 0);
});

test('--follow ends when the last retry has failed, although the run goes on', async (t) => {
  const place = survey(t, { 'psf-010': `${gate('psf')}; exit 1`, 'psf-007': gate('other') });
  const run = place.startRun();
  await place.reaches('psf');
  const logs = place.start('logs', 'psf[010]', '--follow', '--json');
  await until(() => logs.output().includes('fitting'));
  place.open('psf');
  await until(() => logs.child.exitCode === 0);
  const batches = (await logs.result).stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  assert.deepEqual(
    batches.flatMap(({ lines }) => lines).filter((line) => line.startsWith('fitting')),
    ['fitting 010', 'fitting 010'],
  );
  place.open('other');
  assert.equal((await run.result).code, 1);
});

test('--follow ends when the driver dies before the instance starts', async (t) => {
  const place = survey(t, { 'psf-007': gate('psf') });
  const run = place.startRun();
  await place.reaches('psf');
  const logs = place.start('logs', 'catalogue[210.290]', '--follow');
  await until(() => logs.output().includes('Waiting'));
  run.child.kill('SIGKILL');
  const { code, stderr } = await logs.result;
  assert.equal(code, 0);
  assert.match(stderr, /Not started: catalogue\[210\.290\]/);
  place.open('psf');
});

test('a service that is ready is not waited for, and is followed until the run ends', async (t) => {
  const hold = (name) => `until [ -e "\${{ workspace.dir }}/${name}" ]; do sleep 0.02; done`;
  const readiness = { log_watch: { regex_pattern: 'ready' }, interval: 1 };
  const tasks = [
    { name: 'server', script: ['echo ready', hold('asked'), 'echo served', hold('never')], probes: { readiness } },
    { name: 'client', depends_on: ['server'], script: ['touch "${{ workspace.dir }}/began"', hold('over')] },
  ];
  const place = workspace(t, { 'plain.yaml': { version: '0.1', workflow: { name: 'plain', tasks } } });
  const run = place.start('run', '-f', 'plain.yaml');
  await until(() => place.exists('began'));
  assert.equal((await place.json('status')).counts.server.done, 1);
  const logs = place.start('logs', 'server', '--follow');
  await until(() => logs.output().includes('ready'));
  place.write('asked', '');
  await until(() => logs.output().includes('served'));
  place.write('over', '');
  assert.deepEqual([(await run.result).code, (await logs.result).code], [0, 0]);
});
