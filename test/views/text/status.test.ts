import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../../support/workspace.ts';
import { gate, survey } from './support.ts';

test('before any run, status plans the recipe and writes nothing', async (t) => {
  const place = survey(t);
  const status = await place.json('status', '-f', 'survey.yaml');
  assert.equal(status.state, 'not_started');
  assert.deepEqual(status.counts.fit, { total: 6, done: 0, warned: 0, failed: 0, blocked: 0, running: 0, pending: 6 });
  assert.deepEqual(status.units[1], { kind: 'exposure', listed: 0, of: 'tile', lists_to_come: 3 });
  assert.ok(!place.exists('state'));
  assert.match((await place.exits(2, 'status')).stderr, /Nothing has been run in this folder/);
  assert.match((await place.exits(2, 'status', '--state-dir', 'lists')).stderr, /holds no journal/);
});

test('status exits 0 after failures, and says what they block and hold', async (t) => {
  const place = survey(t, { 'psf-007': 'exit 3', 'psf-010': 'lose 2 5' });
  await place.run(1);
  const { state, counts, failed, temporary, last_run, driver } = await place.json('status');
  assert.deepEqual([state, failed, last_run.exit_code, driver], ['failed', ['psf[007]'], 1, null]);
  assert.deepEqual(counts.psf, { total: 4, done: 3, warned: 1, failed: 1, blocked: 0, running: 0, pending: 0 });
  assert.deepEqual([counts.catalogue.done, counts.catalogue.blocked], [1, 2]);
  assert.equal(temporary.products, 3);
  assert.ok(temporary.bytes > 0);
  assert.equal(temporary.held_by_failures, temporary.bytes);
  assert.match((await place.ok('status')).stdout, /^survey has failures: .* 1 failed, 8 blocked\.$/m);
  assert.equal((await place.ok('status', '--query', '$sum(counts.*.blocked)')).stdout, '8\n');
});

test('every reading command works from another folder with only the state', async (t) => {
  const place = survey(t, { 'psf-007': 'exit 3' });
  await place.run(1);
  const { counts } = await place.json('status');
  for (const path of ['survey.yaml', 'tiles.txt', 'tiles']) place.remove(path);
  const elsewhere = workspace(t);
  const state = ['--state-dir', place.path('state')];
  assert.deepEqual((await elsewhere.json('status', ...state)).counts, counts);
  assert.deepEqual((await elsewhere.json('report', ...state)).counts, counts);
  assert.equal((await elsewhere.ok('logs', 'psf[008]', ...state)).stdout, 'fitting 008\n');
  const why = await elsewhere.ok('why', 'catalogue[210.290]', ...state);
  assert.match(why.stderr, /from the state alone/);
  assert.match(why.stdout, /blocked by +psf\[007\]/);
});

test('with -f, status takes in an edit that the state has not seen', async (t) => {
  const place = survey(t);
  await place.run(0);
  const edited = await place.json('status', '-f', 'survey.yaml', '--set', 'MODEL=moffat');
  assert.deepEqual([edited.state, edited.counts.psf.pending, edited.counts.find.done], ['unfinished', 4, 3]);
  assert.equal((await place.json('status')).state, 'done');
  assert.match((await place.exits(2, 'status', '--set', 'MODEL=moffat')).stderr, /add -f/);
});

test('during a run, status names the driver and what is running', async (t) => {
  const place = survey(t, { 'psf-007': gate('psf') });
  const run = place.startRun();
  await place.reaches('psf');
  const { state, driver, running, counts } = await place.json('status', '-f', 'survey.yaml', '--set', 'MODEL=other');
  assert.deepEqual([state, driver.pid], ['running', run.child.pid]);
  assert.ok(running.some(({ instance, attempt }) => instance === 'psf[007]' && attempt === 1));
  assert.ok(counts.psf.running >= 1);
  assert.match((await place.ok('status')).stdout, /Driver +pid \d+ on [\s\S]*^psf\[007\] /m);
  place.open('psf');
  assert.equal((await run.result).code, 0);
});

for (const [signal, cause] of [
  ['SIGKILL', 'open'],
  ['SIGINT', 'interrupted'],
]) {
  test(`after ${signal}, the attempt is interrupted and not running`, async (t) => {
    const place = survey(t, { 'psf-007': gate('psf') });
    const run = place.startRun();
    await place.reaches('psf');
    run.child.kill(signal);
    await run.result;
    const { state, running, interrupted, counts } = await place.json('status');
    assert.deepEqual([state, running, counts.psf.running, counts.psf.failed], ['unfinished', [], 0, 0]);
    assert.deepEqual(
      interrupted.find(({ instance }) => instance === 'psf[007]'),
      { instance: 'psf[007]', cause },
    );
    place.open('psf');
  });
}

test('a plain recipe is read like a campaign', async (t) => {
  const tasks = [
    { name: 'first', script: ['echo hello'] },
    { name: 'second', depends_on: ['first'], script: ['echo broken', 'exit 7'] },
    { name: 'third', depends_on: ['second'], script: ['true'] },
  ];
  const place = workspace(t, { 'plain.yaml': { version: '0.1', workflow: { name: 'plain', tasks } } });
  assert.match((await place.exits(1, 'run', '-f', 'plain.yaml')).output, /spflow run -f plain\.yaml --resume/);
  for (const args of [[], ['-f', 'plain.yaml']]) {
    const { counts } = await place.json('status', ...args);
    assert.deepEqual([counts.first.done, counts.second.failed, counts.third.blocked], [1, 1, 1]);
  }
  assert.equal((await place.json('report')).failures[0].exit_code, 7);
  assert.match((await place.ok('logs', 'first')).stdout, /hello/);
  assert.ok((await place.json('why', 'second')).instances[0].failure.last_lines.includes('broken'));
});
