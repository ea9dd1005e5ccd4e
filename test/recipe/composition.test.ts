import assert from 'node:assert/strict';
import { basename } from 'node:path';
import { test } from 'node:test';
import { mergeFiles } from '../../src/recipe/merge.ts';
import { childOf, toPlain } from '../../src/recipe/tree.ts';
import { workspace } from '../support/workspace.ts';
import { assertRefused, campaign, failure, load, ONE_TASK, requestFor, tasks } from './support.ts';

test('list and mapping forms merge by name, and the last leaf wins with a notice', (t) => {
  const { recipe, task, script } = load(t, {
    'a.yaml': `variables: [{ name: N, value: 1, type: integer }]
${tasks('- { name: "10", script: [one], resources: { cpus: 2, memory: 1G } }', '- { name: "2", script: [two] }')}`,
    'b.yaml': `variables: { N: 5 }\n${tasks('10: { script: ["${{ N }}"], resources: { cpus: 4 } }')}`,
  });
  assert.deepEqual(
    recipe.tasks.map(({ name }) => name),
    ['10', '2'],
  );
  assert.deepEqual(script('10'), ['5']);
  assert.deepEqual([task('10').resources.cpus, task('10').resources.memory], [4, 2 ** 30]);
  assert.equal(recipe.overrides.length, 3);
  assert.match(recipe.overrides[0].message, /^variables\.N\.value replaces the value from a\.yaml:1:31$/);
});

test('null removes an entry, but is a value for a variable', (t) => {
  const { recipe, task, script } = load(t, {
    'a.yaml': tasks('a: { script: ["${{ V }}"], env: { X: 1, Y: 2 }, timeout: 1m }', 'b: { script: [x] }'),
    'b.yaml': `variables: { V: { value: null } }\n${tasks('a: { env: { X: null }, timeout: ~ }', 'b: null')}`,
  });
  assert.equal(recipe.tasks.length, 1);
  assert.deepEqual([[...task('a').env.keys()], task('a').timeout, script('a')], [['Y'], undefined, ['None']]);
});

test('removing a misspelt name warns', (t) => {
  const { warnings } = load(t, { 'a.yaml': tasks('merge: { script: [x] }'), 'b.yaml': tasks('marge: null') });
  assert.deepEqual(warnings, ['There is no "marge" to remove. Did you mean "merge"?']);
});

test('an include is sought beside its file, merges first and counts once', (t) => {
  const files = {
    'site/top.yaml': 'include: [common.yaml]\nvariables: { V: top }',
    'site/common.yaml': `variables: { V: common }\n${tasks('a: { script: ["${{ V }} ${{ recipe.dir }}"] }')}`,
    'common.yaml': 'wrong: file',
  };
  const { recipe, script } = load(t, files, { files: ['site/top.yaml', './site/common.yaml'] });
  assert.deepEqual(
    recipe.files.map((file) => basename(file)),
    ['common.yaml', 'top.yaml'],
  );
  assert.deepEqual(script('a'), [`top ${recipe.workspaceDir}/site`]);
});

test('a name is sought in SPFLOW_PATH after the current folder', (t) => {
  process.env.SPFLOW_PATH = workspace(t, { 'shared.yaml': ONE_TASK, 'near.yaml': 'wrong: file' }).dir;
  t.after(() => delete process.env.SPFLOW_PATH);
  const { recipe } = load(t, { 'near.yaml': 'workflow: { name: near }' }, { files: ['shared.yaml', 'near.yaml'] });
  assert.equal(recipe.name, 'near');
  assert.match(failure(t, {}, { files: ['shard.yaml'] }).message, /was not found in .* Did you mean "shared\.yaml"\?/);
});

test('a disabled task joins its dependents to its dependencies', (t) => {
  const { edges } = load(
    t,
    `variables: { MASK: no }\n${tasks(
      'a: { script: [x], required_by: [mask, absent] }',
      'b: { script: [x] }',
      'mask: { script: ["${{ nothing }}"], after: [b], enabled: "${{ MASK }}" }',
      'c: { script: [x], depends_on: [mask] }',
      'd: { script: [x], after: [mask], depends_on: [b] }',
    )}`,
  );
  assert.deepEqual(edges('c').sort(), ['a', 'after b']);
  assert.deepEqual(edges('d').sort(), ['after a', 'b']);
});

test('missable tasks leave depends_on and logger only when absent', (t) => {
  const probes = 'probes: { failure: { log_watch: { match_pattern: x, logger: gone_server } } }';
  const recipe = tasks(
    'up_server: { script: [x] }',
    `a: { script: [x], depends_on: [up_server, gone_server], ${probes} }`,
  );
  const { edges, task, scopes } = load(t, recipe, { missableTasks: ['*_server'] });
  assert.deepEqual(edges('a'), ['up_server']);
  assert.equal(task('a').failure[0].resolve(scopes.of()).check.logger, undefined);
});

test('env and operator come from the nearest level, and setup adds up', (t) => {
  const { task, scopes } = load(t, {
    'a.yaml': campaign(
      'own: { for_each: tile, script: [x], env: { B: task }, setup: [three], operator: { extra_args: [-B] } }',
    ),
    'b.yaml': `operators: { py: { type: python, extra_args: [-u] }, sh: { type: bash } }
campaign: { units: { tile: { env: { A: kind, B: kind }, setup: [two], operator: py } } }
workflow: { env: { A: all, C: all }, setup: [one], operator: sh }`,
  });
  const { env, setup, operator } = task('own');
  assert.deepEqual(
    [...env].map(([name, text]) => `${name}=${text.source}`),
    ['A=kind', 'C=all', 'B=task'],
  );
  assert.deepEqual(
    setup.map(({ source }) => source),
    ['one', 'two', 'three'],
  );
  assert.deepEqual(operator.resolve(scopes.of()), { type: 'python', pythonExec: 'python', extraArgs: ['-u', '-B'] });
});

test('anchors and << merges work, and a repeated key warns', (t) => {
  const { task, warnings } = load(
    t,
    tasks('a: &base { script: [x], timeout: 1m }', 'b: { timeout: 1h, <<: *base, timeout: 2h }'),
  );
  assert.deepEqual([task('b').timeout, task('b').script.length], [7200, 1]);
  assert.match(warnings.join(), /"timeout" is also set on line 5/);
});

test('the merged tree keeps scalars as typed, with where each was set', (t) => {
  const files = { 'a.yaml': `variables: { A: 1.10, B: 2, C: 3 }\n${ONE_TASK}`, 'b.yaml': 'variables: { C: null }' };
  const { tree } = mergeFiles(requestFor(t, files, { set: ['B=007'] }));
  assert.deepEqual(toPlain(childOf(tree, 'variables')), { A: { value: '1.10' }, B: { value: '007' } });
  assert.deepEqual(
    ['A', 'B'].map((name) => childOf(tree, 'variables', name, 'value').at.file),
    ['a.yaml', '--set'],
  );
});

test('a BOM and CRLF change nothing, and other encodings are named', (t) => {
  const text = tasks('a:', '  script:', '    - |', '      echo é', '      echo b');
  assert.deepEqual(load(t, `\uFEFF${text.replaceAll('\n', '\r\n')}`).script('a'), ['echo é\necho b\n']);
  assert.match(
    failure(t, { 'r.yaml': Buffer.from(`\uFEFF${text}`, 'utf16le') }).message,
    /r\.yaml was saved as UTF-16/,
  );
  assert.match(failure(t, { 'r.yaml': Buffer.from(text, 'latin1') }).message, /r\.yaml is not UTF-8: line 7/);
});

test('a campaign refuses a repeated key, which would drop the first value', (t) => {
  const recipe = campaign('a: { script: [x], depends_on: [find], »depends_on: [] }');
  assertRefused(t, recipe, /"depends_on" is also set on line 10\. Keep only one/);
});

test('a campaign refuses a misspelt required_by, unless that task is missable', (t) => {
  const recipe = campaign('mask: { script: [x], required_by: [»detct] }', 'detect: { script: [x] }');
  assertRefused(t, recipe, /no task "detct"\. Did you mean "detect"\?.*--missable-tasks/);
  const { edges, warnings } = load(t, recipe.replace('»', ''), { missableTasks: ['detct'] });
  assert.deepEqual([edges('detect'), warnings], [[], []]);
});

test('an upload that fails fails its task in a campaign, and only warns in a plain recipe', (t) => {
  const storage = 'storage: { s: { type: s3, bucket: b } }\n';
  const line = 'a: { script: [x], uploads: [{ target: s, from: out }] }';
  const onError = (recipe) => load(t, storage + recipe).task('a').uploads[0].onError;
  assert.deepEqual([onError(campaign(line)), onError(tasks(line))], ['fail', 'warn']);
});

test('a campaign says that release_after has no effect', (t) => {
  const { warnings } = load(t, campaign('a: { script: [x], resources: { nodes: { release_after: task_ready } } }'));
  assert.match(warnings.join(), /"release_after" has no effect in a campaign/);
});
