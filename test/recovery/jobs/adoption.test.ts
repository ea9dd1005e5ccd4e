import assert from 'node:assert/strict';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, test } from 'node:test';
import { fakeProgram } from '../../cli/support.ts';
import { items } from '../../support/campaign.ts';
import { queuedJobs, requires } from '../../support/services.ts';
import { waitForGo } from '../../support/unattended.ts';
import { until } from '../../support/workspace.ts';

const SMALL = { memory: '100M' };

const slurm = (program, ...args) => execFileSync(program, args, { encoding: 'utf8' }).trim();
const real = (program) => slurm('bash', '-c', `command -v ${program}`);

/** A campaign over the item `a`, with a job for each instance or group. */
function inJobs(t, tasks, settings = {}) {
  const name = `jobs-${randomUUID()}`;
  t.after(() => spawnSync('scancel', [`--name=${name}`]));
  const backend = { name: 'cluster', type: 'slurm', mode: 'jobs', job_name: name, time: '10', memory: '1G' };
  const small = Object.entries(tasks).map(([task, spec]) => [task, { resources: SMALL, ...spec }]);
  const top = { backends: [{ ...backend, ...settings }] };
  const place = items(t, Object.fromEntries(small), { top, files: { 'items.txt': 'a\n' } });
  const recordsOf = (type) => place.records().filter((record) => record.t === type);
  return Object.assign(place, {
    recordsOf,
    causes: () => recordsOf('end').map(({ failure }) => failure?.cause ?? 'done'),
    /** Leaves `work[a]` running without a driver, and gives its job. */
    async orphan(isReady = () => true) {
      const { child, result } = place.start('run');
      await place.untilRunning('work[a]');
      await until(() => isReady() && recordsOf('allocation').some(({ job }) => job));
      child.kill('SIGKILL');
      await result;
      return queuedJobs(name)[0];
    },
    async adopting() {
      const run = place.start('run');
      await until(() => /to run/.test(run.output()) || run.child.exitCode !== null);
      assert.match(run.output(), /Adopting 1 job/);
      return run;
    },
    async finishes({ result }) {
      place.write('go', '');
      const { code, output } = await result;
      assert.equal(code, 0, output);
    },
  });
}

describe('mode: jobs', { ...requires('slurm'), concurrency: 3 }, () => {
  test('a job that one listing leaves out is adopted, not run twice', async (t) => {
    const place = inJobs(t, { work: { script: waitForGo } });
    await place.orphan();
    fakeProgram(place, 'squeue', `mkdir "$0.once" 2>/dev/null || exec ${real('squeue')} "$@"`);
    await place.finishes(await place.adopting());
    assert.deepEqual(place.takeTrace(), ['work[a]']);
  });

  test('a job whose comment was changed is not taken for gone', async (t) => {
    const place = inJobs(t, { work: { script: waitForGo } });
    const { id, comment } = await place.orphan();
    slurm('scontrol', 'update', `job=${id}`, 'comment=changed');
    const run = place.start('run');
    await until(() => /to run/.test(run.output()) || run.child.exitCode !== null);
    assert.doesNotMatch(run.output(), /to run/);
    assert.equal((await run.result).code, 5);
    assert.match(run.output(), new RegExp(`job ${id}.*comment`));
    slurm('scontrol', 'update', `job=${id}`, `comment=${comment}`);
    await place.finishes(await place.adopting());
    assert.deepEqual(place.takeTrace(), ['work[a]']);
  });

  test('a job that Slurm starts a second time runs nothing', async (t) => {
    const place = inJobs(t, { work: { script: waitForGo } });
    fakeProgram(place, 'sbatch', `tee "$0.script" | ${real('sbatch')} "$@"`);
    const run = place.start('run');
    await place.untilRunning('work[a]');
    const again = spawn('bash', [place.path('bin/sbatch.script')], { stdio: 'ignore' });
    await until(() => again.exitCode === 0 || place.lines('trace').length > 1);
    await place.finishes(run);
    assert.deepEqual(place.takeTrace(), ['work[a]']);
  });

  test('options that would repeat a task, or hold up sbatch, are refused', async (t) => {
    for (const option of ['--requeue', '--array=0-3', '--wait']) {
      const place = inJobs(t, { work: {} }, { extra_args: [option] });
      assert.match((await place.exits(2, 'run')).stderr, new RegExp(`cannot pass "${option}"`));
      assert.deepEqual(place.takeTrace(), []);
    }
  });

  test('the time limit of an adopted group’s job is no timeout of its task', async (t) => {
    const place = inJobs(t, { work: { group: 'g', script: waitForGo } });
    const { id } = await place.orphan();
    const run = await place.adopting();
    slurm('scontrol', 'update', `job=${id}`, 'EndTime=now+2');
    await until(() => place.causes().length > 0);
    await place.finishes(run);
    assert.deepEqual(place.causes(), ['lost', 'done']);
  });

  test('a member of an adopted group that ends before its turn keeps its success', async (t) => {
    const script = [
      'touch "$HERE/began-${{ replica.index }}"',
      'until [[ -e $HERE/go-${{ replica.index }} ]]; do sleep 0.1; done',
    ];
    const work = { group: 'g', replicas: { count: 2, policy: 'parallel' }, script };
    const place = inJobs(t, { work });
    await place.orphan(() => place.exists('began-0') && place.exists('began-1'));
    place.define({
      work: { ...work, resources: SMALL, max_parallel: 1 },
      other: { resources: SMALL, script: waitForGo },
    });
    const run = await place.adopting();
    place.write('go-0', '');
    const [{ id }] = place.recordsOf('start');
    await until(() => /^end /m.test(place.read(`products/.spflow/runners/${id.split('.')[0]}`)));
    // The driver reads all its jobs' records together, so it has seen that end once it has seen a later one.
    place.write('go', '');
    await until(() => place.recordsOf('end').some(({ task }) => task === 'other'));
    place.write('go-1', '');
    await place.finishes(run);
    assert.deepEqual([place.causes(), place.takeTrace().length], [['done', 'done', 'done'], 3]);
  });

  test('a member of an adopted group whose job dies before its turn runs again', async (t) => {
    const work = { group: 'g', replicas: { count: 2, policy: 'parallel' }, script: waitForGo };
    const place = inJobs(t, { work });
    const { id } = await place.orphan(() => place.lines('trace').length === 2);
    place.define({ work: { ...work, resources: SMALL, max_parallel: 1 } });
    const run = await place.adopting();
    slurm('scancel', id);
    await until(() => place.causes().length > 0);
    place.write('go', '');
    await until(() => run.child.exitCode !== null);
    await place.finishes(run);
    assert.deepEqual(place.causes().sort(), ['done', 'done', 'lost', 'lost']);
  });

  test('a group’s job that cannot be told to stop is cancelled', async (t) => {
    const place = inJobs(t, { work: { group: 'g', script: waitForGo } });
    const run = place.start('run');
    await place.untilRunning('work[a]');
    // From now on no order can be written, as on a full disk.
    place.write(`products/.spflow/runners/${place.recordsOf('allocation')[0].runner}.in/draft/taken`, '');
    run.child.kill('SIGINT');
    assert.equal((await run.result).code, 130, run.output());
    assert.deepEqual(place.causes(), ['interrupted']);
  });

  test('a group’s job needs no more workers than it has tasks at once', async (t) => {
    const place = inJobs(t, { work: { group: 'g', replicas: { count: 6, policy: 'parallel' } } }, { cpus: 1 });
    await place.ok('run');
    assert.equal(new Set(place.recordsOf('start').map(({ slot }) => slot)).size, 1);
  });

  test('the folder of a job that was killed whole is removed by the next group on its node', async (t) => {
    // As Slurm does it for memory: its words go to the job's output, and the runner gets no chance to tidy up.
    const die = 'runner=$(($(ps -o ppid= -p $PPID))); echo oom-kill >> /proc/$runner/fd/2; kill -KILL $runner $PPID $$';
    const script = ['echo ${{ group.dir | quote }} >> "$HERE/dirs"', `[[ \${{ unit.id }} == b ]] || { ${die}; }`];
    const place = inJobs(t, { work: { group: 'g', script } }, { include_nodes: ['n1'], max_jobs: 1 });
    place.write('items.txt', 'a\nb\n');
    place.write('scratch/.keep', '');
    place.env.TMPDIR = place.path('scratch');
    await place.exits(1, 'run');
    assert.deepEqual(place.causes(), ['memory', 'done']);
    assert.deepEqual(place.lines('dirs').map(dirname), [place.path('scratch'), place.path('scratch')]);
    assert.deepEqual(readdirSync(place.path('scratch')), ['.keep']);
  });

  test('one failure to expand include_nodes does not stop later jobs', async (t) => {
    const place = inJobs(t, { work: {} }, { include_nodes: ['n[1-2]'] });
    fakeProgram(place, 'scontrol', `mkdir "$0.once" 2>/dev/null && exit 1; exec ${real('scontrol')} "$@"`);
    assert.deepEqual(await place.ran(), ['work[a]']);
  });
});
