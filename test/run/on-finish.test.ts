import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { bundle, until, workspace } from '../support/workspace.ts';

const NOTE = ['echo "$SPFLOW_OUTCOME $SPFLOW_EXIT_CODE" >> outcomes', 'cp "$SPFLOW_REPORT_FILE" report.json'];
const recipe = (on_finish, script = ['test -e ok'], rest = { campaign: {} }) => ({
  ...rest,
  workflow: { name: 'w', on_finish, tasks: { work: { script } } },
});

test('it follows every run, with the outcome and the report as it then stands', async (t) => {
  const status = '"$NODE" "$SPFLOW" status --query state > state';
  const env = { NODE: process.execPath, SPFLOW: bundle };
  const lines = [...NOTE, status, 'echo "to $WHO"'];
  const place = workspace(
    t,
    { 'sflow.yaml': recipe(lines, undefined, { campaign: {}, variables: { WHO: 'me' } }) },
    { env },
  );
  const isCurrent = async () => assert.deepEqual(JSON.parse(place.read('report.json')), await place.json('report'));
  await place.ok('run', '--dry-run');
  await place.exits(1, 'run');
  await isCurrent();
  assert.equal(place.read('state'), '"failed"\n');

  place.write('ok', '');
  const { stdout, stderr } = await place.ok('run', '--json', '--set', 'WHO=$(you)');
  assert.equal(JSON.parse(stdout).exit_code, 0);
  assert.match(stderr, /to \$\(you\)/);
  await isCurrent();

  const written = () => statSync(place.path('.spflow/w/report.json')).mtimeMs;
  const before = written();
  place.remove('report.json');
  await place.ok('run');
  assert.equal(written(), before, 'a run that records nothing does not add up the campaign again');
  await isCurrent();
  place.write('.spflow/w/report.json', 'spoilt');
  await place.ok('run');
  await isCurrent();
  assert.deepEqual(place.lines('outcomes'), ['failed 1', 'done 0', 'done 0', 'done 0']);
});

test('its failure fails the run, redoes nothing, and is made up for by the next', async (t) => {
  const place = workspace(t, { 'sflow.yaml': recipe(['test -e ok', 'touch sent'], ['echo ran >> runs']) });
  assert.match((await place.exits(1, 'run')).stderr, /sflow\.yaml:\d+:\d+: on_finish failed \(exit code 1\)/);
  assert.equal((await place.json('status')).last_run.exit_code, 1);
  assert.ok(!place.exists('sent'));
  place.write('sflow.yaml', recipe(['touch sent'], ['echo ran >> runs']));
  await place.ok('run');
  assert.deepEqual([place.exists('sent'), place.lines('runs')], [true, ['ran']]);
});

test('it follows a stop, and a second signal ends it', async (t) => {
  const place = workspace(t, { 'sflow.yaml': recipe([...NOTE, 'sleep 600'], ['touch began; sleep 600']) });
  const { child, result } = place.start('run');
  await until(() => place.exists('began'));
  child.kill('SIGTERM');
  await until(() => place.exists('report.json'));
  child.kill('SIGTERM');
  assert.deepEqual([(await result).code, place.lines('outcomes')], [143, ['stopped 143']]);
});

test('a plain recipe has it too, and a name that does not exist is refused beforehand', async (t) => {
  const place = workspace(t, { 'sflow.yaml': recipe(NOTE, ['true'], {}) });
  await place.ok('run');
  assert.equal(JSON.parse(place.read('report.json')).counts.work.done, 1);
  place.write('sflow.yaml', recipe(['echo ${{ unit.id }}']));
  assert.match((await place.exits(2, 'run')).stderr, /sflow\.yaml:\d+:\d+: .*unit/);
});
