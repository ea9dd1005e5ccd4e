import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { defineKind, HOLD, image, kubectl, object, onCluster, onLab, printed, release, slowly } from './support.ts';

const DRA = 'resource.k8s.io/v1';
const on = (gpus, nodes = 1) => ({ gpus: { count: gpus }, nodes: { count: nodes } });

/** Makes a node offer more, as a device plugin would. */
async function offer(t, node, resources) {
  const patch = (capacity) =>
    kubectl([
      'patch',
      'node',
      node,
      '--subresource=status',
      '--type=merge',
      '-p',
      JSON.stringify({ status: { capacity, allocatable: capacity } }),
    ]);
  await patch(resources);
  t.after(() => patch(Object.fromEntries(Object.keys(resources).map((name) => [name, null]))));
}

/** The task's pod as the API server took it, from a run that is then interrupted. */
async function admitted(w, look = async () => {}, ...flags) {
  const run = w.start('run', ...flags);
  const pod = await Promise.race([w.podOf('t'), run.result.then(({ output }) => assert.fail(output))]);
  await look();
  run.child.kill('SIGINT');
  assert.equal((await run.result).code, 130, run.output());
  return pod.spec;
}

describe('GPUs, which in the lab are only numbers', onLab(), () => {
  test("a node's are held whole, and pass to the tasks within a quota", async (t) => {
    for (const node of ['node1', 'node2']) await offer(t, node, { 'lab.test/gpu': '4' });
    const w = await onCluster(
      t,
      {
        first: { resources: { nodes: { count: 1 } }, script: ['echo ${{ backends.lab.nodes[1].num_gpus }}', HOLD] },
        wide: {
          depends_on: ['first'],
          resources: on(6, 2),
          script: ['echo "${CUDA_VISIBLE_DEVICES-unset} $NCCL_IB_DISABLE"', '((SFLOW_TASK_NODE_INDEX)) && exit', HOLD],
        },
      },
      {
        backend: { nodes: 2, gpu_resource_name: 'lab.test/gpu', rdma: 'disable' },
        objects: [object('ResourceQuota', 'gpus', { spec: { hard: { 'requests.lab.test/gpu': 8 } } })],
      },
    );
    const held = async () =>
      (await w.list('pods')).flatMap(({ spec }) => spec.containers[0].resources.limits?.['lab.test/gpu'] ?? []);
    const run = w.start('run');
    await printed(run, /first\] holding/);
    assert.deepEqual(await held(), ['4', '4']);
    await release(w, await w.podOf('first'));
    await printed(run, /wide\] 0: holding/);
    assert.deepEqual(await held(), ['3', '3']);
    await release(w, await w.podOf('wide'));
    assert.equal((await run.result).code, 0, run.output());
    assert.equal(w.said('first')[0], '4');
    assert.ok(w.said('wide').includes('1: unset 1'));
    await w.isClean();
  });

  // Each GPU shares its PCIe root with one card, so the placeholder's two pairs cannot all have the same.
  test('with DRA they are claimed together with their cards, in a ComputeDomain of the run', async (t) => {
    await defineKind(t, 'ComputeDomain', 'resource.nvidia.com', 'v1beta1');
    const objects = ['gpu', 'nic'].flatMap((kind) => {
      const driver = `${kind}.lab.test`;
      const devices = [0, 1].map((index) => ({
        name: `${kind}-${index}`,
        attributes: { 'resource.kubernetes.io/pcieRoot': { string: `pci0000:0${index}` } },
      }));
      return [
        object(
          'DeviceClass',
          driver,
          { spec: { selectors: [{ cel: { expression: `device.driver == "${driver}"` } }] } },
          DRA,
        ),
        object(
          'ResourceSlice',
          driver,
          {
            spec: { driver, nodeName: 'node2', pool: { name: 'node2', generation: 1, resourceSliceCount: 1 }, devices },
          },
          DRA,
        ),
      ];
    });
    const dra = { gpu_device_class: 'gpu.lab.test', rdma_device_class: 'nic.lab.test' };
    const w = await onCluster(
      t,
      { t: { resources: on(1), script: ['true'] } },
      {
        objects,
        backend: { scheduling: 'dra', dra, gpus_per_node: 2 },
        operator: { device_selectors: ['device.driver != ""'] },
      },
    );
    let [templates, domains] = [[], []];
    const look = async () => {
      [templates, domains] = await Promise.all([
        w.list('resourceclaimtemplates', 'spflow/attempt'),
        w.list('computedomains'),
      ]);
    };
    const spec = await admitted(w, look, '--kube-compute-domain-create');
    assert.equal(spec.nodeSelector['kubernetes.io/hostname'], 'node2');
    assert.deepEqual(spec.resourceClaims, [
      { name: 'gpu', resourceClaimTemplateName: templates[0].metadata.name },
      { name: 'channel', resourceClaimTemplateName: domains[0].spec.channel.resourceClaimTemplate.name },
    ]);
    assert.deepEqual(spec.containers[0].resources, { claims: [{ name: 'gpu' }, { name: 'channel' }] });
    const { requests, constraints } = templates[0].spec.spec.devices;
    assert.deepEqual(
      requests.map(({ exactly }) => [exactly.deviceClassName, exactly.count, exactly.selectors?.length]),
      [
        ['gpu.lab.test', 1, 1],
        ['nic.lab.test', 1, undefined],
      ],
    );
    assert.deepEqual(constraints, [{ requests: ['gpu', 'rdma'], matchAttribute: 'resource.kubernetes.io/pcieRoot' }]);
    await w.isClean('pods,resourceclaimtemplates,computedomains');
  });

  test('RDMA is asked for in the way that the node offers it', async (t) => {
    const card = (index) => `networking.gke.io.networks/rdma-${index}`;
    await offer(t, 'node1', { [card(0)]: '1', [card(1)]: '1', [card(2)]: '1', 'rdma/few': '1', 'rdma/many': '63' });
    const containerWith = async (rdma, more = {}, ...flags) => {
      const backend = { rdma, include_nodes: 'node1', gpus_per_node: 2, cpu_per_gpu: 3, ...more };
      const w = await onCluster(
        t,
        { t: { resources: on(2), script: ['sleep 600'] } },
        { backend, operator: { security_context: { capabilities: { add: ['SYS_PTRACE'] } } } },
      );
      const spec = await admitted(w, undefined, ...flags);
      const [container] = spec.containers;
      assert.deepEqual(container.securityContext.capabilities.add, ['IPC_LOCK', 'SYS_PTRACE']);
      assert.equal(container.resources.requests.cpu, '6');
      return { ...container, claims: spec.resourceClaims };
    };
    const [gke, shared, host] = await Promise.all([
      containerWith('auto'),
      containerWith('shared_device_plugin', { reservation: { handoff: 'destroy_before_create' } }),
      containerWith('host_device', { compute_domain: { channel: 'auto' } }, '--kube-compute-domain-channel', 'rack-7'),
    ]);
    assert.deepEqual(gke.resources.limits, { 'nvidia.com/gpu': '2', [card(0)]: '1', [card(1)]: '1' });
    assert.deepEqual(shared.resources.limits, { 'nvidia.com/gpu': '2', 'rdma/many': '1' });
    assert.ok(host.volumeMounts.some(({ mountPath }) => mountPath === '/dev/infiniband'));
    assert.deepEqual(host.claims, [{ name: 'channel', resourceClaimTemplateName: 'rack-7' }]);
  });

  test('nvlink_domain_label_key takes all nodes from one domain', async (t) => {
    for (const node of ['node1', 'node2']) await offer(t, node, { 'lab.test/linked': '1' });
    const backend = (key) => ({
      nodes: 2,
      gpus_per_node: 1,
      gpu_resource_name: 'lab.test/linked',
      rdma: 'disable',
      dra: { nvlink_domain_label_key: key },
      reservation: { timeout: 5 },
    });
    const tasks = { t: { resources: on(2, 2), script: ['true'] } };
    const apart = await onCluster(t, tasks, { backend: backend('kubernetes.io/hostname') });
    assert.match((await apart.exits(8, 'run')).output, /pod affinity/);
    const together = await onCluster(t, tasks, { backend: { ...backend('kubernetes.io/os'), reservation: {} } });
    assert.doesNotMatch((await together.ok('run')).output, /no effect/);
  });

  test('an MPI task on one node gets slots for its GPUs and hands on its variables', async (t) => {
    // The lab's image has no MPI. mpirun.manual.ts runs the real one.
    const standIn = '#!/bin/sh\necho "$*"; cat "$OMPI_MCA_orte_default_hostfile"; echo "threads $OMP_NUM_THREADS"\n';
    const w = await onCluster(
      t,
      {
        t: {
          resources: on(2),
          env: { APP_A: 1, OTHER: 1 },
          script: ['cp "$MPI" /tmp/mpirun; chmod +x /tmp/mpirun', 'export PATH=/tmp:$PATH MINE=1', 'mpirun -np 2 app'],
        },
      },
      {
        backend: { gpus_per_node: 2, include_nodes: 'node2' },
        operator: { type: 'k8s_mpi', mpi: { forward_env_prefixes: ['APP_'] } },
        artifacts: { MPI: { uri: 'file://mpirun', content: standIn } },
      },
    );
    await w.ok('run');
    const [args, ...rest] = w.said('t');
    assert.deepEqual(rest, ['localhost slots=2', 'threads 8']);
    assert.deepEqual(
      args.replace(/-x (SFLOW|NCCL|GLOO)_\w+ /g, ''),
      '-x APP_A -x MINE -x OMP_NUM_THREADS -x PATH -np 2 app',
    );
  });

  test('an MPI task on two nodes fails if its mpirun gets past the stand-in', async (t) => {
    const data = Object.fromEntries(['ssh', 'sshd', 'ssh-keygen', 'mpirun'].map((name) => [name, '#!/bin/sh\n']));
    const task = (first) => ({ script: [`export PATH=${first}:$PATH`, 'exec mpirun app'] });
    const w = await onCluster(
      t,
      { missed: task('/opt/mpi'), joined: task('/spflow/bin:/opt/mpi') },
      {
        backend: { nodes: 2, collect_max_file_size: 0 },
        objects: [object('ConfigMap', 'mpi', { data })],
        operator: {
          type: 'k8s_mpi',
          mpi: { route: 'pods' },
          container_overrides: {
            volumeMounts: ['/opt/mpi', '/usr/local/sbin'].map((mountPath) => ({ name: 'mpi', mountPath })),
          },
          env: [{ name: 'PATH', value: '/usr/local/sbin:/usr/local/bin:/usr/bin:/bin' }],
          pod_overrides: { volumes: [{ name: 'mpi', configMap: { name: 'mpi', defaultMode: 0o555 } }] },
        },
      },
    );
    const { output } = await w.exits(1, 'run', '--keep-going');
    assert.deepEqual(output.match(/(?<=^failed +)\w+/gm), ['missed'], output);
    assert.match(w.said('missed').join('\n'), /ended without reaching spflow's mpirun/);
  });

  test('an MPI task becomes an MPIJob once the cluster knows the kind', async (t) => {
    const mpi = {
      route: '${{ variables.ROUTE }}',
      slots_per_worker: 4,
      launcher_discovery_timeout: '${{ variables.WAIT }}',
      worker_setup_timeout_seconds: 61,
    };
    const w = await onCluster(
      t,
      { t: { script: ['mpirun app'] } },
      { variables: { ROUTE: 'auto', WAIT: 600 }, backend: { nodes: 2 }, operator: { type: 'k8s_mpi', mpi } },
    );
    assert.match((await w.exits(1, 'run', '--set', 'ROUTE=operator')).output, /needs Kubeflow's MPI Operator/);

    await defineKind(t, 'MPIJob', 'kubeflow.org', 'v2beta1');
    const run = w.start('run');
    const { spec } = await slowly(async () => (await w.list('mpijobs'))[0]);
    const { Launcher, Worker } = spec.mpiReplicaSpecs;
    assert.deepEqual(
      [spec.slotsPerWorker, spec.runLauncherAsWorker, Launcher.replicas, Worker.replicas],
      [4, true, 1, 1],
    );
    assert.deepEqual(Worker.template.spec.containers[0].readinessProbe, {
      tcpSocket: { port: 2222 },
      periodSeconds: 5,
      failureThreshold: 13,
    });
    assert.equal(Launcher.template.spec.containers[0].image, image);
    await w.kubectl(
      ['create', '--dry-run=server', '-f', '-'],
      [Launcher, Worker].map(({ template }) => object('Pod', 'trial', { spec: template.spec })),
    );
    run.child.kill('SIGINT');
    assert.equal((await run.result).code, 130);
    const { output } = await w.exits(1, 'run', '--set', 'WAIT=1');
    assert.match(output, /only 0 of its 2 pods have appeared after 1s; is the MPI Operator running/);
    await w.isClean('mpijobs,pods,secrets');
  });
});
