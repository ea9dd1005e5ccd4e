import assert from 'node:assert/strict';
import { test } from 'node:test';
import { JOURNAL } from '../support/campaign.ts';
import { requires } from '../support/services.ts';
import { waiting } from '../support/unattended.ts';
import { fakeProgram } from './support.ts';

const doctor = async (place, code) => (await place.exits(code, 'doctor', '-f', 'sflow.yaml')).stdout;
const inImage = (image) => ({
  top: { operators: [{ name: 'box', type: 'apptainer', image }] },
  workflow: { operator: 'box' },
});

test('a sound campaign passes, and doctor leaves nothing behind', async (t) => {
  const place = waiting(t);
  const { ok, findings } = await place.json('doctor', '-f', 'sflow.yaml');
  assert.ok(ok && findings.every(({ verdict }) => verdict === 'ok'));
  assert.ok(findings.some(({ message }) => message.includes(place.path('run/a'))));
  assert.deepEqual(['products', 'run'].filter(place.exists), []);
});

test('each problem comes with its remedy', async (t) => {
  const place = waiting(t, { ...inImage('absent.sif'), campaign: { disk_budget: '900P' } });
  place.write('run', 'a file where the units should go');
  const text = await doctor(place, 1);
  assert.match(text, /problem .*item unit.*cannot be written.*\n +-> /);
  assert.match(text, /problem .*disk_budget of 900P.*\n +-> Lower/);
  assert.match(text, /problem .*absent\.sif does not exist.*\n +-> Build/);
});

test("a dead driver's attempts and a damaged journal are found", async (t) => {
  const place = waiting(t);
  const run = place.start('run');
  await place.untilRunning('work[a]');
  run.child.kill('SIGKILL');
  await run.result;
  assert.match(await doctor(place, 0), /warning .*1 attempt without a verdict: work\[a\]/);
  place.write(JOURNAL, place.read(JOURNAL).replace('"first"', '"frist"'));
  assert.match(await doctor(place, 1), /problem .*is damaged.*\n +-> spflow repair/);
});

test('a Slurm that does not answer is unknown', async (t) => {
  const place = waiting(t, { top: { backends: [{ name: 'cluster', type: 'slurm' }] } });
  for (const program of ['sbatch', 'scontrol']) fakeProgram(place, program, 'echo "Unable to contact" >&2; exit 1');
  const { findings } = JSON.parse((await place.spflow('doctor', '-f', 'sflow.yaml', '--json')).stdout);
  assert.deepEqual(
    findings.flatMap(({ check, verdict }) => (check === 'slurm' ? verdict : [])),
    ['unknown'],
  );
});

test('bash is tried inside the image', requires('apptainer'), async (t) => {
  const place = waiting(t, inImage(process.env.APPTAINER_LAB_SANDBOX));
  assert.match(await doctor(place, 0), /ok +container +bash \d/);
});
