import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';
import { directivesOf, fakeProgram, onSlurm } from './support.ts';

const BACKEND = { account: 'lab', partition: 'main', time: 30, nodes: 2, extra_args: ['--qos high', '--exclusive'] };
const onThisMachine = (variables) => ({ ...onSlurm({}, variables), backends: undefined });
const runScript = (w, path) => spawnSync('/bin/bash', [w.path(path)], { cwd: '/', env: w.env, encoding: 'utf8' });

test("the recipe's backend shapes the job, and printing the script writes nothing", async (t) => {
  const w = workspace(t, { 'sflow.yaml': onSlurm(BACKEND) });
  assert.deepEqual(directivesOf((await w.ok('batch')).stdout).sort(), [
    '--account=lab',
    `--error=${w.dir}/sflow_output/%j-sflow-submit.err`,
    '--exclusive',
    '--job-name=job',
    '--mem=0',
    '--no-kill',
    '--nodes=2',
    `--output=${w.dir}/sflow_output/%j-sflow-submit.out`,
    '--partition=main',
    '--qos=high',
    '--time=30',
  ]);
  assert.equal(w.exists('sflow_output'), false);
});

test('the command line wins over the recipe', async (t) => {
  const w = workspace(t, { 'sflow.yaml': onSlurm(BACKEND, { GPUS: 4 }) });
  const flags = ['-A', 'other', '-p', 'short', '--time', '2h', '-N', '1', '-J', 'mine', '-O', 'o', '-E', 'e'];
  const extras = [
    '-e',
    '--qos=low --mem=4G',
    '-e',
    '--gpus-per-node=${{ variables.GPUS }}',
    '--exclude-nodes',
    'n1 n2',
  ];
  assert.equal(
    directivesOf((await w.ok('batch', ...flags, ...extras)).stdout)
      .sort()
      .join(' '),
    '--account=other --error=e --exclude=n1,n2 --exclusive --gpus-per-node=4 --job-name=mine --mem=4G --no-kill ' +
      '--nodes=1 --output=o --partition=short --qos=low --time=02:00:00',
  );
});

test('no script is written for a job that could not work', async (t) => {
  const recipe = onSlurm(BACKEND);
  recipe.workflow.tasks[0].resources = { nodes: { count: 2 }, gpus: { count: 8 } };
  const w = workspace(t, { 'sflow.yaml': recipe, 'model.yaml': 'artifacts: { MODEL: "fs://absent" }' });
  const refusals = [
    [['-N', '1'], /node/],
    [['-G', '2'], /GPU/],
    [['sflow.yaml', 'model.yaml', '--submit'], /absent/],
    [['--time', 'soon'], /Expected a time limit/],
    [['-J', 'a\ntouch x'], /no line break/],
    [['--row', '1'], /--bulk-input/],
  ];
  for (const [flags, message] of refusals) {
    const { code, stderr } = await w.spflow('batch', '-o', 'job.sh', ...flags);
    assert.match(stderr, message);
    assert.deepEqual([code === 0, w.exists('job.sh')], [false, false], flags.join(' '));
  }
  await w.ok('batch', 'sflow.yaml', 'model.yaml', '--skip-artifact-check');
});

test('text stays text in the script, whose exit code is that of the workflow', async (t) => {
  const text = `it's "$(touch ran)" \`touch ran\`\n#SBATCH --hold\n\\`;
  const files = { 'sflow.yaml': onThisMachine(), 'fail.yaml': 'workflow: { tasks: { write: { script: [exit 3] } } }' };
  const w = workspace(t, files, { name: `it's $HOME` });
  await w.ok('batch', '-o', 'job.sh', '--set', `TEXT=${text}`);
  assert.equal(runScript(w, 'job.sh').status, 0);
  assert.deepEqual([w.read('text.txt'), w.exists('ran')], [text, false]);
  await w.ok('batch', 'sflow.yaml', 'fail.yaml', '-o', 'job.sh');
  assert.equal(runScript(w, 'job.sh').status, 1);
});

test('a secret is in a private script and on no command line, and a count of tokens stays a number', async (t) => {
  const recipe = onThisMachine({ TEXT: '${{ HF_TOKEN }} ${{ MAX_TOKENS * 2 }}', HF_TOKEN: '', MAX_TOKENS: 1 });
  const w = workspace(t, { 'sflow.yaml': recipe, 'job.sh': 'readable by all' });
  await w.ok('batch', '-o', 'job.sh', '--set', 'HF_TOKEN=hf_abc', '--set', 'MAX_TOKENS=64');
  assert.equal(statSync(w.path('job.sh')).mode & 0o777, 0o700);
  assert.doesNotMatch(w.read('job.sh'), /^exec .*hf_abc/ms);
  runScript(w, 'job.sh');
  assert.equal(w.read('text.txt'), 'hf_abc 128');
});

test('with --resolve, a later edit does not reach the job', async (t) => {
  const w = workspace(t, { 'sflow.yaml': onThisMachine() });
  await w.ok('batch', '-o', 'job.sh', '--resolve', '--set', 'TEXT=then');
  w.write('sflow.yaml', 'broken: [');
  runScript(w, 'job.sh');
  assert.equal(w.read('text.txt'), 'then');
});

test('when neither sbatch nor the queue answers, the outcome is unknown and nothing is sent again', async (t) => {
  const w = workspace(t, { 'sflow.yaml': onSlurm() });
  fakeProgram(w, 'sbatch', 'echo sent >> sent.txt; echo "Socket timed out on send/recv operation" >&2; exit 1');
  fakeProgram(w, 'squeue', 'echo "Unable to contact slurm controller" >&2; exit 1');
  const { stderr } = await w.exits(5, 'batch', '--submit', '-o', 'job.sh');
  assert.ok(stderr.includes(/--comment=(\S+)/.exec(w.read('job.sh'))[1]), stderr);
  assert.deepEqual(w.lines('sent.txt'), ['sent']);
});

test("a campaign's script can be written away from its data, but is not submitted without it", async (t) => {
  const w = workspace(t);
  fakeProgram(w, 'sbatch', 'touch sent');
  const { stdout, stderr } = await w.ok('batch', 'base.yaml', 'slurm.yaml');
  assert.match(stderr, /^warning: .*artifact SHAPEPIPE does not exist/m);
  assert.ok(directivesOf(stdout).includes('--cpus-per-task=8'), stdout);
  assert.match((await w.exits(2, 'batch', 'base.yaml', 'slurm.yaml', '--submit')).stderr, /SHAPEPIPE does not exist/);
  assert.equal(w.exists('sent'), false);
});
