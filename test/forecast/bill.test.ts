import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items, numbers } from '../support/campaign.ts';

const HOUR = 3600;
const GIGABYTE = 2 ** 30;

/** Three units are run here, and their records given the figures in `uses`. The rest is forecast for a cluster. */
async function measured(t, tasks, uses) {
  const place = items(t, tasks, { files: { 'items.txt': '1\n2\n3\n' } });
  await place.ok('run', '-j', '4');
  place.rewriteJournal((record) => (record.t === 'end' ? { ...record, ...uses[record.task] } : record));
  return async (count, backend, campaign = {}) => {
    place.write('items.txt', `${numbers(3 + count).join('\n')}\n`);
    const cluster = { name: 'cluster', type: 'slurm', default: true, cpus: 4, memory: '16G', time: '48:00:00' };
    place.write('site.yaml', { backends: [{ ...cluster, ...backend }], campaign });
    return (await place.json('run', '-f', 'sflow.yaml', '-f', 'site.yaml', '--dry-run', '--forecast')).forecast;
  };
}

const assertNear = (actual, expected) =>
  assert.ok(Math.abs(actual / expected - 1) < 0.02, `${actual} is not near ${expected}`);

test('the forecast fits requests as a run would, and a short allocation takes a part of a node', async (t) => {
  const tasks = { hold: { resources: { cpus: 1, memory: '4G' } } };
  const forecastOf = await measured(t, tasks, { hold: { seconds: HOUR, cpuSeconds: HOUR, peakMemory: GIGABYTE / 2 } });
  assertNear((await forecastOf(16, { memory: '4G' })).wall_seconds, 16 * HOUR);
  assertNear((await forecastOf(16, { memory: '4G' }, { fit_requests: true })).wall_seconds, 4 * HOUR);
  assertNear((await forecastOf(5, { cpus: 64, memory: '256G' }, { fit_requests: true })).allocated_core_hours, 5);
});

test('long work is not left for the end, and nodes that empty are given back', async (t) => {
  const tasks = { long: {}, short: { replicas: { count: 4 } } };
  const forecastOf = await measured(t, tasks, { long: { seconds: 4 * HOUR }, short: { seconds: HOUR } });
  // Unit by unit, the last long task would start after 8 hours.
  assertNear((await forecastOf(5, {})).wall_seconds, 10 * HOUR);
  // Four long tasks fill the first node, and the other two are done after two hours.
  const wide = await forecastOf(4, { nodes: 3 });
  assertNear(wide.wall_seconds, 4 * HOUR);
  assertNear(wide.allocated_core_hours, 32);
});
