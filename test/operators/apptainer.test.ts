import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { installed, requires } from '../support/services.ts';
import { workspace } from '../support/workspace.ts';
import { apptainer, commandFor, launch, run } from './support.ts';

const real = requires('apptainer');
// Otherwise the host's /tmp, and every workspace in it, is visible without any bind.
const contained = (settings = {}) => apptainer({ extraArgs: ['--contain'], ...settings });

test("the caller's environment stays out, but for the GPUs that the step was given", real, async () => {
  const env = { ...process.env, LEAK: 'yes', CUDA_VISIBLE_DEVICES: '2,3' };
  const attempt = launch('echo "${LEAK-no} $CUDA_VISIBLE_DEVICES"', { usesGpus: true });
  assert.equal((await run(apptainer({ image: process.env.APPTAINER_LAB_SIF }), attempt, env)).stdout, 'no 2,3\n');
  assert.equal((await run(apptainer({ cleanEnv: false }), attempt, env)).stdout, 'yes 2,3\n');
  const hasNv = (usesGpus) =>
    Object.values(commandFor(apptainer(), launch('', { usesGpus })).env)
      .join()
      .includes('--nv');
  assert.deepEqual([hasNv(true), hasNv(false)], [true, false]);
});

test('setup runs on the host, sees env, and can supply Apptainer itself', real, async () => {
  const setup = 'PATH=$MODULE; test -e /.singularity.d || echo "host $PINNED"; export PINNED=changed';
  const env = { MODULE: process.env.PATH, PINNED: 'pin', PATH: '/bin:/in/the/image', HOME: "/my home's" };
  const attempt = launch('test -e /.singularity.d && echo "image $PINNED $PATH $HOME"', { setup, env });
  const result = await run(apptainer(), attempt, { ...process.env, PATH: '/usr/bin:/bin' });
  assert.deepEqual(result, { code: 0, stdout: "host pin\nimage pin /bin:/in/the/image /my home's\n", stderr: '' });
});

for (const name of ["Ada's work", 'a,b', 'a:b', 'say "$(hi)"']) {
  test(`a folder called ${name} is mounted, and worked in`, real, async (t) => {
    const place = workspace(t, { 'in/data': 'pixels', 'unit/.keep': '' }, { name });
    const mounts = [place.path('in/data'), place.path('unit'), `${place.path('unit')}/`];
    const result = await run(contained(), launch('cat ../in/data > copy; pwd', { cwd: place.path('unit'), mounts }));
    assert.deepEqual(result, { code: 0, stdout: `${place.path('unit')}\n`, stderr: '' });
    assert.equal(place.read('unit/copy'), 'pixels');
  });
}

test('binds, the home folder and links out of a mounted folder are all visible', real, async (t) => {
  const place = workspace(t, { 'ref/a': '1', 'home/b': '2', 'scratch/c': '3', 'project/.keep': '' });
  fs.symlinkSync(place.path('scratch'), place.path('project/run'));
  const settings = contained({ binds: [`${place.path('ref')}:/ref`], home: place.path('home') });
  const attempt = launch('cat /ref/a ~/b run/c', { cwd: place.path('project'), mounts: [place.path('project/run')] });
  assert.deepEqual(await run(settings, attempt), { code: 0, stdout: '123', stderr: '' });
});

test('a read-only bind stays so under an automatic mount, except where the task works', real, async (t) => {
  const place = workspace(t, { 'raw/.keep': '', 'unit/.keep': '' });
  const attempt = launch('touch made ../raw/made ../made', { cwd: place.path('unit'), mounts: [place.path('raw')] });
  await run(contained({ binds: [`${place.dir}:${place.dir}:ro`] }), attempt);
  assert.deepEqual(['unit/made', 'raw/made', 'made'].map(place.exists), [true, false, false]);
});

test('a bind that cannot be read one way is refused', () => {
  for (const bind of ['/a:b', '/a:/b:rx', '/a:/b:ro:x', ':/b']) {
    assert.throws(() => commandFor(apptainer({ binds: [bind] }), launch('')), {
      exitCode: 2,
      message: /SOURCE\[:TARGET/,
    });
  }
});

test("AMD's GPU mask reaches the container as NVIDIA's does", real, async () => {
  const env = { ...process.env, ROCR_VISIBLE_DEVICES: '1,2' };
  assert.equal((await run(apptainer(), launch('echo "$ROCR_VISIBLE_DEVICES"'), env)).stdout, '1,2\n');
});

test('an image may be an archive of "docker save", whose content counts', real, async (t) => {
  const operator = { type: 'apptainer', image: 'docker-archive:image.tar' };
  const tasks = { a: { operator: 'box', script: ['test -e /.singularity.d'] } };
  const recipe = { campaign: {}, operators: { box: operator }, workflow: { name: 'w', tasks } };
  const place = workspace(t, { 'sflow.yaml': recipe }, { env: { APPTAINER_DISABLE_CACHE: 'true' } });
  assert.match((await place.exits(2, 'run')).stderr, /container image \S+\/work\/image.tar does not exist/);
  fs.copyFileSync(join(installed('image'), '../image.tar'), place.path('image.tar'));
  await place.ok('run');
  fs.appendFileSync(place.path('image.tar'), Buffer.alloc(512));
  assert.match((await place.ok('run', '--dry-run')).stdout, /1 instance to run/);
});
