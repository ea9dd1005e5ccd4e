import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, statSync } from 'node:fs';
import { describe, test } from 'node:test';
import { HOLD, image, object, onCluster, onLab, printed, release } from './support.ts';

/** Puts a fault before the real kubectl, which is `$real` there and runs if the fault does not exit. */
function interpose(w, fault) {
  const real = execFileSync('sh', ['-c', 'command -v kubectl'], { encoding: 'utf8' }).trim();
  w.write('bin/kubectl', `#!/bin/bash\nreal=${real}\n${fault}\nexec "$real" "$@"\n`);
  chmodSync(w.path('bin/kubectl'), 0o755);
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
}

describe('tasks as pods', onLab(), () => {
  test('a probed server and its client work across nodes', async (t) => {
    const url = 'http://${{ backends.lab.nodes[0].ip_address }}:18101/cgi-bin/ask';
    const w = await onCluster(
      t,
      {
        server: {
          resources: { nodes: { indices: [0] } },
          ports: [{ port: 18101 }],
          // Its files can be copied only until the grace is over, and a busy lab is slow.
          grace: '30s',
          script: [
            'trap \'echo leaving; echo flushed > "$SFLOW_TASK_OUTPUT_DIR/last"; exit 0\' TERM',
            'mkdir -p /tmp/www/cgi-bin; cp "$ASK" /tmp/www/cgi-bin/ask; chmod +x /tmp/www/cgi-bin/ask',
            'echo "served by $SFLOW_TASK_NODE_NAME" > /tmp/www/index.html',
            'httpd -f -p 18101 -h /tmp/www & wait',
          ],
          probes: {
            readiness: [
              { tcp_port: { port: 18101 }, interval: 1, timeout: 60 },
              { http_post: { url, headers: { 'X-Word': 'open $(sesame)' }, body: 'knock' }, interval: 1, timeout: 60 },
            ],
          },
        },
        client: {
          depends_on: ['server'],
          resources: { nodes: { indices: [1] } },
          script: ['echo "$(wget -qO- ${{ task.server.service.url }}) to $SFLOW_TASK_NODE_NAME"'],
        },
      },
      {
        backend: { nodes: 2 },
        artifacts: {
          ASK: {
            uri: 'file://cgi/ask',
            content:
              '#!/bin/sh\n[ "$HTTP_X_WORD $(head -c 5)" = \'open $(sesame) knock\' ] || printf "Status: 403 No\\r\\n"\nprintf "Content-type: text/plain\\r\\n\\r\\nhi"\n',
          },
        },
      },
    );
    await w.ok('run');
    assert.deepEqual(w.said('client'), ['served by node1 to node2']);
    assert.deepEqual(w.said('server'), ['leaving']);
    assert.equal(w.read(w.inRun('server/last')), 'flushed\n');
    await w.isClean();
  });

  test('values arrive as text and stay out of the pod, which has the fields asked for', async (t) => {
    const odd = 'it\'s "a", $(HOME) $$ `x`\nsecond line é';
    const w = await onCluster(
      t,
      {
        t: {
          env: { API_TOKEN: 'pod-pass-91' },
          script: [
            'cd "$SFLOW_TASK_OUTPUT_DIR"; printf %s "$ODD" > odd; printf %s "$RAW" > raw; cat "$OPEN" "$LOGIN" /extra/* > files',
            'echo "$(id -u) $OLDPWD $MY_NODE $API_TOKEN ${#CALLERS} $(grep -c head.local /etc/hosts)"; [ -t 1 ] && echo terminal',
            HOLD,
          ],
        },
      },
      {
        variables: { ODD: odd, UID_: 1234 },
        artifacts: {
          OPEN: { uri: 'file://deep/open.txt', content: 'plain\n' },
          LOGIN: { uri: 'file://login.txt', content: 'password: pod-pass-91\n' },
        },
        options: { env: { CALLERS: 'not for the pod' } },
        objects: [
          object('ConfigMap', 'extra', { data: { note: 'extra\n' } }),
          object('ResourceQuota', 'memory', { spec: { hard: { 'limits.memory': '1Gi' } } }),
        ],
        backend: { host_network: false },
        operator: {
          env: [
            { name: 'RAW', value: '$(ODD) pod-pass-91' },
            { name: 'MY_NODE', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
          ],
          working_dir: '/tmp',
          tty: true,
          cpu: '10m',
          memory_limit: '200Mi',
          shm_size: '8Mi',
          labels: { team: 7, 'spflow/role': 'mine' },
          annotations: { note: true },
          image_pull_secrets: ['registry'],
          ports: [{ containerPort: 80 }],
          termination_grace_period: 2,
          pod_security_context: { runAsUser: '${{ variables.UID_ }}' },
          security_context: { allowPrivilegeEscalation: false },
          container_overrides: { volumeMounts: [{ name: 'extra', mountPath: '/extra' }] },
          pod_overrides: {
            volumes: [{ name: 'extra', configMap: { name: 'extra' } }],
            hostAliases: [{ ip: '10.77.0.99', hostnames: ['head.local'] }],
          },
        },
      },
    );
    const run = w.start('run', '--include-nodes', 'node2');
    await printed(run, /holding/);
    const pod = await w.podOf('t');
    const maps = (await w.list('configmaps')).flatMap(({ binaryData }) => Object.values(binaryData).map(atob));
    assert.deepEqual(maps, ['plain\n']);
    assert.doesNotMatch(JSON.stringify(pod), /pod-pass-91|second line/);
    assert.doesNotMatch(execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' }), /pod-pass-91/);
    const { metadata, spec } = pod;
    assert.deepEqual(
      [metadata.labels.team, metadata.labels['spflow/role'], metadata.annotations.note],
      ['7', 'leader', 'true'],
    );
    assert.deepEqual(spec.containers[0].resources, {
      requests: { cpu: '10m', memory: '200Mi' },
      limits: { memory: '200Mi' },
    });
    assert.deepEqual(
      [spec.imagePullSecrets, spec.terminationGracePeriodSeconds, spec.hostNetwork],
      [[{ name: 'registry' }], 2, undefined],
    );
    assert.ok(spec.volumes.some(({ emptyDir }) => emptyDir?.sizeLimit === '8Mi'));
    await release(w, pod);

    assert.equal((await run.result).code, 0, run.output());
    assert.deepEqual(w.said('t'), ['1234 /tmp node2 pod-pass-91 0 1', 'terminal', 'holding']);
    assert.equal(w.read(w.inRun('t/odd')), odd);
    assert.equal(w.read(w.inRun('t/raw')), '$(ODD) pod-pass-91');
    assert.equal(w.read(w.inRun('t/files')), 'plain\npassword: pod-pass-91\nextra\n');
  });

  test("files come back from every pod, except large ones, links and what would replace the log or another task's", async (t) => {
    const script = [
      'cd "$SFLOW_TASK_OUTPUT_DIR"; echo "$SFLOW_TASK_NODE_INDEX of $SFLOW_TASK_NUM_NODES"',
      'echo "{\\"from\\": $SFLOW_TASK_NODE_INDEX}" > result.json; mkdir "a b"; printf "\\0\\377" > "a b/-$SFLOW_TASK_NODE_NAME"',
      '((SFLOW_TASK_NODE_INDEX)) || { head -c 2049 /dev/zero > big; echo x > t.log; ln -s /etc/passwd link; }',
      'echo $SFLOW_TASK_NODE_INDEX | tee ../shared > ../theirs',
    ];
    const w = await onCluster(
      t,
      {
        before: { operator: { type: 'bash' }, script: ['echo mine > "$SFLOW_WORKFLOW_OUTPUT_DIR/theirs"'] },
        t: { depends_on: ['before'], script, result: { file: 'result.json' } },
        again: {
          resources: { nodes: { count: 1 } },
          retries: { count: 1, interval: 0 },
          script: [
            'cd "$SFLOW_WORKFLOW_OUTPUT_DIR"',
            'if mkdir "$FLAGS/tried"; then echo partial > retried; exit 1; fi',
            'echo whole > retried',
          ],
        },
      },
      {
        backend: { nodes: 2, collect_max_file_size: '2Ki' },
        artifacts: { FLAGS: 'fs://flags' },
        files: { 'flags/none': '' },
      },
    );
    assert.match((await w.ok('run')).output, /Warning: files of t are lost.*over 2K: t\/big/);
    assert.deepEqual(w.data('results.json').tasks.t.values, { from: 0 });
    assert.deepEqual(w.said('t').sort(), [
      '0: 0 of 2',
      '1: 1 of 2',
      'spflow: not copied back, as the run folder has them already: t/t.log, theirs',
      'spflow: not copied back, as the run folder has them already: theirs',
      'spflow: not copied back, being links or special files: t/link',
      'spflow: not copied back, being over 2K: t/big',
    ]);
    for (const node of ['node1', 'node2']) assert.equal(statSync(w.path(w.inRun(`t/a b/-${node}`))).size, 2);
    assert.deepEqual(
      ['t/big', 't/link'].map((path) => w.exists(w.inRun(path))),
      [false, false],
    );
    assert.deepEqual(
      ['shared', 'theirs', 'retried'].map((path) => w.read(w.inRun(path))),
      ['0\n', 'mine\n', 'whole\n'],
    );
  });

  test('a log whose stream is cut holds each line once, and a kubectl that fails proves nothing', async (t) => {
    const w = await onCluster(t, {
      t: { script: ['for i in $(seq 6); do printf "$i.%d\\n" {1..50}; sleep 0.5; done; printf end'] },
    });
    interpose(
      w,
      '[[ $* == *--follow=true* ]] && { echo >> "$0.cuts"; timeout 1 "$real" "$@" | head -c 3000; exit 1; }',
    );
    await w.ok('run');
    const lines = Array.from({ length: 300 }, (_, at) => `${Math.floor(at / 50) + 1}.${(at % 50) + 1}`);
    assert.deepEqual(w.said('t'), [...lines, 'end']);
    assert.ok(w.exists('bin/kubectl.cuts'));
  });

  test('a log that lacks its end gives no result', async (t) => {
    const script = ['echo loss 9; echo loss 1'];
    const w = await onCluster(t, { plain: { script }, read: { script, result: { loss: 'loss (\\d)' } } });
    interpose(w, '[[ $* == *--timestamps* ]] && { "$real" "$@" | grep -a "loss 9"; exit 0; }');
    assert.match((await w.exits(1, 'run', '--keep-going')).output, /its results may be in the end of its log/);
    assert.deepEqual([w.stateOf('plain'), w.stateOf('read')], ['COMPLETED', 'FAILED']);
  });

  test('a task outlasts a server that stops answering, and is made once although an answer is lost', async (t) => {
    const w = await onCluster(t, { t: { script: ['echo once', HOLD, 'echo after'] } });
    interpose(
      w,
      `refuse() { echo 'Unable to connect to the server: EOF' >&2; exit 1; }
      [[ -e $0.down ]] && refuse
      [[ $* == *watch=1* ]] && exec timeout 1 "$real" "$@"
      [[ $* == *' create '* && $SPFLOW_RUNNER ]] && { "$real" "$@" && refuse; exit 1; }`,
    );
    const run = w.start('run');
    await printed(run, /holding/);
    w.write('bin/kubectl.down', '');
    await printed(run, /the cluster does not answer/);
    await release(w, await w.podOf('t'));
    w.remove('bin/kubectl.down');
    assert.equal((await run.result).code, 0, run.output());
    assert.deepEqual(
      w.said('t').filter((line) => !line.startsWith('spflow:')),
      ['once', 'holding', 'after'],
    );
  });

  test('a claim serves the artifacts under it and is made writable; other paths come from the node', async (t) => {
    const claim = {
      spec: { accessModes: ['ReadWriteMany'], storageClassName: '', resources: { requests: { storage: '1Mi' } } },
    };
    const w = await onCluster(
      t,
      {
        t: {
          script: [
            'cat "$LOCAL" "$MODEL/weights"',
            'echo made > /results/made; echo x > /cache/x',
            '! touch /models/x 2>/dev/null',
          ],
          fail_fast: true,
        },
      },
      {
        files: { 'disk/tiny/weights': 'weights\n', 'local.txt': 'local\n' },
        artifacts: { MODEL: 'fs:///models/tiny', LOCAL: 'fs://local.txt' },
        objects: ['models', 'results'].map((name) => object('PersistentVolumeClaim', name, claim)),
        operator: { pod_security_context: { runAsUser: 1234 } },
        backend: {
          volumes: [
            { name: 'models', claim: 'models', mount_path: '/models' },
            {
              name: 'results',
              claim: 'results',
              mount_path: '/results',
              sub_path: 'out/$(run)',
              read_only: false,
              ensure_writable: true,
            },
            { name: 'cache', empty_dir: { medium: 'Memory', size_limit: '1Mi' }, mount_path: '/cache' },
          ],
        },
      },
    );
    const disks = ['models', 'results'].map((name) =>
      object('PersistentVolume', `${w.namespace}-${name}`, {
        spec: {
          accessModes: ['ReadWriteMany'],
          capacity: { storage: '1Mi' },
          hostPath: { path: w.path('disk') },
          claimRef: { namespace: w.namespace, name },
        },
      }),
    );
    await w.kubectl(['create', '-f', '-'], disks);
    // Touching the claims spares them the wait for the binder's next round.
    await w.kubectl(['label', 'pvc', '--all', 'touched=yes']);
    await w.ok('run');
    assert.deepEqual(w.said('t'), ['local', 'weights']);
    assert.equal(w.read('disk/out/$(run)/made'), 'made\n');
  });

  test('a campaign runs on shared files, and repeats for free an instance whose pod is deleted', async (t) => {
    const w = await onCluster(
      t,
      {
        make: {
          for_each: 'tile',
          resources: { memory: '64M' },
          script: [
            'if [ ${{ unit.id }} = b ] && mkdir ../once; then touch ../waiting; sleep 600; fi',
            'echo "${{ unit.id }} on $(hostname)" > out',
          ],
          products: { out: { path: 'out', temporary: true } },
        },
        gather: {
          depends_on: ['make'],
          script: ['cut -c1-9 "${{ workspace.dir }}"/tile/*/out > all'],
          products: { all: { path: 'all', final: true } },
        },
      },
      { campaign: { units: [{ name: 'tile', values: ['a', 'b'] }] } },
    );
    const run = w.start('run');
    const pod = await w.podOf('make[b]');
    await printed(run, { test: () => w.exists('tile/waiting') });
    await w.kubectl(['delete', 'pod', pod.metadata.name, '--wait=false']);
    assert.equal((await run.result).code, 0, run.output());
    assert.equal(pod.spec.containers[0].resources.limits.memory, '64Mi');
    assert.match(w.read('tile/b/logs/make.log'), /spflow: its pod on node\d was deleted from outside/);
    assert.deepEqual([w.exists('tile/a/out'), w.exists('tile/b/out')], [false, false]);
    assert.equal(
      w.read(execFileSync('find', ['.', '-name', 'all'], { cwd: w.dir, encoding: 'utf8' }).trim()),
      'a on node\nb on node\n',
    );
    assert.equal((await w.json('run', '--dry-run')).to_run, 0);
    await w.isClean();
  });

  test('each way to fail has its own message', async (t) => {
    const task = (operator, script = 'true', more = {}) => ({
      operator,
      script: [script],
      resources: { nodes: { count: 1 } },
      ...more,
    });
    const w = await onCluster(
      t,
      {
        exits: {
          script: ['((SFLOW_TASK_NODE_INDEX)) || sleep 600', 'echo why > "$SFLOW_TASK_OUTPUT_DIR/why"; exit 3'],
        },
        image: task({ image: `${image}-absent` }),
        room: task({ cpu: 500 }),
        memory: task({ memory_limit: '32Mi' }, 'x=$(yes | head -c 200000000)'),
        path: task({
          pod_overrides: { volumes: [{ name: 'data', hostPath: { path: '/no/such', type: 'Directory' } }] },
          container_overrides: { volumeMounts: [{ name: 'data', mountPath: '/data' }] },
        }),
        unread: task({ pod_security_context: { runAsUser: 1234 } }, 'umask 777; echo x > "$SFLOW_TASK_OUTPUT_DIR/x"'),
        typo: task({ pod_overrides: { hostAlias: [] } }),
        shell: task({ image: 'localhost/pause:1', env: [{ name: 'PATH', value: '/nowhere' }] }),
      },
      {
        backend: {
          nodes: 2,
          reservation: { timeout: 8 },
          volumes: [{ name: 'gone', claim: 'gone', mount_path: '/gone' }],
        },
      },
    );
    const { output } = await w.exits(1, 'run', '--keep-going', '--kube-skip-pvc');
    for (const message of [
      /exits.*exit code 3/,
      /image.*the image localhost\/\S+-absent cannot be pulled on node1: .*failed to/,
      /room.*the pod cannot be scheduled: .*Insufficient cpu.*\(waited 8s\)/,
      /memory.*its pod on node1 ran out of memory at 32Mi/,
      /path.*hostPath type check failed: \/no\/such is not a directory/,
      /unread.*its files could not be copied back: .*Permission denied/,
      /typo.*unknown field "spec.hostAlias"/,
      /shell.*its image has no bash/,
    ])
      assert.match(output, new RegExp(`^failed +${message.source}`, 'm'));
    assert.equal(w.read(w.inRun('exits/why')), 'why\n');
    await w.isClean();
  });
});
