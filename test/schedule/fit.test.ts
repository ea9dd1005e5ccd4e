import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Fit } from '../../src/schedule/fit.ts';
import { items, JOURNAL, numbers } from '../support/campaign.ts';

const MEGABYTE = 2 ** 20;
/** Waits until the runner has measured it, which the runner's record shows. */
const BE_SAMPLED = `start=$(grep -F '"t":"start","task":"\${{ task.name }}"' "$HERE/${JOURNAL}" | tail -1)
[[ $start =~ \\"id\\":\\"([^\\"]+) ]]
until grep -qs "^peak \${BASH_REMATCH[1]} " "$HERE"/products/.spflow/runners/*; do sleep 0.1; done`;

/** One instance at a time, so that the fourth is the first to be fitted. */
function campaign(t, tasks, { count = 4, fit_requests = true } = {}) {
  const full = Object.entries(tasks).map(([name, { script = [], ...task }]) => [
    name,
    { resources: { cpus: 4, memory: '2G' }, max_parallel: 1, ...task, script: [BE_SAMPLED, ...script] },
  ]);
  const top = {
    backends: [
      { name: 'here', type: 'local', default: true, cpus: 32, memory: '32G' },
      { name: 'wide', type: 'local', cpus: 1, memory: '400G' },
    ],
  };
  const files = { 'items.txt': `${numbers(count).join('\n')}\n` };
  const place = items(t, Object.fromEntries(full), { campaign: { fit_requests }, top, files });
  place.starts = (name) => place.records().filter(({ t, task }) => t === 'start' && task === name);
  place.memories = (name) => place.starts(name).map(({ memory }) => memory / MEGABYTE);
  return place;
}

test('later instances get what earlier ones used, unless a script could tell', async (t) => {
  const place = campaign(t, {
    plain: { script: ['echo ${{ task.cpus }} > told'], products: { told: 'told' } },
    reads: { script: ['echo ${{ task.memory }} > memory'], products: { memory: 'memory' } },
    sized: { resources: { memory: '${{ 40000 if unit.id == "4" else 400 }}M' }, backend: 'wide' },
    exempt: { fit_requests: false },
    looks: { script: ['echo "$(nproc) ${SLURM_MEM_PER_NODE-}"'] },
  });
  await place.ok('run');
  assert.deepEqual(place.memories('plain'), [2048, 2048, 2048, 256]);
  const last = place.starts('plain').at(-1);
  assert.ok(last.cpus < 4 && last.fitted);
  assert.equal(place.read('run/4/told'), '4\n');
  assert.equal(place.read('run/4/memory'), '2048\n');
  // It asks for a hundred times as much as those before it, and so gets over a hundred times what they used.
  const used = place.records().find(({ t, task }) => t === 'end' && task === 'sized').peakMemory;
  const given = place.starts('sized').at(-1).memory;
  assert.ok(given > 100 * used && given < 10_000 * MEGABYTE, `${given} after ${used}`);
  for (const name of ['exempt', 'looks']) assert.ok(place.starts(name).every(({ fitted }) => !fitted));
});

test('nothing is fitted unless the campaign says so', async (t) => {
  const place = campaign(t, { plain: {} }, { fit_requests: false });
  await place.ok('run');
  assert.deepEqual(place.memories('plain'), [2048, 2048, 2048, 2048]);
});

test('any failure under a fitted request is tried again in full, and is not counted', async (t) => {
  const failsOnce = 'if [[ ${{ unit.id }} == 4 && ! -e once ]]; then touch once; exit 1; fi';
  const place = campaign(t, {
    mended: { script: [failsOnce, 'echo ${{ task.attempt }} > attempt'] },
    broken: { script: ['[[ ${{ unit.id }} != 4 ]]'], retries: { count: 1 } },
    grouped: {
      group: 'together',
      script: [failsOnce.replaceAll('once', 'twice')],
      resources: { cpus: 16, memory: '20G' },
    },
  });
  const { output } = await place.exits(1, 'run');
  assert.match(output, /mended\[4\] with a fitted request, so it runs again with its own/);
  assert.deepEqual(place.memories('mended').slice(3), [256, 2048]);
  assert.equal(place.read('run/4/attempt'), '1\n');
  assert.deepEqual(place.memories('broken').slice(3), [256, 2048, 2048]);
  assert.deepEqual(place.memories('grouped').slice(3), [256, 20480]);
  await place.exits(1, 'run');
  assert.deepEqual(place.memories('broken').slice(6), [2048, 2048]);
});

test('the next run goes by what this one measured, until the script is edited', async (t) => {
  const place = campaign(t, { plain: {} }, { count: 3 });
  await place.ok('run');
  place.write('items.txt', '1\n2\n3\n4\n');
  await place.ok('run');
  assert.equal(place.memories('plain').at(-1), 256);
  place.write('sflow.yaml', place.read('sflow.yaml').replace('sleep 0.1', 'sleep 0.05'));
  await place.ok('run', '--yes', '--only', 'item=1');
  assert.equal(place.memories('plain').at(-1), 2048);
});

/** The CPUs that each of a row of instances is given. `secondsOn` is how long 100 CPU-seconds take on so many. */
function cpusGiven(secondsOn, count = 30) {
  const [fit, asked] = [new Fit(), { cpus: 8, memory: 0 }];
  return numbers(count).map((number) => {
    const { cpus } = fit.of(asked);
    fit.add(asked, { cpus, seconds: secondsOn(cpus, number), cpuSeconds: 100, peakMemory: 1 });
    return cpus;
  });
}

test('CPUs are taken away only where that costs less than a tenth of the speed', () => {
  assert.equal(cpusGiven(() => 100).at(-1), 1);
  assert.equal(cpusGiven((cpus) => 100 / cpus).at(-1), 8);
  assert.equal(cpusGiven((cpus) => 100 / Math.min(cpus, 3)).at(-1), 3);
  // It waits for 100 s, and then fills all its CPUs. On average that is less than one.
  const bursty = (cpus) => 100 + 100 / cpus;
  assert.ok(bursty(cpusGiven(bursty).at(-1)) <= 1.1 * bursty(8));
  // Later inputs can use all eight, which would never show on one.
  assert.ok(cpusGiven((cpus, number) => (number < 20 ? 100 : 100 / cpus), 200).at(-1) >= 7);
});

test('memory is a share of what each instance asks for, and grows when it was too little', () => {
  const fit = new Fit();
  const asking = (megabytes) => ({ cpus: 1, memory: megabytes * MEGABYTE });
  for (const size of [1000, 2000, 4000])
    fit.add(asking(size), { cpus: 1, seconds: 9, cpuSeconds: 9, peakMemory: (size / 4) * MEGABYTE });
  assert.equal(fit.of(asking(8000)).memory, 3000 * MEGABYTE);
  fit.outgrown('memory', asking(8000), asking(3000));
  assert.equal(fit.of(asking(8000)).memory, 6800 * MEGABYTE);
  fit.outgrown('memory', asking(8000), asking(6800));
  assert.equal(fit.of(asking(8000)).memory, 8000 * MEGABYTE);
});
