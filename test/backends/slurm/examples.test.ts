import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { queuedJobs, requires } from '../../support/services.ts';
import { workspace } from '../../support/workspace.ts';
import { ended } from './batch-support.ts';

async function copyOf(t, sample) {
  const name = randomUUID();
  const w = workspace(t, { 'name.yaml': { backends: { cluster: { job_name: name } } } });
  await w.ok('sample', sample);
  const run = () => `sflow_output/${readdirSync(w.path('sflow_output')).find((entry) => entry.includes(sample))}`;
  return { w, name, files: [`${sample}.yaml`, 'name.yaml'], read: (path) => w.read(`${run()}/${path}`) };
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

for (const how of ['run', 'batch --submit']) {
  test(`${how}: a server is awaited, asked from another node and torn down`, requires('slurm', 'python'), async (t) => {
    const { w, name, files, read } = await copyOf(t, 'server_client');
    const args = [...how.split(' '), ...files, '--set', `PORT=${await freePort()}`];
    if (how === 'run') await w.ok(...args);
    else assert.equal((await ended(t, (await w.json(...args)).slurm_job_id)).state, 'COMPLETED');

    const log = read('server/server.log');
    assert.match(log, /"GET \/health /);
    const [, serverNode] = /serving on (n\d)/.exec(log);
    const { tasks } = JSON.parse(read('results.json'));
    for (const requests of [1, 5, 25]) {
      const { answered, node, latency_ms } = tasks[`client_${requests}`].values;
      assert.equal(answered, requests);
      assert.ok(/^n\d$/.test(node) && node !== serverNode && latency_ms > 0);
    }
    assert.equal(spawnSync('pgrep', ['-f', `${w.dir}/.*server.py`], { encoding: 'utf8' }).stdout, '');
    assert.deepEqual(
      queuedJobs(name).filter(({ state }) => state !== 'COMPLETING'),
      [],
    );
  });
}

test('a multi-node task and GPU slices get their nodes and GPUs', requires('slurm'), async (t) => {
  const { w, files, read } = await copyOf(t, 'nodes_and_gpus');
  await w.ok('run', ...files);
  const seen = (task) =>
    read(`${task}/${task}.log`)
      .match(/node n\d of .*/g)
      .sort();
  const [, a, b] = /of (n\d),(n\d)/.exec(seen('both_nodes')[0]);
  assert.notEqual(a, b);
  assert.deepEqual(
    seen('both_nodes'),
    [a, b].map((node) => `node ${node} of ${a},${b} has GPUs 0,1,2,3`),
  );
  assert.deepEqual(
    [0, 1, 2, 3].flatMap((index) => seen(`slice_${index}`)),
    [a, b].flatMap((node) => ['0,1', '2,3'].map((gpus) => `node ${node} of ${node} has GPUs ${gpus}`)),
  );
});
