import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';
import { until, workspace } from '../support/workspace.ts';

const make = { script: ['echo ${{ V }} > out'], products: { out: 'out' } };
const checking = (t, preflight, env = {}) =>
  items(
    t,
    { make },
    {
      files: { 'conf/a.ini': '' },
      top: { variables: { V: 1, TOKEN: 'hunter2hunter2' }, artifacts: { CONF: 'fs://conf' } },
      workflow: { preflight, env: { HERE: '${{ workspace.dir }}', ...env } },
    },
  );

test('every failing check is named, and nothing is started or cleared', async (t) => {
  const place = checking(t, ['test "$V" = 1 || { echo "V is $V" >&2; exit 3; }', 'true', 'test ${{ V }} = 1 | cat']);
  await place.ran();
  assertRan(await place.ranExiting(2, '--set', 'V=2', '--yes'));
  assert.match(place.output, /sflow.yaml:\d+:\d+: This preflight check failed \(exit code 3\)\.\n.*\n.*\n +V is 2\n/);
  assert.match(place.output, /failed \(exit code 1\)\.\n.*test \$\{\{ V \}\} = 1.*\n.*\n2 preflight checks failed/);
  assert.equal(place.read('run/a/out'), '1\n');
  assertRan(await place.ran());
});

test('a check runs in the workspace, with the env of the workflow and what it names, off the command line', async (t) => {
  const line =
    'echo "$PWD $HERE $CONF $TOKEN ${{ TOKEN }} ${MINE-none} $(printenv V)" > seen; cat /proc/$$/cmdline > argv';
  const place = checking(t, [line], { MINE: '${{ unit.id }}' });
  await place.ran();
  assert.equal(
    place.read('seen'),
    `${place.dir} ${place.dir} ${place.path('conf')} hunter2hunter2 hunter2hunter2 none \n`,
  );
  assert.doesNotMatch(place.read('argv'), /hunter2/);
});

test('a dry-run lists the checks, and neither it nor a run with nothing to do makes them', async (t) => {
  const place = checking(t, ['echo checked >> trace']);
  assert.deepEqual((await place.json('run', '--dry-run')).preflight, ['echo checked >> trace']);
  assert.match((await place.ok('run', '--dry-run')).stdout, /Preflight checks.*\n +echo checked >> trace/);
  await place.ok('validate', '-f', 'sflow.yaml');
  assertRan(await place.ran(), 'checked', 'make[a]', 'make[b]');
  assertRan(await place.ran());
});

test('doctor and a detached run make the checks', async (t) => {
  const place = checking(t, ['ls "$CONF/b.ini"']);
  const findings = async (code) =>
    JSON.parse((await place.exits(code, 'doctor', '-f', 'sflow.yaml', '--json')).stdout).findings.filter(
      ({ check }) => check === 'preflight',
    );
  const [{ verdict, message }] = await findings(1);
  assert.equal(verdict, 'problem');
  assert.match(message, /^sflow.yaml:\d+:\d+: exit code 2: ls "\$CONF\/b.ini"\n.*No such file/);
  assert.match((await place.exits(2, 'run', '--detach')).stderr, /b.ini.*No such file/);
  assertRan(place.takeTrace());

  place.write('conf/b.ini', '');
  assert.equal((await findings(0))[0].verdict, 'ok');
  await place.ok('run', '--detach');
  await until(async () => (await place.json('status')).state === 'done');
});

test("a plain recipe's checks get every variable, and a mistake in one is found when it loads", async (t) => {
  const recipe = (line) => `variables: { V: 7 }
workflow:
  name: w
  preflight:
    - ${line}
  tasks: { a: { script: ['touch \${{ workspace.dir }}/ran'] } }`;
  const place = workspace(t, { 'sflow.yaml': recipe('printenv V; echo "so: no"; false') });
  assert.match((await place.exits(2, 'run')).stderr, /\n +7\n +so: no\n/);
  assert.equal(place.exists('ran'), false);
  place.write('sflow.yaml', recipe('echo ${{ unit.id }}'));
  assert.match(
    (await place.exits(2, 'validate', '-f', 'sflow.yaml')).output,
    /sflow.yaml:5:\d+: "unit" cannot be read/,
  );
});
