import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { requires } from '../../support/services.ts';
import { repository, workspace } from '../../support/workspace.ts';
import { campaign, GB, request, setEnvironment, sideBySide } from '../support.ts';

const slurm = requires('slurm');

test('an allocation has the size asked for, runs steps side by side, and is given back', slurm, async (t) => {
  // Each of these would hide the job or serialise its steps.
  setEnvironment(t, { SQUEUE_STATES: 'PD', SLURM_EXPORT_ENV: 'NONE', SLURM_MEM_PER_CPU: '2000', SLURM_NTASKS: '9' });
  const job = request(t, { nodes: 2, time: '5', gpusPerNode: 2 }, campaign({ cpus: 3, memory: 2 * GB, gpus: 1 }));
  const allocation = await job.acquire();
  assert.deepEqual(job.submitted, [allocation.jobId]);
  const names = allocation.hosts.map((host) => host.name);
  const share = { address: '127.0.0.1', cpus: 3, memory: 2 * GB, gpus: 2 };
  assert.deepEqual(allocation.hosts, [
    { name: names[0], ...share },
    { name: names[1], ...share },
  ]);
  assert.deepEqual(await allocation.status(), { state: 'live', hosts: names, endsAt: allocation.endsAt });

  const shapes = [{ memory: GB, gpus: 1 }, { memory: GB, gpus: 1 }, {}, { host: names[1], cpus: 3 }];
  const [first, second, ...others] = await sideBySide(allocation, shapes, workspace(t).dir);
  assert.ok(allocation.assignsGpus);
  assert.match(`${first} ${second}`, /^n\d:(\d) n\d:(?!\1)\d$/);
  assert.deepEqual(others, [`${names[0]}:`, `${names[1]}:`]);

  execFileSync('scontrol', ['update', 'job', allocation.jobId, 'TimeLimit=9']);
  assert.equal((await allocation.status()).endsAt, allocation.endsAt + 4 * 60_000);

  await allocation.release();
  delete process.env.SQUEUE_STATES;
  assert.deepEqual(job.open(), []);
  assert.equal((await allocation.status()).state, 'ended');
  await allocation.release();
});

test('uneven shares are read node by node', slurm, async (t) => {
  const { hosts } = await request(t, { nodes: 2, extraArgs: ['--ntasks=5'] }).acquire();
  assert.equal(hosts[0].cpus + hosts[1].cpus, 5);
  for (const host of hosts) assert.equal(host.memory, host.cpus * GB);
});

test("the user's SALLOC_ defaults apply", slurm, async (t) => {
  setEnvironment(t, { SALLOC_PARTITION: 'short' });
  assert.match((await request(t).acquire()).nodeList, /^n[34]$/);
});

for (const [where, prefix] of Object.entries({
  'a batch script': '',
  'a step that holds a whole node': 'srun --nodes=1 --ntasks=1 --cpus-per-task=2',
})) {
  test(`inside ${where}, the enclosing job is used whole and left running`, slurm, async (t) => {
    const place = workspace(t);
    const script = `${prefix} ${process.execPath} --import tsx test/backends/inside-job.ts ${workspace(t).dir}`;
    const size = ['--nodes=2', '--ntasks-per-node=2', '--mem=1G', '--gres=gpu:1', '--time=2'];
    const args = ['--parsable', `--job-name=${request(t).jobName}`, `--output=${place.path('out')}`, ...size];
    const { stdout } = await promisify(execFile)('sbatch', [...args, '--wait', `--wrap=${script}`], {
      cwd: repository,
    }).catch(() => assert.fail(place.read('out')));

    const found = JSON.parse(place.read('out'));
    assert.deepEqual([found.enclosing, found.jobId], [stdout.trim(), stdout.trim()]);
    assert.deepEqual(
      found.hosts.map(({ cpus, memory, gpus }) => [cpus, memory, gpus]),
      Array(2).fill([2, GB, 1]),
    );
    assert.deepEqual(
      found.seen.map((text) => text.split(':')[0]),
      found.hosts.flatMap(({ name }) => [name, name]),
    );
    assert.match(found.notices.join(), /as it is, although backend "cluster" asks for 3 node/);
    assert.deepEqual([found.sends, found.state], [false, 'live']);
  });
}

test('a job id left over in the environment is named as the cause', slurm, async (t) => {
  setEnvironment(t, { SLURM_JOB_ID: '999999' });
  await assert.rejects(request(t).acquire(), { exitCode: 8, message: /SLURM_JOB_ID names job 999999.*Unset it/ });
});
