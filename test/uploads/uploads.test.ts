import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { test } from 'node:test';
import { awaitFile } from '../sflow/support.ts';
import { requires } from '../support/services.ts';
import { until } from '../support/workspace.ts';
import { IN_OWN_FOLDER, onMinio, silentServer, upload } from './support.ts';

async function digestOf(stream) {
  const hash = createHash('sha256');
  for await (const chunk of stream) hash.update(chunk);
  return hash.digest('hex');
}

test('files, globs and folders arrive under their keys', requires('s3'), async (t) => {
  const files = ['a.csv', 'deep/x/r.json', 'deep/y/r.json', 'é [1] + $(x).txt'];
  const script = [
    IN_OWN_FOLDER,
    'mkdir -p deep/{x,y}; : > empty',
    ...files.map((file) => `printf %s '${file}' > '${file}'`),
  ];
  const uploads = [
    upload('${{ task.output_dir }}/a.csv', { to: '/main//${{ task.name }}.csv' }),
    upload('**/*.json', { to: 'json/' }),
    upload('é [1] + $(x).txt'),
    upload('empty', { to: 'kept/' }),
    upload('deep/x', { to: 'renamed' }),
  ];
  const w = onMinio(
    t,
    { make: { script, uploads } },
    { name: 'a (b) [c]', store: { storage_class: 'REDUCED_REDUNDANCY' } },
  );
  assert.doesNotMatch((await w.ok('run')).output, /warning/i);
  assert.deepEqual(await w.objects(), {
    'main/make.csv': 'a.csv',
    'json/deep/x/r.json': 'deep/x/r.json',
    'json/deep/y/r.json': 'deep/y/r.json',
    'é [1] + $(x).txt': 'é [1] + $(x).txt',
    'kept/empty': '',
    'renamed/r.json': 'deep/x/r.json',
  });
  assert.equal((await w.get('kept/empty')).StorageClass, 'REDUCED_REDUNDANCY');
});

test('replicas get keys of their own, and a failed task uploads nothing', requires('s3'), async (t) => {
  const script = [IN_OWN_FOLDER, 'printf $SFLOW_REPLICA_INDEX > out.txt'];
  const w = onMinio(t, {
    r: { replicas: { count: 2 }, script, uploads: [upload('out.txt'), upload('*.txt', { to: '${{ task.name }}/' })] },
    bad: { depends_on: ['r'], script: [...script, 'false'], uploads: [upload('out.txt')] },
  });
  await w.exits(1, 'run');
  assert.deepEqual(await w.objects(), {
    'out_r_0.txt': '0',
    'out_r_1.txt': '1',
    'r_0/out.txt': '0',
    'r_1/out.txt': '1',
  });
});

const campaign = { units: [{ name: 'tile', values: ['210.290', '210.291'], dir: 'run/${{ unit.id }}' }] };

test('in a campaign every unit gets keys of its own', requires('s3'), async (t) => {
  const uploads = [
    upload('${{ products.out }}'),
    upload('out.txt', { to: 'by/${{ unit.id }}/' }),
    upload('out.txt', { to: 'part/${{ unit.id[:3] }}/' }),
  ];
  const products = { out: { path: 'out.txt', final: true } };
  const w = onMinio(
    t,
    { make: { for_each: 'tile', script: ['printf ${{ unit.id }} > out.txt'], products, uploads } },
    { campaign },
  );
  await w.ok('run');
  const expected = (id) => [`out_${id}.txt`, `by/${id}/out.txt`, `part/210/out_${id}.txt`].map((key) => [key, id]);
  assert.deepEqual(await w.objects(), Object.fromEntries(['210.290', '210.291'].flatMap(expected)));
});

test('an upload that is added later sends finished work, once, and runs nothing', requires('s3'), async (t) => {
  const make = { for_each: 'tile', script: ['printf ${{ unit.id }} >> out.txt'] };
  const w = onMinio(t, { make }, { campaign });
  await w.ok('run');
  w.write('later.yaml', { workflow: { tasks: { make: { uploads: [upload('out.txt')] } } } });
  const run = ['run', '-f', 'sflow.yaml', '-f', 'later.yaml'];
  const keys = w.env.AWS_SECRET_ACCESS_KEY;
  w.env.AWS_SECRET_ACCESS_KEY = 'wrong';
  assert.match((await w.exits(1, ...run)).output, /2 finished instances of make were not sent/);
  w.env.AWS_SECRET_ACCESS_KEY = keys;
  assert.match((await w.ok(...run)).output, /Uploaded the files of 2 finished instances/);
  assert.deepEqual(await w.objects(), { 'out_210.290.txt': '210.290', 'out_210.291.txt': '210.291' });
  assert.doesNotMatch((await w.ok(...run)).output, /Uploaded/);
});

test('a success that a killed driver had not recorded is uploaded by the next', requires('s3'), async (t) => {
  const script = ['echo >> ran', awaitFile('go'), 'printf made > out.txt'];
  const w = onMinio(t, { make: { script, uploads: [upload('out.txt')] } }, { campaign: {} });
  const run = w.start('run');
  await until(() => w.exists('ran'));
  run.child.kill('SIGSTOP');
  w.write('go', '');
  const records = () => execFileSync('bash', ['-c', 'cat .spflow/wf/runners/*'], { cwd: w.dir, encoding: 'utf8' });
  await until(() => /^end /m.test(records()), 'the completion record').finally(() => run.child.kill('SIGKILL'));
  await run.result;
  await w.ok('run');
  assert.deepEqual([await w.objects(), w.read('ran')], [{ 'out.txt': 'made' }, '\n']);
});

test('a run stopped during an upload keeps the product, and the next sends it', requires('s3'), async (t) => {
  const products = { out: { path: 'out.txt', final: true } };
  const make = { script: ['echo >> ran', 'printf made > out.txt'], products, uploads: [upload('out.txt')] };
  const w = onMinio(t, { make }, { campaign: {} });
  const recipe = w.read('sflow.yaml');
  const { url, requests } = await silentServer(t);
  w.write('sflow.yaml', recipe.replaceAll(process.env.S3_LAB_ENDPOINT, url));
  const run = w.start('run');
  await until(() => requests.length > 0);
  run.child.kill('SIGTERM');
  assert.deepEqual([(await run.result).code, w.read('out.txt')], [143, 'made']);
  await w.ok('cancel');
  w.write('sflow.yaml', recipe);
  await w.ok('run');
  assert.deepEqual([await w.objects(), w.read('out.txt'), w.read('ran')], [{ 'out.txt': 'made' }, 'made', '\n']);
});

test('200 MB arrive byte for byte, without being held in memory', requires('s3'), async (t) => {
  const peak = `process.on('exit', () => require('fs').writeFileSync('peak', String(process.resourceUsage().maxRSS)))`;
  const script = ['head -c ${{ variables.SIZE }} /dev/urandom > big'];
  const w = onMinio(
    t,
    { make: { script, uploads: [upload('${{ workspace.dir }}/big', { on_error: 'fail' })] } },
    { variables: { SIZE: { value: 1 } }, files: { 'peak.cjs': peak }, env: { NODE_OPTIONS: '--require ./peak.cjs' } },
  );
  await w.ok('run');
  const least = Number(w.read('peak'));
  await w.ok('run', '--set', 'SIZE=200000000');
  assert.equal(await digestOf((await w.get('big')).Body), await digestOf(createReadStream(w.path('big'))));
  assert.ok(Number(w.read('peak')) - least < 150_000, `${least} kB grew to ${w.read('peak')} kB`);
});

test(
  'upload_all holds the final summary and the monitor, also of a failed run',
  requires('s3', 'python'),
  async (t) => {
    const script = [IN_OWN_FOLDER, 'echo hello > é.txt', 'ln -s "$SFLOW_WORKSPACE_DIR/private" link', 'false'];
    const workflow = { upload_all: { target: 'store', to: 'all/${{ workflow.run_id }}.zip' }, monitor: {} };
    const w = onMinio(t, { make: { script } }, { workflow, files: { private: 'not for the bucket' } });
    await w.exits(1, 'run');
    assert.deepEqual(await w.keys(), [`all/${w.runs()[0]}.zip`]);
    await writeFile(w.path('all.zip'), (await w.get((await w.keys())[0])).Body);
    execFileSync('python3', ['-m', 'zipfile', '-e', 'all.zip', 'all'], { cwd: w.dir });
    assert.match(w.read('all/sflow_summary.log'), /Status: +FAILED/);
    for (const file of ['sflow_summary.log', 'sflow_monitor.log', 'make/é.txt'])
      assert.equal(w.read(`all/${file}`), w.read(w.inRun(file)));
    assert.equal(w.read('all/make/link'), w.path('private'));
  },
);

test('a refusal is reported in the words of the server', requires('s3'), async (t) => {
  const tasks = { make: { script: ['true'], uploads: [upload('make.log', { on_error: 'fail' })] } };
  const w = onMinio(t, tasks, { store: { bucket: 'no-such-bucket' } });
  assert.match((await w.exits(1, 'run')).output, /storage "store" failed: NoSuchBucket \(HTTP 404\)/);
});
