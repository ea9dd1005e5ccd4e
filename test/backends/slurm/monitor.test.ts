import assert from 'node:assert/strict';
import { test } from 'node:test';
import { distinct, rowsOf, withGpus } from '../../monitor/support.ts';
import { FOREVER, isAlive } from '../../sflow/support.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { onLab } from './sflow-support.ts';

test('each node has one collector, in a step beside tasks that take all of it', requires('slurm'), async (t) => {
  const custom = { script: ['echo $SLURMD_NODENAME $SLURM_STEP_ID >> "$SFLOW_WORKSPACE_DIR/steps"'] };
  const sampled =
    'for raw in "$SFLOW_WORKFLOW_OUTPUT_DIR"/sflow_monitor/raw/*.csv; do rows=$(wc -l < $raw); until (($(wc -l < $raw) > rows + 60)); do sleep 0.1; done; done';
  const work = {
    resources: { gpus: { count: 8 } },
    script: [sampled],
    monitor: { interval: 100, scopes: { custom, cpu: {} }, resources: { nodes: { indices: [-1] } } },
  };
  const workflow = { monitor: { interval: 100, scopes: { custom, gpu: {} } } };
  const w = onLab(t, { work }, { backend: { nodes: 2 }, workflow, options: withGpus });
  assert.doesNotMatch((await w.ok('run')).output, /warning/i);
  const nodes = distinct(rowsOf(w, 'workflow/summary.csv'), 'node');
  assert.deepEqual([...new Set(w.lines('steps'))].map((line) => line.split(' ')[0]).sort(), nodes);
  assert.deepEqual(distinct(rowsOf(w, 'lifecycle/work/summary.csv'), 'node', 'scope'), [`${nodes[1]} cpu`]);
  w.assertReleased();
});

test('a killed driver leaves no collector on a node', requires('slurm'), async (t) => {
  const monitor = { scopes: { custom: { script: ['echo $$ > pid.new; mv pid.new pid', FOREVER] } } };
  const w = onLab(t, { work: { script: [FOREVER], monitor } });
  const run = w.start('run');
  await until(() => w.exists('pid'));
  run.child.kill('SIGKILL');
  await until(() => !isAlive(w.read('pid')) && w.jobs().length === 0);
});

test("a campaign's steps get their GPUs beside the collector", requires('slurm'), async (t) => {
  const campaign = { units: [{ name: 'tile', values: ['a', 'b', 'c'], dir: 'run/${{ unit.id }}' }] };
  const script = ['until grep -qs gpu,3 ../../.spflow/wf/monitor/*/sflow_monitor/raw/*; do sleep 0.05; done'];
  const fit = { for_each: 'tile', resources: { cpus: 8, gpus: { count: 4 } }, script };
  const tasks = { fit, after: { ...fit, depends_on: ['fit'], resources: { gpus: { count: 1 } } } };
  const w = onLab(t, tasks, { campaign, workflow: { monitor: { interval: 100 } }, options: withGpus });
  assert.doesNotMatch((await w.ok('run')).output, /warning/i);
  w.assertReleased();
});
