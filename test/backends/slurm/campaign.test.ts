import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { killDuring } from '../../recovery/support.ts';
import { assertRan, fromStamps, items, psfs, survey, wholeTile } from '../../support/campaign.ts';
import { queuedJobs, requires } from '../../support/services.ts';
import { bundle, until } from '../../support/workspace.ts';

const lab = requires('slurm');

/** A small allocation under a name of its own. Whatever is left of it is cancelled after the test. */
function cluster(t, settings) {
  const name = `campaign-${randomUUID()}`;
  t.after(() => execFileSync('scancel', [`--name=${name}`]));
  const open = () => queuedJobs(name).filter(({ state }) => state !== 'COMPLETING');
  const backends = [
    { name: 'cluster', type: 'slurm', job_name: name, time: '5:00', cpus: 2, memory: '1G', ...settings },
  ];
  return { name, open, backends };
}

function onLab(t, settings) {
  const { backends, ...queue } = cluster(t, settings);
  return Object.assign(survey(t, { tiles: [1], overlay: { backends }, name: "tonight's run" }), queue);
}

test('steps carry each task’s CPUs and memory, and are reused for the same shape', lab, async (t) => {
  const { backends, open } = cluster(t);
  const script =
    'scontrol show step "$SLURM_JOB_ID.$SLURM_STEP_ID" | grep -o "TRES=.*" | sed "s/^/$SLURM_STEP_ID ${{ task.cpus }} /"';
  const tasks = {
    small: { resources: { memory: '200M' }, script: `${script} >> "$HERE/small"` },
    large: { resources: { cpus: 2, memory: '600M' }, depends_on: ['gate'], script: `${script} >> "$HERE/large"` },
    gate: { for_each: null, depends_on: ['small'] },
  };
  const place = items(t, tasks, { top: { backends }, files: { 'items.txt': 'a\nb\nc\nd\ne\nf\n' } });
  await place.ran();
  const [small, large] = ['small', 'large'].map((name) => [...new Set(place.lines(name))]);
  assert.ok(small.length <= 2 && large.length === 1, `steps were not reused: ${small} ${large}`);
  for (const step of small) assert.match(step, /^\d+ 1 TRES=cpu=1,mem=200M/);
  assert.match(large[0], /^\d+ 2 TRES=cpu=2,mem=600M/);
  assert.deepEqual(open(), []);
});

test('failure and success on two nodes leave no job, and a finished campaign asks for none', lab, async (t) => {
  const place = onLab(t, { nodes: 2, cpus: 1 });
  place.list(1, 2);
  place.fault('psf[e3]');
  assertRan(await place.ranExiting(1), wholeTile(1), 'find[2]', psfs(1, 2, 3));
  assert.deepEqual(place.open(), []);
  place.mend();
  assertRan(await place.ran(), psfs(3), fromStamps(2));
  assert.deepEqual(place.open(), []);
  place.assertCatalogues([1, 2]);
  const allocations = () => place.records().filter(({ t }) => t === 'allocation').length;
  const before = allocations();
  assertRan(await place.ran());
  assert.equal(allocations(), before);
});

test('inside an allocation it uses that one, and leaves it running', lab, async (t) => {
  const place = onLab(t);
  const script = '"$0" "$1" run && squeue -h -j "$SLURM_JOB_ID" -o %i:%T';
  const args = [
    `--job-name=${place.name}`,
    '-N1',
    '-c2',
    '--mem=1G',
    '-t5',
    'bash',
    '-c',
    script,
    process.execPath,
    bundle,
  ];
  const { stdout } = await promisify(execFile)('salloc', args, { cwd: place.dir, env: place.env });
  const jobs = new Set(place.records().flatMap(({ t, job }) => (t === 'start' ? `${job}:RUNNING` : [])));
  assert.deepEqual([...jobs], [stdout.trim().split('\n').at(-1)]);
  place.assertCatalogues([1]);
});

test('Ctrl-C leaves no job, and the same command carries on', lab, async (t) => {
  const place = onLab(t);
  place.hold('stamps[1]');
  const { child, result } = place.start('run');
  await place.untilRunning('stamps[1]');
  process.kill(-child.pid, 'SIGINT');
  assert.equal((await result).code, 130);
  assert.deepEqual(place.open(), []);
  place.mend();
  place.takeTrace();
  assertRan(await place.ran(), fromStamps(1));
});

for (const [signal, code] of [
  ['SIGINT', 130],
  ['SIGKILL', null],
]) {
  test(`${signal} while salloc is pending leaves no job`, lab, async (t) => {
    const place = onLab(t);
    const { child, result } = place.start('run', '--extra-args=--begin=now+1hour');
    await until(() => place.open().length > 0);
    process.kill(-child.pid, signal);
    assert.equal((await result).code, code);
    await until(() => place.open().length === 0, 'an empty queue');
    assertRan(await place.ran(), wholeTile(1), psfs(1, 2));
  });
}

test('SIGKILL of the driver leaves no job, and the same command carries on', lab, async (t) => {
  const place = onLab(t);
  await killDuring(place, 'stamps[1]');
  await until(() => place.open().length === 0, 'an empty queue');
  await killDuring(place, 'catalogue[1]');
  assertRan(await place.ran(), 'catalogue[1]');
  place.assertCatalogues([1]);
  assert.deepEqual(place.open(), []);
});

test('a cancelled allocation is replaced, and costs no retry', lab, async (t) => {
  const place = onLab(t);
  place.fault('stamps[1]', 'rm -r "$HERE/faults"; scancel "$SLURM_JOB_ID"; sleep 600');
  assertRan(await place.ran(), wholeTile(1), psfs(1, 2), 'stamps[1]');
  place.assertCatalogues([1]);
  assert.deepEqual(place.open(), []);
});

test('a task that runs out of memory is retried with twice as much', lab, async (t) => {
  const { backends } = cluster(t);
  const script = 'if ((${{ task.attempt }} == 1)); then held=$(head -c 100M /dev/zero | tr "\\0" x); sleep 600; fi';
  const hog = { resources: { memory: '40M' }, retries: { count: 1, interval: 0 }, timeout: '80s', script };
  const place = items(t, { hog }, { top: { backends }, files: { 'items.txt': 'a\n' } });
  await place.ran();
  const story = place
    .records()
    .flatMap(({ t, memory, failure }) => (t === 'start' ? memory / 2 ** 20 : (failure?.cause ?? [])));
  assert.deepEqual(story, [40, 'memory', 80]);
});

test('a backend that names no cpus is told why it runs one task at a time', lab, async (t) => {
  const said = async (cpus) =>
    (await items(t, { work: {} }, { top: { backends: cluster(t, { cpus }).backends } }).ok('run')).output;
  assert.match(await said(undefined), /It has 1 CPU a node.*set the backend's cpus/);
  assert.doesNotMatch(await said(2), /set the backend's cpus/);
});
