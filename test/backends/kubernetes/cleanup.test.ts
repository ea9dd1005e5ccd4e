import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { parse } from 'yaml';
import { isAlive } from '../../sflow/support.ts';
import { until } from '../../support/workspace.ts';
import { image, object, onCluster, onLab, printed, slowly } from './support.ts';

const FOREVER = { t: { script: ["trap '' TERM", 'echo begun', 'sleep 600'] } };

/** The lab's kubeconfig with a second context, which leads to a closed port of the lab's own network. */
function kubeconfig(current) {
  const config = parse(readFileSync(process.env.KUBECONFIG, 'utf8'));
  config.clusters.push({ name: 'other', cluster: { server: 'https://127.0.0.1:1' } });
  config.contexts.push({ name: 'other', context: { ...config.contexts[0].context, cluster: 'other' } });
  return { ...config, 'current-context': current };
}

describe('nothing is left in the cluster', onLab(), () => {
  test('after Ctrl-C', async (t) => {
    const w = await onCluster(t, FOREVER, { backend: { nodes: 2 } });
    const run = w.start('run');
    await printed(run, /begun/);
    process.kill(-run.child.pid, 'SIGINT');
    assert.equal((await run.result).code, 130);
    await w.isClean();
  });

  test('after the driver is killed', async (t) => {
    const w = await onCluster(t, FOREVER);
    const run = w.start('run');
    await printed(run, /begun/);
    run.child.kill('SIGKILL');
    await slowly(async () => (await w.remains()).length === 0);
  });

  for (const command of [['cancel'], ['run', '--resume', '--kubeconfig', 'config', '--kube-context', 'lab']]) {
    test(`after all is killed, the context is switched, and "${command[0]}" follows`, async (t) => {
      const theirs = object('Secret', 'theirs');
      theirs.metadata.labels = { 'spflow/allocation': 'spflow-0123456789abcdef' };
      const script = ['echo begun', '[ -e "$FLAGS/quick" ] || sleep 600'];
      const w = await onCluster(
        t,
        { t: { script } },
        {
          objects: [theirs],
          artifacts: { FLAGS: 'fs://flags' },
          files: { config: kubeconfig('lab'), 'flags/none': '' },
        },
      );
      const run = w.start('run', '--kubeconfig', 'config');
      await printed(run, /begun/);
      const rows = execFileSync('ps', ['-e', '-o', 'pid=,ppid='], { encoding: 'utf8' }).trim().split('\n');
      const family = [run.child.pid];
      for (const parent of family) {
        for (const [pid, ppid] of rows.map((row) => row.trim().split(/ +/).map(Number)))
          if (ppid === parent) family.push(pid);
      }
      for (const signal of ['STOP', 'KILL'])
        execFileSync('sh', ['-c', `kill -${signal} ${family.join(' ')} 2>/dev/null; :`]);
      await run.result;
      assert.equal((await w.remains('pods')).length, 2);

      w.write('config', kubeconfig('other'));
      w.write('flags/quick', '');
      await w.ok(...command);
      assert.deepEqual(await w.remains(), ['Secret/theirs']);
    });
  }

  test('after a request that no node can meet', async (t) => {
    const w = await onCluster(t, FOREVER, { backend: { gpus_per_node: 64, reservation: { timeout: 2 } } });
    const { output } = await w.exits(8, 'run');
    assert.match(
      output,
      /needs 1 node with 64 nvidia.com\/gpu, but the cluster offers it 0, and no node has more than 8/,
    );
    assert.match(
      output,
      /gets no nodes in namespace test-\w+ of lab: the pod cannot be scheduled: .*Insufficient nvidia.com\/gpu/,
    );
    await w.isClean();
  });

  test('when the cluster, the context or the namespace is not there', async (t) => {
    const w = await onCluster(t, FOREVER, { files: { config: kubeconfig('other') } });
    assert.match((await w.exits(8, 'run', '--kubeconfig', 'config')).output, /gets no nodes .* of other: .*refused/);
    assert.match((await w.exits(2, 'run', '--kube-context', 'typo')).output, /No cluster can be taken from .*typo/);
    assert.match(
      (await w.exits(2, 'run', '--kubeconfig', 'absent')).output,
      /absent: it is missing, or has no current context/,
    );
    assert.match((await w.exits(8, 'run', '--kube-namespace', 'absent')).output, /namespaces "absent" not found/);
  });

  test('for an account that sees only its namespace, with probes into the pod network', async (t) => {
    const rbac = 'rbac.authorization.k8s.io';
    const rules = [
      {
        apiGroups: [''],
        resources: ['pods', 'secrets', 'configmaps'],
        verbs: ['create', 'get', 'list', 'watch', 'delete'],
      },
      { apiGroups: [''], resources: ['pods/log', 'pods/exec'], verbs: ['get', 'create'] },
    ];
    const binding = {
      roleRef: { apiGroup: rbac, kind: 'Role', name: 'guest' },
      subjects: ['guest', 'viewer'].map((name) => ({ kind: 'User', name })),
    };
    const nodeRules = [{ apiGroups: [''], resources: ['nodes'], verbs: ['list'] }];
    const nodeBinding = {
      roleRef: { apiGroup: rbac, kind: 'ClusterRole', name: 'viewer' },
      subjects: [{ kind: 'User', name: 'viewer' }],
    };
    const readiness = [
      { tcp_port: { port: 8080 }, interval: 1, timeout: 60 },
      { http_get: { url: 'http://localhost:8080/passwd' }, interval: 1, timeout: 60 },
    ];
    const w = await onCluster(
      t,
      { t: { script: ['echo "$SFLOW_TASK_ASSIGNED_NODE_IPS"', 'httpd -f -p 8080 -h /etc'], probes: { readiness } } },
      {
        backend: { host_network: false, probe_pod_image: image },
        objects: [
          object('Role', 'guest', { rules }, `${rbac}/v1`),
          object('RoleBinding', 'guest', binding, `${rbac}/v1`),
          object('ClusterRole', 'viewer', { rules: nodeRules }, `${rbac}/v1`),
          object('ClusterRoleBinding', 'viewer', nodeBinding, `${rbac}/v1`),
        ],
      },
    );
    assert.match((await w.exits(8, 'run', '--extra-kubectl-args=--as=stranger')).output, /User "stranger" cannot list/);
    w.remove('sflow_output');
    await w.ok('run', '--extra-kubectl-args=--as=guest', '--kube-node-selector', 'kubernetes.io/hostname=node2');
    assert.deepEqual(w.said('t'), ['10.77.0.12']);

    // One that also sees nodes, detached, and with each option set against what would hold without it.
    w.remove('sflow_output');
    w.write('config', kubeconfig('other'));
    w.write('sflow.yaml', w.read('sflow.yaml').replace(w.namespace, 'absent'));
    const { pid, log } = await w.json(
      'run',
      '--detach',
      '--kubeconfig',
      'config',
      '--kube-context',
      'lab',
      '--kube-namespace',
      w.namespace,
      '--kube-node-selector',
      'kubernetes.io/hostname=node2',
      '--extra-kubectl-args=--as=viewer',
    );
    await until(() => !isAlive(pid));
    assert.match(readFileSync(log, 'utf8'), /counts its nodes as wholly free/);
    assert.deepEqual(w.said('t'), ['10.77.0.12']);
    await w.isClean();
  });
});
