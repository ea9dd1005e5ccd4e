import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { stringify } from 'yaml';
import { commandLine } from '../../src/common/shell.ts';
import { requires } from '../support/services.ts';
import { workspace } from '../support/workspace.ts';
import { project } from './support.ts';

/** A plain recipe for `--ssh`. A first try writes the target down, and the lab's hook is added to it, as a user would. */
async function overSsh(t, script, top = {}) {
  const w = project(t);
  const root = workspace(t);
  w.write('sflow.yaml', {
    artifacts: { DATA: 'fs://data' },
    variables: { CODE: 0 },
    ...top,
    workflow: { name: w.name, tasks: { t: { script, result: { n: 'n=(\\d)' } } } },
  });
  w.write('data/input', 'n=4\n');
  w.write('private.txt', 'stays here');
  const flags = ['--ssh', commandLine(['-F', process.env.SSH_LAB_CONFIG, 'lab', '-o', 'LogLevel ERROR'])];
  flags.push('--ssh-remote-root', root.dir);
  const [, file] = /now the target \S+: .*\/(targets\/.+)/.exec((await w.spflow('run', ...flags, '--dry-run')).stderr);
  w.config.write(file, w.config.read(file) + stringify({ hook: w.target.hook }));
  const session = () => `sflow_output/${readdirSync(w.path('sflow_output')).sort().at(-1)}`;
  return Object.assign(w, {
    flags,
    sent: () => readdirSync(root.path("a 'near' one")),
    receipt: () => `${session()}/receipt.json`,
    fetched: (path) => `${session()}/${readdirSync(w.path(session())).find((name) => name.includes(w.name))}/${path}`,
  });
}

test('run --ssh sends only its inputs, follows the run and fetches its logs', requires('ssh'), async (t) => {
  const w = await overSsh(t, ['cat "$DATA/input"', 'echo big > "$SFLOW_TASK_OUTPUT_DIR/model.bin"', 'exit $CODE']);
  assert.match((await w.exits(4, 'run', ...w.flags)).stderr, /grant approve/);
  await w.grant();
  assert.match((await w.ok('run', ...w.flags, '--ssh-tty', 'never')).stderr, /--ssh-tty is not needed/);
  assert.deepEqual(JSON.parse(w.read(w.fetched('t/result.json'))).values, { n: 4 });
  assert.match(w.read(w.fetched('t/t.log')), /n=4/);
  assert.deepEqual([w.sent().includes('private.txt'), w.exists(w.fetched('t/model.bin'))], [false, false]);
  const first = w.receipt();
  await w.ok('fetch', first, '--all');
  assert.equal(w.read(w.fetched('t/model.bin')), 'big\n');

  await w.exits(1, 'run', ...w.flags, '--set', 'CODE=3', '--ssh-fetch', 'none');
  await w.exits(1, 'watch', w.receipt(), '--once');
  assert.match((await w.ok('watch', first)).stdout, /: done/);
});

test('batch --ssh submits, and its receipt follows the job', requires('ssh', 'slurm'), async (t) => {
  const backends = { c: { type: 'slurm', partition: 'placeholder', time: 5 } };
  const w = await overSsh(t, ['echo "n=$SLURM_JOB_PARTITION"'], { backends });
  await w.grant();
  const flags = [...w.flags, '-p', 'main', '--time', '3', '--sflow-version', 'main'];
  assert.match((await w.ok('batch', ...flags)).stdout, /salloc .*--time=3/);
  assert.match((await w.ok('batch', ...flags, '--submit')).stdout, /as shepherd job/);
  await w.ok('watch', w.receipt(), '--interval', '1');
  await w.ok('fetch', w.receipt());
  assert.match(w.read(w.fetched('t/t.log')), /n=main/);
});

test('what --ssh cannot do is refused before anything is sent', async (t) => {
  const w = project(t);
  w.write('plain.yaml', {
    artifacts: { A: 'fs://../up' },
    workflow: { name: 'w', tasks: { t: { script: ['true'] } } },
  });
  w.write('receipt.json', '{"ssh": "from sflow"}');
  const nowhere = '-F /dev/null -o ProxyCommand=false lab';
  for (const [args, message] of [
    [['run', '--ssh', ''], /takes one host/],
    [['run', '--ssh', `${nowhere} uptime`], /takes one host/],
    [['run', '--ssh', `${nowhere} -tt`], /cannot take -tt/],
    [['run', '--ssh', nowhere, '--ssh-remote-root', 'runs'], /must begin with/],
    [['run', '--ssh', nowhere, 'plain.yaml'], /sends only what lies in this folder/],
    [['run', '--ssh', nowhere, '--target', 'lab'], /cannot be used with/],
    [['run', '--ssh-fetch', 'all'], /belongs with --ssh/],
    [['batch', '--ssh', nowhere, '-B', '.'], /cannot go with --ssh/],
    [['fetch', 'receipt.json'], /not a receipt/],
    [['watch', 'sflow.yaml'], /not a receipt/],
    [['watch', 'receipt.json', '--act'], /--act cannot go with a receipt/],
  ])
    assert.match((await w.exits(2, ...args)).stderr, message);
  assert.match((await w.ok('compose', 'plain.yaml', '--ssh', nowhere)).stderr, /not needed/);
});
