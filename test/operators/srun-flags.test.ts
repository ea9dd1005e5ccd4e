import assert from 'node:assert/strict';
import { test } from 'node:test';
import { apptainer, commandFor, launch, needsOwnStep, srun, stripCompletion } from './support.ts';

function flags(settings, more = {}, size = {}) {
  const step = { jobId: '7', hosts: ['a', 'b'], completionToken: 'DONE', ...size };
  const { argv } = commandFor(settings, launch('true', { name: 'serve', step, ...more }));
  return argv.slice(0, argv.indexOf('bash')).join(' ');
}

test("the default step is sflow's", () => {
  const expected = 'srun --jobid 7 --nodes 2 --nodelist a,b --job-name serve --export ALL --label --overlap';
  assert.equal(flags(srun(), { mounts: ['/work'] }), expected);
  assert.equal(flags(apptainer()), expected);
});

test("fields come in sflow's order, and win over the plan", () => {
  const fields = { mpi: 'pmix', wait: '0', label: false, kill_on_bad_exit: true, mem_per_cpu: '1G', gres: 'gpu:1' };
  const more = { cpus_per_task: '4', ntasks: '2', nodes: '1', exclusive: true, time: '5', qos: 'q', job_id: '9' };
  assert.equal(
    flags(srun({ ...fields, ...more }, { extraArgs: ['-v'] }), {}, { cpus: 2, memory: 2 ** 30 }),
    'srun --jobid 9 --qos q --time 5 --exclusive --nodes 1 --nodelist a --ntasks 2 --cpus-per-task 4 --gres gpu:1 ' +
      '--mem-per-cpu 1G --job-name serve --export ALL --kill-on-bad-exit --wait 0 --mpi pmix -v',
  );
  assert.match(flags(srun(), {}, { cpus: 2, memory: 2 ** 30, fillsHosts: true }), / --cpus-per-task 2 --mem 1024M /);
});

test('overlapping steps on part of a node are not all pinned to its first cores', () => {
  assert.match(flags(srun(), {}, { cpus: 2 }), / a,b --ntasks-per-node 1 --job-name .* --overlap --cpu-bind none$/);
  assert.match(flags(srun({ cpus_per_task: '2' }), {}, { cpus: 2 }), / --cpus-per-task 2 .* --overlap$/);
  assert.match(flags(srun({}, { extraArgs: ['--cpu-bind=cores'] }), {}, { cpus: 2 }), / --cpus-per-task 2 /);
});

test("under Pyxis, the task's variables win over the image's", () => {
  const settings = srun({ container_image: 'img' }, { extraArgs: ['--container-env=OTHER,MODEL'] });
  const env = { MODEL: 'a,b', PATH: '/opt/bin' };
  assert.match(flags(settings, { env }), / --container-env MODEL,PATH,OTHER$/);
});

test('Pyxis flags need a container, and its mounts are merged into one flag', () => {
  const pyxis = (...args) => flags(...args).split('--overlap')[1];
  const mounts = { mounts: ['/data', '/work', '/work', '/images/x.sqsh'] };
  const extra = { containerMounts: ['/data:/data:ro'], extraArgs: ['--container-mounts', '/x:/y', '-v'] };
  assert.equal(
    pyxis(srun({ container_image: 'img', container_workdir: '/w' }, extra), mounts),
    ' --container-image img --no-container-mount-home --container-writable ' +
      '--container-mounts /data:/data:ro,/work:/work:rw,/x:/y --container-workdir /w -v',
  );
  assert.equal(
    pyxis(
      srun({ container_writable: false, container_mount_home: true }, { extraArgs: ['--container-image=i'] }),
      mounts,
    ),
    ' --container-mount-home --container-image=i',
  );
  assert.equal(pyxis(srun({ container_writable: true }), mounts), '');
  assert.throws(() => pyxis(srun({ container_name: 'c' }), { mounts: ['/a,b'] }), /cannot mount a path with a comma/);
});

test('stderr cannot be taken from spflow', () => {
  assert.throws(() => flags(srun({}, { extraArgs: ['--error=log'] })), { exitCode: 2, message: /cannot take --error/ });
});

test('only an srun operator with settings needs a step of its own', () => {
  const settings = [
    srun(),
    apptainer(),
    srun({ label: false }),
    srun({}, { containerMounts: ['/a'] }),
    srun({}, { extraArgs: ['-v'] }),
  ];
  assert.deepEqual(settings.map(needsOwnStep), [false, false, true, true, true]);
});

test('a completion record is parted from what precedes it on the line', () => {
  const completion = { rank: 3, ranks: 12, status: 7 };
  assert.deepEqual(stripCompletion(' 3: DONE 3 12 7', 'DONE'), { text: '', completion });
  assert.deepEqual(stripCompletion('no newlineDONE 3 12 7\r', 'DONE'), { text: 'no newline', completion });
  assert.deepEqual(stripCompletion('DONE and more', 'DONE'), { text: 'DONE and more' });
});
