import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { test } from 'node:test';
import { providerFor } from '../../src/backends/index.ts';
import { countGpus } from '../../src/backends/slurm/allocation.ts';
import { campaign, GB, plain, slurmBackend } from './support.ts';

const salloc = (settings, needs) => providerFor(slurmBackend(settings), needs).request('TOKEN').join(' ');
const size = (settings, needs) => salloc(settings, needs).split('--comment=TOKEN')[1].trim();
const large = campaign({ cpus: 8, memory: 16 * GB });

test("a plain recipe makes sflow's request, whatever its tasks need", () => {
  const settings = { account: 'a', partition: 'p', nodes: 2, time: '1:00:00', gpusPerNode: 4, extraArgs: ['--qos=q'] };
  assert.equal(
    salloc({ ...settings, includeNodes: ['n1', 'n2'], excludeNodes: ['n3'] }, { ...large, elastic: false }),
    'salloc --account a --partition p --nodes 2 --time 1:00:00 --job-name survey --nodelist n1,n2 --exclude n3 ' +
      '--no-shell --no-kill --comment=TOKEN --qos=q',
  );
});

test("a campaign asks for the backend's size, or else for its largest task", () => {
  assert.equal(size({}, large), '--ntasks-per-node=1 --cpus-per-task=8 --mem=16384M');
  assert.equal(size({ cpus: 48, memory: 100 * GB }, large), '--ntasks-per-node=1 --cpus-per-task=48 --mem=102400M');
  assert.equal(size({}, campaign({ gpus: 2 })), '--ntasks-per-node=1 --cpus-per-task=1 --gpus-per-node=2');
});

test('extra arguments that give a size are not contradicted', () => {
  assert.equal(size({ extraArgs: ['--exclusive'] }, large), '--mem=0 --exclusive');
  assert.equal(size({ extraArgs: ['-c16', '--mem-per-cpu', '4G'] }, large), '-c16 --mem-per-cpu 4G');
  assert.match(size({ extraArgs: ['--exclusive=user', '--mem-bind=local'] }, large), /task=8 --mem=16384M/);
  const gpu = (...extraArgs) => size({ extraArgs }, campaign({ gpus: 1 })).includes('--gpus-per-node=1');
  assert.deepEqual([gpu('--gres=gpu:h100:2'), gpu('--gres', 'tmp:1,gpu:2'), gpu('-G2')], [false, false, false]);
  assert.deepEqual([gpu('--gres=tmp:1'), gpu('--constraint', 'gpu'), gpu('-p', 'gpu')], [true, true, true]);
});

const job = (settings, largest) =>
  providerFor(slurmBackend({ mode: 'jobs', ...settings }), campaign(largest))
    .request('TOKEN')
    .filter((word) => /^--(mem|cpus|gpus|ntasks|gres)/.test(word))
    .join(' ');

test('options that exclude each other never go to Slurm together', () => {
  const extra = (...extraArgs) => ({ extraArgs });
  const needs = { cpus: 1, memory: 3 * GB };
  assert.equal(job(extra('--mem-per-cpu=1G'), needs), '--ntasks=1 --cpus-per-task=3 --mem-per-cpu=1G');
  assert.equal(job(extra('--mem=9G', '--mem-per-cpu=4G'), needs), '--ntasks=1 --cpus-per-task=1 --mem-per-cpu=4G');
  const byGpu = extra('--cpus-per-gpu=4', '--mem-per-gpu', '8G');
  assert.equal(job(byGpu, { ...needs, gpus: 1 }), '--gpus-per-node=1 --cpus-per-gpu=4 --mem-per-gpu');
  assert.equal(job(byGpu, needs), '--ntasks=1 --cpus-per-task=1 --mem=3072M');
  assert.equal(job(extra('--gpus=2'), { gpus: 1 }), '--ntasks=1 --cpus-per-task=1 --gpus=2');
  assert.equal(
    size({ memory: 8 * GB, ...extra('--mem-per-cpu=2G') }, campaign(needs)),
    '--ntasks-per-node=1 --cpus-per-task=4 --mem-per-cpu=2G',
  );
  assert.equal(size({ cpus: 8, ...extra('--cpus-per-gpu=4', '-G2') }, plain), '--cpus-per-gpu=4 -G2');
});

test('gpu_type names the model wherever GPUs are asked for', () => {
  const typed = { gpuType: 'h100' };
  assert.match(job(typed, { gpus: 2 }), / --gpus-per-node=h100:2$/);
  assert.doesNotMatch(job(typed, {}), /gpus/);
  assert.equal(
    size({ ...typed, gpusPerNode: 4 }, { ...campaign({ gpus: 1 }), elastic: false }),
    '--gpus-per-node=h100:4',
  );
  assert.throws(() => job({ ...typed, extraArgs: ['--gres=gpu:1'] }, {}), { exitCode: 2, message: /beside gpu_type/ });
});

test("sbatch is not given salloc's own options", () => {
  const settings = { allocateWith: 'sbatch', extraArgs: ['--immediate=5'] };
  assert.throws(() => salloc(settings, plain), { exitCode: 2, message: /only salloc/ });
});

test('arguments that would hide the job from spflow are refused', () => {
  for (const arg of ['--comment=mine', '--clusters=other', '-Mother']) {
    assert.throws(() => salloc({ extraArgs: [arg] }, plain), { exitCode: 2, message: new RegExp(arg) });
  }
});

test("GPUs are counted in each of Slurm's spellings", () => {
  const spellings = {
    ' GRES=': 0,
    ' GRES=gpu:2(IDX:0-1)': 2,
    ' GRES=gpu:h100:1(IDX:3),gpu:a100_3g.20gb:2(IDX:0,2)': 3,
    ' GRES=gpu:2080:4(IDX:0-3)': 4,
    ' GRES=gpu(CNT:2)': 2,
    ' GRES=shard:8(0/4),gpumem:16(CNT:16)': 0,
  };
  for (const [text, count] of Object.entries(spellings)) assert.equal(countGpus(text), count, text);
});

test('the local backend is this machine under several names, and -j sets its CPUs', async () => {
  const local = (settings, needs) => providerFor({ name: 'here', type: 'local', ...settings }, needs).acquire({});
  const { hosts, step } = await local({ nodes: 2 }, plain);
  assert.deepEqual(
    hosts.map(({ name, address, cpus }) => [name, address, cpus]),
    ['localhost', 'localhost-1'].map((name) => [name, '127.0.0.1', availableParallelism()]),
  );
  assert.deepEqual(step({ host: 'localhost' }, ['true']).argv, ['true']);
  const [host] = (await local({ nodes: 1, cpus: 3, memory: GB }, { ...plain, jobs: 7 })).hosts;
  assert.deepEqual([host.cpus, host.memory], [7, GB]);
});
