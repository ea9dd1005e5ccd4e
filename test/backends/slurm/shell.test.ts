import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { describe, test } from 'node:test';
import { offered, pipeline } from '../../inspect/support.ts';
import { queuedJobs, requires } from '../../support/services.ts';
import { terminal } from '../../support/tmux.ts';
import { bundle, until } from '../../support/workspace.ts';

function onLab(t, { backend = {}, top = {}, ...options }) {
  const name = `shell-${randomUUID()}`;
  const backends = [
    { name: 'cluster', type: 'slurm', job_name: name, time: '5:00', cpus: 4, memory: '2G', ...backend },
  ];
  t.after(() => spawnSync('scancel', [`--name=${name}`]));
  const place = pipeline(t, { top: { backends, ...top }, ...options });
  return Object.assign(place, { name, open: () => queuedJobs(name).filter(({ state }) => state !== 'COMPLETING') });
}

describe('a failure on Slurm', { ...requires('slurm', 'apptainer', 'tmux', 'strace'), concurrency: 3 }, () => {
  const operators = [{ name: 'box', type: 'apptainer', image: process.env.APPTAINER_LAB_SANDBOX }];

  for (const mode of ['allocation', 'jobs']) {
    test(`with mode: ${mode}, the closing lines lead to its line, and to its container on a node`, async (t) => {
      const setup = ['echo "$SLURMD_NODENAME $(squeue -h -j "$SLURM_JOB_ID" -o "%C %m")" >&2'];
      const script = ['test -e /.singularity.d && echo inside', 'cat raw/nothing'];
      const fit = { operator: 'box', setup, script, products: {}, resources: { cpus: 2, memory: '300M' } };
      const backend = mode === 'jobs' ? { mode, cpus: undefined, memory: undefined } : {};
      const place = onLab(t, {
        backend,
        top: { operators },
        fit,
        make: { resources: { memory: '300M' } },
        files: { 'items.txt': 'a\n' },
      });
      await place.ranExiting(1);
      assert.match(place.output, /line +sflow\.yaml:\d+: cat raw\/nothing/);
      const { stdout, stderr } = await place.exits(1, ...offered(place.output, 'shell'));
      assert.equal(stdout, 'inside\n');
      assert.match(stderr, /^n\d 2 300M$.*exited with 1, at sflow\.yaml:\d+: cat raw\/nothing/ms);
      assert.deepEqual(place.open(), []);
      if (mode === 'jobs') return void (await place.exits(1, 'audit', 'fit', '--allocate'));

      const screen = terminal(t, place, [process.execPath, bundle, 'shell', 'fit[a]', '--allocate', '--time', '2']);
      await screen.shows(/\(fit\[a\]\) a [$#]/);
      screen.type('test -t 0 -a -e /.singularity.d && cat raw/data\n');
      await screen.shows(/^raw a$/m);
      process.kill(Number(screen.tmux('display-message', '-p', '#{pane_pid}')), 'SIGKILL');
      await until(() => place.open().length === 0);
    });
  }

  test('a task with a step of its own is rerun with all its ranks', async (t) => {
    const top = { operators: [{ name: 'wide', type: 'srun', ntasks: 2 }] };
    const fit = {
      operator: 'wide',
      script: ['echo rank $SLURM_PROCID'],
      products: {},
      resources: { nodes: { count: 2 } },
    };
    const place = onLab(t, { backend: { nodes: 2 }, top, fit, files: { 'items.txt': 'a\n' } });
    await place.ran('--no-clean');
    assert.match((await place.exits(2, 'shell', 'fit', '--rerun')).stderr, /Add --allocate/);
    const { output } = await place.ok('shell', 'fit', '--rerun', '--allocate');
    assert.deepEqual(output.match(/rank \d/g).sort(), ['rank 0', 'rank 1']);
    assert.doesNotMatch(output, /spflow-end/);
  });
});
