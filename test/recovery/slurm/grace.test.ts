// However a task is stopped, it gets TERM once and then its grace, and its retry waits until it is dead.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { describe, test } from 'node:test';
import { orNothing } from '../../../src/common/system-errors.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { KIND, ownLab, together } from './support.ts';

// $1 is the number of ranks. Once all of them have been running, what follows is a retry.
/** Saves for $2 seconds through a program, which a second TERM would kill. */
const TRAIN = `trap 'echo term >> $HERE/events; sleep $2 && echo saved >> $HERE/events; exit 0' TERM
[ $(wc -l < $HERE/running) -lt $1 ] || { echo retry >> $HERE/events; exit; }
echo "job $SLURM_JOB_ID" >> $HERE/running
while :; do sleep 0.2; done 2>/dev/null`;
/** Takes no notice of TERM, and would write among the lines of its retry. */
const DEAF = `trap '' TERM
[ $(wc -l < $HERE/running) -lt $1 ] || { echo retry >> $HERE/events; sleep 1; exit; }
echo "job $SLURM_JOB_ID" >> $HERE/running
while echo alive >> $HERE/events; do sleep 0.2; done`;

const WAYS = {
  'in an allocation': { backend: {} },
  'as a job': { backend: { mode: 'jobs' } },
  'in a group’s job': { backend: { mode: 'jobs' }, task: { group: 'g' } },
  'in a step on two nodes': { backend: { nodes: 2 }, task: { resources: { nodes: { count: 2 } } }, ranks: 2 },
  'in Apptainer': { backend: {}, task: { operator: { name: 'image' } } },
  'in Apptainer on two nodes': {
    backend: { nodes: 2 },
    task: { operator: { name: 'image' }, resources: { nodes: { count: 2 } } },
    ranks: 2,
  },
};
const STEP = WAYS['in a step on two nodes'];
const each = (ranks, ...events) => events.flatMap((event) => Array(ranks).fill(event));

function assertNoOverlap(place, ranks) {
  const events = place.lines('events');
  assert.deepEqual(events.slice(events.indexOf('retry')), each(ranks, 'retry'));
}

/** The process under `pid` whose command line matches. */
function descendant(pid, pattern) {
  if (pattern.test(fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8'))) return pid;
  const children = fs.readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  return children.map((child) => orNothing(() => descendant(Number(child), pattern))).find(Boolean);
}

describe('a task that is stopped', { concurrency: true }, () => {
  // Slurm itself allows 5 s in these labs. The Apptainer lab is in root's home, so root is the user.
  for (const [tracker, site] of [
    ['cgroup', { LAB_USER: '' }],
    ['linuxproc', KIND],
    ['pgid', { ...KIND, LAB_TRACKER: 'pgid' }],
  ]) {
    test(`under proctrack/${tracker}`, { ...requires('slurm', 'apptainer'), concurrency: 8 }, async (t) => {
      const lab = await ownLab(t, '', site);
      /** Starts a run, and waits until the program is at work on every rank. */
      const begin = async (t, { backend, task, ranks = 1 }, program, seconds, more = {}) => {
        // The script's own shell has no trap, and dies at once.
        const script = [`bash $HERE/program ${ranks} ${seconds}`, 'true'];
        const operators = { image: { type: 'apptainer', image: process.env.APPTAINER_LAB_SIF } };
        const work = { script, retries: { count: 1, interval: 0 }, ...task, ...more };
        const files = { 'items.txt': 'a\n', program, events: '', running: '' };
        const tasks = { first: { for_each: null }, work: { depends_on: ['first'], ...work } };
        const place = await lab.items(t, backend, tasks, { files, top: { operators } });
        const run = place.start('run');
        await until(() => place.lines('running').length === ranks || run.child.exitCode !== null);
        assert.equal(run.child.exitCode, null, run.output());
        const job = place.lines('running')[0].split(' ')[1];
        return { place, run, job: job || place.starts('work')[0].job };
      };
      const inEveryWay = (name, body) =>
        Object.entries(WAYS)
          .filter(([how]) => tracker === 'cgroup' || !/Apptainer|group/.test(how))
          .map(([how, way]) => [`${name}, ${how}`, (t) => body(t, way, way.ranks ?? 1)]);
      const cases = [
        ...inEveryWay('by scancel saves before its retry', async (t, way, ranks) => {
          const { place, run, job } = await begin(t, way, TRAIN, 2);
          await lab.slurm('scancel', job);
          await place.finishes(run);
          assert.deepEqual(place.lines('events'), each(ranks, 'term', 'saved', 'retry'));
        }),
        ...inEveryWay('by Ctrl-C has a grace longer than the site’s', async (t, way, ranks) => {
          const { place, run } = await begin(t, way, TRAIN, 8, { grace: '1m' });
          run.child.kill('SIGINT');
          await place.finishes(run, 130);
          assert.deepEqual(place.lines('events'), each(ranks, 'term', 'saved'));
        }),
        ...inEveryWay('by Slurm’s KILL is dead before its retry', async (t, way, ranks) => {
          const { place, run, job } = await begin(t, way, DEAF, 0, { grace: '1m' });
          await lab.slurm('scancel', job);
          await place.finishes(run);
          assertNoOverlap(place, ranks);
        }),
        ...inEveryWay('at its timeout is killed after its grace', async (t, way, ranks) => {
          const { place, run } = await begin(t, way, DEAF, 0, { grace: '1s', timeout: '10s' });
          await place.finishes(run);
          assertNoOverlap(place, ranks);
          assert.deepEqual(place.causes('work'), ['timeout', 'done']);
        }).filter(([name]) => tracker === 'cgroup' && !/Apptainer/.test(name)),
      ];
      await together(t, {
        ...Object.fromEntries(cases),

        async 'by TERM, which Slurm repeats, keeps its grace'(t) {
          const { place, run, job } = await begin(t, STEP, TRAIN, 4, { grace: '1m' });
          const steps = await lab.slurm('squeue', '--steps', '--noheader', `--jobs=${job}`, '--format=%i %j');
          const step = /^(\S+) work/m.exec(steps)[1];
          run.child.kill('SIGINT');
          await until(() => place.lines('events').length >= 2);
          for (let count = 0; count < 5; count++)
            await lab.slurm('scancel', '--quiet', '--signal=TERM', step).catch(() => {});
          await place.finishes(run, 130);
          assert.deepEqual(
            place.lines('events').filter((event) => event !== 'term'),
            each(2, 'saved'),
          );
        },

        async 'by Ctrl-C gets TERM once in its own shell, on each rank'(t) {
          const { place, run } = await begin(t, STEP, TRAIN, 2, {
            grace: '1m',
            script: ['exec bash $HERE/program 2 2'],
          });
          run.child.kill('SIGINT');
          await place.finishes(run, 130);
          assert.deepEqual(place.lines('events').sort(), each(2, 'saved', 'term'));
        },

        async 'by the death of its srun is dead before its retry'(t) {
          const { place, run } = await begin(t, STEP, DEAF, 0);
          process.kill(descendant(run.child.pid, /^srun\0.*--label/), 'SIGKILL');
          await place.finishes(run);
          assertNoOverlap(place, 2);
        },

        async 'by the death of its driver saves, in a step of its own'(t) {
          const { place, run } = await begin(t, STEP, TRAIN, 2);
          run.child.kill('SIGKILL');
          await run.result;
          await place.completes();
          assert.deepEqual(place.lines('events').sort(), each(2, 'retry', 'saved', 'term'));
        },
      });
    });
  }
});
