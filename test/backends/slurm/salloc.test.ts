import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { settleOrphan } from '../../../src/backends/index.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { intercept, request } from '../support.ts';

const slurm = requires('slurm');
const held = { extraArgs: ['--hold'] };
const UNREACHABLE = 'echo "slurm_load_jobs error: Unable to contact slurm controller (connect failure)" >&2; exit 1';

test("a rejection comes in Slurm's words", slurm, async (t) => {
  const job = request(t, { partition: 'nope' });
  await assert.rejects(job.acquire(), { exitCode: 8, message: /--partition nope[\s\S]*invalid partition/i });
  assert.deepEqual(job.submitted, []);
});

for (const [resource, settings] of Object.entries({
  nodes: { nodes: 9 },
  time: { partition: 'short', time: '99' },
  CPUs: { cpus: 99 },
})) {
  test(`a request for more ${resource} than the partition has is withdrawn`, slurm, async (t) => {
    const job = request(t, settings);
    await assert.rejects(job.acquire(), { exitCode: 8, message: /never start in partition \w+ \(Partition/ });
    assert.deepEqual(job.queued(), []);
  });
}

test('a pending job says why, and goes on once it is granted', slurm, async (t) => {
  const job = request(t, held);
  const acquired = job.acquire();
  await until(() => job.notices.length > 0);
  assert.match(job.notices[0], new RegExp(`job ${job.submitted[0]} is pending \\(JobHeld`));
  execFileSync('scontrol', ['release', job.submitted[0]]);
  assert.deepEqual(job.submitted, [(await acquired).jobId]);
});

test('a pending job that someone cancels is reported', slurm, async (t) => {
  const job = request(t, held);
  const refused = assert.rejects(job.acquire(), { exitCode: 8, message: /cancelled|revoked/ });
  execFileSync('scancel', [await until(() => job.submitted[0])]);
  await refused;
});

for (const [when, script] of Object.entries({
  'while pending': 'exec "$real" "$@"',
  'when salloc is slow to send': 'touch started; sleep 0.5; exec "$real" "$@"',
  'when salloc has died and its wrapper hangs':
    '"$real" "$@" 2>said & until grep -q Pending said; do sleep 0.05; done; kill -KILL $!; touch started; sleep 600',
})) {
  test(`an abort ${when} leaves nothing in the queue`, slurm, async (t) => {
    const salloc = intercept(t, 'salloc', script);
    const job = request(t, held);
    const aborted = assert.rejects(job.acquire(), { name: 'AbortError' });
    await until(() => salloc.exists('started') || job.submitted.length > 0);
    job.stop.abort();
    await aborted;
    assert.deepEqual(job.queued(), []);
  });
}

test('banners do not hide the id', slurm, async (t) => {
  intercept(
    t,
    'salloc',
    'echo "Welcome! Your last job allocation 12345 used 3%"; echo "quota: 7" >&2; exec "$real" "$@"',
  );
  const job = request(t);
  assert.equal((await job.acquire()).jobId, job.queued()[0].id);
});

test('a lost reply is looked up and not sent again', slurm, async (t) => {
  const lose =
    'echo >>sent x; "$real" "$@" &>/dev/null; echo "salloc: error: Socket timed out on send/recv" >&2; exit 1';
  const salloc = intercept(t, 'salloc', lose);
  const job = request(t);
  const { jobId } = await job.acquire();
  assert.deepEqual([job.submitted, job.queued().map(({ id }) => id)], [[jobId], [jobId]]);
  assert.equal(salloc.lines('sent').length, 1);
});

test('with the controller silent, everything is unknown and nothing is gone', slurm, async (t) => {
  const job = request(t);
  const allocation = await job.acquire();
  const squeue = intercept(t, 'squeue', UNREACHABLE);
  assert.equal((await allocation.status()).state, 'unknown');
  await assert.rejects(allocation.release(), { exitCode: 5, message: /may still be in the queue/ });
  assert.equal(await settleOrphan('slurm', { token: job.token }), 'unknown');
  assert.equal(await settleOrphan('slurm', { token: job.token, job: allocation.jobId }), 'unknown');
  await assert.rejects(request(t, { partition: 'nope' }).acquire(), { exitCode: 5 });
  squeue.restore();
  assert.equal(job.open().length, 1);
});

test('a job with our id and another token is never cancelled', slurm, async (t) => {
  const job = request(t);
  const allocation = await job.acquire();
  execFileSync('scontrol', ['update', 'job', allocation.jobId, `Comment=${job.token}-other`]);
  await assert.rejects(allocation.release(), { exitCode: 5, message: /left alone/ });
  assert.equal(await settleOrphan('slurm', { token: job.token, job: allocation.jobId }), 'unknown');
  assert.equal(await settleOrphan('slurm', { token: job.token }), 'gone');
  assert.equal(job.open().length, 1);
});

test("a dead driver's job is found by its token alone, and is wholly gone afterwards", slurm, async (t) => {
  const job = request(t);
  const { step, hosts, jobId } = await job.acquire();
  const stubborn = ['bash', '-c', 'trap "sleep 1; exit" TERM; echo up; sleep 600 & wait'];
  const { argv, env } = step({ host: hosts[0].name, cpus: 1, memory: 0, gpus: 0 }, stubborn);
  await new Promise((resolve) => execFile(argv[0], argv.slice(1), { env }).stdout.once('data', resolve));
  assert.equal(await settleOrphan('slurm', { token: job.token }), 'gone');
  assert.deepEqual(job.queued(), []);
  assert.equal(await settleOrphan('slurm', { token: job.token, job: jobId }), 'gone');
  assert.equal(await settleOrphan('slurm', { token: job.token, job: '999999' }), 'gone');
});

test('the release script cancels the job with its token, and no other', slurm, async (t) => {
  const [ours, theirs] = [request(t), request(t)];
  await Promise.all([ours.acquire(), theirs.acquire()]);
  const env = { ...process.env, SQUEUE_NAMES: 'nothing', SCANCEL_STATE: 'PENDING' };
  await promisify(execFile)('bash', ['-c', ours.provider.releaseScript(ours.token)], { env });
  assert.deepEqual([ours.open().length, theirs.open().length], [0, 1]);
});
