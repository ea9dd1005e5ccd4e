import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { describe, test } from 'node:test';
import { fakeProgram } from '../../cli/support.ts';
import { queuedJobs, requires } from '../../support/services.ts';
import { STATE, waitForGo, waiting } from '../../support/unattended.ts';
import { until, workspace } from '../../support/workspace.ts';
import { ended } from './batch-support.ts';

const slurm = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).trim();

/** Every job of the campaign has one name, and so has a job that is not its own. */
function onLab(t, settings = {}) {
  const name = `unattended-${randomUUID()}`;
  const backends = [{ name: 'cluster', type: 'slurm', job_name: name, time: '5:00', memory: '500M', ...settings }];
  const place = waiting(t, { top: { backends }, name: "tonight's run" });
  const other = slurm('sbatch', '--parsable', '--hold', '-J', name, '--comment=spflow-other', '--wrap=true');
  t.after(() => spawnSync('scancel', [`--name=${name}`]));
  const open = () => queuedJobs(name).filter(({ state }) => state !== 'COMPLETING');
  const batch = ['batch', '--submit', '-J', name, '-e', '--mem=1G'];
  return Object.assign(place, {
    batch,
    submit: async (...args) => (await place.json(...batch, ...args)).slurm_job_id,
    ours: () => open().filter(({ id }) => id !== other),
    assertOnlyTheOtherIsLeft: () =>
      assert.deepEqual(
        open().map(({ id }) => id),
        [other],
      ),
    async successorOf(job) {
      await place.untilRunning('work[a]');
      const line = await until(() => /queued: job (\d+)/.exec(place.logOf(job)), 'a successor');
      return line[1];
    },
    /** Gives the id of the next shepherd. */
    async handOver(job) {
      warnOfTheEnd(job);
      assert.equal((await ended(t, job)).code, 0, place.logOf(job));
      return /.*queued: job (\d+)/s.exec(place.logOf(job))[1];
    },
    logOf: (job) => place.lines(`sflow_output/${job}-sflow-submit.err`).join('\n'),
  });
}

const jobsOf = (place) => place.records().flatMap(({ t, job }) => (t === 'allocation' && job) || []);
const warnOfTheEnd = (job) => slurm('scancel', '--batch', '--signal=USR2', job);

describe('without a terminal', { ...requires('slurm'), concurrency: 3 }, () => {
  test('cancel ends the jobs of a killed driver, and says when Slurm is silent', async (t) => {
    const place = onLab(t, { mode: 'jobs' });
    const { pid } = await place.json('run', '--detach');
    await place.untilRunning('work[a]');
    const { job: id } = await until(() => place.records().find(({ holds, job }) => holds === 'work[a]' && job));
    process.kill(pid, 'SIGKILL');
    assert.match((await place.ok('status')).stdout, /running on n\d.*no driver and may still be running/s);
    assert.match((await place.exits(1, 'doctor')).stdout, /dead driver's jobs.*\n.*spflow cancel/);

    fakeProgram(place, 'squeue', 'echo "Socket timed out" >&2; exit 1');
    assert.match((await place.exits(5, 'status')).stdout, /unknown/);
    assert.match((await place.exits(5, 'cancel')).stdout, new RegExp(`job ${id}.*unknown`));
    place.remove('bin');
    const { comment } = place.ours().find((job) => job.id === id);
    slurm('scontrol', 'update', `job=${id}`, 'comment=changed');
    assert.match((await place.exits(5, 'cancel')).stdout, /left alone/);
    slurm('scontrol', 'update', `job=${id}`, `comment=${comment}`);
    assert.deepEqual((await place.json('cancel')).jobs, [id]);
    place.assertOnlyTheOtherIsLeft();
  });

  test("a selection asks before it cancels a killed driver's healthy job", async (t) => {
    const place = onLab(t, { mode: 'jobs', extra_args: ['--begin=now+1hour'] });
    place.write('items.txt', 'a\nb\n');
    const jobOf = (name) => until(() => place.records().find(({ holds, job }) => holds === name && job)?.job);
    const { child, result } = place.start('run');
    await until(() => place.ours().length === 2);
    const [a, b] = [await jobOf('first[a]'), await jobOf('first[b]')];
    child.kill('SIGKILL');
    await result;
    const { stderr } = await place.exits(4, 'run', '--only', 'item=a');
    assert.match(stderr, new RegExp(`cancel 1 job .*: first\\[b\\] \\(job ${b}\\)`));
    assert.equal(place.ours().length, 2);
    await place.ok('run', '--only', 'item=a', '--yes', '--detach');
    assert.deepEqual(
      place.ours().map(({ id }) => id),
      [a],
    );
  });

  for (const mode of ['jobs', 'allocation']) {
    test(`a shepherd hands over, in mode ${mode}`, async (t) => {
      const place = onLab(t, { mode });
      const first = await place.submit('--time', '10');
      const second = await place.successorOf(first);
      const { shepherds, allocations } = await place.status();
      assert.deepEqual(
        shepherds.map(({ job, after }) => [job, after]),
        [
          [first, null],
          [second, first],
        ],
      );
      assert.ok(allocations.length > 0 && allocations.every(({ job }) => job !== first));
      await place.exits(6, ...place.batch);

      warnOfTheEnd(first);
      const taken = mode === 'jobs' ? 'Adopting 1 job' : `Taking over Slurm job ${allocations[0].job}`;
      await until(() => place.logOf(second).includes(taken));
      if (mode !== 'jobs') await until(() => place.lines('trace').length === 3);
      place.write('go', '');
      for (const job of [first, second]) assert.equal((await ended(t, job)).state, 'COMPLETED', place.logOf(job));
      assert.deepEqual(place.takeTrace(), ['first[a]', 'work[a]', ...(mode === 'jobs' ? [] : ['work[a]'])]);
      place.assertOnlyTheOtherIsLeft();
      assert.deepEqual(readdirSync(place.path(STATE, 'shepherds')), []);
      if (mode !== 'jobs') assert.deepEqual(new Set(jobsOf(place)), new Set([allocations[0].job]));
    });
  }

  test('a successor that was cancelled is replaced at the handover', async (t) => {
    const place = onLab(t, { mode: 'jobs' });
    const first = await place.submit('--time', '10');
    slurm('scancel', await place.successorOf(first));
    warnOfTheEnd(first);
    const log = await until(() => /.*goes on under/s.exec(place.logOf(first))?.[0]);
    assert.match(log, /left the queue.*\n.*queued: job/);
    const next = /.*queued: job (\d+)/s.exec(log)[1];
    await until(() => /Adopting 1 job/.test(place.logOf(next)));
  });

  test('the lease of a dead shepherd on another host is taken at once', async (t) => {
    const place = onLab(t, { mode: 'jobs' });
    const first = await place.submit();
    const second = await place.successorOf(first);
    slurm('scontrol', 'update', `job=${second}`, `ExcNodeList=${place.ours().find(({ id }) => id === first).nodes}`);
    // Each node of the lab has pids of its own. Neither process catches ALRM, and KILL would count as a cancellation.
    slurm('scancel', '--full', '--signal=ALRM', first);
    await until(() => /Adopting 1 job/.test(place.logOf(second)));

    const { shepherds, driver } = await place.json('cancel');
    assert.deepEqual([shepherds, driver.stopped], [[second], true]);
    place.assertOnlyTheOtherIsLeft();
  });

  const STOPS = { 'spflow cancel': (place) => place.ok('cancel'), scancel: (_, job) => slurm('scancel', job) };
  for (const [how, stop] of Object.entries(STOPS)) {
    test(`no successor runs after ${how}`, async (t) => {
      const place = onLab(t);
      const first = await place.submit();
      const second = await place.successorOf(first);
      await stop(place, first);
      await ended(t, first);
      assert.equal((await ended(t, second)).state, 'CANCELLED', place.logOf(first));
      place.assertOnlyTheOtherIsLeft();
    });
  }

  for (const settings of [{ mode: 'jobs' }, {}, { allocate_with: 'salloc' }]) {
    test(`shepherds outlive a wait in the queue, with ${JSON.stringify(settings)}`, async (t) => {
      const place = onLab(t, { ...settings, extra_args: ['--hold'] });
      place.write('go', '');
      const first = await place.submit();
      await until(() => /pending \(JobHeld/.test(place.logOf(first)));
      const next = await place.handOver(first);
      await until(() => /pending \(JobHeld/.test(place.logOf(next)));
      // Only salloc's request loses its place.
      assert.equal(new Set(jobsOf(place)).size, settings.allocate_with ? 2 : 1);
      const released = new Set();
      await until(() => {
        const job = jobsOf(place).at(-1);
        if (!released.has(job)) slurm('scontrol', 'release', job);
        return released.add(job) && place.lines('trace').length === 2;
      });
      assert.equal((await ended(t, next)).state, 'COMPLETED', place.logOf(next));
      place.assertOnlyTheOtherIsLeft();
    });
  }

  test('a shepherd that had an allocation all its life and got nowhere has no successor', async (t) => {
    const place = onLab(t);
    place.define({ work: { script: waitForGo } });
    const first = await place.submit();
    await until(() => place.lines('trace').length === 1);
    const next = await place.handOver(first);
    await until(() => place.lines('trace').length === 2);
    warnOfTheEnd(next);
    assert.equal((await ended(t, next)).code, 8);
    assert.match(place.logOf(next), /finished nothing/);
    place.assertOnlyTheOtherIsLeft();
  });

  test('an allocation that the recipe no longer asks for is not taken over', async (t) => {
    const place = onLab(t);
    const first = await place.submit();
    await place.successorOf(first);
    place.write('sflow.yaml', place.read('sflow.yaml').replace('500M', '600M'));
    const next = await place.handOver(first);
    await until(() => place.lines('trace').length === 3);
    const [old, current] = new Set(jobsOf(place));
    assert.deepEqual(
      place.ours().flatMap(({ id }) => (id === old || id === current ? id : [])),
      [current],
      place.logOf(next),
    );
  });

  test("a shepherd has the backend's constraint, and says what to do where nodes may not submit", async (t) => {
    const place = onLab(t, { extra_args: ['--constraint=cpu'] });
    const sbatch = slurm('bash', '-c', 'command -v sbatch');
    const refusal = 'echo "sbatch: error: Job submission from compute nodes is not allowed" >&2; exit 1';
    const onNode = `[[ $* == *--no-kill* ]] && { ${refusal}; }`;
    fakeProgram(
      place,
      'sbatch',
      `${onNode}; echo "$*" >"$0.args"; exec ${sbatch} "\${@/--constraint=cpu/--constraint=}"`,
    );
    const job = await place.submit();
    assert.match(place.read('bin/sbatch.args'), /--constraint=cpu/);
    assert.equal((await ended(t, job)).code, 8);
    assert.match(place.logOf(job), /not allowed.*run --detach/s);
  });

  test('a shepherd that cannot read the queue at its end hands its running job on', async (t) => {
    const place = onLab(t, { mode: 'jobs' });
    place.define({ work: { script: waitForGo } });
    const squeue = slurm('bash', '-c', 'command -v squeue');
    // Only the shepherd's own next question fails, and not its driver's.
    const isShepherds = '[[ $(ps -o args= -p $PPID) == *" shepherd "* ]]';
    fakeProgram(place, 'squeue', `${isShepherds} && rm "$0.fail" 2>/dev/null && exit 1; exec ${squeue} "$@"`);
    const first = await place.submit('--time', '10');
    await place.untilRunning('work[a]');
    place.write('bin/squeue.fail', '');
    warnOfTheEnd(first);
    assert.equal((await ended(t, first)).code, 0, place.logOf(first));
    const next = /queued: job (\d+)/.exec(place.logOf(first))[1];
    await until(() => /Adopting 1 job/.test(place.logOf(next)));
  });

  test("cancel in a copy leaves the original's shepherd alone", async (t) => {
    const place = onLab(t);
    const job = await place.submit('-e', '--hold');
    const copy = workspace(t);
    execFileSync('cp', ['-a', `${place.dir}/.`, copy.dir]);
    assert.deepEqual((await copy.json('cancel', '--state-dir', STATE)).shepherds, []);
    assert.deepEqual((await place.json('cancel')).shepherds, [job]);
  });

  test('--one-job runs the campaign inside the job', async (t) => {
    const place = onLab(t);
    place.write('go', '');
    const job = await place.submit('--one-job');
    assert.equal((await ended(t, job)).state, 'COMPLETED');
    assert.deepEqual(
      place.records().flatMap((record) => record.job ?? []),
      [job, job],
    );
  });

  test('doctor holds the recipe against the cluster', async (t) => {
    const findings = async (settings) => (await onLab(t, settings).spflow('doctor', '-f', 'sflow.yaml')).stdout;
    assert.match(await findings({}), /ok +slurm .*would accept the request/);
    const text = await findings({ partition: 'short', time: '2h', cpus: 999 });
    for (const fault of [/0 nodes with 999 CPUs/, /allows 10m/, /would refuse/]) assert.match(text, fault);
    assert.match(await findings({ mode: 'jobs', max_jobs: 10000 }), /problem .*MaxJobCount.*\n +-> Lower max_jobs/);
  });
});
