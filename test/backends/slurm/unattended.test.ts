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
    logOf: (job) => place.lines(`sflow_output/${job}-sflow-submit.err`).join('\n'),
  });
}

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
      await until(() => (mode === 'jobs' ? /Adopting 1 job/ : /Running in Slurm job/).test(place.logOf(second)));
      if (mode !== 'jobs') await until(() => place.lines('trace').length === 3);
      place.write('go', '');
      for (const job of [first, second]) assert.equal((await ended(t, job)).state, 'COMPLETED', place.logOf(job));
      assert.deepEqual(place.takeTrace(), ['first[a]', 'work[a]', ...(mode === 'jobs' ? [] : ['work[a]'])]);
      place.assertOnlyTheOtherIsLeft();
      assert.deepEqual(readdirSync(place.path(STATE, 'shepherds')), []);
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

  test('a shepherd that got nowhere has no successor', async (t) => {
    const place = onLab(t, { mode: 'jobs', extra_args: ['--begin=now+1hour'] });
    const first = await place.submit();
    await until(async () => /pending: BeginTime/.test((await place.spflow('status')).stdout));
    warnOfTheEnd(first);
    assert.equal((await ended(t, first)).code, 8);
    assert.match(place.logOf(first), /finished nothing/);
    place.assertOnlyTheOtherIsLeft();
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
