import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { providerFor } from '../../src/backends/index.ts';
import { queuedJobs } from '../support/services.ts';
import { workspace } from '../support/workspace.ts';

export const GB = 2 ** 30;
export const plain = { elastic: false, survivesOutages: false, largest: { cpus: 1, memory: 0, gpus: 0 } };
export const campaign = (largest = {}) => ({
  elastic: true,
  survivesOutages: true,
  largest: { ...plain.largest, ...largest },
});

export function slurmBackend(settings = {}) {
  const lists = { includeNodes: [], excludeNodes: [], extraArgs: [] };
  return { name: 'cluster', type: 'slurm', nodes: 1, jobName: 'survey', ...lists, ...settings };
}

/** A request to the lab under a name of its own. Whatever it leaves in the queue is cancelled after the test. */
export function request(t, settings = {}, needs = plain) {
  const jobName = `test-${randomUUID().slice(0, 8)}`;
  const token = `spflow-${randomUUID()}`;
  const env = { ...process.env };
  const provider = providerFor(slurmBackend({ jobName, ...settings }), needs);
  const stop = new AbortController();
  const submitted = [];
  const notices = [];
  t.after(() => {
    stop.abort();
    execFileSync('scancel', [`--name=${jobName}`], { env });
  });
  const options = {
    token,
    mostOpenSteps: 48,
    markPath: workspace(t).path('mark'),
    signal: stop.signal,
    onSubmitted: (id) => submitted.push(id),
    onNotice: (message) => notices.push(message),
  };
  return {
    ...{ jobName, token, markPath: options.markPath, provider, stop, submitted, notices },
    acquire: () => provider.acquire(options),
    queued: () => queuedJobs(jobName),
    open: () => queuedJobs(jobName).filter((job) => job.state !== 'COMPLETING'),
  };
}

export function setEnvironment(t, variables) {
  const before = Object.keys(variables).map((name) => [name, process.env[name]]);
  Object.assign(process.env, variables);
  const restore = () => {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  };
  t.after(restore);
  return restore;
}

/** Puts a script in front of one of Slurm's programs, to inject a fault. It has the real one in `$real`. */
export function intercept(t, program, script) {
  const real = execFileSync('bash', ['-c', `command -v ${program}`], { encoding: 'utf8' }).trim();
  const place = workspace(t, { [program]: `#!/bin/bash\nreal=${real}\ncd "\${0%/*}"\n${script}\n` });
  execFileSync('chmod', ['+x', place.path(program)]);
  return { ...place, restore: setEnvironment(t, { PATH: `${place.dir}:${process.env.PATH}` }) };
}

/**
 * Starts one step per shape. Each waits until all have started, so this ends only if they run side by side.
 * Resolves with the `node:devices` that each saw.
 */
export function sideBySide(allocation, shapes, dir) {
  const script = `touch "$0/$1"; until (( $(ls "$0" | wc -l) == ${shapes.length} )); do sleep 0.05; done
    echo "$SLURMD_NODENAME:\${CUDA_VISIBLE_DEVICES:-}"`;
  return Promise.all(
    shapes.map(async (shape, index) => {
      const whole = { host: allocation.hosts[0].name, cpus: 1, memory: 0, gpus: 0, ...shape };
      const { argv, env } = allocation.step(whole, ['bash', '-c', script, dir, String(index)]);
      return (await promisify(execFile)(argv[0], argv.slice(1), { env, timeout: 60_000 })).stdout.trim();
    }),
  );
}
