import assert from 'node:assert/strict';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { AWKWARD, freePort, withRunFolder } from '../../sflow/support.ts';
import { requires } from '../../support/services.ts';
import { workspace } from '../../support/workspace.ts';
import { onLab } from './sflow-support.ts';

const guide = (name) =>
  readFileSync(join(process.env.SPFLOW_SFLOW_CORPUS, `tests/integration/guide/sflow_${name}.yaml`), 'utf8');

async function ranOnLab(t, text) {
  const w = withRunFolder(workspace(t, { 'sflow.yaml': text.replace('your_slurm_partition', 'main') }));
  await w.ok('run');
  return w;
}

test("the corpus's greeting and GPU slices run", requires('slurm', 'corpus'), async (t) => {
  assert.deepEqual((await ranOnLab(t, guide('slurm_backend'))).said('slurm_task'), ['0: hello']);
  const w = await ranOnLab(t, guide('slurm_gpu_cuda_visible'));
  assert.deepEqual(
    ['t2_0', 't2_1', 't4_0', 't4_3'].map((task) => /CUDA_VISIBLE_DEVICES=(.*)/.exec(w.said(task)[0])[1]),
    ['0,1', '2,3', '0', '3'],
  );
});

test("the corpus's echo server and its client run", requires('slurm', 'corpus', 'python'), async (t) => {
  const text = guide('http_echo_slurm')
    .replaceAll('/usr/bin/python ', 'python3 ')
    .replaceAll('0.0.0.0', '127.0.0.1')
    .replaceAll('8000', await freePort());
  assert.deepEqual((await ranOnLab(t, text)).said('echo_client'), ['0: client: status=200', '0: client: body=hello']);
});

test('a task runs on every node, and each rank has its own variables', requires('slurm'), async (t) => {
  const script = ['env | grep -E "^(SFLOW_(BACKEND|TASK)|SLURM_(JOB|STEP)_ID)" > rank_$SLURM_PROCID'];
  const w = onLab(
    t,
    {
      all: { script: ['echo $SLURMD_NODENAME'] },
      ranks: { operator: { name: 'mpi', ntasks_per_node: 2 }, script },
      last: {
        resources: { nodes: { indices: [-1] } },
        script: ['echo $SLURMD_NODENAME ${{ backends.cluster.nodes[1].name }} $SFLOW_BACKEND_NUM_NODES'],
      },
    },
    {
      backend: { nodes: 2, extra_args: ['--ntasks-per-node=1', '--cpus-per-task=2'] },
      operators: { mpi: { type: 'srun' } },
    },
  );
  await w.ok('run', '--include-nodes', 'n2,n3');
  assert.deepEqual(w.said('all').sort(), ['0: n2', '1: n3']);
  assert.deepEqual(w.said('last'), ['0: n3 n3 2']);
  const { SLURM_JOB_ID, SLURM_STEP_ID, SFLOW_TASK_OUTPUT_DIR, SFLOW_TASK_RESULT_FILE, ...rest } = Object.fromEntries(
    w.lines('rank_3').map((line) => line.split('=')),
  );
  assert.deepEqual(rest, {
    SFLOW_BACKEND_JOB_ID: SLURM_JOB_ID,
    SFLOW_BACKEND_STEP_ID: SLURM_STEP_ID,
    SFLOW_BACKEND_NODELIST: 'n[2-3]',
    SFLOW_BACKEND_NUM_NODES: '2',
    SFLOW_TASK_ASSIGNED_NODE_NAMES: 'n2,n3',
    SFLOW_TASK_ASSIGNED_NODE_IPS: '127.0.0.1,127.0.0.1',
    SFLOW_TASK_NODE_NAME: 'n3',
    SFLOW_TASK_NODE_INDEX: '1',
    SFLOW_TASK_PROCESS_ID: '3',
    SFLOW_TASK_LOCAL_PROCESS_ID: '1',
    SFLOW_TASK_NUM_PROCESSES: '4',
    SFLOW_TASK_NUM_NODES: '2',
  });
  assert.match(
    w.read(w.inRun('slurm_cmds.log')),
    /all: srun --jobid \d+ --nodes 2 --nodelist n2,n3 .*--label --overlap/,
  );
  assert.match(w.read(w.inRun('slurm_cmds.log')), /salloc .*--nodelist n2,n3/);
  w.assertReleased();
});

test('ntasks: 1 without resources runs once', requires('slurm'), async (t) => {
  const w = onLab(
    t,
    { t: { operator: { name: 'one', ntasks: 1 }, script: ['echo >> ran'] } },
    { backend: { nodes: 2 }, operators: { one: { type: 'srun' } } },
  );
  await w.ok('run');
  assert.equal(w.read('ran'), '\n');
});

test('awkward values reach a step as text, whatever it exports', requires('slurm'), async (t) => {
  const variables = Object.fromEntries(AWKWARD.map((value, at) => [`V${at}`, value]));
  const script = [
    `printf '%s\\0' ${Object.keys(variables)
      .map((name) => `"$${name}"`)
      .join(' ')} > "$SFLOW_TASK_OUTPUT_DIR/seen"`,
  ];
  const w = onLab(
    t,
    { all: { script }, none: { script, operator: 'bare' } },
    { variables, operators: { bare: { type: 'srun', export: 'NONE' } }, options: { name: `it's $(a), "b" %j` } },
  );
  await w.ok('run');
  for (const task of ['all', 'none'])
    assert.deepEqual(
      w
        .read(w.inRun(`${task}/seen`))
        .split('\0')
        .slice(0, -1),
      AWKWARD,
    );
  assert.ok(!w.exists('injected'));
});

test('outputs, results and anchored probes see past the rank label', requires('slurm'), async (t) => {
  const w = onLab(t, {
    t: {
      script: ['echo loss 0.5'],
      outputs: [{ pattern: 'loss {loss:f}' }],
      result: { loss: '^loss (.*)' },
      probes: { readiness: { log_watch: { regex_pattern: 're:^loss' }, delay: 600 } },
    },
  });
  await w.ok('run');
  assert.deepEqual([w.data('t/outputs.json').outputs, w.data('t/result.json').values], [{ loss: 0.5 }, { loss: 0.5 }]);
});

test('GPU slices hold in a job that Slurm gave GPUs to', requires('slurm'), async (t) => {
  const script = ['echo $CUDA_VISIBLE_DEVICES'];
  const w = onLab(t, { t: { replicas: { count: 2 }, resources: { gpus: { count: 2 } }, script } });
  await w.ok('run', '-e', '--gpus-per-node=4');
  assert.deepEqual(['t_0', 't_1'].flatMap(w.said), ['0: 0,1', '0: 2,3']);
});

test('a local task and a Slurm task share a workflow; bash runs on the driver', requires('slurm'), async (t) => {
  const script = ['echo ${SLURM_STEP_ID-none} ${{ task.far.nodes[0].name }}'];
  const files = { 'more.yaml': { backends: { here: { type: 'local' } } } };
  const w = onLab(
    t,
    { near: { backend: 'here', script }, far: { depends_on: ['near'], script }, shell: { operator: 'sh', script } },
    { files, operators: { sh: { type: 'bash' } } },
  );
  await w.ok('run', 'sflow.yaml', 'more.yaml', '--exclude-nodes', 'n1 n2', '--exclude-nodes', 'n4');
  assert.deepEqual(['near', 'far', 'shell'].flatMap(w.said), ['none n3', '0: 0 n3', 'none n3']);
});

test('one failing rank fails the task, which is retried', requires('slurm'), async (t) => {
  const script = ['echo try', '[ $SLURM_PROCID = 0 ] || exit 9'];
  const w = onLab(t, { t: { script, retries: { count: 1, interval: 0 } } }, { backend: { nodes: 2 } });
  assert.match((await w.exits(1, 'run')).output, /exit code 9/);
  assert.equal(w.said('t').filter((line) => line.endsWith('try')).length, 4);
  w.assertReleased();
});

test("Slurm's refusals are passed on", requires('slurm'), async (t) => {
  const w = onLab(
    t,
    { t: { operator: 'odd', script: ['true'] } },
    { operators: { odd: { type: 'srun', extra_args: ['--no-such-flag'] } } },
  );
  assert.match((await w.exits(1, 'run')).output, /output .*no-such-flag/);
  const { code, output } = await w.spflow('run', '-e', '--partition=absent');
  assert.ok(code > 1, output);
  assert.match(output, /invalid partition/i);
  w.assertReleased();
});

// The lab has no Pyxis, so this srun notes the container's flags and passes on the rest.
const SRUN_WITH_PYXIS = `#!/bin/bash
rest=()
while (($#)); do
  case $1 in
    --container-image | --container-mounts | --container-name) echo "$1 $2" >> "$NOTES"; shift ;;
    --container-env) shift ;;
    --container-* | --no-container-*) echo "$1" >> "$NOTES" ;;
    *) rest+=("$1") ;;
  esac
  shift
done
PATH=\${PATH#*:} exec srun "\${rest[@]}"
`;

test("Pyxis is asked to mount the artifacts and the run's folders at the same paths", requires('slurm'), async (t) => {
  const w = onLab(
    t,
    { bare: { script: ['true'] }, boxed: { operator: 'box', script: ['true'] } },
    {
      operators: {
        box: { type: 'srun', container_image: 'registry.example#a/b:1', container_mounts: ['/tmp:/scratch'] },
      },
      artifacts: {
        MODEL: 'fs://models/weights',
        IMAGE: 'fs://images/a.sqsh',
        CONFIG: { uri: 'file://etc/a', content: 'x' },
      },
      files: { 'models/weights': '', 'images/a.sqsh': '', 'bin/srun': SRUN_WITH_PYXIS },
    },
  );
  chmodSync(w.path('bin/srun'), 0o755);
  Object.assign(w.env, { PATH: `${w.path('bin')}:${w.env.PATH}`, NOTES: w.path('notes') });
  await w.ok('run');
  const folders = ['models', w.inRun('etc'), '', 'sflow_output', w.inRun(), w.inRun('boxed')].map((path) =>
    w.path(path),
  );
  assert.deepEqual(w.lines('notes'), [
    '--container-image registry.example#a/b:1',
    '--no-container-mount-home',
    '--container-writable',
    `--container-mounts /tmp:/scratch,${folders.map((path) => `${path}:${path}:rw`).join(',')}`,
  ]);
});

test('a line that is written in pieces stays one line', requires('slurm'), async (t) => {
  const script = ['printf "rate: "; sleep 0.3; echo 5', "seq -f 'rate: %g' 1999"];
  const result = { patterns: [{ name: 'lines', regex: '^rate: \\d+$', aggregate: 'count' }] };
  const w = onLab(t, { t: { script, result } }, { backend: { nodes: 2 } });
  await w.ok('run');
  assert.deepEqual(w.data('t/result.json').values, { lines: 4000 });
});
