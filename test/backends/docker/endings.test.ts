import assert from 'node:assert/strict';
import { test } from 'node:test';
import { processes, sleepers, testRunningElsewhere } from '../../support/elsewhere.ts';
import { until } from '../../support/workspace.ts';
import { backends, containers, docker, image, lab, onDocker } from './support.ts';

testRunningElsewhere(lab, { top: { backends: backends() }, remains: containers });

/** A run whose container is frozen, so that only the daemon can end it, beside one of another allocation. */
async function frozenRun(t) {
  const { script, started } = sleepers();
  const w = onDocker(t, { a: { script } });
  const run = w.start('run');
  await started();
  const [ours] = containers();
  const [token] = docker('inspect', '--format', '{{index .Config.Labels "spflow.allocation"}}', ours);
  docker('pause', ours);
  docker('create', '--name', 'other', '--label', `spflow.allocation=${token}0`, image);
  t.after(() => docker('rm', 'other'));
  return { w, run, token };
}

test("the guardian of a killed driver removes its containers, and no other's", lab, async (t) => {
  const { run } = await frozenRun(t);
  run.child.kill('SIGKILL');
  await until(() => containers().join() === 'other');
});

test('with the guardian gone too, cancel finds them on the daemon that the run used', lab, async (t) => {
  const { w, run, token } = await frozenRun(t);
  const guardian = processes().find(({ line }) => line.includes(token) && line.endsWith('spflow-guardian\0'));
  process.kill(guardian.pid, 'SIGKILL');
  run.child.kill('SIGKILL');
  await run.result;
  assert.equal(containers().length, 2);
  w.env.DOCKER_HOST = `unix://${w.path('no.sock')}`;
  await w.ok('cancel');
  assert.deepEqual(containers(), ['other']);
});

test('a container that somebody stops has not succeeded, though its script exits 0', lab, async (t) => {
  const { script, started } = sleepers();
  const run = onDocker(t, { a: { script } }).start('run');
  await started();
  docker('stop', ...containers());
  const { code, output } = await run.result;
  assert.equal(code, 1, output);
  assert.match(output, /the container of \S+ was cut off before its script ended/);
});

test("docker's own failures are failures to launch, with its reason", lab, async (t) => {
  const w = onDocker(t, {
    absent: { operator: { image: 'localhost/absent:1', extra_args: ['--pull=never'] }, script: ['true'] },
    typo: { operator: { mounts: ['./typo:/data:ro'] }, script: ['true'] },
    misspelt: { operator: { extra_args: ['--shm-sise=1g'] }, script: ['true'] },
  });
  const { output } = await w.exits(1, 'run', '--keep-going');
  assert.match(output, /launch.*the container of localhost\/absent:1 did not start: .*No such image/);
  assert.match(output, /launch.*did not start: unknown flag: --shm-sise/);
  assert.match(output, /launch.*did not start: .*does not exist: \S+typo/);
  assert.equal(w.exists('typo'), false);
});

test('a daemon that cannot be reached stops the run before any task', lab, async (t) => {
  const w = onDocker(t, { a: { script: ['true'] } });
  w.env.DOCKER_HOST = `unix://${w.path('no.sock')}`;
  assert.match((await w.exits(2, 'run')).output, /Backend "box" cannot use "docker --host unix:.*Cannot connect/);
});

test('a campaign runs a task again, at no cost in retries, when its container is killed', lab, async (t) => {
  const { script, started } = sleepers();
  const tasks = {
    a: { script: ['if [ -e tried ]; then touch made; exit; fi; touch tried', ...script], products: { made: 'made' } },
  };
  const w = onDocker(t, tasks, { campaign: {} });
  const run = w.start('run');
  await started();
  docker('kill', ...containers());
  assert.equal((await run.result).code, 0, run.output());
  assert.ok(w.exists('made'));
});

test('a run keeps to the context that was current at its start', lab, async (t) => {
  const tasks = {
    move: { operator: { type: 'bash' }, script: ['docker context use dead'] },
    a: { depends_on: ['move'], script: ['true'] },
  };
  const w = onDocker(t, tasks);
  const own = (...args) => docker('--config', w.path('client'), 'context', ...args);
  own('create', 'lab', '--docker', `host=${process.env.DOCKER_HOST}`);
  own('create', 'dead', '--docker', `host=unix://${w.path('no.sock')}`);
  w.write('client/config.json', '{"currentContext":"lab"}');
  Object.assign(w.env, { DOCKER_HOST: '', DOCKER_CONFIG: w.path('client') });
  await w.ok('run');
  assert.match(w.read('client/config.json'), /dead/);
  assert.match(w.read(w.inRun('.spflow/journal.jsonl')), /"whereabouts":\[\["docker","--context","lab"\]\]/);
});

test('a container that runs out of memory fails with that cause', lab, async (t) => {
  const operator = { extra_args: ['--memory=16m', '--memory-swap=16m'] };
  const w = onDocker(t, { a: { operator, script: ['dd if=/dev/zero of=/dev/null bs=64M count=1'] } });
  await w.exits(1, 'run');
  assert.match(w.read(w.inRun('.spflow/journal.jsonl')), /"cause":"memory"/);
});
