import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, numbers } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { eventually, inBothModes, ownLab, together, waitFor } from './support.ts';

const SUBMITTER = { allocation: 'salloc', jobs: 'sbatch' };
const TIMED_OUT = 'echo "error: Socket timed out on send/recv operation" >&2; exit 1';
const ONE = { files: { 'items.txt': 'a\n' } };

test('submissions are neither lost nor doubled', { ...requires('slurm'), concurrency: true }, async (t) => {
  const lab = await ownLab(t);
  const runsOnce = (script) => async (t, mode) => {
    const place = await lab.items(t, { mode }, { work: {} }, ONE);
    place.wrap(SUBMITTER[mode], script);
    await place.completes();
    assertRan(place.takeTrace(), 'work[a]');
    assert.equal((await place.submitted()).length, 1);
  };
  await together(t, {
    ...inBothModes('the reply is lost', runsOnce(`"$real" "$@" &>/dev/null; ${TIMED_OUT}`)),
    ...inBothModes(
      'a banner comes first',
      runsOnce('echo "Maintenance on the 12th; you have used"; echo 4711; echo 99 >&2'),
    ),
    ...inBothModes('the request never arrives', runsOnce(`if once; then ${TIMED_OUT}; fi`)),
    ...inBothModes(
      'the queue is full for a moment',
      runsOnce('if once; then echo "error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1; fi'),
    ),

    ...inBothModes('with the reply lost and squeue failing, status says unknown', async (t, mode) => {
      const place = await lab.items(t, { mode }, { work: { script: waitFor('go') } }, ONE);
      // A batch job that runs would make itself known.
      const hold = mode === 'jobs' ? '--hold' : '';
      place.wrap(SUBMITTER[mode], `touch "$here/deaf"; "$real" "$@" ${hold} &>/dev/null; ${TIMED_OUT}`);
      place.wrap('squeue', `if [[ -e $here/deaf ]]; then ${TIMED_OUT}; fi`);
      const run = place.start('run');
      await until(() => place.records().some(({ note }) => /^unknown/.test(note)));
      const status = await place.spflow('status');
      place.remove('deaf');
      place.write('go', '');
      if (hold) await lab.slurm('scontrol', 'release', (await place.open())[0].id);
      await place.finishes(run);
      assertRan(place.takeTrace(), 'work[a]');
      assert.equal((await place.submitted()).length, 1);
      await place.ok('status');
      assert.equal(status.code, 5, status.output);
      assert.match(status.output, /unknown/i);
    }),

    ...inBothModes('a failing squeue changes no state', async (t, mode) => {
      const place = await lab.items(t, { mode }, { work: { script: waitFor('go') } }, ONE);
      place.wrap('squeue', `if [[ -e $here/deaf ]]; then echo >> "$here/deaf" failed; ${TIMED_OUT}; fi`);
      const run = place.start('run');
      await place.untilRunning('work[a]');
      place.write('deaf', '');
      // An allocation is seldom asked about, but the next driver has to.
      if (mode === 'jobs') await until(() => place.lines('deaf').length >= 2);
      assert.deepEqual(place.ends(), []);
      run.child.kill('SIGKILL');
      await run.result;
      assert.match((await place.exits(5, 'run')).output, /nothing was started/);
      assert.deepEqual(place.ends(), []);
      place.remove('deaf');
      place.write('go', '');
      await place.completes();
      assert.equal((await place.submitted()).length, mode === 'jobs' ? 1 : 2);
    }),

    async 'a job that turns up after it was given up does nothing'(t) {
      const place = await lab.items(t, { mode: 'jobs' }, { work: { script: waitFor('go') } }, ONE);
      place.wrap(
        'sbatch',
        `if once; then cat > "$here/late.sh"; printf '%s\\n' "$@" > "$here/late.args"; ${TIMED_OUT}; fi`,
      );
      const run = place.start('run');
      await place.untilRunning('work[a]');
      await lab.asUser('sbatch', '--wait', ...place.lines('late.args'), place.path('late.sh'));
      place.write('go', '');
      await place.finishes(run);
      assertRan(place.takeTrace(), 'work[a]');
    },

    async 'an allocation that turns up after it was given up is cancelled with the other'(t) {
      const place = await lab.items(t, {}, { work: { script: waitFor('go') } }, ONE);
      place.wrap('salloc', `if once; then printf '%s\\n' "$@" > "$here/late.args"; ${TIMED_OUT}; fi`);
      const run = place.start('run');
      await place.untilRunning('work[a]');
      await lab.asUser('salloc', ...place.lines('late.args'));
      place.write('go', '');
      await place.finishes(run);
      assertRan(place.takeTrace(), 'work[a]');
    },

    async 'a rejected sbatch fails only its own instance'(t) {
      const place = await lab.items(t, { mode: 'jobs' }, { work: {} }, { files: { 'items.txt': 'a\nb\nc\n' } });
      place.wrap('sbatch', 'if once; then set -- "$@" --partition=nope; fi');
      assert.match(await place.finishes(place.start('run'), 1), /Invalid partition/i);
      assert.deepEqual(place.causes().sort(), ['done', 'done', 'launch']);
      await place.completes();
      assertRan(place.takeTrace(), 'work[a]', 'work[b]', 'work[c]');
    },

    async 'a backend that refuses every job is not tried for every instance'(t) {
      const files = { 'items.txt': numbers(200).join('\n') };
      const place = await lab.items(t, { mode: 'jobs', max_jobs: 20 }, { work: {} }, { files });
      const policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
      place.wrap('sbatch', `echo sent >> "$here/sent"; echo "sbatch: error: ${policy}" >&2; exit 1`);
      assert.match(await place.finishes(place.start('run'), 8), /refused every job.*\n.*QOS policy/);
      assert.equal(place.lines('sent').length, 10);
    },

    async 'a job that can never start is withdrawn, and the others run'(t) {
      const tasks = { long: { timeout: '20m' }, short: { timeout: '1m' } };
      const place = await lab.items(t, { mode: 'jobs', partition: 'short', time: '30' }, tasks, ONE);
      assert.match(await place.finishes(place.start('run'), 1), /never start \(PartitionTimeLimit\)/);
      assertRan(place.takeTrace(), 'short[a]');
    },

    ...inBothModes('a pending request shows its reason, and Ctrl-C withdraws it', async (t, mode) => {
      const place = await lab.items(t, { mode, extra_args: ['--begin=now+1hour'] }, { work: {} });
      const run = place.start('run');
      await until(() => /pending.*BeginTime/.test(run.output()));
      const { output } = await place.spflow('status');
      run.child.kill('SIGINT');
      await place.finishes(run, 130);
      assert.match(output, /BeginTime/);
    }),

    async 'max_jobs and submit_interval hold'(t) {
      const settings = { mode: 'jobs', max_jobs: 2, submit_interval: '1s' };
      const script = [
        'mkdir -p "$HERE/in/${{ unit.id }}"',
        'ls "$HERE/in" | wc -l >> "$HERE/widths"',
        'sleep 3',
        'rmdir "$HERE/in/${{ unit.id }}"',
      ];
      const place = await lab.items(
        t,
        settings,
        { work: { script } },
        { files: { 'items.txt': numbers(5).join('\n') } },
      );
      place.wrap('sbatch', 'date +%s%3N >> "$here/sent"');
      await place.completes();
      assert.ok(Math.max(...place.lines('widths')) <= 2);
      const sent = place.lines('sent');
      assert.deepEqual(
        sent.slice(1).map((at, before) => at - sent[before] >= 1000),
        [true, true, true, true],
      );
    },

    async 'a job asks for its task’s resources on one of the included nodes, whatever SBATCH_ variables say'(t) {
      const tasks = { work: { resources: { cpus: 2, memory: '300M' }, timeout: '3m' } };
      const place = await lab.items(t, { mode: 'jobs', include_nodes: ['n[3-4]'] }, tasks);
      Object.assign(place.env, { SBATCH_ARRAY_INX: '1-3', SBATCH_CLUSTERS: 'other', SBATCH_TIMELIMIT: '1' });
      await place.completes();
      const asked = (await place.submitted()).map(
        ({ nodes, cpus, memory, time }) => `${nodes} ${cpus} ${memory} ${time}`,
      );
      assert.deepEqual(asked, ['1 2 300M 4:00', '1 2 300M 4:00']);
      assert.deepEqual(
        place
          .ends()
          .map(({ host }) => host)
          .sort(),
        ['n3', 'n4'],
      );
    },

    async '800 waiting jobs cost one query a poll'(t) {
      const settings = { mode: 'jobs', max_jobs: 800, submit_interval: '0.001s', extra_args: ['--hold'] };
      const many = await ownLab(t);
      const place = await many.items(t, settings, { work: {} }, { files: { 'items.txt': numbers(801).join('\n') } });
      for (const program of ['squeue', 'scontrol', 'scancel', 'sinfo'])
        place.wrap(program, `echo "${program} $*" >> "$here/asked"`);
      const run = place.start('run');
      await eventually(async () => (await place.open()).length === 800);
      // Each query lists every job, and none is for one job alone.
      const polls = place.lines('asked');
      assert.deepEqual(
        [...new Set(polls)].map((line) => /^squeue .*--me/.test(line)),
        [true],
      );
      assert.ok(polls.length < 20, `${polls.length} queries`);
      run.child.kill('SIGINT');
      await place.finishes(run, 130);
      assert.equal((await place.submitted()).length, 800);
      assert.ok(place.lines('asked').length < 40, place.read('asked').slice(0, 2000));
    },
  });
});
