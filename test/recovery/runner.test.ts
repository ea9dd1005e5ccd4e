// Races that a driver meets too seldom for a test, so the runner is driven by itself.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import '../support/text-modules.ts';
import { until, workspace } from '../support/workspace.ts';

const { SHELL_LIBRARY } = await import('../../src/operators/background.ts');
const { frame, requestText } = await import('../../src/runner/protocol.ts');
const { runnerEnvironment } = await import('../../src/runner/runner.ts');

function runnerOf(t, place, script, env) {
  const program = runnerEnvironment('a-1').SPFLOW_RUNNER_SCRIPT;
  const args = ['--norc', '-c', program, 'runner', place.path('record'), '600', 'plain'];
  const runner = spawn('bash', args, { env: { ...process.env, ...env } });
  t.after(() => runner.kill());
  const command = { argv: ['bash', '-c', script], env: {} };
  const checks = { paths: [], weigh: [], floors: [] };
  const request = requestText({
    id: 'a',
    command,
    dir: place.dir,
    log: place.path('log'),
    clear: [],
    checks,
    grace: 1,
  });
  runner.stdin.on('error', () => {}).write(frame('R', 0, request));
  return runner;
}

test('sampling processes as they end does not end the runner', async (t) => {
  const place = workspace(t);
  const runner = runnerOf(t, place, 'touch up; while :; do sleep 0.001 & sleep 0.002 & sleep 0.003 & wait; done');
  const [said, complained] = [text(runner.stdout), text(runner.stderr)];
  await until(() => place.exists('up'));
  runner.stdin.end(frame('M').repeat(6000));
  assert.equal(await complained, '');
  assert.match(await said, /^peak a \d+$/m);
});

test('a worker that is told to stop before it hears of Slurm’s TERM does not repeat the TERM', async (t) => {
  const place = workspace(t);
  const script = "trap 'echo term >> events' TERM; echo $$ $PPID > pids; while :; do sleep 0.02; done";
  const runner = runnerOf(t, place, script, { SLURM_JOB_ID: '1' });
  const [task, worker] = (await until(() => place.lines('pids')[0])).split(' ').map(Number);
  const children = readFileSync(`/proc/${runner.pid}/task/${runner.pid}/children`, 'utf8').match(/\d+/g).map(Number);
  // As proctrack/linuxproc does, children first.
  process.kill(task, 'SIGTERM');
  await until(() => place.exists('events'));
  for (const pid of [...children, runner.pid]) if (pid !== worker) process.kill(pid, 'SIGTERM');
  await once(runner, 'exit');
  assert.deepEqual(place.lines('events'), ['term']);
});

test('in a step, a runner answers the first piece of a long frame, so that TCP lets the rest go', async (t) => {
  const place = workspace(t);
  const args = ['--norc', '-c', runnerEnvironment('a-1').SPFLOW_RUNNER_SCRIPT, 'runner', place.path('record'), '600'];
  const runner = spawn('bash', args, { env: { ...process.env, SLURM_STEP_ID: '0' } });
  t.after(() => runner.kill());
  let said = '';
  runner.stdout.on('data', (piece) => {
    said += piece;
  });
  const long = frame('B', 0, 'x'.repeat(1011));
  runner.stdin.write(frame('B', 0, 'x'.repeat(1010)) + long.slice(0, 1024));
  await until(() => said.endsWith('\n\n'));
  runner.stdin.end(long.slice(1024) + frame('Q'));
  await once(runner, 'close');
  assert.match(said, /^hello .*\n\nbye\n$/);
});

test("a worker finds its task's processes and no others without a search of all, while traps interrupt it", async (t) => {
  const strangers = Array.from({ length: 20 }, () => spawn('sleep', ['600']));
  t.after(() => strangers.map((stranger) => stranger.kill()));
  const place = workspace(t);
  const worker = `
    set -m; shopt -s nullglob; grep() { echo all >>searched; }
    _sp_is_worker=1 _sp_tag=$((1900000000000000000 + $$)) worker=$BASHPID; mkfifo pids
    (_sp_take_tag; (setsid sh -c 'echo $$ >pids; exec sleep 600' &); exec sleep 600) >/dev/null &
    _sp_pid=$!; read -r orphan <pids
    trap '_sp_is_alive "$_sp_pid"; [[ 9 =~ (.) ]]' USR1
    while kill -USR1 "$worker"; do sleep 0.001; done >/dev/null &
    for round in {1..100}; do _sp_find_left; echo "\${_sp_left[*]}"; done >found
    echo "$_sp_pid $orphan" >own; kill "$_sp_pid" "$orphan"`;
  const nearby = readFileSync(new URL('../../src/runner/nearby.sh', import.meta.url), 'utf8');
  const script = `${SHELL_LIBRARY}${nearby}(${worker}); :`;
  await once(spawn('bash', ['--norc', '-c', script], { cwd: place.dir, stdio: 'ignore' }), 'exit');
  const setsIn = (name) =>
    place
      .read(name)
      .trimEnd()
      .split('\n')
      .map((line) => new Set(line.split(' ')));
  assert.deepEqual(setsIn('found'), Array(100).fill(setsIn('own')[0]));
  assert.ok(!place.exists('searched'));
});
