import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { ask, awaitFile, FOREVER, freePort, isAlive, listenOn, readyOn } from '../../sflow/support.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { onLab } from './sflow-support.ts';

const on = (index) => ({ nodes: { indices: [index] } });

for (const campaign of [undefined, { units: [{ name: 'item', values: ['a', 'b'] }] }]) {
  test(
    `a server is awaited by each probe and asked from another node${campaign ? ', in a campaign' : ''}`,
    requires('slurm'),
    async (t) => {
      const port = await freePort();
      const url = '${{ task.server.service.url }}';
      const checks = [
        { tcp_port: { port, on_node: 'each' } },
        { http_get: { url } },
        { http_post: { url, body: 'x' } },
        readyOn('listening'),
      ];
      const server = {
        resources: on(0),
        ports: [{ port }],
        script: ['cd ${{ workspace.dir }}', 'echo $$ > pid; echo $SLURMD_NODENAME > nodes', listenOn(port)],
        probes: { readiness: checks.map((check) => ({ ...check, interval: '0.1s' })) },
      };
      const client = {
        ...(campaign ? { for_each: 'item' } : { replicas: { count: 2 } }),
        resources: on(1),
        depends_on: ['server'],
        script: [
          'cd ${{ workspace.dir }}',
          `echo $SLURMD_NODENAME $(${ask('${{ task.server.service.host }}', port)}) >> nodes`,
        ],
      };
      const w = onLab(t, { server, client }, { backend: { nodes: 2 }, campaign });
      await w.ok('run', '--include-nodes', 'n1,n2');
      assert.deepEqual(w.lines('nodes'), ['n1', 'n2 pong', 'n2 pong']);
      assert.ok(!isAlive(w.read('pid')));
      w.assertReleased();
    },
  );
}

test('services get TERM and time to act on it, dependents first, and leave nothing', requires('slurm'), async (t) => {
  const service = (name, depends_on) => ({
    depends_on,
    script: [
      `trap 'sleep 0.${depends_on.length * 3}; echo ${name} >> order; exit' TERM`,
      `${FOREVER} & echo $! >> pids`,
      'echo up; wait',
    ],
    probes: { readiness: readyOn('up') },
  });
  const w = onLab(t, { store: service('store', []), api: service('api', ['store']) });
  await w.ok('run');
  assert.deepEqual(w.lines('order'), ['api', 'store']);
  await until(() => !w.lines('pids').some(isAlive));
  w.assertReleased();
});

test('a timeout ends the step before its retry starts', requires('slurm'), async (t) => {
  const script = ['if [ -e pid ]; then ! kill -0 $(cat pid); exit; fi', 'echo $$ > pid', FOREVER];
  const w = onLab(t, { t: { script, timeout: 3, retries: { count: 1, interval: 0 } } });
  assert.match((await w.ok('run')).output, /timed out/);
});

test('a service that dies fails the run', requires('slurm'), async (t) => {
  const w = onLab(t, {
    s: { script: ['echo up', awaitFile('asked'), 'exit 4'], probes: { readiness: readyOn('up') } },
    c: { depends_on: ['s'], script: ['touch asked', FOREVER] },
  });
  assert.match((await w.exits(1, 'run')).output, /exit code 4/);
  w.assertReleased();
});

for (const [signal, code] of Object.entries({ SIGINT: 130, SIGKILL: null })) {
  test(`${signal} gives the allocation back, and --resume takes another`, requires('slurm'), async (t) => {
    const w = onLab(t, {
      first: { script: ['echo first >> ran'] },
      last: { depends_on: ['first'], script: ['echo last >> ran; echo $$ >> pids', awaitFile('go')] },
    });
    const { child, result } = w.start('run');
    await until(() => w.lines('pids').length > 0);
    process.kill(-child.pid, signal);
    assert.equal((await result).code, code);
    await until(() => w.jobs().length === 0 && !w.lines('pids').some(isAlive));
    w.write('go', '');
    await w.ok('run', '--resume');
    assert.deepEqual(w.lines('ran'), ['first', 'last', 'last']);
  });
}

test('SIGTERM withdraws a request that is still waiting', requires('slurm'), async (t) => {
  const w = onLab(t, { t: { script: ['true'] } });
  const { child, result } = w.start('run', '--extra-args=--begin=now+1hour');
  await until(() => w.jobs().length === 1);
  child.kill('SIGTERM');
  assert.equal((await result).code, 143);
  w.assertReleased();
});

test('a job that is cancelled from outside fails the run, even if its task exits 0', requires('slurm'), async (t) => {
  const w = onLab(t, { t: { script: ["trap 'exit 0' TERM; touch started", `${FOREVER} & wait`] } });
  const { result } = w.start('run');
  await until(() => w.exists('started'));
  execFileSync('scancel', [w.jobs()[0].id]);
  const { code, output } = await result;
  assert.equal(code, 1, output);
  assert.match(output, /cancelled/i);
});

test('an allocation that spflow runs in is used and left alone', requires('slurm'), async (t) => {
  const w = onLab(t, { t: { script: ['echo $SFLOW_BACKEND_JOB_ID'] } });
  const id = execFileSync('sbatch', ['--parsable', '--output=/dev/null', '--time=5', `--wrap=${FOREVER}`], {
    encoding: 'utf8',
  }).trim();
  t.after(() => execFileSync('scancel', [id]));
  const nodes = () => execFileSync('squeue', ['-h', '-t', 'R', '-j', id, '-o', '%N'], { encoding: 'utf8' }).trim();
  Object.assign(w.env, { SLURM_JOB_ID: id, SLURM_JOB_NODELIST: await until(nodes) });
  await w.ok('run');
  assert.deepEqual(w.said('t'), [`0: ${id}`]);
  assert.ok(w.runs()[0].startsWith(`${id}-wf-`));
  assert.notEqual(nodes(), '');
});
