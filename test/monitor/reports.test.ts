import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { test } from 'node:test';
import { inflateSync } from 'node:zlib';
import { awaitFile, plain } from '../sflow/support.ts';
import { awaitSamples, distinct, rowsOf, withGpus } from './support.ts';

const backends = { here: { type: 'local', nodes: 2, gpus_per_node: 4 } };
const gpuOnly = (more) => ({ interval: 100, scopes: { gpu: {} }, ...more });

/** How many bytes of a PNG's rows between two heights are neither blank nor the same as their neighbours. */
function inkBetween(png, top, bottom) {
  const data = [];
  for (let at = 8; at < png.length; at += png.readUInt32BE(at) + 12) {
    if (png.toString('latin1', at + 4, at + 8) === 'IDAT')
      data.push(png.subarray(at + 8, at + 8 + png.readUInt32BE(at)));
  }
  const row = png.readUInt32BE(16) * 4 + 1;
  return inflateSync(Buffer.concat(data))
    .subarray(top * row, bottom * row)
    .filter((byte) => byte !== 0 && byte !== 255).length;
}

test('a workflow monitor samples every scope and writes every report', async (t) => {
  const workflow = { monitor: { interval: 100, report: { format: ['csv', 'svg', 'png'] } } };
  const script = [awaitSamples('cpu,,utilization', 3), 'touch busy', awaitSamples('gpu,0,utilization.gpu,50', 2)];
  const w = plain(t, { work: { script } }, { workflow, backends, options: withGpus });
  assert.doesNotMatch((await w.ok('run')).output, /warning/i);
  assert.deepEqual(readdirSync(w.path(w.inRun('sflow_monitor/raw'))), ['localhost.csv']);
  const summary = rowsOf(w, 'workflow/summary.csv');
  const of = (name) => summary.find(({ scope, device, metric }) => `${scope} ${device} ${metric}` === name);
  assert.deepEqual([of('gpu 2 utilization.gpu').min, of('gpu 2 utilization.gpu').max], ['20', '70']);
  assert.deepEqual([of('gpu 0 power.draw').unit, of('gpu 1 power.draw')], ['W', undefined]);
  assert.ok(of('cpu  utilization').max > 0 && of('cpu  utilization').max <= 100 && of('memory  used').min > 0);
  assert.deepEqual(
    distinct(rowsOf(w, 'workflow/timeline.csv'), 'scope', 'metric'),
    distinct(summary, 'scope', 'metric'),
  );
  assert.match(
    w.read(w.inRun('sflow_monitor.log')),
    /gpu utilization.gpu \(%\) +localhost +GPU 0 +0 +[\d.]+ +50 +\|_+=+ *\|/,
  );
  assert.match(w.read(w.inRun('sflow_monitor/workflow/timeline.svg')), />gpu power.draw \(W\)</);
  // Only the title lies between these heights.
  assert.ok(inkBetween(readFileSync(w.path(w.inRun('sflow_monitor/workflow/timeline.png'))), 20, 40) > 1000);
});

test('task monitors share a collector, and each reports its own GPUs, fields and time', async (t) => {
  const sampled = awaitSamples('gpu,3,', 10);
  const tasks = {
    server: { resources: { gpus: { indices: [2, 3] } }, script: [awaitFile('done')], monitor: gpuOnly() },
    client: {
      script: [sampled, 'touch done'],
      monitor: gpuOnly({
        scopes: { gpu: { fields: 'index,name,clocks.sm' } },
        resources: { used_by_tasks: ['server'], gpus: { count: 1 } },
        report: { format: ['csv'] },
      }),
    },
    late: { depends_on: ['server'], script: ['touch busy', sampled], monitor: gpuOnly({ report: { enabled: false } }) },
  };
  const w = plain(t, tasks, { backends, options: withGpus });
  await w.ok('run');
  const server = rowsOf(w, 'lifecycle/server/timeline.csv');
  assert.deepEqual(distinct(server, 'scope', 'device'), ['gpu 2', 'gpu 3']);
  assert.ok(!distinct(server, 'metric').includes('clocks.sm'));
  const client = rowsOf(w, 'lifecycle/client/timeline.csv');
  assert.deepEqual(distinct(client, 'device', 'metric', 'value'), ['2 clocks.sm 1410', "2 name '=Model 1"]);
  const files = (task) => readdirSync(w.path(w.inRun(`sflow_monitor/lifecycle/${task}`)));
  assert.deepEqual(
    [files(''), files('client')],
    [
      ['client', 'server'],
      ['summary.csv', 'timeline.csv'],
    ],
  );
  assert.match(w.read(w.inRun('sflow_monitor.log')), /^Task late: /m);
});

test('a window holds only what lies between its markers', async (t) => {
  const seen = (load) => awaitSamples(`gpu,0,utilization.gpu,${load},`, 3);
  const script = [seen(0), 'touch busy', seen(50), 'echo go 1', seen(50), 'echo stop', seen(50), 'rm busy', seen(0)];
  const w = plain(
    t,
    {
      bench: { script, monitor: gpuOnly({ window: { start: 're:^go \\d', end: 'stop' } }) },
      quiet: { script: ['true'], monitor: gpuOnly({ window: { start: 'never' } }) },
    },
    { options: withGpus },
  );
  assert.match((await w.ok('run')).output, /The log of quiet has no line that marks the start/);
  const range = (folder) => distinct(rowsOf(w, `${folder}/bench/summary.csv`).slice(0, 1), 'metric', 'min', 'max');
  assert.deepEqual([range('lifecycle'), range('windowed')], [['utilization.gpu 0 50'], ['utilization.gpu 50 50']]);
});

test('a window takes the first or the last of repeated markers', async (t) => {
  const seen = (load) => awaitSamples(`gpu,0,utilization.gpu,${load},`, 3);
  const busy = ['touch busy', seen(50), 'echo again', seen(50), 'echo stop', seen(50), 'rm busy'];
  const script = ['echo go', seen(0), ...busy, seen(0), 'echo stop', seen(0)];
  const start = { pattern: ['go', 're:^ag'], select: 'last' };
  for (const [end, range] of [
    [{ pattern: 'stop', select: 'first' }, '50 50'],
    ['stop', '0 50'],
  ]) {
    const w = plain(t, { bench: { script, monitor: gpuOnly({ window: { start, end } }) } }, { options: withGpus });
    await w.ok('run');
    assert.deepEqual(distinct(rowsOf(w, 'windowed/bench/summary.csv').slice(0, 1), 'min', 'max'), [range]);
  }
});

test("a campaign's task has one report for all its instances", async (t) => {
  const campaign = { units: [{ name: 'tile', values: ['a', 'b', 'c'], dir: 'run/${{ unit.id }}' }] };
  const script = ['until grep -qs memory ../../.spflow/wf/monitor/*/sflow_monitor/raw/*; do sleep 0.05; done'];
  const w = plain(t, { fit: { for_each: 'tile', script, monitor: { interval: 100 } } }, { campaign });
  const [, overview] = /Hardware use: (.*)/.exec((await w.ok('run')).output);
  assert.match(readFileSync(overview, 'utf8'), /Task fit: .*memory used \(GiB\)/s);
  assert.deepEqual(readdirSync(overview.replace('.log', '/lifecycle')), ['fit']);
});

test('a dry-run lists the monitors, and says where none can run', async (t) => {
  const cluster = { type: 'slurm', mode: 'jobs', time: 5 };
  const tasks = { a: { script: ['true'], monitor: gpuOnly() } };
  const w = plain(t, tasks, { backends: { cluster }, campaign: {} });
  assert.match((await w.ok('run', '--dry-run')).output, /a: gpu 100ms; report as csv, svg; not on backend "cluster"/);
});
