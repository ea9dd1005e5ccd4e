import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';
import { AWKWARD, plain, withRunFolder } from './support.ts';

test('every form, type and scope reaches a script', async (t) => {
  const w = withRunFolder(
    workspace(t, {
      'sflow.yaml': `
variables:
  TOTAL: \${{ variables.GPUS * NODES }}
  GPUS: 4
  NODES: { value: "2", type: integer, domain: ["2", "3"] }
  TILE: 210.290
  LIMIT: 12:00:00
  FLAG: { value: "yes", type: boolean }
  ITEMS: { value: [1, a], type: list }
  NOTHING: { value: null }
  LEVEL: top
workflow:
  name: wf
  variables:
    - { name: URL, value: "http://\${{ variables.HOST }}:80" }
    - { name: HOST, value: "\${{ backends.local.nodes[0].ip_address }}" }
    - { name: LEVEL, value: "\${{ variables.LEVEL }}/workflow" }
  tasks:
    inner:
      variables: { LEVEL: "\${{ variables.LEVEL }}/task" }
      script: ['echo $LEVEL \${{ variables.LEVEL }}']
    outer:
      script:
        - echo "$TOTAL $TILE $LIMIT $FLAG $ITEMS $NOTHING"
        - echo $LEVEL $URL \${{ workflow.name }}
        - echo "\${{ variables.NODES.domain }} \${{ variables.GPUS.value }} \${{ variables.GPUS.domain }}"
        - items=(a b); echo \${#items[@]} \${{ variables.get('ABSENT', 7) }} \${{ variables['GPUS'] / 2 }}
`,
    }),
  );
  await w.ok('run');
  assert.deepEqual(w.said('inner'), ['top/workflow/task top/workflow/task']);
  assert.deepEqual(w.said('outer'), [
    "8 210.290 12:00:00 True [1, 'a'] None",
    'top/workflow http://127.0.0.1:80 wf',
    '[2, 3] 4 []',
    '2 7 2.0',
  ]);
});

test('--set splits at the first "=", keeps what was typed and may hold an expression', async (t) => {
  const variables = { A: 'a', B: 'b', C: 'c', D: { value: 1, type: 'integer' } };
  const w = plain(t, [{ name: 't', script: ['echo "$A|$B|$C|$D"'] }], { variables });
  await w.ok('run', '-s', 'A=x=y', '--set', 'B=007', '--set', 'C=[a,b]', '--set', 'D=${{ 6 * 7 }}');
  assert.deepEqual(w.said('t'), ['x=y|007|[a,b]|42']);
});

test('--set refuses an undeclared name, a wrong type and a value outside the domain', async (t) => {
  const variables = { SIZE: { value: 1, type: 'integer' }, MODE: { value: 'a', domain: ['a', 'b'] } };
  const w = plain(t, [{ name: 't', script: ['true'] }], { variables });
  assert.match((await w.exits(2, 'run', '--set', 'SIZES=1')).stderr, /SIZES[\s\S]*"SIZE"/);
  assert.match((await w.exits(2, 'run', '--set', 'SIZE=big')).stderr, /integer/);
  assert.match((await w.exits(2, 'run', '--set', 'MODE=c')).stderr, /domain/);
  assert.deepEqual(w.runs(), []);
});

test('awkward values arrive as text, from the recipe and from --set, in an awkward folder', async (t) => {
  const names = AWKWARD.flatMap((_, at) => [`WRITTEN_${at}`, `GIVEN_${at}`]);
  const variables = Object.fromEntries(names.map((name, at) => [name, at % 2 ? 'x' : AWKWARD[at / 2]]));
  const script = [`printf '%s\\0' ${names.map((name) => `"$${name}"`).join(' ')} > "$SFLOW_TASK_OUTPUT_DIR/seen"`];
  const w = plain(t, [{ name: 't', script }], { variables, options: { name: `it's $(a), "b" é` } });
  await w.ok('run', ...AWKWARD.flatMap((value, at) => ['--set', `GIVEN_${at}=${value}`]));
  assert.deepEqual(
    w.read(w.inRun('t/seen')).split('\0').slice(0, -1),
    AWKWARD.flatMap((value) => [value, value]),
  );
  assert.ok(!w.exists('injected'));
});

test("variables beat artifacts, which beat the caller's environment", async (t) => {
  const w = plain(t, [{ name: 't', script: ['echo $OWN $PLACE $BOTH ${CUDA_VISIBLE_DEVICES-unset}'] }], {
    variables: { BOTH: 'variable' },
    artifacts: { PLACE: 'fs:///tmp', BOTH: 'fs:///tmp' },
    options: { env: { OWN: 'caller', PLACE: 'caller', BOTH: 'caller', CUDA_VISIBLE_DEVICES: undefined } },
  });
  await w.ok('run');
  assert.deepEqual(w.said('t'), ['caller /tmp variable unset']);
});

test('every reserved variable is set', async (t) => {
  const task = { name: 't', replicas: { count: 2 }, resources: { nodes: { indices: [1, 2] } } };
  const w = plain(t, [{ ...task, script: ['env | grep ^SFLOW_'] }], {
    backends: [{ name: 'here', type: 'local', nodes: 3 }],
  });
  await w.ok('run');
  assert.deepEqual(Object.fromEntries(w.said('t_1').map((line) => line.slice('SFLOW_'.length).split('='))), {
    WORKSPACE_DIR: w.dir,
    OUTPUT_DIR: w.path('sflow_output'),
    WORKFLOW_OUTPUT_DIR: w.path(w.inRun()),
    TASK_OUTPUT_DIR: w.path(w.inRun('t_1')),
    TASK_RESULT_FILE: w.path(w.inRun('t_1/result.json')),
    WORKFLOW_RESULT_FILE: w.path(w.inRun('results.json')),
    REPLICA_INDEX: '1',
    TASK_ASSIGNED_NODE_NAMES: 'localhost-1,localhost-2',
    TASK_ASSIGNED_NODE_IPS: '127.0.0.1,127.0.0.1',
    BACKEND_JOB_ID: 'local',
    BACKEND_NODELIST: 'localhost,localhost-1,localhost-2',
    BACKEND_NUM_NODES: '3',
    TASK_NUM_NODES: '2',
    LEADER_ADDRESS: '127.0.0.1',
    BACKEND_STEP_ID: '',
    TASK_NODE_NAME: 'localhost-1',
    TASK_NODE_INDEX: '0',
    TASK_PROCESS_ID: '0',
    TASK_LOCAL_PROCESS_ID: '0',
    TASK_NUM_PROCESSES: '1',
  });
});

test('the backends and task contexts give nodes, GPUs and ports', async (t) => {
  const script = [
    'echo ${{ backends.here.name }} ${{ backends.here.nodes[1].name }} ${{ backends.here.nodes[1].index }} ${{ backends.here.nodes[1].num_gpus }}',
    'echo ${{ task.workers | length }} ${{ task.workers[1].nodes[0].name }} ${{ task.workers_1.nodes[0].index }}',
    'echo "${{ task.workers[0].gpus }}" ${{ task.workers_0.backend }} ${{ task.workers_0.operator }}',
    'echo ${{ task.api.service.host }} ${{ task.api.service.port }} ${{ task.api.service.url }}',
    'echo "${{ task.look.nodes | map(attribute="name") | join(",") }} <${{ task.look.service.url }}>"',
  ];
  const w = plain(
    t,
    [
      { name: 'look', script },
      { name: 'workers', replicas: { count: 2 }, resources: { gpus: { count: 2 } }, script: ['true'] },
      { name: 'api', depends_on: ['look'], ports: [{ name: 'http', port: 8123 }], script: ['true'] },
    ],
    { backends: [{ name: 'here', type: 'local', nodes: 2, gpus_per_node: 2 }] },
  );
  await w.ok('run');
  assert.deepEqual(w.said('look'), [
    'here localhost-1 1 2',
    '2 localhost-1 0',
    '[0, 1] here default_here',
    '127.0.0.1 8123 http://127.0.0.1:8123',
    'localhost,localhost-1 <>',
  ]);
});

test('a dry-run finds a mistake in the task context before anything runs', async (t) => {
  for (const expression of ['task.a.nodes[5].name', 'task.b_7.gpus', 'task.a.node', 'task.c.gpus']) {
    const w = plain(t, [
      { name: 'a', script: ['true'] },
      { name: 'b', replicas: { count: 2 }, script: ['true'] },
      { name: 'last', depends_on: ['a', 'b'], script: [`echo \${{ ${expression} }}`] },
    ]);
    assert.match((await w.exits(2, 'run', '--dry-run')).stderr, /sflow\.yaml:\d+/);
  }
});
