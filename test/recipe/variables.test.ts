import assert from 'node:assert/strict';
import { test } from 'node:test';
import { reachedBy } from '../../src/recipe/reach.ts';
import { Scopes } from '../../src/recipe/scopes.ts';
import { failure, load, ONE_TASK, tasks } from './support.ts';

const printing = (expression) => tasks(`a: { script: ["\${{ ${expression} }}"] }`);

for (const typed of [
  '210.290',
  '007',
  '1.10',
  '12:00:00',
  '1e3',
  '0x1F',
  'yes',
  '2026-01-02',
  '12345678901234567890123',
]) {
  test(`${typed} reaches a script as typed, from YAML, --set and a list`, (t) => {
    const recipe = `variables: { A: ${typed}, B: 0, C: [${typed}] }\n${printing("[A, B, C[0]] | join(' ')")}`;
    assert.deepEqual(load(t, recipe, { set: [`B=${typed}`] }).script('a'), [`${typed} ${typed} ${typed}`]);
  });
}

test('types are inferred unless quoted or declared', (t) => {
  const variables =
    'variables: { A: 4, B: "4", C: { value: "4", type: integer }, D: { value: 4, type: string }, E: off }';
  assert.deepEqual(load(t, `${variables}\n${printing('[A * 2, B * 2, C * 2, D * 2, not E]')}`).script('a'), [
    "[8, '44', 8, '44', True]",
  ]);
});

test('variables refer to each other in any order, and an inner one may build on the one it hides', (t) => {
  const { script, recipe } = load(
    t,
    `variables: { TOTAL: "\${{ N * 2 }}", N: 2 }
backends: { here: { type: local, nodes: "\${{ N }}" } }
workflow:
  name: w
  variables: { P: "\${{ variables.Q }}", Q: "\${{ N }}", N: "\${{ variables.N + 10 }}" }
  tasks:
    a: { script: ["\${{ [TOTAL, P, N] }}"], variables: { N: "\${{ N + 100 }}" } }
    b: { script: ["\${{ N }}"] }`,
  );
  assert.deepEqual([script('a'), script('b'), recipe.backends[0].nodes], [['[4, 12, 112]'], ['12'], 2]);
});

test('a variable that reads a backend sees the real nodes once there are some', (t) => {
  const { recipe, scopes } = load(
    t,
    `variables: { HEAD: "\${{ backends.c.nodes[0].ip_address }}" }\nbackends: { c: { type: slurm } }\n${ONE_TASK}`,
  );
  const real = new Scopes(recipe, {
    nodesOf: () => [{ name: 'n1', address: '10.0.0.7' }],
    runDir: '/run',
    frozenPath() {},
  });
  assert.deepEqual([scopes.variableText('HEAD'), real.variableText('HEAD')], ['0.0.0.1', '10.0.0.7']);
});

test('--set replaces a domain with a list, and reaches workflow variables', (t) => {
  const recipe = `variables: { X: { value: 1, domain: [1, 2] }, L: [a] }
workflow: { name: w, variables: { W: old }, tasks: { a: { script: ["\${{ [X, variables.X.domain, L, W] }}"] } } }`;
  const { script } = load(t, recipe, { set: ['X=[16,32]', 'L=["b","c"]', 'W=a=b'] });
  assert.deepEqual(script('a'), ["[16, [16, 32], ['b', 'c'], 'a=b']"]);
  assert.match(
    failure(t, recipe, { set: ['X=3'] }).message,
    /^--set:1:3: Variable "X" is 3, outside its domain \[1, 2\]/,
  );
  assert.match(failure(t, recipe, { set: ['XX=3'] }).message, /no variable "XX"\. Did you mean "X"\?/);
  assert.match(failure(t, recipe, { set: ['X'] }).message, /--set takes NAME=VALUE/);
});

test('a sweep is named after its values, last variable fastest, and reaches task variables', (t) => {
  const { task, script } = load(
    t,
    `variables: { A: { value: 1.2, domain: [1.2, 1-2, x/y] }, B: { value: 1, domain: [1, 2] } }
${tasks('a: { script: ["${{ A }} ${{ TWICE }}"], variables: { TWICE: "${{ B * 2 }}" }, replicas: { variables: [A, B] } }')}`,
  );
  const { suffixes, sweep } = task('a').replicas;
  assert.deepEqual(suffixes, ['1_2_1', '1_2_2', '1_2_1_2', '1_2_2_3', 'x_y_1', 'x_y_2']);
  assert.deepEqual([script('a', sweep(0)), script('a', sweep(5))], [['1.2 2'], ['x/y 4']]);
});

test('artifacts resolve by scheme, and --artifact drops content when it leaves file://', (t) => {
  const text = `artifacts:
  DATA: fs://data
  MADE: { uri: "file://made.txt", content: "" }
  MOVED: { uri: "file://x", content: text }
  WEB: https://example.org/a
  HUB: hf://org/model\n${ONE_TASK}`;
  const { recipe, scopes } = load(t, text, { artifacts: ['MOVED=fs:///elsewhere'] });
  const paths = recipe.artifacts.map((artifact) => scopes.locate(artifact).path.replace(recipe.workspaceDir, '.'));
  assert.match(
    paths.join(' '),
    /^\.\/data \/run\/made.txt \/elsewhere \.\/\.sflow_cache\/artifacts\/http_\w{16} hf:\/\/org\/model$/,
  );
  assert.equal(recipe.artifacts[2].content, undefined);
});

test('what a text reads is followed through variables, bare names and artifacts', (t) => {
  const { recipe, task } = load(
    t,
    `variables: { A: "\${{ artifacts.F.path }}", B: b, C: c, UNUSED: 1 }
artifacts: { F: { uri: "file://\${{ B }}", content: "\${{ variables.C }}" }, G: fs://g }
${tasks('a: { script: ["${{ A }}"] }', 'all: { script: ["${{ variables[B | upper] }}"] }')}`,
  );
  const names = (members) => [...members].map(({ name }) => name).sort();
  const { variables, artifacts } = reachedBy(task('a').script, recipe);
  assert.deepEqual([names(variables), names(artifacts)], [['A', 'B', 'C'], ['F']]);
  assert.deepEqual(names(reachedBy(task('all').script, recipe).variables), ['A', 'B', 'C', 'UNUSED']);
});

test('in a plain recipe, a missing name in a branch that is not taken only warns', (t) => {
  const text = `variables: { MODE: a }\n${printing("1 if MODE == 'a' else variables.MOED")}`;
  assert.match(load(t, text).warnings.join(), /no variable "MOED"/);
  assert.match(failure(t, text, { set: ['MODE=b'] }).message, /no variable "MOED"\. Did you mean "MODE"\?/);
  assert.match(failure(t, `campaign: {}\n${text}`).message, /no variable "MOED"/);
});
