import assert from 'node:assert/strict';
import { test } from 'node:test';
import '../../support/services.ts';
import { plain } from '../../sflow/support.ts';

function recipe(t, tasks, { backend, operator, ...top } = {}) {
  const backends = { k: { type: 'kubernetes', nodes: 2, ...backend }, here: { type: 'local' } };
  return plain(t, tasks, { backends, operators: { pod: { type: 'k8s_mpi', image: 'app:1', ...operator } }, ...top });
}

const task = (more = {}) => ({ operator: 'pod', script: ['true'], ...more });

test('a dry-run needs no cluster, nor the paths that are only there', async (t) => {
  const service = {
    resources: { gpus: { count: 8, release_after: 'task_ready' } },
    probes: { readiness: { tcp_port: { port: 80 } } },
  };
  const w = recipe(
    t,
    { server: task(service), client: task({ depends_on: ['server'], resources: { gpus: { count: 8 } } }) },
    { backend: { gpus_per_node: 8 }, artifacts: { MODEL: 'fs:///models/absent' } },
  );
  w.env.PATH = '';
  const { stdout, stderr } = await w.ok('run', '--dry-run', '--json');
  assert.deepEqual(
    JSON.parse(stdout).tasks.map(({ nodes }) => nodes),
    [[0], [1]],
  );
  assert.match(stderr, /cannot share its GPUs, so they are released after task_completion/);
  assert.match(stderr, /MODEL does not exist/);
});

test('what Kubernetes cannot honour is refused with its reason, all at once', async (t) => {
  const volume = (name, more) => ({ name, mount_path: `/${name}`, ...more });
  const w = recipe(
    t,
    {
      bare: { script: ['true'] },
      local: task({ backend: 'here' }),
      apart: task({
        operator: { type: 'k8s_mpi', image: 'app:1', mpi: { route: 'pods', run_launcher_as_worker: false } },
      }),
      pinned: task({ resources: { gpus: { indices: [0] }, nodes: { count: 1 } } }),
      uneven: task({ resources: { gpus: { count: 3 }, nodes: { count: 2 } } }),
      unplaced: task({ resources: { gpus: { count: 2 } } }),
    },
    {
      backend: {
        namespace: 'My Team',
        rdma: 'fast',
        include_nodes: 'n[1-2]',
        merge_colocated_gpu_pods: 'on',
        extra_args: ['--token hunter2'],
        volumes: [
          volume('none'),
          volume('locked', { claim: 'c', ensure_writable: true }),
          volume('up', { claim: 'c', sub_path: '../x', mount_path: 'up' }),
        ],
      },
      operator: {
        restart: 'OnFailure',
        memory: '32GB',
        env: [{ value: 1 }],
        container_overrides: { command: ['true'] },
        pod_overrides: {
          containers: [
            { name: 'sidecar', args: ['fine'] },
            { name: 'task', command: ['true'] },
          ],
        },
        mpi: { route: 'ssh' },
      },
    },
  );
  const { stderr } = await w.exits(2, 'run', '--dry-run', '--kube-node-selector', 'pool');
  for (const message of [
    '"bare" runs on Kubernetes, so it needs a k8s or k8s_mpi operator',
    '"local" has a k8s_mpi operator, which needs a kubernetes backend',
    'needs an MPIJob, which "route: pods" rules out',
    'Kubernetes chooses the GPUs',
    'The 2 pods of task "uneven" cannot share 3 GPUs evenly',
    'To place the GPUs of task "unplaced", set gpus_per_node',
    '"My Team" cannot name a namespace',
    'Expected auto or disable or gke',
    'knows no ranges',
    '--token would show in the process list',
    'A volume needs "claim" or "empty_dir"',
    '"ensure_writable" is for a claim with "read_only: false"',
    '"sub_path" must lie within',
    '"mount_path" must be absolute',
    'give it "retries"',
    'a Kubernetes quantity such as 4, 500m or 16Gi, not "32GB"',
    'An item of "env" has a "name"',
    'Expected auto or operator or pods',
    '--kube-node-selector takes KEY=VALUE, not "pool"',
  ])
    assert.ok(stderr.includes(message), `${message}\n${stderr}`);
  assert.deepEqual(stderr.match(/\w+(?=" cannot be overridden)/g), ['command', 'command']);
});

test('a campaign needs shared files and has no groups', async (t) => {
  const w = recipe(
    t,
    { a: task({ group: 'g', for_each: 'u' }) },
    {
      backend: { shared_files: false, merge_colocated_gpu_pods: 'on' },
      campaign: { units: [{ name: 'u', values: [1] }] },
    },
  );
  const { stderr } = await w.exits(2, 'validate');
  assert.match(stderr, /needs shared_files/);
  assert.match(stderr, /Pods cannot be merged/);
  assert.match(stderr, /pods share no node-local folder/);
});
