import assert from 'node:assert/strict';
import { test } from 'node:test';
import { plain } from './support.ts';

const edges = async (w, ...args) =>
  Object.fromEntries((await w.json('run', '--dry-run', ...args)).tasks.map((task) => [task.name, task.depends_on]));

test('parallel groups are linked all to all, and a sequential one at its ends', async (t) => {
  const w = plain(t, [
    { name: 'a', replicas: { count: 2 }, script: ['true'] },
    { name: 'b', replicas: { count: 2, policy: 'sequential' }, depends_on: ['a'], script: ['true'] },
    { name: 'c', replicas: {}, depends_on: ['b'], script: ['true'] },
    { name: 'd', required_by: ['c', 'absent'], script: ['true'] },
  ]);
  assert.deepEqual(await edges(w), { a_0: [], a_1: [], b_0: ['a_0', 'a_1'], b_1: ['b_0'], c_0: ['b_1', 'd'], d: [] });
});

test('parallel replicas all run at once, whatever the number of CPUs', async (t) => {
  const script = ['touch here_$SFLOW_REPLICA_INDEX', 'until [ "$(echo here_* | wc -w)" = 20 ]; do sleep 0.1; done'];
  const w = plain(t, [{ name: 't', replicas: { count: 20 }, timeout: 90, script }]);
  assert.equal((await w.json('run')).counts.t.done, 20);
});

test('sequential replicas, and any under -j 1, run one at a time', async (t) => {
  const script = ['mkdir busy', 'echo $SFLOW_REPLICA_INDEX >> order', 'sleep 0.05', 'rmdir busy'];
  const w = plain(t, [{ name: 't', fail_fast: true, replicas: { count: 3, policy: '${{ POLICY }}' }, script }], {
    variables: { POLICY: 'sequential' },
  });
  await w.ok('run');
  assert.deepEqual(w.lines('order'), ['0', '1', '2']);
  await w.ok('run', '--set', 'POLICY=parallel', '-j', '1');
});

test('a sweep is named after its values, which vary in expressions and in the environment', async (t) => {
  const script = ['echo $SFLOW_REPLICA_INDEX $RATE $SIZE ${{ variables.SIZE * 2 }}'];
  const w = plain(t, [{ name: 't', replicas: { variables: ['RATE', 'SIZE'] }, script }], {
    variables: { RATE: { value: 1.5, domain: [1.5, 'a-b c'] }, SIZE: { value: 1, domain: [1, 2, 3] } },
  });
  await w.ok('run', '--set', 'SIZE=[16,32]');
  assert.deepEqual(['t_1_5_16', 't_1_5_32', 't_a_b_c_16', 't_a_b_c_32'].flatMap(w.said), [
    '0 1.5 16 32',
    '1 1.5 32 64',
    '2 a-b c 16 32',
    '3 a-b c 32 64',
  ]);
  assert.equal(Object.keys(await edges(w, '--set', 'SIZE=2')).length, 6);
});

test('values that look alike, or hold a slash, each get a folder of their own', async (t) => {
  const domain = ['1.2', '1-2', '../up'];
  const w = plain(t, [{ name: 't', replicas: { variables: ['V'] }, script: ['echo $V'] }], {
    variables: { V: { value: '1.2', domain } },
  });
  const names = Object.keys(await edges(w));
  await w.ok('run');
  assert.deepEqual(names.flatMap(w.said), domain);
  assert.ok(names.every((name) => /^\w+$/.test(name)));
});

test('a cycle, a bad count and a replica in depends_on are refused', async (t) => {
  const task = (name, more) => ({ name, script: ['true'], ...more });
  for (const [tasks, complaint] of [
    [[task('a', { depends_on: ['b'] }), task('b', { depends_on: ['a'] })], /a.*b.*a|b.*a.*b/],
    [[task('a', { replicas: { count: 0 } })], /at least 1|from 1/],
    [[task('a', { replicas: { count: 3, variables: ['V'] } })], /3.*2|2.*3/],
    [[task('a', { replicas: { count: 2 } }), task('b', { depends_on: ['a_0'] })], /a_0/],
    [[task('a', { replicas: { count: 2 } }), task('a_1')], /a_1/],
  ]) {
    const w = plain(t, tasks, { variables: { V: { value: 1, domain: [1, 2] } } });
    assert.match((await w.exits(2, 'run')).stderr, complaint);
  }
});

test('GPU slices reach their tasks, and are used again after an ancestor has ended', async (t) => {
  const script = ['echo $SFLOW_TASK_ASSIGNED_NODE_NAMES $CUDA_VISIBLE_DEVICES'];
  const w = plain(
    t,
    [
      { name: 'a', replicas: { count: 3 }, resources: { gpus: { count: 2 } }, script },
      { name: 'b', depends_on: ['a'], resources: { gpus: { indices: [3, 1] } }, script },
      { name: 'c', depends_on: ['b'], resources: { gpus: { count: 8 } }, script },
    ],
    { backends: { here: { type: 'local', nodes: 2, gpus_per_node: 4 } } },
  );
  await w.ok('run');
  assert.deepEqual(['a_0', 'a_1', 'a_2', 'b', 'c'].flatMap(w.said), [
    'localhost 0,1',
    'localhost 2,3',
    'localhost-1 0,1',
    'localhost 3,1',
    'localhost,localhost-1 0,1,2,3',
  ]);
});

test('a request that does not fit says who holds what', async (t) => {
  const gpus = (count) => ({ resources: { gpus: { count } }, script: ['true'] });
  const w = plain(t, { holder: gpus(3), late: gpus(2) }, { backends: { here: { type: 'local', gpus_per_node: 4 } } });
  assert.match((await w.exits(2, 'run')).stderr, /late[\s\S]*holder/);
  assert.deepEqual(w.runs(), []);
});

test('short replicas that share a runner keep their own logs, even from a process that one of them left behind', async (t) => {
  const stray = `setsid bash -c 'until [ -e over ]; do echo stray; sleep 0.01; done' &`;
  const script = [`if [ $SFLOW_REPLICA_INDEX = 0 ]; then ${stray} fi`, 'printf "I am $SFLOW_REPLICA_INDEX"'];
  const w = plain(t, [
    { name: 't', replicas: { count: 60 }, script },
    { name: 'last', depends_on: ['t'], script: ['touch over'] },
  ]);
  await w.ok('run');
  for (let index = 1; index < 60; index++) assert.deepEqual(w.said(`t_${index}`), [`I am ${index}`]);
});
