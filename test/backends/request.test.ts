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
