import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { lensingPrograms, lensingStore, queuedJobs, requires } from '../../support/services.ts';
import { repository, until, workspace } from '../../support/workspace.ts';

const RUN = ['run', '-f', 'lensing/shear.yaml'];
const STATE = '.spflow/lensing';
const JOURNAL = `${STATE}/journal.jsonl`;
const INPUT_SHEAR = [0.05, -0.02];

const survey = (t, files) =>
  workspace(t, files, {
    name: "tonight's sky",
    env: { SPFLOW_CONDA_DIR: lensingStore },
  });

/** A line that is still being written has no newline yet, and is left out. */
const recordsOf = (place, type, task) =>
  (place.exists(JOURNAL) ? place.read(JOURNAL).split('\n').slice(0, -1) : [])
    .map((line) => JSON.parse(line))
    .filter((record) => record.t === type && record.task === task);

/** For each catalogued galaxy, the true object that it lies on: its cell of the sky, its distance and its class. */
const MATCH_TO_TRUTH = `
import glob, json, fitsio, galsim, numpy as np, truth
matches = []
for path in glob.glob("catalogues/*.fits"):
    for found in fitsio.read(path)["position"]:
        (position, profile), = truth.objects_between(found, found)
        matches.append({
            "cell": str(position // truth.CELL_SIZE),
            "pixels": np.hypot(*(found - position)),
            "isStar": isinstance(profile, galsim.DeltaFunction),
        })
print(json.dumps(matches))
`;

test('the lensing campaign, with its real programs', requires('lensing'), async (t) => {
  const reference = survey(t);
  await reference.ok(...RUN, '--set', 'CHUNKS=1');
  const measured = JSON.parse(reference.read('shear.json'));

  await t.test('recovers the input shear, with an error that rules out no shear and no PSF correction', () => {
    for (const [axis, input] of INPUT_SHEAR.entries()) {
      const errorsFromInput = (value) => Math.abs(value - input) / measured.error[axis];
      assert.ok(errorsFromInput(measured.shear[axis]) < 2, JSON.stringify(measured));
      assert.ok(errorsFromInput(0) > 6, JSON.stringify(measured));
      assert.ok(errorsFromInput(measured.raw[axis]) > 6, JSON.stringify(measured));
    }
    assert.ok(measured.epochs > 2 * measured.galaxies);
  });

  await t.test('catalogues only true galaxies, each in one tile', () => {
    const truth = {
      SEED: '1',
      G1: '0',
      G2: '0',
      SHAPE_NOISE: '0',
      PYTHONPATH: join(repository, 'recipes/lensing/code'),
    };
    const options = { cwd: reference.dir, env: { ...reference.env, ...truth }, encoding: 'utf8' };
    const matches = JSON.parse(execFileSync(join(lensingPrograms(), 'python'), ['-B', '-c', MATCH_TO_TRUTH], options));
    assert.ok(matches.length >= measured.galaxies && measured.galaxies > 150);
    assert.equal(new Set(matches.map(({ cell }) => cell)).size, matches.length);
    assert.deepEqual(
      matches.filter(({ pixels, isStar }) => isStar || pixels > 1.5),
      [],
    );
  });

  await t.test('makes each shared exposure once, reports its lost CCDs and leaves no image', async () => {
    const { counts } = await reference.json('status');
    assert.equal(recordsOf(reference, 'start', 'draw').length, 9);
    assert.deepEqual([counts.psf.done, counts.psf.warned], [9, 2]);
    assert.match((await reference.ok('report')).stdout, /Too few stars/);
    const left = readdirSync(reference.path('run'), { recursive: true });
    assert.deepEqual(
      left.filter((path) => /\.(fits|psf|cat)$/.test(path)),
      [],
    );
  });

  await t.test('gives the same bytes on Slurm, in 8 chunks, after a kill', requires('slurm'), async (t) => {
    // Half the survey, since each chunk spends seconds compiling ngmix.
    const tiles = ['010.020', '011.020'];
    const jobName = `lensing-${randomUUID()}`;
    const place = survey(t, {
      'tiles.txt': tiles.join('\n'),
      'lab.yaml': {
        campaign: { state_dir: STATE },
        workflow: { name: jobName },
      },
    });
    const settings = ['NODE_CPUS=2', 'NODE_MEMORY=2G', 'CHUNKS=8', 'TILES=tiles.txt'];
    const run = [...RUN, '-f', 'slurm.yaml', '-f', 'lab.yaml', ...settings.flatMap((one) => ['--set', one])];

    const { child, result } = place.start(...run);
    const fitted = () => recordsOf(place, 'end', 'fit').filter(({ failure }) => !failure);
    // No deadline: how long real programs take depends on the machine.
    while (child.exitCode === null && fitted().length < 3) await pause(100);
    child.kill('SIGKILL');
    const killed = await result;
    assert.equal(killed.signal, 'SIGKILL', killed.output);
    assert.ok(!place.exists('shear.json'));

    await place.ok(...run);
    assert.equal(fitted().length, 16);
    for (const path of tiles.map((tile) => `catalogues/${tile}.fits`)) {
      assert.ok(readFileSync(place.path(path)).equals(readFileSync(reference.path(path))), `${path} differs`);
    }
    await until(() => queuedJobs(jobName).length === 0);
  });
});
