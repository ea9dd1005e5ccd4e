import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../../support/workspace.ts';
import { gate, survey, surveyRecipe } from './support.ts';

test('why gives the old and new value of an edit, before the rerun and after it', async (t) => {
  const place = survey(t);
  assert.equal((await place.why('find[210.290]', '-f', 'survey.yaml')).will_run.summary, 'never ran');
  await place.run(0);
  const edit = ['--set', 'MODEL=moffat'];
  const change = { what: 'variable MODEL', was: 'gauss', now: 'moffat' };
  assert.deepEqual((await place.why('psf[007]', ...edit)).will_run.changes, [change]);
  const downstream = await place.why('catalogue[211.290]', ...edit);
  assert.equal(downstream.will_run.summary, 'upstream fit[211.290] changed');
  assert.deepEqual(downstream.origin, { instance: 'psf[010]', changes: [change] });

  await place.run(0, ...edit);
  assert.deepEqual((await place.why('psf[007]')).ran.changes, [change]);
  const stamps = await place.why('stamps[211.290]');
  assert.deepEqual([stamps.ran.summary, stamps.attempts.length], ['upstream psf[010] changed', 2]);
});

test('why shows the changed lines of a script, and that the edit was accepted', async (t) => {
  const place = survey(t);
  await place.run(0);
  const recipe = surveyRecipe();
  recipe.workflow.tasks.at(-1).script = ['sort -n chunk-* > catalogue'];
  place.write('survey.yaml', recipe);
  assert.match(
    (await place.ok('why', 'catalogue[210.290]')).stdout,
    /script changed \(cat chunk-\* > catalogue -> sort/,
  );
  assert.match(
    (await place.why('fit_0[210.290]')).will_run.summary,
    /^restored for catalogue\[210\.290\]: product chunk was reclaimed/,
  );
  recipe.workflow.tasks.at(-1).script = ['cat chunk-* > catalogue', 'sync'];
  place.write('survey.yaml', recipe);
  assert.match((await place.ok('why', 'catalogue[210.290]')).stdout, /script:\n +\+ sync\n/);
  await place.ok('accept');
  const accepted = await place.why('catalogue[210.290]');
  assert.equal(accepted.state, 'done');
  assert.ok(accepted.accepted);
});

test('why tells of a lost final product, a forced rerun and a list that changed', async (t) => {
  const place = survey(t);
  await place.run(0);
  place.remove('tiles/210.290/catalogue');
  const lost = await place.why('catalogue[210.290]');
  assert.match(lost.will_run.summary, /final product was lost: .*210\.290\/catalogue is gone/);
  assert.deepEqual(
    [lost.products[0].state, lost.waits_for],
    ['lost', [{ instance: 'fit[210.290]', state: 'pending' }]],
  );

  place.write('lists/211.290', '009\n');
  await place.run(0, '--force', 'find[211.290]');
  assert.match((await place.why('find[211.290]')).ran.summary, /forced/);
  assert.match((await place.why('stamps[211.290]')).ran.summary, /its exposure list gained 009 and lost 010/);
  assert.equal((await place.why('psf[008]')).attempts.at(-1).outcome, 'restored');
});

test('why tells what failed, what that blocks, what it holds and what was reclaimed', async (t) => {
  const place = survey(t, { 'psf-007': 'echo no such image; exit 3' });
  await place.run(1);
  const { failure, blocks, attempts } = await place.why('psf[007]');
  assert.deepEqual(
    [failure.cause, failure.exit_code, failure.last_lines],
    ['exit', 3, ['fitting 007', 'no such image']],
  );
  assert.deepEqual(blocks.units, { tile: ['210.290', '210.291'] });
  assert.deepEqual(
    attempts.map(({ outcome }) => outcome),
    ['exit', 'exit'],
  );
  assert.deepEqual((await place.why('psf[008]')).products[0].held_by, [
    { instance: 'stamps[210.290]', state: 'blocked' },
  ]);
  assert.match((await place.ok('why', 'psf[010]')).stdout, /store .*reclaimed .*all its readers had succeeded/);
  const { tasks } = await place.json('run', '-f', 'survey.yaml', '--dry-run', '--verbose');
  assert.match(JSON.stringify(tasks.find(({ name }) => name === 'psf[007]').reason), /failed before/);
});

test('why says that a half-done split starts over under another count', async (t) => {
  const place = survey(t, { 'fit-210.290': '[ $chunk = 1 ]' });
  await place.run(1);
  assert.equal((await place.why('fit_0[210.290]')).state, 'done');
  const { state, will_run } = await place.why('fit_0[210.290]', '--set', 'CHUNKS=3');
  assert.deepEqual([state, will_run.changes], ['pending', [{ what: 'replica count', was: '2', now: '3' }]]);
});

test('why says that a product was adopted', async (t) => {
  const place = survey(t);
  place.write('tiles/210.290/catalogue', 'made elsewhere\n');
  await place.ok('adopt', 'catalogue[210.290]', '-f', 'survey.yaml', '--yes');
  const adopted = await place.why('catalogue[210.290]', '-f', 'survey.yaml');
  assert.deepEqual([adopted.state, adopted.attempts[0].outcome, adopted.accepted], ['done', 'adopted', undefined]);
  assert.equal((await place.why('stamps[210.290]', '-f', 'survey.yaml')).state, 'not_needed');
});

test('during a run, why says what an instance waits for', async (t) => {
  const place = survey(t, { 'psf-010': gate('psf') });
  const run = place.startRun();
  await place.reaches('psf');
  assert.deepEqual((await place.why('stamps[211.290]')).waits_for, [{ instance: 'psf[010]', state: 'running' }]);
  assert.match((await place.ok('why', 'psf[010]')).stdout, /^psf\[010\] is running on /);
  place.open('psf');
  assert.equal((await run.result).code, 0);
});

test('a service that dies after it was ready has one attempt, with its log', async (t) => {
  const began = '"${{ workspace.dir }}/began"';
  const script = ['echo ready', `until [ -e ${began} ]; do sleep 0.02; done`, 'echo crash; exit 9'];
  const tasks = [
    { name: 'server', script, probes: { readiness: { log_watch: { regex_pattern: 'ready' }, interval: 1 } } },
    { name: 'client', depends_on: ['server'], script: [`touch ${began}`, 'sleep 60'] },
  ];
  const place = workspace(t, { 'plain.yaml': { version: '0.1', workflow: { name: 'plain', tasks } } });
  await place.exits(1, 'run', '-f', 'plain.yaml');
  const [{ failure, attempts }] = (await place.json('why', 'server')).instances;
  assert.deepEqual([failure.exit_code, failure.last_lines.at(-1), attempts.length], [9, 'crash', 1]);
});
