import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { test } from 'node:test';
import { selectRows } from '../../src/recipe/bulk/rows.ts';
import { loadRecipe } from '../../src/recipe/load.ts';
import { workspace } from '../support/workspace.ts';
import { bulkResults, directivesOf, onSlurm } from './support.ts';

const FILES = {
  'jobs/base.yaml': {
    ...onSlurm({ nodes: '${{ NUM_NODES }}' }, { NUM_NODES: 1, HF_TOKEN: '' }),
    artifacts: { MODEL: 's3://none' },
  },
  'jobs/fast.yaml': 'variables: { SPEED: 1 }\nworkflow: { tasks: { write: { depends_on: [absent] } } }',
  'jobs/all.csv': `sflow_config_file,job_name,NUM_NODES,TEXT,SPEED,MODEL,missable_tasks
base.yaml,first one,1,007,,s3://a,
base.yaml fast.yaml,,2,two words,3,,abs*
`,
};

test('--row counts from 1, and a slice leaves its end out', () => {
  const picks = {
    3: [3],
    '1,3': [1, 3],
    '[1:4]': [1, 2, 3],
    '1:6:2': [1, 3, 5],
    '5:': [5, 6],
    ':-4': [1, 2],
    '-1': [6],
  };
  for (const [selector, rows] of Object.entries(picks)) assert.deepEqual(selectRows([selector], 6), rows, selector);
  assert.deepEqual(selectRows(['4', '2,4'], 6), [2, 4]);
  for (const selector of ['0', '7', '-7', '3:3', '1-3', '1:4:0', ''])
    assert.throws(() => selectRows([selector], 6), /--row/);
});

test('each row is composed under its name, and the command line wins over its cells', async (t) => {
  const w = workspace(t, FILES);
  const { rows } = await w.json('compose', '-b', 'jobs/all.csv', '-o', 'out', '--set', 'NUM_NODES=4');
  assert.deepEqual(readdirSync(w.path('out')), ['fast_2n_two_words_3_002.yaml', 'first_one_001.yaml']);
  assert.deepEqual(
    rows.map(({ recipe }) => [recipe.variables, recipe.artifacts[0].uri]),
    [
      [{ TEXT: '007', NUM_NODES: 4, HF_TOKEN: '' }, 's3://a'],
      [{ TEXT: 'two words', NUM_NODES: 4, HF_TOKEN: '', SPEED: 3 }, 's3://none'],
    ],
  );
});

test('a table as a spreadsheet saves it means the same', async (t) => {
  const saved = FILES['jobs/all.csv'].replace(/.*/, (header) => header.toUpperCase().replace('TEXT', 'Text'));
  const w = workspace(t, {
    ...FILES,
    'jobs/saved.csv': `\ufeff${saved.replaceAll(',', ';').replaceAll('\n', '\r\n;;\r\n')}`,
  });
  const composed = (csv) => w.json('compose', '-b', csv, '-o', 'out');
  assert.deepEqual(await composed('jobs/saved.csv'), await composed('jobs/all.csv'));
});

test('run takes exactly one row', async (t) => {
  const w = workspace(t, FILES);
  const plan = await w.json('run', '-b', 'jobs/all.csv', '--row', '2', '--dry-run');
  assert.deepEqual(plan.tasks[0].nodes, [0, 1]);
  for (const rows of [[], ['--row', '1,2']]) {
    assert.match((await w.exits(2, 'run', '-b', 'jobs/all.csv', ...rows)).stderr, /exactly one --row/);
  }
});

test('a fault of the whole table stops it before anything is written', async (t) => {
  const faults = [
    ['sflow_config_file,TEXY\nbase.yaml,1', /column "TEXY" names no variable.*Did you mean "TEXT"/],
    ['file,TEXT\nbase.yaml,1', /needs a column sflow_config_file/],
    ['sflow_config_file,TEXT\n', /no row under the header/],
  ];
  for (const [csv, message] of faults) {
    const w = workspace(t, { ...FILES, 'jobs/bad.csv': csv });
    assert.match((await w.exits(2, 'batch', '-b', 'jobs/bad.csv')).stderr, message);
    assert.equal(w.exists('sflow_output'), false);
  }
});

test('a failed row fails the command, while the others go on', async (t) => {
  const csv = 'sflow_config_file,NUM_NODES,TEXT\nabsent.yaml,1,\nbase.yaml,many,\nbase.yaml,2,=1+1\n';
  const w = workspace(t, { ...FILES, 'jobs/some.csv': csv });
  const { stderr } = await w.exits(2, 'batch', '-b', 'jobs/some.csv');
  assert.match(stderr, /_001: .*absent\.yaml.*_002: .*"many".*2 of 3 failed/s);
  const { folder, rows } = bulkResults(w);
  assert.deepEqual(
    rows.map(({ status }) => status),
    ['failed', 'failed', 'saved'],
  );
  assert.equal(rows[2].TEXT, "'=1+1");
  const [, script] = readdirSync(w.path(folder))
    .filter((name) => name.includes('_003'))
    .sort()
    .reverse();
  assert.ok(directivesOf(w.read(`${folder}/${script}`)).includes('--nodes=2'));
});

test("a secret in a cell is in no file's name, and in no file that others can read", async (t) => {
  const w = workspace(t, {
    ...FILES,
    'jobs/secret.csv': 'sflow_config_file,HF_TOKEN\nbase.yaml,hfabc\nbase.yaml,hfdef\n',
  });
  await w.ok('batch', '-b', 'jobs/secret.csv');
  const { folder } = bulkResults(w);
  const names = readdirSync(w.path(folder));
  assert.deepEqual(names, ['results.csv', 'row_001.sh', 'row_001.yaml', 'row_002.sh', 'row_002.yaml']);
  for (const name of names) assert.equal(statSync(w.path(folder, name)).mode & 0o077, 0, name);
});

test('--bulk-submit takes each workflow of its files, folders and globs once', async (t) => {
  const w = workspace(t, {
    'a/one.yaml': onSlurm(),
    'a/fragment.yaml': 'variables: { X: 1 }',
    'a/deeper/unseen.yaml': onSlurm(),
    'b/broken.yaml': 'workflow: [',
    'b/two.yml': onSlurm(),
  });
  const { stderr } = await w.exits(2, 'batch', '-B', 'a', 'a/one.yaml', '-B', 'b/*');
  assert.match(stderr, /fragment\.yaml holds no workflow/);
  assert.deepEqual(
    bulkResults(w).rows.map((row) => `${row.job_name} ${row.status}`),
    ['one_001 saved', 'broken_002 failed', 'two_003 saved'],
  );
});

test('each shear branch is a campaign with a state of its own', async (t) => {
  const w = workspace(t);
  const { rows } = await w.json('compose', '-f', 'nibi.yaml', '-b', 'shear_branches.csv', '--resolve');
  const states = new Set();
  for (const { recipe } of rows) {
    w.write('row.yaml', recipe);
    states.add(loadRecipe({ cwd: w.dir, files: ['row.yaml'] }).settings.stateDir);
  }
  assert.equal(states.size, 5);
});

test('a decimal comma where the recipe has a number is refused', async (t) => {
  const w = workspace(t, { ...FILES, 'jobs/comma.csv': 'sflow_config_file;Speed\nbase.yaml fast.yaml;0,5\n' });
  const { stderr } = await w.exits(2, 'compose', '-b', 'jobs/comma.csv', '-M', 'absent');
  assert.match(stderr, /comma\.csv:2: Speed is "0,5", where the recipe has a number\. Write it with a point/);
});
