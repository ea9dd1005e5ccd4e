import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { items, survey } from '../../support/campaign.ts';
import { repository, until } from '../../support/workspace.ts';

export const MODES = ['allocation', 'jobs'];
const LAB = join(repository, 'test/lab/slurm-lab');
const run = promisify(execFile);

/** `until`, for a condition that costs a process to test. */
export const eventually = (condition, what) => until(async () => (await condition()) || pause(300), what);

/**
 * A Slurm of this test's own, which it may crash. Its nodes are wide, so that subtests need not wait for each other,
 * and each has a scratch folder that the others do not use.
 */
export async function ownLab(t, conf = '') {
  const top = fs.mkdtempSync('/tmp/spflow-fault-');
  const dir = join(top, 'lab');
  const prolog = join(top, 'prolog');
  const scratchOf = (node) => join(top, node);
  fs.writeFileSync(prolog, `#!/bin/sh\necho "export SLURM_TMPDIR=${top}/$SLURMD_NODENAME"\n`, { mode: 0o755 });
  for (const node of ['n1', 'n2', 'n3', 'n4']) fs.mkdirSync(scratchOf(node));
  const env = {
    ...process.env,
    SLURM_CONF: join(dir, 'slurm.conf'),
    LAB_NODE: 'CPUs=32 RealMemory=65536',
    LAB_CONF: `TaskProlog=${prolog}\n${conf}`,
  };
  const slurm = async (program, ...args) => (await run(program, args, { env })).stdout.trim();
  const control = (...args) => slurm(LAB, ...args, dir);
  t.after(async () => {
    await control('down');
    fs.rmSync(top, { recursive: true, force: true });
  });
  await control('up');
  return {
    conf: env.SLURM_CONF,
    slurm,
    up: () => control('up'),
    crash: (name) => control('crash', name),
    /** Waits until the controller has saved all its jobs as they are now. */
    async untilSaved() {
      const name = `mark-${randomUUID()}`;
      await slurm('sbatch', '--hold', `--job-name=${name}`, '--wrap=true');
      const saved = join(dir, 'state/job_state');
      await eventually(() =>
        readFile(saved).then(
          (state) => state.includes(name),
          () => false,
        ),
      );
    },
    scratch: (node) => fs.readdirSync(scratchOf(node)),
    /** survey.yaml on this lab. */
    survey: (t, settings, { overlay, ...options } = {}) =>
      onLab(env.SLURM_CONF, slurm, settings, (backends) =>
        survey(t, { tiles: [1], overlay: { backends, ...overlay }, ...options }),
      ),
    /** `items` on this lab. */
    items: (t, settings, tasks, options) =>
      onLab(env.SLURM_CONF, slurm, settings, (backends) => items(t, tasks, { top: { backends }, ...options })),
  };
}

/** A campaign under a job name of its own, which a held job that is not spflow's has too. */
async function onLab(conf, slurm, settings, make) {
  const name = `fault-${randomUUID().slice(0, 8)}`;
  const backend = { name: 'cluster', type: 'slurm', job_name: name, time: '10', cpus: 2, memory: '2G', ...settings };
  const place = make([backend]);
  fs.mkdirSync(place.path('bin'));
  Object.assign(place.env, { SLURM_CONF: conf, PATH: `${place.path('bin')}:${place.env.PATH}` });
  const foreign = ['--parsable', '--hold', `--job-name=${name}`, '--comment=spflow-0123456789abcdef', '--wrap=true'];
  const decoy = await slurm('sbatch', ...foreign);
  const listing = async (...filter) => {
    const rows = await slurm('squeue', '--noheader', `--name=${name}`, ...filter, '--format=%i|%T|%D|%C|%m|%l');
    return rows
      .split('\n')
      .map((row) => row.split('|'))
      .map(([id, state, nodes, cpus, memory, time]) => ({ id, state, nodes: Number(nodes), cpus, memory, time }));
  };
  const ours = (jobs) => jobs.filter(({ id }) => id !== decoy).sort((a, b) => a.id - b.id);
  const recordsOf = (type, task) => place.records().filter((r) => r.t === type && (!task || r.task === task));
  return Object.assign(place, {
    name,
    backend,
    /** The campaign's jobs that are pending or running. */
    open: async () => ours(await listing()).filter(({ state }) => state !== 'COMPLETING'),
    /** Every job that it has had. */
    submitted: async () => ours(await listing('--states=all')),
    starts: (task) => recordsOf('start', task),
    ends: (task) => recordsOf('end', task),
    causes: (task) => place.ends(task).map(({ failure }) => failure?.cause ?? 'done'),
    /** Puts a script in front of one of Slurm's programs. It has the real one in `$real`; `once` is true one time. */
    wrap(program, script) {
      const real = execFileSync('bash', ['-c', `command -v ${program}`], { encoding: 'utf8' }).trim();
      const head = `#!/bin/bash\nreal=${real} here=\${0%/*}/..\nonce() { mkdir "$0.once" 2>/dev/null; }`;
      fs.writeFileSync(place.path('bin', program), `${head}\n${script}\nexec "$real" "$@"\n`, { mode: 0o755 });
    },
    async assertQueueClean() {
      assert.deepEqual(await place.open(), []);
      assert.equal((await listing()).find(({ id }) => id === decoy)?.state, 'PENDING', 'the foreign job was touched');
    },
    /** Waits for a run from `start`, which must exit with `code` and leave nothing in the queue. */
    async finishes({ result }, code = 0) {
      const ended = await result;
      assert.equal(ended.code, code, ended.output);
      await place.assertQueueClean();
      return ended.output;
    },
    completes: (...args) => place.finishes(place.start('run', ...args)),
  });
}

/** Runs the cases side by side as subtests, since they mostly wait. */
export function together(t, cases) {
  const only = new RegExp(process.env.SPFLOW_TEST_CASE ?? '');
  const chosen = Object.entries(cases).filter(([name]) => only.test(name));
  return Promise.all(chosen.map(([name, body]) => t.test(name, { timeout: 200_000 }, body)));
}

/** One case for each mode. */
export const inBothModes = (name, body) =>
  Object.fromEntries(MODES.map((mode) => [`${name} (${mode})`, (t) => body(t, mode)]));

/** A script line that waits until the workspace has this file. */
export const waitFor = (file) => `until [[ -e $HERE/${file} ]]; do sleep 0.2; done`;

/** survey.yaml with a tile's last three tasks in a group, and the stamps on the node. */
export const GROUPED = {
  workflow: {
    tasks: [
      {
        name: 'stamps',
        group: 'shape',
        setup: ['ln -sfn ${{ products.store | quote }} stamps'],
        products: { store: { path: '${{ group.dir }}/stamps' } },
      },
      { name: 'fit', group: 'shape' },
      { name: 'catalogue', group: 'shape' },
    ],
  },
};
