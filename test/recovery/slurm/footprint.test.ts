import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { ownLab, together, waitFor } from './support.ts';

const hold = (megabytes) => `held=$(head -c ${megabytes}M /dev/zero | tr "\\0" x)`;

test('many tasks on few steps', { ...requires('slurm'), concurrency: 4 }, async (t) => {
  const lab = await ownLab(t, 'MpiDefault=pmi2');
  await together(t, {
    async 'in a shared step, a task that outgrows its memory fails alone'(t) {
      const resources = { memory: '100M' };
      const grow = `${waitFor('a')}; ${waitFor('b')}; ${hold(120)}; sleep 600`;
      const tasks = {
        calm: { resources, script: ['touch "$HERE/${{ unit.id }}"', waitFor('again')] },
        hog: {
          for_each: null,
          resources,
          retries: { count: 1, interval: 0 },
          script: `if ((\${{ task.attempt }} == 1)); then ${grow}; fi; touch "$HERE/again"`,
        },
      };
      const place = await lab.items(t, { cpus: 3, max_steps: 1 }, tasks);
      await place.completes();
      assert.deepEqual(place.causes('hog'), ['memory', 'done']);
      assert.match(place.ends('hog')[0].failure.message, /out of memory at 100/);
      assert.deepEqual(place.causes('calm'), ['done', 'done']);
      assert.equal(new Set(place.ends().map(({ step }) => step)).size, 1);
    },

    async 'pages that its processes share count once'(t) {
      // 13 shells see the same 10 MB or so, and wait for several samples.
      const script = `${hold(10)}; for _ in {1..12}; do (sleep 3; :) & done; wait`;
      const tasks = { forks: { for_each: null, resources: { memory: '100M' }, script } };
      const place = await lab.items(t, { max_steps: 1 }, tasks);
      await place.completes();
      assert.ok(place.ends()[0].peakMemory > 100 * 2 ** 20);
    },

    async 'a task in a shared step is told its CPUs, and gets no used MPI session'(t) {
      const script = 'echo "$SLURM_CPUS_PER_TASK $(nproc) ${PMI_FD-no} ${SLURM_MPI_TYPE-no}" > "$HERE/seen"';
      const tasks = { look: { for_each: null, resources: { cpus: 3 }, script } };
      const place = await lab.items(t, { cpus: 8, max_steps: 1 }, tasks);
      place.env.OMP_NUM_THREADS = undefined;
      await place.completes();
      assert.deepEqual(place.lines('seen'), ['3 3 no no']);
    },
  });
});
