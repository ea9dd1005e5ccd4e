import assert from 'node:assert/strict';
import { test } from 'node:test';
import { numbers } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { eventually, inBothModes, ownLab, together, waitFor } from './support.ts';

const MEGABYTE = 2 ** 20;
const listing = (count) => ({ 'items.txt': `${numbers(count).join('\n')}\n` });
/** Takes this much memory for a moment, which is too short for a sample to be sure of. */
const touch = (megabytes) => `dd if=/dev/zero of=/dev/null bs=${megabytes}M count=1 2>/dev/null`;

/** Three small instances have run, and the next needs more than they did. */
async function outgrowing(t, lab, settings, last) {
  const script = `if [[ \${{ unit.id }} == 4 ]]; then ${last}; else ${touch(20)}; sleep 1.5; fi`;
  const tasks = { work: { script, resources: { memory: '1G' }, timeout: '1h' } };
  const options = { files: listing(3), campaign: { fit_requests: true } };
  const place = await lab.items(t, { time: '120', ...settings }, tasks, options);
  await place.completes();
  place.write('items.txt', listing(4)['items.txt']);
  return place;
}

test('what a campaign holds on Slurm', { ...requires('slurm'), concurrency: true }, async (t) => {
  const lab = await ownLab(t, '', { LAB_SITE: '', LAB_LIMITS: '', LAB_MEMORY: 'cgroup', LAB_TRACKER: 'cgroup' });
  await together(t, {
    ...inBothModes(
      'an instance that outgrows its fitted memory runs again, though it has no retries',
      async (t, mode) => {
        const place = await outgrowing(t, lab, { mode }, touch(600));
        const output = await place.completes();
        assert.deepEqual(place.causes(), ['done', 'done', 'done', 'memory', 'done']);
        const [fitted, whole] = place.starts().slice(3);
        assert.deepEqual([fitted.memory, whole.memory], [256 * MEGABYTE, 1024 * MEGABYTE]);
        assert.deepEqual([fitted.timeout, whole.timeout], [mode === 'jobs' ? 300 : 3600, 3600]);
        assert.ok(place.ends().at(-1).peakMemory > 590 * MEGABYTE, 'the cgroup has seen the peak');
        assert.match(output, /Core-hours: +[\d.]+ held, [\d.]+ reserved by tasks, [\d.]+ used\./);
      },
    ),

    async 'an instance runs again when the kernel has killed its slurmstepd too, and srun never ends'(t) {
      const findStepd = `p=$$; until [[ $(</proc/$p/comm) == slurmstepd ]]; do p=$(awk '/^PPid/ { print $2 }' /proc/$p/status); done`;
      const last = `if mkdir once; then trap '' TERM; ${findStepd}; kill -KILL $p; fi; ${touch(600)}`;
      const place = await outgrowing(t, lab, {}, last);
      await place.completes();
      assert.deepEqual(place.causes().slice(3), ['memory', 'done']);
    },

    async 'a script that overlooks the death of a process under a fitted request does not count'(t) {
      const place = await outgrowing(t, lab, {}, `if ${touch(600)}; then echo whole; else echo part; fi > made`);
      await place.completes();
      assert.deepEqual(place.causes().slice(3), ['memory', 'done']);
      assert.equal(place.read('run/4/made'), 'whole\n');
    },

    async 'files that a task writes are not its memory, and the run says what fitting would save'(t) {
      const script = ['dd if=/dev/zero of=large bs=1M count=200', 'sleep 1'];
      const tasks = { work: { script, resources: { memory: '2G' } } };
      const place = await lab.items(t, { cpus: 4 }, tasks, { files: listing(3) });
      assert.match(await place.completes(), /With "fit_requests: true" .* could take up to [\d.]+ fewer/);
      // Cache that the kernel has dropped meanwhile cannot be told from memory, and a busy machine may drop some.
      assert.ok(Math.min(...place.ends().map(({ peakMemory }) => peakMemory)) < 190 * MEGABYTE);
      const { held, reserved, used } = place.records().at(-1).coreSeconds;
      assert.ok(held >= 4 * reserved && reserved >= 3 && used < reserved, `${[held, reserved, used]}`);
    },

    async 'nodes that the rest of the work cannot fill are given back, and the others stay usable'(t) {
      const tasks = {
        first: { script: `[[ \${{ unit.id }} != 1 ]] || ${waitFor('go')}`, resources: { cpus: 2, memory: '2G' } },
        last: { for_each: null, depends_on: ['first'], resources: { cpus: 1, memory: '1G' } },
      };
      const place = await lab.items(t, { nodes: 4 }, tasks, { files: listing(4) });
      const run = place.start('run');
      await eventually(async () => (await place.open()).some(({ state, nodes }) => state === 'RUNNING' && nodes === 2));
      place.write('go', '');
      assert.match(await place.finishes(run), /Gave back 2 nodes/);
      assert.deepEqual(place.causes(), Array(5).fill('done'));
      assert.equal((await place.submitted()).length, 1);
    },
  });
});
