import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { inBothModes, ownLab, together } from './support.ts';

/** Seconds of work, which is more than there is before the first warning. */
const STEPS = 35;
const products = { state: { path: 'state', checkpoint: true }, total: 'total' };

/** Counts a step a second. Told by USR1, it saves its count and exits 0, as if it had finished. */
const COUNTER = `
  step=0; [[ ! -e state ]] || step=$(<state)
  trap 'echo "$step" > state; exit 0' USR1
  while ((step < ${STEPS})); do sleep 1; echo "$((++step))" >> "$HERE/steps"; done`;
const counting = {
  for_each: 'item',
  warn_signal: 'USR1',
  warn_before: '30s',
  timeout: '1h',
  products,
  script: ['bash "$HERE/counter.sh" | tee -a printed', 'wc -l < "$HERE/steps" > total'],
};
const files = { 'items.txt': 'a\n', 'counter.sh': COUNTER };

test('work that is longer than a time limit', { ...requires('slurm'), concurrency: 8 }, async (t) => {
  const lab = await ownLab(t);
  const places = {
    'in allocations': [{}, {}],
    'in jobs': [{ mode: 'jobs' }, {}],
    "in a group's jobs": [{ mode: 'jobs' }, { group: 'one', timeout: null }],
    'as a step of its own': [{ allocate_with: 'sbatch' }, { operator: { type: 'srun', label: true, mpi: 'none' } }],
  };
  const cases = Object.entries(places).map(([where, [settings, more]]) => [
    `it is warned, saves, and goes on with no retry, ${where}`,
    async (t) => {
      const place = await lab.items(t, { time: '1', ...settings }, { count: { ...counting, ...more } }, { files });
      await place.completes();
      const causes = place.causes();
      t.diagnostic(`${causes} in ${(await place.submitted()).length} jobs`);
      assert.match(causes.join(), /^(continued,)+done$/);
      assert.equal(new Set(place.ends().map(({ job }, at) => job ?? place.starts()[at].job)).size, causes.length);
      assert.deepEqual(place.lines('run/a/total'), [String(STEPS)]);
    },
  ]);
  await together(t, {
    ...Object.fromEntries(cases),

    ...inBothModes('being cut off costs nothing for as long as the checkpoint changes', async (t, mode) => {
      const save = 'if ((${{ task.attempt }} < 3)); then echo ${{ task.attempt }}; else echo 2; fi > state';
      const cut = 'if ((${{ task.attempt }} < 4)); then scancel "$SLURM_JOB_ID"; sleep 600; fi; touch total';
      const tasks = { work: { products, script: [save, cut] } };
      const place = await lab.items(t, { mode }, tasks, { files });
      // The third allocation yields nothing, since the same bytes are no progress.
      await place.finishes(place.start('run'), mode === 'jobs' ? 0 : 8);
      assert.deepEqual(place.causes().slice(0, 3), ['continued', 'continued', 'lost']);
    }),

    async 'a job gives its warning with no driver, and the exit 0 that follows does not count'(t) {
      const place = await lab.items(t, { mode: 'jobs', time: '1' }, { count: counting }, { files });
      const run = place.start('run');
      await until(() => place.exists('steps'));
      run.child.kill('SIGKILL');
      await until(() => place.exists('run/a/total'));
      await place.completes();
      assert.deepEqual(place.lines('run/a/total'), [String(STEPS)]);
    },
  });
});

test('a warning needs a checkpoint, and a signal that a task can be sent', async (t) => {
  const refusal = async (task) => (await items(t, { work: task }).exits(2, 'validate', 'sflow.yaml')).output;
  assert.match(await refusal({ warn_signal: 'usr1' }), /needs a product with "checkpoint: true"/);
  assert.match(await refusal({ warn_signal: 'KILL', products }), /USR1, USR2, TERM or INT/);
  assert.match(await refusal({ warn_before: '1m', products }), /needs "warn_signal"/);
});
