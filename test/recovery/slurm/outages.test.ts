import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertRan, fromFit, numbers, psfs, wholeTile } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { eventually, GROUPED, inBothModes, MODES, ownLab, together, waitFor } from './support.ts';

const options = { ...requires('slurm'), concurrency: true, timeout: 240_000 };

describe('a cluster that fails', { concurrency: true }, () => {
  test('a node crashes under running tasks', options, async (t) => {
    const lab = await ownLab(t);
    const cases = [];
    for (const mode of MODES) {
      for (const overlay of [undefined, GROUPED]) {
        const place = await lab.survey(t, { mode, nodes: 2 }, { overlay });
        // Slurm passes n1 over while a job is completing there. Within an allocation, spflow fills it first.
        for (const program of ['salloc', 'sbatch'])
          place.wrap(program, '[[ -e $here/unpinned ]] || set -- --nodelist=n1 "$@"');
        for (const chunk of ['fit_0[1]', 'fit_1[1]']) place.fault(chunk, waitFor('mended'));
        cases.push({ mode, place, isGrouped: overlay !== undefined, run: place.start('run') });
      }
    }
    for (const { place } of cases) await Promise.all(['fit_0[1]', 'fit_1[1]'].map(place.untilRunning));
    for (const { place } of cases) place.write('unpinned', '');
    await lab.crash('n1');
    for (const { place } of cases) place.write('mended', '');

    const check =
      ({ place, isGrouped, run }) =>
      async () => {
        await place.finishes(run);
        place.assertCatalogues([1]);
        assert.deepEqual(place.causes('fit').sort(), ['done', 'done', 'lost', 'lost']);
        // srun may lose its connection to the node before the controller tells it why.
        assert.match(place.ends('fit')[0].failure.message, /node.fail|io error with slurmstepd/i);
        // A group makes its stamps once more. Any other attempt must have been lost, before its script began or after.
        const needed = isGrouped ? ['done', 'done'] : ['done'];
        const causes = place.causes('stamps');
        assert.deepEqual(
          causes.filter((cause) => cause !== 'lost'),
          needed,
          JSON.stringify(place.ends('stamps')),
        );
        const trace = place.takeTrace();
        const begun = trace.filter((name) => name === 'stamps[1]');
        assert.ok(
          begun.length >= needed.length && begun.length <= causes.length,
          `${begun.length} starts for ${causes}`,
        );
        assertRan(trace, wholeTile(1), psfs(1, 2), 'fit_0[1]', 'fit_1[1]', begun.slice(1));
      };
    await together(
      t,
      Object.fromEntries(cases.map((c) => [`${c.mode}${c.isGrouped ? ', in a group' : ''}`, check(c)])),
    );
    assert.equal(lab.scratch('n1').length, 2);
    assert.deepEqual(['n2', 'n3', 'n4'].flatMap(lab.scratch), []);
  });

  test('the controller is down until every run has met the outage', options, async (t) => {
    const lab = await ownLab(t);
    const cases = [];
    for (const mode of MODES) {
      for (const [when, held] of [['in mid-campaign', 'stamps[1]'], ['at the end', 'catalogue[1]'], ['at the start']]) {
        // Another shape, which needs a new step.
        const overlay = { workflow: { tasks: [{ name: 'fit', resources: { memory: '300M' } }] } };
        const place = await lab.survey(t, { mode }, { overlay });
        if (held) place.fault(held, waitFor('mended'));
        cases.push({ name: `${when} (${mode})`, place, held, run: held && place.start('run') });
      }
    }
    for (const { place, held } of cases) if (held) await place.untilRunning(held);
    // The controller saves its state every few seconds, and would forget a job that is newer.
    await lab.untilSaved();
    await lab.crash('slurmctld');
    for (const each of cases) {
      each.place.write('mended', '');
      each.run ??= each.place.start('run');
    }
    for (const { run } of cases) await until(() => /Slurm to answer|Slurm is not answering/.test(run.output()));
    await lab.up();

    const check =
      ({ place, run }) =>
      async () => {
        await place.finishes(run);
        place.assertCatalogues([1]);
        assertRan(place.takeTrace(), wholeTile(1), psfs(1, 2));
        // So Slurm refuses steps until the nodes have reported to it again.
        assert.doesNotMatch(JSON.stringify(place.ends()), /Memory required/);
      };
    await together(t, Object.fromEntries(cases.map((each) => [each.name, check(each)])));
  });

  test('limits strike', options, async (t) => {
    const lab = await ownLab(t, 'MaxStepCount=30');
    await together(t, {
      ...inBothModes('a task that exits 0 on TERM at the time limit is not done', async (t, mode) => {
        // A job's time limit is its task's own, and so costs a retry.
        const retries = { count: mode === 'jobs' ? 1 : 0, interval: 0 };
        const place = await lab.survey(
          t,
          { mode },
          { overlay: { workflow: { tasks: [{ name: 'catalogue', retries }] } } },
        );
        place.fault(
          'catalogue[1]',
          `trap 'echo half > "$HERE/products/1.txt"; exit 0' TERM; rm -r "$HERE/faults"; sleep 600 & wait`,
        );
        const run = place.start('run');
        await until(() => !place.exists('faults'));
        const { id } = (await place.open()).at(-1);
        await lab.slurm('scontrol', 'update', `job=${id}`, 'EndTime=now+2');
        await place.finishes(run);
        place.assertCatalogues([1]);
        assert.deepEqual(place.causes('catalogue'), [mode === 'jobs' ? 'timeout' : 'lost', 'done']);
        assert.equal((await place.submitted()).find((job) => job.id === id).state, 'TIMEOUT');
        assertRan(place.takeTrace(), wholeTile(1), psfs(1, 2), 'catalogue[1]');
      }),

      async '500 tasks of changing shapes pass through a job of 30 steps'(t) {
        const sizes = numbers(5).map((n) => [
          `t${n}`,
          { resources: { memory: `${900 + n}M` }, depends_on: n > 1 ? [`t${n - 1}`] : [] },
        ]);
        const place = await lab.items(t, {}, Object.fromEntries(sizes), {
          files: { 'items.txt': numbers(100).join('\n') },
        });
        await place.completes();
        const trace = place.takeTrace();
        assert.deepEqual([trace.length, new Set(trace).size], [500, 500]);
        assert.equal((await place.submitted()).length, 1);
      },

      async 'an allocation whose steps something else has used up is replaced'(t) {
        const place = await lab.survey(
          t,
          {},
          { overlay: { workflow: { tasks: [{ name: 'fit', resources: { memory: '300M' } }] } } },
        );
        place.fault('stamps[1]', 'while srun --overlap --mem=0 true; do :; done');
        await place.completes();
        place.assertCatalogues([1]);
        assert.equal((await place.submitted()).length, 2);
        assertRan(place.takeTrace(), 'find[1]', psfs(1, 2), 'stamps[1]', fromFit(1));
      },

      async 'what cannot finish before the end waits for the next allocation'(t) {
        const tasks = { first: { script: 'sleep 12' }, second: { depends_on: ['first'], timeout: '50s' } };
        const place = await lab.items(t, { time: '1' }, tasks);
        await place.completes();
        const jobs = (await place.submitted()).map(({ id }) => id);
        assert.deepEqual(
          place.starts().map(({ job }) => jobs.indexOf(job)),
          [0, 0, 1, 1],
        );
        assert.deepEqual(place.causes(), ['done', 'done', 'done', 'done']);
      },

      async 'a spare allocation that stands idle is given back'(t) {
        const script = ['touch "$HERE/${{ unit.id }}"', waitFor('b'), `[[ \${{ unit.id }} == b ]] || ${waitFor('go')}`];
        const place = await lab.items(t, { cpus: 1, max_allocations: 2 }, { work: { script } });
        const run = place.start('run');
        await place.untilRunning('work[b]');
        await until(() => place.records().some(({ t }) => t === 'released'));
        await eventually(async () => (await place.open()).length === 1);
        place.write('go', '');
        await place.finishes(run);
        assert.deepEqual(place.causes(), ['done', 'done']);
      },
    });
  });
});
