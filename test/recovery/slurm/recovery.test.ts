import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, fromFit, fromStamps, numbers, psfs, wholeTile } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { assertNothingRedone, EXCLUSIVE, killAtRandom, seeded } from '../support.ts';
import { eventually, GROUPED, inBothModes, KIND, ownLab, together, waitFor } from './support.ts';

const ONE = { files: { 'items.txt': 'a\n' } };
const HOG = 'held=$(head -c 150M /dev/zero | tr "\\0" x); sleep 600';
const onFirstAttempt = (script) => `if ((\${{ task.attempt }} == 1)); then ${script}; fi`;
const retries = { count: 1, interval: 0 };

async function killedDuring(place, ...instances) {
  for (const instance of instances) place.fault(instance, waitFor('mended'));
  const { child, result } = place.start('run');
  await Promise.all(instances.map(place.untilRunning));
  child.kill('SIGKILL');
  await result;
}

test('a campaign outlives its jobs and drivers', { ...requires('slurm'), concurrency: true }, async (t) => {
  const lab = await ownLab(t);
  const adopts = (overlay) => async (t) => {
    const place = await lab.survey(t, { mode: 'jobs' }, { overlay });
    await killedDuring(place, 'fit_0[1]', 'fit_1[1]');
    const run = place.start('run');
    await until(() => /Adopting/.test(run.output()) || run.child.exitCode !== null);
    place.write('mended', '');
    assert.match(await place.finishes(run), overlay ? /Adopting 1 job/ : /Adopting 2 jobs/);
    place.assertCatalogues([1]);
    assertRan(place.takeTrace(), wholeTile(1), psfs(1, 2));
    assert.equal((await place.submitted()).length, overlay ? 4 : 7);
  };
  // More often than a task may be lost.
  const outwaitsRefusals = (tasks) => async (t) => {
    const place = await lab.items(t, { nodes: 2 }, tasks, ONE);
    const words = 'srun: error: Unable to create step for job 1: Memory required by task is not available';
    place.wrap('srun', `for n in {1..10}; do mkdir "$0.$n" 2>/dev/null && echo '${words}' >&2 && exit 1; done`);
    assert.equal((await place.completes()).match(/Waiting for Slurm to take steps/g).length, 1);
    assert.equal(place.causes().at(-1), 'done');
    assert.equal((await place.submitted()).length, 1);
  };
  const survivesKills = (seed, tasks) => async (t) => {
    const tiles = numbers(Number(process.env.SPFLOW_TEST_KILLS ?? 4));
    const place = await lab.survey(
      t,
      { mode: 'jobs', max_jobs: 6 },
      { tiles, overlay: { workflow: { setup: [EXCLUSIVE], tasks } } },
    );
    place.write('locks/.keep', '');
    const random = seeded(seed);
    for (const _ of tiles) {
      const { code, output } = await killAtRandom(place, random, []);
      assert.ok(code === null || code === 0, output);
    }
    await place.completes();
    place.assertCatalogues(tiles);
    assert.deepEqual(place.lines('overlaps'), []);
    // A group whose job had to be given up makes its node-local products again.
    if (tasks.length === 0) assertNothingRedone(place);
  };
  // Where the runner cannot read the cgroup, Slurm says this once the step or the job's script has ended.
  const killedUnderCgroups = (death) => async (t, mode) => {
    const late = 'sleep 1; echo "slurmstepd: error: Detected 1 oom_kill event in StepId=1.0." >&2';
    const hog = { resources: { memory: '500M' }, retries, script: onFirstAttempt(death) };
    const place = await lab.items(t, { mode }, { hog }, ONE);
    place.wrap('sbatch', `if once; then exec < <(cat; echo; echo '${late}'); fi`);
    if (mode === 'allocation') place.wrap('srun', `if once; then "$real" "$@"; ${late}; exit 1; fi`);
    await place.completes();
    assert.deepEqual(place.causes(), ['memory', 'done']);
  };
  await together(t, {
    ...inBothModes('its job is cancelled', async (t, mode) => {
      const place = await lab.survey(t, { mode });
      place.fault('stamps[1]', 'rm -r "$HERE/faults"; scancel "$SLURM_JOB_ID"; sleep 600');
      await place.completes();
      place.assertCatalogues([1]);
      assert.deepEqual(place.causes('stamps'), ['lost', 'done']);
      assert.match(place.ends('stamps')[0].failure.message, /CANCELLED/);
    }),

    async 'it stops after an allocation that finished nothing'(t) {
      const place = await lab.items(t, {}, { work: { script: 'scancel "$SLURM_JOB_ID"; sleep 600' } }, ONE);
      assert.match(await place.finishes(place.start('run'), 8), /finished nothing/);
      assert.equal((await place.submitted()).length, 1);
    },

    async 'max_allocations are held at once, and no more'(t) {
      const files = { 'items.txt': numbers(5).join('\n') };
      const place = await lab.items(t, { cpus: 1, max_allocations: 3 }, { work: { script: waitFor('go') } }, { files });
      const run = place.start('run');
      await until(() => place.lines('trace').length === 3);
      place.write('go', '');
      await place.finishes(run);
      assert.equal(new Set(place.starts().map(({ job }) => job)).size, 3);
      assert.equal((await place.submitted()).length, 3);
    },

    async 'the tail asks for fewer nodes'(t) {
      const tail = {
        for_each: null,
        depends_on: ['work'],
        script: onFirstAttempt('scancel "$SLURM_JOB_ID"; sleep 600'),
      };
      const place = await lab.items(t, { cpus: 1, nodes: 3 }, { work: {}, tail });
      await place.completes();
      assert.deepEqual(
        (await place.submitted()).map(({ nodes }) => nodes),
        [3, 1],
      );
    },

    'the next driver adopts live jobs': adopts(undefined),
    'the next driver adopts a group’s live job, with what is on its node': adopts(GROUPED),

    'jobs survive random kills of the driver, and none runs twice': survivesKills(7, []),
    'groups’ jobs survive random kills of the driver': survivesKills(8, GROUPED.workflow.tasks),

    async 'a job that ends while there is no driver keeps its success'(t) {
      const place = await lab.survey(t, { mode: 'jobs' });
      await killedDuring(place, 'stamps[1]');
      place.write('mended', '');
      await eventually(async () => (await place.open()).length === 0);
      place.takeTrace();
      await place.completes();
      assertRan(place.takeTrace(), fromFit(1));
      place.assertCatalogues([1]);
    },

    async 'a job that is still running after its task is waited for'(t) {
      const place = await lab.items(t, { mode: 'jobs' }, { work: { script: waitFor('go') } }, ONE);
      const stay = `HERE=${place.path('.')}; touch "$HERE/staying"; ${waitFor('leave')}`;
      place.wrap('sbatch', `exec "$real" "$@" < <(cat; echo '${stay}')`);
      place.wrap('squeue', 'echo asked >> "$here/asked"');
      const first = place.start('run');
      await place.untilRunning('work[a]');
      first.child.kill('SIGKILL');
      await first.result;
      place.write('go', '');
      await until(() => place.exists('staying'));
      place.write('asked', '');
      const finished = place.completes();
      await Promise.race([finished, until(() => place.lines('asked').length >= 5)]);
      place.write('leave', '');
      await finished;
      assertRan(place.takeTrace(), 'work[a]');
      assert.match((await place.submitted())[0].state, /^COMPLET/);
    },

    async 'a live job of an edited task is cancelled, not adopted'(t) {
      const place = await lab.survey(t, { mode: 'jobs' }, { overlay: GROUPED });
      await killedDuring(place, 'fit_0[1]', 'fit_1[1]');
      place.mend();
      place.write('fit.ini', 'v2\n');
      await place.completes();
      place.assertCatalogues([1], { config: 'v2' });
    },

    ...inBothModes('a killed driver’s state carries on in the other mode', async (t, mode) => {
      const place = await lab.survey(t, { mode });
      await killedDuring(place, 'stamps[1]');
      if (mode === 'allocation') await eventually(async () => (await place.open()).length === 0);
      place.mend();
      place.takeTrace();
      place.overlay({ backends: [{ ...place.backend, mode: mode === 'jobs' ? 'allocation' : 'jobs' }] });
      await place.completes();
      assertRan(place.takeTrace(), fromStamps(1));
      place.assertCatalogues([1]);
    }),

    ...inBothModes('the driver is itself inside a job', async (t, mode) => {
      const place = await lab.survey(t, { mode }, { overlay: GROUPED });
      place.write('driver.sh', '#!/bin/bash\nexec "$@"\n');
      const job = ['--wait', '--parsable', '-c2', '--mem-per-cpu=1G', `--chdir=${place.dir}`, '--output=driver.log'];
      const id = await lab
        .asUser('sbatch', ...job, place.path('driver.sh'), ...lab.where.spflow.slice(1), 'run')
        .catch(() => assert.fail(place.read('driver.log')));
      place.assertCatalogues([1]);
      assert.deepEqual(
        [...new Set(place.ends().map(({ job }, at) => (job ?? place.starts()[at].job) === id))],
        [mode === 'allocation'],
      );
      await place.assertQueueClean();
    }),

    ...inBothModes('a task that outgrows its memory gets more', async (t, mode) => {
      const hog = { resources: { memory: '60M' }, retries, script: onFirstAttempt(HOG) };
      const place = await lab.items(t, { mode }, { hog }, ONE);
      assert.match(await place.completes(), /ran out of memory at 60M/);
      assert.deepEqual(place.causes(), ['memory', 'done']);
      assert.deepEqual(
        place.starts().map(({ memory }) => memory / 2 ** 20),
        [60, 120],
      );
    }),

    ...inBothModes('a group that outgrows its memory starts over with more', async (t, mode) => {
      const make = {
        group: 'g',
        resources: { memory: '60M' },
        script: 'touch ${{ products.made | quote }}',
        products: { made: { path: '${{ group.dir }}/made' } },
      };
      const hog = {
        ...make,
        products: {},
        depends_on: ['make'],
        retries,
        script: ['test -e ${{ products.make.made | quote }}', onFirstAttempt(HOG)],
      };
      const place = await lab.items(t, { mode }, { make, hog }, { files: { 'items.txt': `${mode}\n` } });
      await place.completes();
      assert.deepEqual(place.causes(), ['done', 'memory', 'done', 'done']);
      assert.deepEqual(
        place.starts('hog').map(({ memory }) => memory / 2 ** 20),
        [60, 120],
      );
      // Slurm may kill a batch job whole, which leaves nobody on its node to remove the folder (docs/slurm.md).
      if (mode === 'jobs') return;
      assert.deepEqual(
        ['n1', 'n2', 'n3', 'n4'].flatMap(lab.scratch).filter((name) => name.endsWith(`-g-${mode}`)),
        [],
      );
    }),

    ...inBothModes('when the kernel kills a task', killedUnderCgroups('kill -KILL $$')),
    ...inBothModes('when the kernel kills a worker, and the task exits 1', killedUnderCgroups('exit 1')),

    async 'a node that takes no step is left out before Slurm gives it up'(t) {
      const place = await lab.survey(t, { nodes: 2 });
      const words = 'srun: error: Task launch for StepId=1.0 failed on node n1: Communication connection failure';
      const first = '$(scontrol show hostnames "$(squeue -h -j "${1#*=}" -o %N)" | head -1)';
      place.wrap('srun', `if [[ $* == *--nodelist=${first}* ]]; then echo '${words}' >&2; exit 233; fi`);
      await place.completes();
      place.assertCatalogues([1]);
      assertRan(place.takeTrace(), wholeTile(1), psfs(1, 2));
    },

    'nodes that are not ready for steps are waited for': outwaitsRefusals({ work: {} }),
    'nodes that are not ready for a group’s step are waited for': outwaitsRefusals({ work: { group: 'g' } }),
    'nodes that are not ready for a task’s own step are waited for': outwaitsRefusals({
      work: { resources: { nodes: { count: 2 } } },
    }),

    async 'a step for which the recipe asks too much memory fails at once, in the same words'(t) {
      const top = { operators: [{ name: 'large', type: 'srun', mem: '9G' }] };
      const place = await lab.items(t, {}, { work: { operator: 'large' } }, { ...ONE, top });
      assert.match(await place.finishes(place.start('run'), 1), /Memory required by task is not available/);
      assert.deepEqual(place.causes(), ['exit']);
    },

    async 'in mode jobs, a task on several nodes gets an allocation'(t) {
      const wide = { depends_on: ['work'], resources: { nodes: { count: 2 } } };
      const place = await lab.items(t, { mode: 'jobs', nodes: 2 }, { work: {}, wide }, ONE);
      await place.completes();
      assert.deepEqual(
        (await place.submitted()).map(({ nodes }) => nodes),
        [1, 2],
      );
    },

    ...inBothModes('a task that times out gets longer', async (t, mode) => {
      const slow = { timeout: '4s', retries, script: onFirstAttempt('sleep 600') };
      const place = await lab.items(t, { mode }, { slow }, ONE);
      await place.completes();
      assert.deepEqual(place.causes(), ['timeout', 'done']);
      assert.deepEqual(
        place.starts().map(({ timeout }) => timeout),
        [4, 8],
      );
    }),

    async 'past max_steps tasks share a step, and when it is killed for memory only the culprit pays'(t) {
      // With no request of its own, a task is only held to the allocation's memory.
      const tasks = {
        calm: { script: ['touch "$HERE/${{ unit.id }}"', onFirstAttempt('sleep 600')] },
        hog: { for_each: null, retries, script: onFirstAttempt(`${waitFor('a')}; ${waitFor('b')}; ${HOG}`) },
      };
      // Slurm's polling kills the whole step, where the kernel would kill only the culprit.
      const polling = await ownLab(t, '', KIND);
      const place = await polling.items(t, { cpus: 3, memory: '160M', max_steps: 1 }, tasks);
      await place.completes();
      assert.deepEqual(place.causes('hog'), ['memory', 'done']);
      assert.deepEqual(place.causes('calm'), ['lost', 'lost', 'done', 'done']);
      assert.equal(
        new Set(
          place
            .ends()
            .slice(0, 3)
            .map(({ step }) => step),
        ).size,
        1,
      );
    },

    ...inBothModes('what no node or time limit could hold is refused before anything is asked', async (t, mode) => {
      const place = await lab.items(t, { mode }, { wide: { resources: { cpus: 3 } }, long: { timeout: '11m' } });
      assert.match(await place.finishes(place.start('run'), 8), /"wide" could never run.*"long" could never run/s);
      assert.deepEqual(await place.submitted(), []);
    }),
  });
});
