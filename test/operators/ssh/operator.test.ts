import assert from 'node:assert/strict';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { freePort, plain } from '../../sflow/support.ts';
import { sleepers, testRunningElsewhere } from '../../support/elsewhere.ts';
import { requires } from '../../support/services.ts';
import { until, workspace } from '../../support/workspace.ts';
import { launch, run, start } from '../support.ts';

const lab = requires('ssh');
const { SSH_LAB_CONFIG, SSH_LAB_PORT, SSH_LAB_USER, SSH_LAB_KEY, SSH_LAB_KNOWN_HOSTS } = process.env;
const operator = { type: 'ssh', host: 'far', extra_args: ['-F', SSH_LAB_CONFIG] };

testRunningElsewhere(lab, { workflow: { operator } });

/** Every field spelt out, with no configuration file. */
const direct = (port) => ({
  type: 'ssh',
  host: '127.0.0.1',
  port,
  user: SSH_LAB_USER,
  identity_file: SSH_LAB_KEY,
  extra_args: [
    '-F',
    '/dev/null',
    `-oUserKnownHostsFile=${SSH_LAB_KNOWN_HOSTS}`,
    `-oHostKeyAlias=[127.0.0.1]:${SSH_LAB_PORT}`,
  ],
});

test("the script runs in a login shell in the remote home, without the caller's variables", lab, async (t) => {
  const script = [
    'shopt -q login_shell && [ "$PWD" = "$(getent passwd "$USER" | cut -d: -f6)" ] && echo "${MINE-unset} ${SSH_CONNECTION##* }"',
  ];
  const w = plain(t, { a: { operator: direct(SSH_LAB_PORT), script } }, { options: { env: { MINE: 'here' } } });
  await w.ok('run');
  assert.deepEqual(w.said('a'), [`unset ${SSH_LAB_PORT}`]);
});

test('a host that cannot be reached is a failure to launch, with the reason', lab, async (t) => {
  const w = plain(t, { a: { operator: direct(await freePort()), script: ['true'] } });
  const { output } = await w.exits(1, 'run');
  assert.match(output, /launch.*the ssh session on 127\.0\.0\.1 did not start: .*Connection refused/);
});

test('a dropped connection ends the remote processes before the task counts as failed', lab, async (t) => {
  const sockets = [];
  const relay = createServer((near) => {
    const far = connect(Number(SSH_LAB_PORT), '127.0.0.1');
    sockets.push(near, far);
    near.pipe(far).pipe(near);
  }).listen(0, '127.0.0.1');
  await once(relay, 'listening');
  t.after(() => relay.close());
  const { script, alive, started } = sleepers({ stubborn: true });
  const { result } = plain(t, { a: { operator: direct(relay.address().port), script } }).start('run');
  await started();
  for (const socket of sockets) socket.destroy();
  const { code, output } = await result;
  assert.equal(code, 1, output);
  assert.match(output, /was cut off before its script ended/);
  assert.deepEqual(alive(), []);
});

test("a campaign's script does not start where its folder is missing", lab, async (t) => {
  const w = workspace(t);
  // Both ends of the lab see the same files, so the folder is missing from both.
  const attempt = launch('echo ran', { cwd: w.path('absent'), needsCwd: true, failureFile: w.path('failure') });
  const { stdout } = await run({ ...operator, extraArgs: operator.extra_args }, attempt, process.env, w.dir);
  assert.doesNotMatch(stdout, /^ran/m);
  assert.match(JSON.parse(w.read('failure')).message, /did not start: \S+absent is not there/);
});

test('what a script leaves running may finish its output, and the log says if it was killed', lab, async (t) => {
  const tasks = {
    a: { script: ['echo late > >(sleep 0.3; cat)'] },
    b: { script: ['sleep 600 &'] },
    // It ends when its output is closed.
    escaped: { script: ["setsid env -i sh -c 'while echo; do sleep 0.5; done' &"] },
  };
  const w = plain(t, tasks, { workflow: { operator } });
  await w.ok('run');
  assert.deepEqual(w.said('a'), ['late']);
  assert.match(w.said('b').join(), /killed what was still running/);
  assert.match(w.said('escaped').join(), /A process may be left there/);
});

/** One attempt of a campaign's task, without a driver. */
const inCampaign = (w, script) => [
  { ...operator, extraArgs: operator.extra_args },
  launch(script, { cwd: w.dir, needsCwd: true, failureFile: w.path('failure') }),
];

test("a campaign's script runs in its folder, wherever the profile goes", lab, async (t) => {
  const w = workspace(t);
  const profile = join(dirname(SSH_LAB_KEY), 'home/.bash_profile');
  writeFileSync(profile, 'cd /; echo moved');
  t.after(() => rmSync(profile));
  assert.equal((await run(...inCampaign(w, 'pwd'))).stdout, `moved\n${w.dir}\n`);
});

const inPlainRun = (w, script) => [
  { ...operator, extraArgs: operator.extra_args },
  launch(`cd ${w.dir}; ${script}`, { env: { SFLOW_TASK_OUTPUT_DIR: w.dir }, failureFile: w.path('failure') }),
];

for (const [whose, attempt] of Object.entries({ "a campaign's": inCampaign, "a plain recipe's": inPlainRun })) {
  test(`${whose} script waits for an earlier attempt that outlives its connection`, lab, async (t) => {
    const w = workspace(t);
    const first = start(...attempt(w, "trap '' TERM; touch began; until [ -e go ]; do sleep 0.05; done; touch over"));
    await until(() => w.exists('began'));
    const second = start(...attempt(w, 'ls over'));
    await once(second.child.stdout, 'readable');
    first.child.kill('SIGKILL');
    w.write('go', '');
    assert.match((await second.result).stdout, /waiting for an earlier attempt.*\nover\n$/);
  });
}

test("a variable with one of bash's read-only names does not fail a task", lab, async (t) => {
  const w = plain(t, { a: { operator, fail_fast: true, script: ['echo "$Z"'] } }, { variables: { UID: 4321, Z: 1 } });
  await w.ok('run');
  assert.equal(w.said('a').at(-1), '1');
});
