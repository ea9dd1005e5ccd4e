import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';
import { ownLab, together, waitFor } from './support.ts';

const hold = (megabytes) => `held=$(head -c ${megabytes}M /dev/zero | tr "\\0" x)`;

/** With a step each, they would take 500 threads. */
const TASKS = 96;
const listOf = (count) => ({ files: { 'items.txt': Array.from({ length: count }, (_, at) => `t${at}\n`).join('') } });

/** What a process and all below it cost their host. Memory that they share counts once. */
function footprintOf(top) {
  const rows = execFileSync('ps', ['-eo', 'pid=,ppid=,nlwp='], { encoding: 'utf8' }).trim().split('\n');
  const all = rows.map((row) => row.trim().split(/ +/).map(Number));
  const tree = all.filter(([pid]) => pid === top);
  for (const [parent] of tree) tree.push(...all.filter(([, ppid]) => ppid === parent));
  const kilobytesOf = (pid) => {
    try {
      return Number(/^Pss: +(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1]);
    } catch {
      return 0;
    }
  };
  const total = (of) => tree.reduce((sum, row) => sum + of(row), 0);
  return {
    threads: total(([, , threads]) => threads),
    megabytes: Math.round(total(([pid]) => kilobytesOf(pid)) / 1024),
  };
}

test('many tasks on few steps', { ...requires('slurm'), concurrency: 4 }, async (t) => {
  const lab = await ownLab(t, 'MpiDefault=pmi2');
  await together(t, {
    async [`${TASKS} running tasks cost the driver's host at most 400 threads and 400 MB`](t) {
      // Each waits for a lock, which costs no CPU.
      const tasks = { wait: { resources: { memory: '100M' }, script: 'exec flock -s "$HERE/gate" true' } };
      const place = await lab.items(t, { nodes: 4, cpus: TASKS / 4, memory: '10G' }, tasks, listOf(TASKS));
      place.write('gate', '');
      const gate = spawn('flock', [place.path('gate'), 'bash', '-c', 'echo; read'], { stdio: 'pipe' });
      t.after(() => gate.stdin.end());
      await once(gate.stdout, 'data');
      const run = place.start('run');
      await until(async () => place.lines('trace').length === TASKS || pause(200));
      const { threads, megabytes } = footprintOf(run.child.pid);
      t.diagnostic(`${threads} threads, ${megabytes} MB`);
      assert.ok(threads <= 400 && megabytes <= 400, `${threads} threads, ${megabytes} MB`);
      gate.stdin.end();
      await place.finishes(run);
      assert.deepEqual(place.causes(), Array(TASKS).fill('done'));
    },

    ...Object.fromEntries(
      Object.entries({ nproc: 512, nofile: 1024 }).map(([limit, usual]) => [
        `with ${limit} used up, tasks wait and use no retry`,
        async (t) => {
          const later = {
            depends_on: ['first'],
            products: { out: { path: 'out', final: true } },
            script: 'echo x > out',
          };
          const tasks = {
            first: { script: waitFor('go'), products: { made: 'made' }, setup: ['touch made'] },
            larger: { ...later, resources: { cpus: 2 } },
            own: { depends_on: ['first'], operator: { type: 'srun', mpi: 'none' } },
          };
          const place = await lab.items(t, { cpus: 4 }, tasks);
          const run = place.start('run');
          const allow = (most) => lab.asUser('prlimit', `--pid=${run.child.pid}`, `--${limit}=${most}:`);
          await until(() => place.lines('trace').length === 2);
          await allow(3);
          place.write('go', '');
          // No event tells that nothing has gone wrong.
          await pause(5000);
          await allow(usual);
          await place.finishes(run);
          assert.deepEqual(place.causes(), Array(6).fill('done'));
        },
      ]),
    ),

    async 'an srun that finds no threads is tried again, more often than a lost task would be'(t) {
      const tasks = { plain: { for_each: null }, own: { for_each: null, operator: { type: 'srun', mpi: 'none' } } };
      const place = await lab.items(t, {}, tasks);
      const refusal = 'echo "srun: fatal: _launch: pthread_create error Resource temporarily unavailable" >&2; exit 1';
      place.wrap('srun', `echo . >>"$here/tries"; (($(wc -l <"$here/tries") > 20)) || { ${refusal}; }`);
      assert.match(await place.completes(), /out of processes or open files/);
      assert.deepEqual(place.causes('plain'), ['done']);
    },

    async 'with more GPUs than steps, each task in a shared step still has its own'(t) {
      const script = [
        'echo "$CUDA_VISIBLE_DEVICES" >> "$HERE/seen"',
        'until (($(wc -l < "$HERE/seen") == 4)); do sleep 0.2; done',
      ];
      const tasks = { train: { resources: { gpus: { count: 1 } }, script } };
      const place = await lab.items(t, { cpus: 4, gpus_per_node: 4, max_steps: 2 }, tasks, listOf(4));
      await place.completes();
      assert.deepEqual(place.lines('seen').sort(), ['0', '1', '2', '3']);
      assert.equal(new Set(place.ends().map(({ step }) => step)).size, 2);
    },

    async "doctor holds the user's limits against the backend"(t) {
      const findings = async (settings) =>
        (await (await lab.items(t, settings, { work: {} })).spflow('doctor', '-f', 'sflow.yaml')).stdout;
      assert.match(await findings({}), /ok +limits .*512 processes.*1024 open files.*\n.*up to 38 steps/);
      assert.match(await findings({ nodes: 4, max_allocations: 10 }), /warning +limits .*each of 4 nodes/);
    },

    async 'in a shared step, a task that outgrows its memory fails alone'(t) {
      const resources = { memory: '100M' };
      const grow = `${waitFor('a')}; ${waitFor('b')}; ${hold(120)}; sleep 600`;
      const tasks = {
        calm: { resources, script: ['touch "$HERE/${{ unit.id }}"', waitFor('again')] },
        hog: {
          for_each: null,
          resources,
          retries: { count: 1, interval: 0 },
          script: `if ((\${{ task.attempt }} == 1)); then ${grow}; fi; touch "$HERE/again"`,
        },
      };
      const place = await lab.items(t, { cpus: 3, max_steps: 1 }, tasks);
      await place.completes();
      assert.deepEqual(place.causes('hog'), ['memory', 'done']);
      assert.match(place.ends('hog')[0].failure.message, /out of memory at 100/);
      assert.deepEqual(place.causes('calm'), ['done', 'done']);
      assert.equal(new Set(place.ends().map(({ step }) => step)).size, 1);
    },

    async 'pages that its processes share count once'(t) {
      // 13 shells see the same 10 MB or so, and wait for several samples.
      const script = `${hold(10)}; for _ in {1..12}; do (sleep 3; :) & done; wait`;
      const tasks = { forks: { for_each: null, resources: { memory: '100M' }, script } };
      const place = await lab.items(t, { max_steps: 1 }, tasks);
      await place.completes();
      assert.ok(place.ends()[0].peakMemory > 100 * 2 ** 20);
    },

    async 'a task in a shared step is told its CPUs, and gets no used MPI session'(t) {
      const script = 'echo "$SLURM_CPUS_PER_TASK $(nproc) ${PMI_FD-no} ${SLURM_MPI_TYPE-no}" > "$HERE/seen"';
      const tasks = { look: { for_each: null, resources: { cpus: 3 }, script } };
      const place = await lab.items(t, { cpus: 8, max_steps: 1 }, tasks);
      place.env.OMP_NUM_THREADS = undefined;
      await place.completes();
      assert.deepEqual(place.lines('seen'), ['3 3 no no']);
    },
  });
});
