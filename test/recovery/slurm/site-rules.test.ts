import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import '../../support/text-modules.ts';
import { until, workspace } from '../../support/workspace.ts';
import { eventually, inBothModes, ownLab, together, waitFor } from './support.ts';

const { holderScript } = await import('../../../src/backends/slurm/holder.ts');

const SBATCH = { allocate_with: 'sbatch' };
const ONE = { work: { for_each: null } };
const NO_SALLOC = 'echo "salloc: error: Interactive jobs are limited to 3 hours" >&2; exit 1';
const CONF = 'PartitionName=pair Nodes=n[3-4] MaxNodes=2\nPartitionName=capped Nodes=n[1-4] MaxCPUsPerNode=12';

test('what sites ask for', { ...requires('slurm'), concurrency: 5 }, async (t) => {
  const lab = await ownLab(t, CONF, { LAB_GPUS: 'a100 a100 h100 h100' });
  await together(t, {
    async 'where salloc is refused, run and doctor name sbatch, and that holds the nodes'(t) {
      const refused = await lab.items(t, {}, ONE);
      refused.wrap('salloc', NO_SALLOC);
      assert.match(await refused.finishes(refused.start('run'), 8), /limited to 3 hours.*allocate_with: sbatch/s);
      const { stdout } = await refused.exits(1, 'doctor', '-f', 'sflow.yaml');
      assert.match(stdout, /refuse the request from salloc.*3 hours.*\n.*allocate_with: sbatch/);

      const tasks = { one: {}, wide: { for_each: null, resources: { nodes: { count: 2 } } } };
      const place = await lab.items(t, { ...SBATCH, nodes: 2 }, tasks);
      place.wrap('salloc', NO_SALLOC);
      await place.completes();
      const [job, ...others] = await place.submitted();
      // By its end it may have given a node back.
      assert.deepEqual(others, []);
      assert.ok(place.records().some(({ note }) => /^running on n\[/.test(note)));
      assert.deepEqual(new Set(place.starts().map((start) => start.job)), new Set([job.id]));
    },

    async 'doctor asks salloc itself, and leaves nothing in the queue'(t) {
      const place = await lab.items(t, {}, ONE);
      const { stdout } = await place.spflow('doctor', '-f', 'sflow.yaml');
      assert.match(stdout, /ok .*would accept the request from salloc/);
      assert.deepEqual(
        (await place.submitted()).map(({ state }) => state),
        ['CANCELLED'],
      );
    },

    async 'a holding job that is cancelled is replaced, and goes with a driver that is killed'(t) {
      const place = await lab.items(t, SBATCH, { first: {}, work: { depends_on: ['first'], script: waitFor('go') } });
      const { child } = place.start('run');
      await until(() => place.lines('trace').length === 4);
      await lab.slurm('scancel', place.starts()[0].job);
      await until(() => place.lines('trace').length === 6);
      child.kill('SIGKILL');
      await eventually(async () => (await place.open()).length === 0);
      place.write('go', '');
      await place.completes();
    },

    async 'a holding job ends by itself when no driver wants it, and at once if it was given up'(t) {
      const place = workspace(t, { mark: '' });
      const ends = async (mark) => {
        place.write('holder', holderScript(place.path(mark), 2));
        const id = await lab.slurm('sbatch', '--parsable', '--output=/dev/null', place.path('holder'));
        return eventually(
          async () => /COMPLETED|FAILED/.exec(await lab.slurm('squeue', '-hj', id, '-tall', '-o%T'))?.[0],
        );
      };
      assert.deepEqual([await ends('mark'), await ends('gone')], ['COMPLETED', 'FAILED']);
      assert.deepEqual([place.lines('mark').length, place.exists('gone')], [1, false]);
    },

    ...Object.fromEntries(
      Object.entries({ salloc: {}, 'a holding job': SBATCH, 'a job': { mode: 'jobs' } }).map(([what, settings]) => [
        `a rate limit passes, and a reply that breaks off is looked up, for ${what}`,
        async (t) => {
          const place = await lab.items(t, settings, ONE);
          place.wrap(
            what === 'salloc' ? 'salloc' : 'sbatch',
            `once && { echo "error: Rate limit exceeded, please retry later" >&2; exit 1; }
            "$real" "$@" &>/dev/null; echo "error: Unexpected missing socket error" >&2; exit 1`,
          );
          await place.completes();
          assert.deepEqual([place.causes(), (await place.submitted()).length], [['done'], 1]);
        },
      ]),
    ),

    ...inBothModes('PartitionNodeLimit is waited out if the partition has enough nodes', async (t, mode) => {
      const place = await lab.items(t, { mode, partition: 'pair', extra_args: ['--hold'] }, ONE);
      place.wrap('squeue', '"$real" "$@" | sed s/JobHeld[A-Za-z]*/PartitionNodeLimit/; echo >>"$here/polls" .; exit');
      const run = place.start('run');
      await until(() => /pending \(PartitionNodeLimit/.test(run.output()) && place.lines('polls').length >= 4);
      await lab.slurm('scontrol', 'release', (await place.open())[0].id);
      await place.finishes(run);
    }),

    ...inBothModes('gpu_type picks the model, and --mem-per-cpu gives the memory', async (t, mode) => {
      const script = 'echo "$CUDA_VISIBLE_DEVICES" > "$HERE/devices"';
      const tasks = { train: { for_each: null, resources: { gpus: { count: 1 }, memory: '300M' }, script } };
      const settings = { mode, gpu_type: 'h100', cpus: null, memory: null, extra_args: ['--mem-per-cpu=100'] };
      const place = await lab.items(t, settings, tasks);
      await place.completes();
      assert.match(place.read('devices'), /^[23]\n$/);
      assert.equal((await place.submitted())[0].cpus, '3');
    }),

    async 'doctor names the types of GPU'(t) {
      const tasks = { train: { resources: { gpus: { count: 1 } } } };
      const findings = async (settings) =>
        (await (await lab.items(t, { mode: 'jobs', ...settings }, tasks)).spflow('doctor', '-f', 'sflow.yaml')).stdout;
      assert.match(await findings({}), /warning .*several types of GPU.*\n.*one of: a100, h100/);
      assert.match(await findings({ gpu_type: 'v100' }), /problem .*no GPUs of the type v100/);
    },

    async 'slurm.yaml with no sizes takes a share of a node'(t) {
      const place = await lab.items(t, { cpus: null, memory: null }, ONE);
      const output = await place.completes('-f', 'sflow.yaml', '-f', 'slurm.yaml', '--set', 'PARTITION=capped');
      assert.match(output, /It has 12 CPUs and 21.6 ?Gi?B? of each node/);
      const [job] = await place.submitted();
      assert.deepEqual([job.cpus, job.memory], ['12', '22118M']);
    },

    async 'poll_interval spaces the questions that confirm exits'(t) {
      const tasks = { one: { for_each: null }, two: { for_each: null, depends_on: ['one'] } };
      const place = await lab.items(t, { poll_interval: '4s' }, tasks);
      place.wrap('squeue', '[[ $* != *PreemptTime* ]] || date +%s%3N >>"$here/polls"');
      await place.completes();
      const [first, second] = place.lines('polls');
      assert.ok(second - first > 2000, place.read('polls'));
    },

    async 'poll_interval spaces the questions about an allocation that refuses steps'(t) {
      const place = await lab.items(t, { poll_interval: '4s' }, ONE);
      const words = 'srun: error: Unable to create step for job 1: Memory required by task is not available';
      const refuse = `mkdir "$here/refused.$n" 2>/dev/null && echo '${words}' >&2 && exit 1`;
      place.wrap('srun', `for n in 1 2; do ${refuse}; done`);
      place.wrap('squeue', '[[ ! -e $here/refused.1 ]] || date +%s%3N >>"$here/polls"');
      await place.completes();
      const [first, second] = place.lines('polls');
      assert.ok(second - first > 3900, place.read('polls'));
    },

    ...inBothModes('poll_interval spaces the questions about a waiting job', async (t, mode) => {
      const place = await lab.items(t, { mode, poll_interval: '3s', extra_args: ['--hold'] }, ONE);
      place.wrap('squeue', 'date +%s%3N >>"$here/polls"');
      const run = place.start('run');
      await until(() => place.lines('polls').length >= 3);
      const [, second, third] = place.lines('polls');
      assert.ok(third - second > 1500, place.read('polls'));
      run.child.kill('SIGTERM');
      await place.finishes(run, 143);
    }),
  });
});
