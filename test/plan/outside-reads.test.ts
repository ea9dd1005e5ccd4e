import assert from 'node:assert/strict';
import { test } from 'node:test';
import { digestOf, fold, foldText } from '../../src/common/digest.ts';
import { assertRan, items, JOURNAL } from '../support/campaign.ts';
import { workspace } from '../support/workspace.ts';

const BOTH = ['fit[a]', 'fit[b]'];

test('a file artifact counts by its content, where it is read, until it is purged', async (t) => {
  const top = { artifacts: { REF: 'fs://../ref.fa', DATA: 'fs://data' } };
  const place = items(
    t,
    { fit: { script: 'ls $REF $DATA' }, other: {} },
    { top, files: { '../ref.fa': '1', 'data/x': '' } },
  );
  await place.ran();
  place.write('data/y', '');
  assertRan(await place.ran());
  place.write('../ref.fa', '2');
  assertRan(await place.ran(), BOTH);
  place.remove('../ref.fa');
  assertRan(await place.ran());
});

test('a frozen folder that holds the campaign counts by the files that are named in it', async (t) => {
  const top = { artifacts: { ALL: { uri: 'fs://.', freeze: true } } };
  const place = items(t, { fit: { script: 'bash $ALL/fit.sh' } }, { top, files: { 'fit.sh': 'true' } });
  await place.ran();
  assertRan(await place.ran());
  place.write('fit.sh', ':');
  assertRan(await place.ran(), BOTH);
});

test('the caller’s environment counts as digests, unless an untracked variable passes it on', async (t) => {
  const variables = { VIA: '${{ env.SECOND }}', WHICH: 'THIRD', FREE: { value: '${{ env.FOURTH }}', tracked: false } };
  const script = 'echo ${{ env.FIRST | default("") }} $VIA ${{ env[WHICH] }} $FREE';
  const place = items(t, { fit: { script } }, { top: { variables }, env: { SECOND: 'x', THIRD: 'x', FOURTH: 'x' } });
  await place.ran();
  for (const name of ['FIRST', 'SECOND', 'THIRD']) {
    place.env[name] = 'private-value';
    assert.match((await place.ok('why', 'fit[a]')).stdout, new RegExp(`env\\.${name}`));
    assertRan(await place.ran(), BOTH);
  }
  place.env.FOURTH = 'private-value';
  assertRan(await place.ran());
  assert.doesNotMatch(place.read(JOURNAL), /private-value/);
});

test('a product’s file name counts where a script reads it, and its folder does not', async (t) => {
  const tasks = (path) => ({
    fit: { script: 'basename ${{ products.plot }} > ${{ products.plot }}', products: { plot: path } },
  });
  const place = items(t, tasks('fig.png'));
  await place.ran();
  place.define(tasks('fig.pdf'));
  assert.match((await place.ok('why', 'fit[a]')).stdout, /the file name of product plot/);
  await place.ran();
  place.define(tasks('${{ workspace.dir }}/${{ unit.id }}/fig.pdf'));
  assert.doesNotMatch((await place.ok('run', '--dry-run', '-v')).stdout, /the file name/);
});

const SETTINGS = [
  [{ type: 'python' }, { extra_args: ['-O'] }, { log_to_file: true }],
  [{ type: 'python' }, { python_exec: 'pypy' }, {}],
  [
    { type: 'apptainer', image: 'docker://x' },
    { binds: ['/a:/data'] },
    { binds: ['/a'], extra_args: ['--nv', '-B', '/b'] },
  ],
  [
    { type: 'docker_run', image: 'x' },
    { extra_args: ['-e', 'CUT=1'] },
    { gpus: 'all', extra_args: ['--shm-size', '1g'] },
  ],
  [{ type: 'ssh', host: 'a' }, { extra_args: ['-o', 'SetEnv=CUT=1'] }, { host: 'b', extra_args: ['-J', 'c'] }],
  [{ type: 'srun' }, { export: 'ALL,CUT=1' }, { partition: 'p', extra_args: ['--cpu-bind=none'] }, { type: 'slurm' }],
];

for (const [operator, changing, placing, backend = { type: 'local' }] of SETTINGS) {
  test(`${Object.keys(changing)} of a ${operator.type} operator counts, and what only places it does not`, async (t) => {
    const tasks = (settings) => ({ fit: { operator: { ...operator, ...settings }, products: { out: 'out' } } });
    const place = items(t, tasks({}), {
      top: { backends: { here: backend } },
      files: { 'run/a/out': '1', 'run/b/out': '1' },
    });
    await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
    const done = async () => (await place.json('status', '-f', 'sflow.yaml')).counts.fit.done;
    place.define(tasks(placing));
    assert.equal(await done(), 2);
    place.define(tasks(changing));
    assert.equal(await done(), 0);
  });
}

test('a column that only the operator reads counts for its unit', async (t) => {
  const operator = { type: 'python', python_exec: 'python3', extra_args: ['${{ unit.flag }}'] };
  const fit = { for_each: 'item', operator, script: ['open("out", "a").write(str(__debug__))'] };
  const place = workspace(t, {
    'items.csv': 'id,flag\na,-B\nb,-B\n',
    'sflow.yaml': {
      campaign: { units: [{ name: 'item', file: 'items.csv' }] },
      workflow: { name: 'w', tasks: { fit } },
    },
  });
  await place.ok('run');
  place.write('items.csv', 'id,flag\na,-B\nb,-O\n');
  await place.ok('run');
  assert.deepEqual([place.read('item/a/out'), place.read('item/b/out')], ['True', 'TrueFalse']);
});

test('an empty cell names no input', async (t) => {
  const campaign = { units: [{ name: 'item', file: 'items.csv' }] };
  const fit = { inputs: ['${{ unit.mask }}'], script: 'date +%N > out' };
  const files = { 'items.csv': 'id,mask\na,mask.txt\nb,\n', 'mask.txt': '1' };
  const place = items(t, { fit }, { campaign, files });
  await place.ran();
  assertRan(await place.ran());
  place.write('items.csv', 'id,mask\na,mask.txt\nb,mask.txt\n');
  assertRan(await place.ran(), 'fit[b]');
});

test('what format 1 did not record is taken at first sight, and counts from then on', async (t) => {
  const tasks = (words) => ({ fit: { script: 'bash ../../fit.sh', env: words } });
  const top = { artifacts: { REF: 'fs://../ref.fa' } };
  const files = { 'fit.sh': 'true', '../ref.fa': '1' };
  const place = items(t, tasks({ A: '${{ artifacts.REF.path }}', B: '${{ env.BUILD }}' }), {
    top,
    files,
    env: { BUILD: '1' },
  });
  await place.ran();
  // Format 1 took the definition from fewer facts, and said nothing of named files.
  const [task] = place.records().find(({ t }) => t === 'plan').outline.tasks;
  const facts = Object.entries(task.facts).filter(([label]) => !/^(env\.|the content)/.test(label));
  const definition = digestOf(JSON.stringify(['fit', facts]));
  place.rewriteJournal(({ read: _, ...record }) => {
    if (record.t === 'plan') record.outline.tasks = [{ ...task, definition, baseline: undefined }];
    if (record.identity) record.identity = fold(fold(definition, foldText(1, record.unit)), 0);
    if (record.basis) record.basis.definition = definition;
    return record.t === 'fileset' ? [] : record;
  });
  assertRan(await place.ran());
  for (const edit of [
    () => place.write('fit.sh', ':'),
    () => place.write('../ref.fa', '2'),
    () => (place.env.BUILD = '2'),
  ]) {
    edit();
    assertRan(await place.ran(), BOTH);
  }
});
