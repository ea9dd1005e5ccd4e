import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { assertEachRanOnce, campaign, distinct, stagesOf } from '../../recipes/shapepipe/support.ts';
import { queuedJobs, requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';

const lab = requires('slurm', 'apptainer');

/** nibi.yaml with the lab's sizes and paths, under a job name that only this test uses. */
function onLab(t, { backend = {}, ...options } = {}) {
  const jobName = `shapepipe-${randomUUID()}`;
  const set = { CONTAINER: process.env.APPTAINER_LAB_SANDBOX, NODES: 3, NODE_CPUS: 8, NODE_MEMORY: '16000M' };
  const place = campaign(t, { fragments: ['nibi.yaml'], overlays: ['lab.yaml'], set, ...options });
  place.write('lab.yaml', {
    backends: { cluster: backend },
    operators: { container: { binds: [], home: place.dir } },
    workflow: { name: jobName, tasks: [{ name: 'tile_vignets', resources: { cpus: 6, memory: '8G' } }] },
  });
  return Object.assign(place, { jobName, jobs: () => queuedJobs(jobName) });
}

const assertQueueEmpties = async (place) => {
  assert.deepEqual(
    place.jobs().filter(({ state }) => state !== 'COMPLETING'),
    [],
  );
  await until(() => place.jobs().length === 0);
};

test('the main job completes across several nodes inside Apptainer, and leaves no job', lab, async (t) => {
  const place = onLab(t, { name: "tonight's run" });
  place.set.CHUNKS = 8;
  place.faults('exp_psf * hang');
  const { result } = place.start('run', ...place.recipe());
  const stepNodes = () => {
    const steps = execFileSync('squeue', ['--steps', '--noheader', `--jobs=${place.jobs()[0].id}`, '--format=%N']);
    return distinct(steps.toString().match(/^n\d$/gm) ?? []);
  };
  // Each fit takes a whole node, so two that hang at once are on two nodes.
  await until(() => place.started().filter(({ stage }) => stage === 'exp_psf').length >= 2);
  assert.ok(stepNodes().length >= 2);
  place.faults();

  const { code, output } = await result;
  assert.equal(code, 0, output);
  place.assertCatalogues();
  const runs = place.started();
  assertEachRanOnce(runs);
  assert.ok(runs.every(({ container }) => container !== ''));
  const workers = Object.fromEntries(runs.map(({ stage, workers }) => [stage, workers]));
  assert.deepEqual([workers.exp_psf, workers.tile_vignets, workers.tile_ngmix], [8, 6, 1]);
  assert.deepEqual(JSON.parse(place.read('products/index/missing.json')), []);
  await assertQueueEmpties(place);
});

test('Ctrl-C in mid-campaign leaves no job, and the same command finishes the work', lab, async (t) => {
  const place = onLab(t, { tiles: ['211.290'] });
  place.faults('exp_psf * hang');
  const { child, result } = place.start('run', ...place.recipe());
  await until(() => stagesOf(place.started()).includes('exp_psf'));
  process.kill(-child.pid, 'SIGINT');
  const { code, output } = await result;
  assert.equal(code, 130, output);
  await assertQueueEmpties(place);

  place.faults();
  assert.ok(!stagesOf(await place.run()).includes('exp_split'));
  place.assertCatalogues();
  await assertQueueEmpties(place);
});

test('Ctrl-C while salloc is pending leaves no job', lab, async (t) => {
  const place = onLab(t, { backend: { extra_args: ['--begin=now+1hour'] } });
  const { child, result } = place.start('run', ...place.recipe());
  await until(() => place.jobs().some(({ state }) => state === 'PENDING'));
  process.kill(-child.pid, 'SIGINT');
  const { code, output } = await result;
  assert.equal(code, 130, output);
  assert.deepEqual(place.started(), []);
  await assertQueueEmpties(place);
});

test(
  'slurm.yaml runs the campaign without a container, and moving to it redoes nothing',
  requires('slurm'),
  async (t) => {
    const jobName = `shapepipe-${randomUUID()}`;
    const place = campaign(t, { tiles: ['210.290'], overlays: ['lab.yaml'] });
    const tasks = [{ name: 'tile_vignets', resources: { cpus: 6, memory: '8G' } }];
    place.write('lab.yaml', { workflow: { name: jobName, tasks } });
    await place.run();
    place.fragments = ['slurm.yaml'];
    place.listTiles('210.290', '211.290');
    const runs = await place.run();
    assert.deepEqual(distinct(runs.map(({ unit }) => unit)), ['211.290', '2605808', 'all']);
    assert.equal(runs.find(({ stage }) => stage === 'exp_psf').workers, 8);
    place.assertCatalogues();
    await assertQueueEmpties({ jobs: () => queuedJobs(jobName) });
  },
);

test('jobs.yaml and node_local.yaml run fused stages as jobs inside Apptainer', lab, async (t) => {
  const place = onLab(t, { tiles: ['210.290'] });
  place.fragments.push('jobs.yaml', 'node_local.yaml');
  Object.assign(place.set, { TIME: '20', SUBMIT_INTERVAL: '0.1s' });
  assertEachRanOnce(await place.run());
  place.assertCatalogues();
  const jobs = execFileSync('squeue', ['--noheader', '--states=all', `--name=${place.jobName}`], { encoding: 'utf8' });
  // The stars, three for the tile and two for each of its exposures.
  assert.equal(jobs.trim().split('\n').length, 8);
  await assertQueueEmpties(place);
});
