import assert from 'node:assert/strict';
import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';
import { items, survey } from '../../support/campaign.ts';
import { bundle, repository, until } from '../../support/workspace.ts';

export const MODES = ['allocation', 'jobs'];
/** For `ownLab`: Slurm 22.05 with `proctrack/linuxproc`, no cache, and root as the user. */
export const KIND = { LAB_SITE: 'kind', LAB_LIMITS: '' };
const LAB = join(repository, 'test/lab/slurm-lab');
const run = promisify(execFile);

/** `until`, for a condition that costs a process to test. */
export const eventually = (condition, what) => until(async () => (await condition()) || pause(300), what);

/**
 * A Slurm of this test's own, which it may crash. Its nodes are wide, so that subtests need not wait for each other,
 * and each has a scratch folder that the others do not use. It is the harshest site that the lab can be, but for the
 * `LAB_` variables in `site`, and its campaigns are run by the limited user from behind the caching mount.
 */
export async function ownLab(t, conf = '', site = {}) {
  const top = fs.mkdtempSync('/tmp/spflow-fault-');
  fs.chmodSync(top, 0o755);
  // The limited user may be unable to read the repository.
  const copy = join(top, 'spflow');
  for (const name of ['package.json', 'dist', 'recipes', 'fragments', 'schema'])
    fs.cpSync(join(dirname(bundle), '..', name), join(copy, name), { recursive: true, verbatimSymlinks: true });
  const sqlite = 'node_modules/node-sqlite3-wasm';
  fs.cpSync(join(repository, sqlite), join(copy, sqlite), { recursive: true });
  const dir = join(top, 'lab');
  const prolog = join(top, 'prolog');
  const scratchOf = (node) => join(top, node);
  fs.writeFileSync(prolog, `#!/bin/sh\necho "export SLURM_TMPDIR=${top}/$SLURMD_NODENAME"\n`, { mode: 0o755 });
  for (const node of ['n1', 'n2', 'n3', 'n4']) {
    fs.mkdirSync(scratchOf(node));
    fs.chmodSync(scratchOf(node), 0o1777);
  }
  const env = {
    ...process.env,
    SLURM_CONF: join(dir, 'slurm.conf'),
    LAB_NODE: 'CPUs=32 RealMemory=65536',
    LAB_CONF: `TaskProlog=${prolog}\n${conf}`,
    LAB_SITE: 'harsh',
    LAB_LIMITS: 'MaxSubmitJobsPerUser=1000',
    ...site,
  };
  const slurm = async (program, ...args) => (await run(program, args, { env })).stdout.trim();
  const control = (...args) => slurm(LAB, ...args, dir);
  t.after(async () => {
    await control('down');
    fs.rmSync(top, { recursive: true, force: true });
  });
  env.PATH = await slurm('bash', '--norc', '-c', `${await control('up')}\necho "$PATH"`);
  const login = join(dir, 'login');
  const asUser = (...argv) => slurm(login, ...argv);
  const where = {
    under: join(dir, 'shared'),
    spflow: [login, process.execPath, join(copy, 'dist', basename(bundle))],
    env: { SLURM_CONF: env.SLURM_CONF, PATH: env.PATH },
  };
  return {
    conf: env.SLURM_CONF,
    /** Runs one of Slurm's programs as root. */
    slurm,
    /** Runs a program on the login node, as the user who runs the campaigns. */
    asUser,
    /** Options for `workspace`. */
    where,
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
      onLab(slurm, asUser, settings, (backends) =>
        survey(t, { tiles: [1], overlay: { backends, ...overlay }, ...where, ...options }),
      ),
    /** `items` on this lab. */
    items: (t, settings, tasks, options) =>
      onLab(slurm, asUser, settings, (backends) =>
        items(t, tasks, { ...where, ...options, top: { backends, ...options?.top } }),
      ),
  };
}

/** A campaign under a job name of its own, which a held job that is not spflow's has too. */
async function onLab(slurm, asUser, settings, make) {
  const name = `fault-${randomUUID().slice(0, 8)}`;
  const backend = { name: 'cluster', type: 'slurm', job_name: name, time: '10', cpus: 2, memory: '2G', ...settings };
  const place = make([backend]);
  fs.mkdirSync(place.path('bin'));
  const { PATH } = place.env;
  place.env.PATH = `${place.path('bin')}:${PATH}`;
  const foreign = ['--parsable', '--hold', `--job-name=${name}`, '--comment=spflow-0123456789abcdef', '--wrap=true'];
  const decoy = await asUser('sbatch', ...foreign);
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
      const real = execFileSync('bash', ['--norc', '-c', `command -v ${program}`], {
        encoding: 'utf8',
        env: { PATH },
      }).trim();
      const head = `#!/bin/bash\nreal=${real} here=\${0%/*}/..\nonce() { mkdir "$0.once" 2>/dev/null; }`;
      // The test's own flags must get past the cache, as they do after a failed link to their names.
      const flags = [...new Set(script.match(/\$here\/[\w.]+/g))].map((path) => `link / "${path}" 2>/dev/null\n`);
      fs.writeFileSync(place.path('bin', program), `${head}\n${flags.join('')}${script}\nexec "$real" "$@"\n`, {
        mode: 0o755,
      });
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
export function together(t, cases, timeout = 200_000) {
  const only = new RegExp(process.env.SPFLOW_TEST_CASE ?? '');
  const chosen = Object.entries(cases).filter(([name]) => only.test(name));
  return Promise.all(chosen.map(([name, body]) => t.test(name, { timeout }, body)));
}

/** One case for each mode. */
export const inBothModes = (name, body) =>
  Object.fromEntries(MODES.map((mode) => [`${name} (${mode})`, (t) => body(t, mode)]));

/** A shell condition: the folder has this file. A listing is not answered from the lab's cache, as `[[ -e ]]` would be. */
export const has = (folder, file) => `compgen -G "${folder}/[${file[0]}]${file.slice(1)}" >/dev/null`;

/** A script line that waits until the workspace has this file. */
export const waitFor = (file) => `until ${has('$HERE', file)}; do sleep 0.2; done`;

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
