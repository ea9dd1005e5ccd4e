import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { bulkResults, fakeProgram, onSlurm } from '../../cli/support.ts';
import { requires } from '../../support/services.ts';
import { workspace } from '../../support/workspace.ts';
import { ended, jobIdsNamed } from './batch-support.ts';

const slurm = requires('slurm');
const small = () => onSlurm({ memory: '500M', time: 5, partition: 'main' });

test("a failed workflow fails its job, and a profile's SBATCH_* does not beat the recipe", slurm, async (t) => {
  const files = { 'sflow.yaml': small(), 'fail.yaml': 'workflow: { tasks: { write: { script: [exit 3] } } }' };
  const w = workspace(t, files, { env: { SBATCH_PARTITION: 'absent' } });
  const { slurm_job_id } = await w.json('batch', 'sflow.yaml', 'fail.yaml', '--submit');
  assert.deepEqual(await ended(t, slurm_job_id), { state: 'FAILED', code: 1, name: 'job' });
});

test("a job's driver makes the preflight checks, and starts nothing if one fails", slurm, async (t) => {
  const checks = { workflow: { preflight: ['echo "checked in $SLURM_JOB_ID"; exit 1'] } };
  const w = workspace(t, { 'sflow.yaml': small(), 'checks.yaml': checks });
  const { slurm_job_id: id } = await w.json('batch', 'sflow.yaml', 'checks.yaml', '--submit');
  assert.equal((await ended(t, id)).code, 2);
  assert.ok(w.read(`sflow_output/${id}-sflow-submit.err`).includes(`checked in ${id}`));
  assert.equal(w.exists('text.txt'), false);
});

test('sbatch reads awkward text in the script as it was given', slurm, async (t) => {
  const w = workspace(t, { 'sflow.yaml': small() }, { name: `100%j "it's" #1` });
  const [name, text] = [`a "b" 'c' \\ #$(d)`, 'one\n#SBATCH --partition=absent\n"two"'];
  await w.ok('batch', '-J', name, '--set', `TEXT=${text}`, '-o', 'job.sh');
  const id = execFileSync('sbatch', ['--parsable', 'job.sh'], { cwd: w.dir, encoding: 'utf8' }).trim();
  assert.deepEqual(await ended(t, id), { state: 'COMPLETED', code: 0, name });
  assert.equal(w.read('text.txt'), text);
  assert.ok(w.exists(`sflow_output/${id}-sflow-submit.out`));
});

const REPLIES = {
  'is lost': '"$real" "$@" >/dev/null; echo "sbatch: error: Socket timed out on send/recv operation" >&2; exit 1',
  'carries a banner': 'echo "Hours left:"; echo 4711; "$real" "$@"; echo 12',
};
for (const [fault, body] of Object.entries(REPLIES)) {
  test(`a job whose reply ${fault} is found, and is sent once`, slurm, async (t) => {
    const w = workspace(t, { 'sflow.yaml': small() });
    fakeProgram(w, 'sbatch', `real=$(type -ap sbatch | sed -n 2p)\n${body}`);
    const name = randomUUID();
    const { slurm_job_id } = await w.json('batch', '--submit', '-J', name);
    assert.deepEqual(jobIdsNamed(name), [slurm_job_id]);
    assert.equal((await ended(t, slurm_job_id)).state, 'COMPLETED');
  });
}

test('a row that Slurm refuses does not hold up the next', slurm, async (t) => {
  const w = workspace(t, {
    'job.yaml': onSlurm({ memory: '500M', partition: '${{ PARTITION }}' }, { PARTITION: '' }),
    'jobs.csv': 'sflow_config_file,PARTITION,TEXT\njob.yaml,absent,one\njob.yaml,main,two\n',
  });
  assert.match((await w.exits(8, 'batch', '-b', 'jobs.csv', '--submit')).stderr, /Slurm refused.*partition/s);
  const [refused, sent] = bulkResults(w).rows;
  assert.deepEqual([refused.status, refused.slurm_job_id, sent.status], ['failed', '', 'submitted']);
  assert.deepEqual(await ended(t, sent.slurm_job_id), { state: 'COMPLETED', code: 0, name: 'main_two_002' });
  assert.equal(w.read('text.txt'), 'two');
  const found = execFileSync('bash', ['-c', 'ls -d $1/write', '-', sent.sflow_output_dir], { encoding: 'utf8' });
  assert.ok(found.startsWith(w.path('sflow_output', sent.slurm_job_id)));
});

test('shear branches run as campaigns, each inside its own job', slurm, async (t) => {
  const w = workspace(t);
  const names = await w.json('compose', 'base.yaml', 'image_sims.yaml', '--query', 'recipe.workflow.tasks.name');
  w.write('lab.yaml', {
    backends: { cluster: { cpus: 4, memory: '4G', time: 30 } },
    workflow: { tasks: names.map((name) => ({ name, timeout: '2m', resources: { cpus: 1, memory: '500M' } })) },
  });
  const files = ['base.yaml', 'image_sims.yaml', 'slurm.yaml', 'demo.yaml', 'lab.yaml'];
  const inputs = ['TILES', 'EXPOSURES'].flatMap((kind) => ['--set', `INPUT_${kind}=\${{ SHAPEPIPE_DIR }}/survey`]);
  const { jobs } = await w.json(
    'batch',
    ...files,
    ...inputs,
    '-b',
    'shear_branches.csv',
    '--row',
    '1,5',
    '--submit',
    '--one-job',
  );
  assert.deepEqual(
    jobs.map((job) => job.sflow_output_dir),
    ['1z2z', '1z2m'].map((branch) => w.path('products', branch, '.spflow')),
  );
  for (const { slurm_job_id: id, sflow_output_dir } of jobs) {
    assert.equal((await ended(t, id)).state, 'COMPLETED', w.read(`sflow_output/${id}-sflow-submit.err`));
    const { counts } = await w.json('status', '--state-dir', sflow_output_dir);
    assert.ok(counts.tile_make_cat.done > 0 && counts.tile_make_cat.done === counts.tile_make_cat.total);
  }
});
