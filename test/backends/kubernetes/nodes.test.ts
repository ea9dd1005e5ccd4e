import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Kubectl } from '../../../src/backends/kubernetes/client/kubectl.ts';
import { roomOn } from '../../../src/backends/kubernetes/nodes.ts';
import { parseQuantity } from '../../../src/recipe/kubernetes/values.ts';
import { requires } from '../../support/services.ts';
import { HOLD, image, kubectl, object, onCluster, printed, release } from './support.ts';

// These change the nodes that all tests share, so they run one at a time.
const lab = requires('kubernetes');
const patchStatus = (kind, name, status) => [
  'patch',
  kind,
  name,
  '--subresource=status',
  '-p',
  JSON.stringify({ status }),
];

test('a quantity is read as Kubernetes reads it', () => {
  const amounts = {
    '1E3': 1000,
    '1E': 1e18,
    '+2Ki': 2048,
    '500m': 0.5,
    '250000u': 0.25,
    '.5G': 5e8,
    '1e3Mi': undefined,
    '1K': undefined,
  };
  for (const [text, amount] of Object.entries(amounts)) assert.equal(parseQuantity(text), amount, text);
});

test("a node's room is less what sidecars and init containers hold", lab, async (t) => {
  const container = (name, memory, rest = {}) => ({
    name,
    image,
    command: ['sleep', '600'],
    resources: { requests: { memory } },
    ...rest,
  });
  const spec = {
    nodeName: 'node1',
    terminationGracePeriodSeconds: 0,
    initContainers: [container('sidecar', '20Mi', { restartPolicy: 'Always' }), container('init', '40Mi')],
    containers: [container('main', '10Mi')],
  };
  const client = new Kubectl({ kubeconfig: process.env.KUBECONFIG, namespace: 'default', extraArgs: [] });
  const node = await client.get('/api/v1/nodes/node1');
  const room = async () => (await roomOn(client, node, { largest: { cpus: 1, memory: 0 } })).memory;
  const before = await room();
  const w = await onCluster(t, {}, { objects: [object('Pod', 'neighbour', { spec })] });
  t.after(() => w.kubectl(['delete', 'pod', 'neighbour']));
  assert.equal(before - (await room()), 60 * 2 ** 20);
});

test('a tainted node does not decide how many GPUs are held', lab, async (t) => {
  for (const [node, count] of [
    ['node1', '2'],
    ['node2', '4'],
  ]) {
    const offer = (gpus) =>
      kubectl(patchStatus('node', node, { capacity: { 'lab.test/big': gpus }, allocatable: { 'lab.test/big': gpus } }));
    await offer(count);
    t.after(() => offer(null));
  }
  await kubectl(['taint', 'node', 'node2', 'team=other:NoSchedule']);
  t.after(() => kubectl(['taint', 'node', 'node2', 'team-']));
  const tasks = { a: { resources: { gpus: { count: 1 } }, script: ['echo ${{ backends.lab.nodes[0].num_gpus }}'] } };
  for (const [tolerations, gpus] of [
    [undefined, '2'],
    [[{ key: 'team', value: 'other' }], '4'],
  ]) {
    const w = await onCluster(t, tasks, {
      backend: { gpu_resource_name: 'lab.test/big', rdma: 'disable', tolerations },
    });
    await w.ok('run');
    assert.deepEqual(w.said('a'), [gpus]);
  }
});

test('an eviction that is announced and never made does not end the task', lab, async (t) => {
  const w = await onCluster(t, { a: { script: [HOLD] } });
  const run = w.start('run');
  await printed(run, /holding/);
  const pod = await w.podOf('a');
  const condition = { type: 'DisruptionTarget', status: 'True', reason: 'EvictionByEvictionAPI' };
  await w.kubectl(patchStatus('pod', pod.metadata.name, { conditions: [condition] }));
  await release(w, pod);
  assert.equal((await run.result).code, 0, run.output());
});

test('an eviction that is made fails the task, and says so', lab, async (t) => {
  const w = await onCluster(t, { a: { script: [HOLD] } });
  const run = w.start('run');
  await printed(run, /holding/);
  const { name } = (await w.podOf('a')).metadata;
  const path = `/api/v1/namespaces/${w.namespace}/pods/${name}/eviction`;
  await w.kubectl(['create', '--raw', path, '-f', '-'], [object('Eviction', name, {}, 'policy/v1')]);
  assert.equal((await run.result).code, 1);
  assert.match(run.output(), /its pod on node\d was evicted/);
});
