// Tasks that answer TERM with exit 0 leave half a product, and none of them may be recorded as done.
// SPFLOW_TEST_TASKS is how many of them each case stops.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { numbers } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { KIND, MODES, ownLab, together } from './support.ts';

const TASKS = Number(process.env.SPFLOW_TEST_TASKS ?? 4);
/** At once, in one allocation or as so many jobs. */
const WIDTH = Math.min(TASKS, 25);
const SCRIPT = [
  'trap "exit 0" TERM',
  'echo half > out',
  'if [[ ! -s $HERE/stopped ]]; then sleep 600 & echo "$SLURM_JOB_ID" >> "$HERE/started"; wait; exit; fi',
  'echo whole >> out',
];

/** Each stops the jobs that hold the tasks, and gives the run's exit code if that ends it. */
const STOPS = {
  scancel: ({ lab, jobs }) => lab.slurm('scancel', ...jobs).then(() => {}),
  async 'the time limit'({ lab, jobs }) {
    for (const job of jobs) await lab.slurm('scontrol', 'update', `job=${job}`, 'EndTime=now+2');
  },
  async preemption({ lab }) {
    await lab.slurm(
      'sbatch',
      '--partition=urgent',
      '--nodelist=n4',
      '--exclusive',
      '--output=/dev/null',
      '--wrap=true',
    );
  },
  'Ctrl-C'({ run }) {
    run.child.kill('SIGINT');
    return 130;
  },
  'spflow cancel': ({ place }) => place.ok('cancel').then(() => 143),
};

describe('an exit 0 in answer to TERM is no success', { concurrency: true }, () => {
  const trackers = { cgroup: {}, linuxproc: { ...KIND, LAB_PREEMPT: 'REQUEUE' } };
  for (const [tracker, site] of Object.entries(trackers)) {
    test(`under proctrack/${tracker}`, { ...requires('slurm'), concurrency: TASKS > 4 ? 3 : true }, async (t) => {
      const lab = await ownLab(t, '', { ...site, LAB_NODE: 'CPUs=128 RealMemory=262144' });
      // With a grace time, steps get TERM at once and the job goes on running.
      if (tracker === 'cgroup') await lab.slurm('scontrol', 'update', 'PartitionName=main', 'GraceTime=15');
      // Preemption takes a whole node, which the modes have in turn.
      let turn = Promise.resolve();
      const round = async (t, mode, how) => {
        // Half of an allocation's tasks share a step.
        const sizes =
          mode === 'jobs' ? { submit_interval: '0s' } : { cpus: WIDTH, max_steps: Math.ceil(WIDTH / 2) + 1 };
        const exclude_nodes = how === 'preemption' ? ['n[1-3]'] : ['n4'];
        const work = {
          script: SCRIPT,
          retries: { count: 1, interval: 0 },
          products: { out: { path: 'out', final: true } },
        };
        const files = { 'items.txt': numbers(WIDTH).join('\n'), started: '', stopped: '' };
        // An allocation that has finished nothing is not replaced.
        const tasks = {
          first: { for_each: null },
          work: { ...work, depends_on: ['first'], resources: { memory: '50M' } },
        };
        const place = await lab.items(t, { mode, exclude_nodes, ...sizes }, tasks, { files });
        const run = place.start('run');
        await until(() => place.lines('started').length === WIDTH || run.child.exitCode !== null);
        const jobs = [...new Set(place.lines('started'))];
        place.write('stopped', 'yes');
        const code = await STOPS[how]({ lab, place, run, jobs });
        await place.finishes(run, code);
        if (code) await place.completes();
        for (const id of numbers(WIDTH))
          assert.deepEqual(place.lines(`run/${id}/out`), ['half', 'whole'], `item ${id}`);
        assert.equal(place.causes('work').filter((cause) => cause !== 'done').length, WIDTH);
      };
      const rounds = (mode, how) => async (t) => {
        for (let stopped = 0; stopped < TASKS; stopped += WIDTH) {
          if (how === 'preemption') turn = turn.catch(() => {}).then(() => round(t, mode, how));
          await (how === 'preemption' ? turn : round(t, mode, how));
        }
      };
      const cases = MODES.flatMap((mode) => Object.keys(STOPS).map((how) => [`${how} (${mode})`, rounds(mode, how)]));
      await together(t, Object.fromEntries(cases), 200_000 * Math.ceil(TASKS / WIDTH));
    });
  }
});
