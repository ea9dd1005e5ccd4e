// Needs an image that is too large to build for every test run. docs/kubernetes.md has the commands.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { defineKind, object, onCluster, slowly } from './support.ts';

const tasks = (launch) => ({
  t: {
    fail_fast: true,
    script: ['echo "set up on $SFLOW_TASK_NODE_NAME" > /tmp/setup', `export GREETING='a, "b" $(c)'`, launch],
  },
});
const RANKS = `mpirun -np 4 --allow-run-as-root --bind-to none sh -c 'echo "rank $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $(hostname): $(cat /tmp/setup), $GREETING, $OMP_NUM_THREADS"'`;
const EXPECTED = [1, 1, 2, 2].map(
  (node, rank) => `0: rank ${rank}/4 node${node}: set up on node${node}, a, "b" $(c), 8`,
);
const options = (route) => ({
  backend: { nodes: 2 },
  operator: {
    type: 'k8s_mpi',
    image: 'localhost/spflow-mpi:1',
    run_as_root: true,
    mpi: { route, slots_per_worker: 2 },
  },
});

test('mpirun spans two pods', requires('kubernetes'), async (t) => {
  const w = await onCluster(t, tasks(RANKS), options('auto'));
  await w.ok('run');
  assert.deepEqual(w.said('t').sort(), EXPECTED);
  await w.isClean();
});

test('a rank that fails on the worker fails the task', requires('kubernetes'), async (t) => {
  const w = await onCluster(
    t,
    tasks(`mpirun -np 4 --allow-run-as-root --bind-to none sh -c '[ $(hostname) = node1 ] || exit 7'`),
    options('pods'),
  );
  assert.match((await w.exits(1, 'run')).output, /exit code 7/);
  await w.isClean();
});

test(
  "mpirun spans the pods of an MPIJob, with this test in its controller's place",
  requires('kubernetes'),
  async (t) => {
    await defineKind(t, 'MPIJob', 'kubeflow.org', 'v2beta1');
    const hostfile = object('ConfigMap', 'hostfile', {
      data: { hostfile: 'job-launcher.job slots=2\njob-worker-0.job slots=2\n' },
    });
    const w = await onCluster(t, tasks(RANKS), { ...options('auto'), objects: [hostfile] });
    const run = w.start('run');
    const job = await slowly(async () => (await w.list('mpijobs'))[0]);
    for (const [role, name] of [
      ['Worker', 'job-worker-0'],
      ['Launcher', 'job-launcher'],
    ]) {
      const { metadata, spec } = job.spec.mpiReplicaSpecs[role].template;
      spec.hostAliases = ['job-launcher', 'job-worker-0'].map((host, index) => ({
        ip: `10.77.0.1${index + 1}`,
        hostnames: [`${host}.job`, host],
      }));
      spec.volumes.push({ name: 'hostfile', configMap: { name: 'hostfile' } });
      spec.containers[0].volumeMounts.push({ name: 'hostfile', mountPath: '/etc/mpi' });
      await w.kubectl(['create', '-f', '-'], [object('Pod', name, { metadata: { ...metadata, name }, spec })]);
      if (role === 'Worker') await w.kubectl(['wait', '--for=condition=Ready', `pod/${name}`]);
    }
    assert.equal((await run.result).code, 0, run.output());
    assert.deepEqual(w.said('t').sort(), EXPECTED);
    await w.isClean('pods,secrets,mpijobs');
  },
);
