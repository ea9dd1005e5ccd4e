// On Slurm, an exit 0 counts only once it is known that no signal caused it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { inBothModes, ownLab, together, waitFor } from './support.ts';

const ONE = { files: { 'items.txt': 'a\n' } };
/** Answers the query that confirms exits as if the job had just been dealt with so, while the file `lie` exists. */
const answering = (state, preempted) =>
  `if [[ $* == *PreemptTime* && -e $here/lie ]]; then
  "$real" "$@" | while IFS='|' read -r id _; do echo "$id|${state}|$(< "$here/lie")|${preempted}|"; done; rm "$here/lie"; exit; fi`;

test('exits on Slurm', { ...requires('slurm'), concurrency: 4 }, async (t) => {
  const lab = await ownLab(t);
  const voided = (state, preempted) => async (t, mode) => {
    const script = '[[ -e $HERE/once ]] || { touch $HERE/once; date +%s > $HERE/lie; }';
    const place = await lab.items(t, { mode }, { work: { script } }, ONE);
    place.wrap('squeue', answering(state, preempted));
    await place.completes();
    assert.deepEqual(place.causes('work'), ['lost', 'done']);
  };
  await together(t, {
    ...inBothModes('an exit 0 as the job is cancelled does not count', voided('CANCELLED', 'N/A')),
    ...inBothModes('nor does one in the grace time of a preemption', voided('RUNNING', '$(< "$here/lie")')),

    'the next tasks run while an exit waits for Slurm, and share a query': async (t) => {
      const files = { 'items.txt': 'a\nb\nc\nd\ne\nf\n' };
      const place = await lab.items(t, { cpus: 1 }, { work: {} }, { files });
      const held = 'until (($(wc -l < $here/trace) == 6)); do sleep 0.1; link / $here/trace 2>/dev/null; done';
      place.wrap('squeue', `if [[ $* == *PreemptTime* ]]; then echo asked >> $here/asked; ${held}; fi`);
      await place.completes();
      assert.ok(place.lines('asked').length <= 3);
    },

    "the next driver confirms a dead one's exits": async (t) => {
      const script = [waitFor('go'), '[[ -e $HERE/once ]] || { touch $HERE/once; date +%s > $HERE/lie; }'];
      const place = await lab.items(t, { mode: 'jobs' }, { work: { script } }, ONE);
      place.wrap('squeue', answering('CANCELLED', 'N/A'));
      const run = place.start('run');
      await place.untilRunning('work[a]');
      run.child.kill('SIGKILL');
      await run.result;
      place.write('go', '');
      await until(async () => (await place.open()).length === 0);
      await place.completes();
      assert.deepEqual(place.causes('work'), ['interrupted', 'done']);
    },

    ...inBothModes('a retry waits for the grace of an attempt that timed out', async (t, mode) => {
      const save = `trap 'trap "" TERM; sleep 2; echo saved >> $HERE/trace; exit' TERM; while :; do sleep 0.1; done`;
      const script = `[[ \${{ task.attempt }} = 2 ]] || bash $HERE/train`;
      const work = { script, timeout: '5s', retries: { count: 1 } };
      const place = await lab.items(t, { mode }, { work }, { files: { ...ONE.files, train: save } });
      await place.completes();
      assert.deepEqual(place.lines('trace'), ['work[a]', 'saved', 'work[a]']);
    }),

    ...inBothModes('scripts of megabytes run, and their writers are waited for', async (t, mode) => {
      const task = (name) => ({
        script: [...Array(5).fill(": ${{ 'x' * 900000 }}"), `(setsid sh -c 'sleep 1; echo whole' > ${name} 2>&1 &)`],
        products: { out: name },
      });
      const tasks = { shared: task('shared'), own: { ...task('own'), operator: { name: 'step' } } };
      const place = await lab.items(t, { mode }, tasks, ONE);
      place.write('sflow.yaml', `${place.read('sflow.yaml')}operators: { step: { type: srun, ntasks: 1 } }\n`);
      await place.completes();
      assert.deepEqual([place.read('run/a/shared'), place.read('run/a/own')], ['whole\n', 'whole\n']);
    }),
  });
});
