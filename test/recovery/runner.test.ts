// Races that a driver meets too seldom for a test, so the runner is driven by itself.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import '../support/text-modules.ts';
import { until, workspace } from '../support/workspace.ts';

const { frame, requestText } = await import('../../src/runner/protocol.ts');
const { runnerEnvironment } = await import('../../src/runner/runner.ts');

function runnerOf(t, place, script) {
  const program = runnerEnvironment('a-1').SPFLOW_RUNNER_SCRIPT;
  const args = ['--norc', '-c', program, 'runner', place.path('record'), '600', 'plain'];
  const runner = spawn('bash', args);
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
