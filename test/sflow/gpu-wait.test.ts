import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { chmodSync } from 'node:fs';
import { test } from 'node:test';
import { until } from '../support/workspace.ts';
import { awaitFile, plain } from './support.ts';

/** Two GPUs, of which the first is busy while a file says so. No other test's run claims these numbers. */
function withGpus(t, tasks, backend = { type: 'local' }) {
  const first = randomInt(1000, 1e9);
  const smi = `#!/bin/bash
[[ $1 == --query-gpu* ]] && printf '%s\\n' '${first}, GPU-a, 0, 0' '${first + 1}, GPU-b, 0, 0' || { [ ! -e busy ] || echo GPU-a; }`;
  const w = plain(t, tasks, {
    variables: { COUNT: 1 },
    backends: { b: { gpus_per_node: 4, ...backend } },
    files: { 'bin/nvidia-smi': smi, busy: '' },
    options: { env: { CUDA_VISIBLE_DEVICES: undefined } },
  });
  chmodSync(w.path('bin/nvidia-smi'), 0o755);
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
  return Object.assign(w, { first });
}

const resources = { gpus: { count: '${{ COUNT }}' } };
const script = ['echo $CUDA_VISIBLE_DEVICES >> seen'];

test('a run takes idle GPUs, waits for more, and gives up in time', async (t) => {
  const w = withGpus(t, { t: { resources, script } });
  await w.ok('run', '--wait-for-gpus', '0');
  assert.match((await w.exits(8, 'run', '--wait-for-gpus', '1', '-s', 'COUNT=2')).stderr, /1 of 2 are free after 1/);
  assert.match((await w.exits(8, 'run', '--wait-for-gpus', '', '-s', 'COUNT=3')).stderr, /Ask for fewer/);
  await w.exits(2, 'run', '--wait-for-gpus', 'soon');
  const waiting = w.start('run', '--wait-for-gpus', '0', '-s', 'COUNT=2');
  await until(() => waiting.output().includes('Waiting'));
  w.remove('busy');
  assert.equal((await waiting.result).code, 0);
  assert.deepEqual(w.lines('seen'), [`${w.first + 1}`, `${w.first},${w.first + 1}`]);
});

test('a second run waits for a GPU that the first holds and has not touched', async (t) => {
  const w = withGpus(t, { t: { resources, script: [...script, awaitFile('go')] } });
  const holder = w.start('run', '--wait-for-gpus', '0');
  await until(() => w.exists('seen'));
  const second = w.start('run', '--wait-for-gpus', '0');
  await until(() => second.output().includes('0 of 2 are free. Waiting'));
  w.write('go', '');
  assert.deepEqual([(await holder.result).code, (await second.result).code], [0, 0]);
});

test("a docker backend's wait_for_gpus does the same", async (t) => {
  const w = withGpus(t, { t: { resources, script } }, { type: 'docker', image: 'x', wait_for_gpus: 1 });
  w.write('bin/docker', '#!/bin/sh\nexit 1');
  chmodSync(w.path('bin/docker'), 0o755);
  assert.match((await w.exits(8, 'run', '-s', 'COUNT=2')).stderr, /1 of 2 are free after 1/);
});
