import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { assertRan, items } from '../support/campaign.ts';
import { workspace } from '../support/workspace.ts';
import { assertRefused, failure, load } from './support.ts';

const indented = (lines) => lines.map((line) => `    ${line}\n`).join('');
const recipe = (templates, tasks) =>
  `workflow:\n  name: w\n  templates:\n${indented(templates)}  tasks:\n${indented(tasks)}`;

test('templates merge in order beneath the task, and one that is reached twice counts once', (t) => {
  const {
    recipe: loaded,
    task,
    script,
  } = load(
    t,
    recipe(
      [
        '- { name: base, script: [one, two], env: { A: base, B: base, C: base }, timeout: 1m, retries: { interval: 5 } }',
        '- { name: left, extends: base, env: { A: left, B: left } }',
        '- { name: right, extends: [base], env: { B: right }, resources: { cpus: 2 } }',
      ],
      ['a: { extends: [left, right], script: [own], env: { D: own }, timeout: null, retries: { count: 1 } }'],
    ),
  );
  const env = [...task('a').env].map(([name, { source }]) => `${name}=${source}`);
  assert.deepEqual(env, ['A=left', 'B=right', 'C=base', 'D=own']);
  assert.deepEqual([script('a'), task('a').timeout, task('a').resources.cpus], [['own'], undefined, 2]);
  assert.deepEqual(task('a').retries, { count: 1, interval: 5, backoff: 1 });
  assert.deepEqual([loaded.tasks.length, loaded.overrides, loaded.warnings], [1, [], []]);
});

test('a fragment edits a template, removes what a task inherits, and keeps its own recipe.dir', async (t) => {
  const place = workspace(t, {
    'lib/base.yaml': recipe(
      ['stage: { script: [\'echo "${{ recipe.dir }} $FROM $SIZE" > "$OUT"\'], env: { SIZE: 1 } }'],
      [
        'a: { extends: stage, env: { OUT: "${{ workspace.dir }}/a", SIZES: x } }',
        'b: { extends: stage, env: { OUT: "${{ workspace.dir }}/b", FROM: own } }',
      ],
    ),
    'site/edit.yaml': `workflow:
  templates: { stage: { env: { FROM: "\${{ recipe.dir }}" } } }
  tasks: { a: { env: { SIZE: null } } }`,
  });
  const files = ['-f', 'lib/base.yaml', '-f', 'site/edit.yaml'];
  const expected = [`${place.dir}/lib ${place.dir}/site \n`, `${place.dir}/lib own 1\n`];
  assert.doesNotMatch((await place.ok('run', ...files)).output, /to remove/);
  assert.deepEqual([place.read('a'), place.read('b')], expected);

  for (const flags of [[], ['--resolve']]) {
    await place.ok('compose', ...files, ...flags, '-o', 'whole.yaml');
    assert.doesNotMatch(place.read('whole.yaml'), /templates|extends/);
    assert.equal(parse(place.read('whole.yaml')).workflow.tasks.length, 2);
    for (const name of ['a', 'b']) place.remove(name);
    await place.ok('run', '-f', 'whole.yaml');
    assert.deepEqual([place.read('a'), place.read('b')], expected);
    place.remove('whole.yaml');
  }
});

test('moving keys into a template redoes nothing, and editing the template does', async (t) => {
  const place = items(t, {});
  const script = ['echo "make[${{ unit.id }}]" >> "$HERE/trace"', 'echo "$A $B $V" > out; touch log'];
  const write = (templates, make) =>
    place.write('sflow.yaml', {
      campaign: { units: [{ name: 'item', file: 'items.txt' }] },
      workflow: { name: 'items', env: { HERE: '${{ workspace.dir }}' }, templates, tasks: { make } },
    });
  const own = { env: { A: 1 }, products: { out: 'out' }, variables: { V: 1 } };
  const shared = { for_each: 'item', script, env: { B: 2 }, products: { log: 'log' }, variables: { U: 2 } };
  const both = (key) => ({ [key]: { ...own[key], ...shared[key] } });
  write({}, { ...shared, ...both('env'), ...both('products'), ...both('variables') });
  assertRan(await place.ran(), 'make[a]', 'make[b]');
  write({ shared }, { extends: 'shared', ...own });
  assertRan(await place.ran());
  write({ shared: { ...shared, env: { B: 3 } } }, { extends: 'shared', ...own });
  assertRan(await place.ran('--yes'), 'make[a]', 'make[b]');
});

const TWO = ['a: { extends: t, script: [x] }', 'b: { extends: t, script: [x] }'];
for (const [name, templates, tasks, pattern] of [
  ['an unknown name', ['stage: {}'], ['a: { extends: [»stag] }'], /no template "stag". Did you mean "stage"/],
  ['an unknown name in an unused template', ['t: {}', 'u: { extends: »gone }'], TWO, /no template "gone"/],
  ['a loop', ['t: { extends: u }', 'u: { extends: »t }'], TWO, /in a loop: t -> u -> t/],
  ['a mapping for a name', ['t: {}'], ['a: { extends: »{ name: t } }'], /takes the name of a template/],
  ['a template that is no mapping', ['t: »[x]'], TWO, /"t" must be a mapping/],
  ['a bad key', ['t: { »timout: 1m }'], TWO, /"timout" in workflow.templates.t. Did you mean "timeout"/],
  ['a bad key in an unused template', ['t: {}', 'u: { resources: { »cpu: 1 } }'], TWO, /Unknown key "cpu"/],
  ['a wrong shape', ['t: { retries: »2 }'], TWO, /templates.t.retries must be a mapping/],
  ['a wrong value', ['t: { timeout: »soon }'], TWO, /Expected a duration/],
  ['an unknown variable', ['t: { env: { A: "${{ »variables.NO }}" } }'], TWO, /NO/],
  ['a key that neither gives', ['t: { retries: { interval: 1 } }'], ['»a: { extends: t, retries: null }'], /"script"/],
]) {
  test(`${name} is one error, at its line`, (t) => assertRefused(t, recipe(templates, tasks), pattern));
}

test('templates that nest or expand past the limits are refused', (t) => {
  const chain = Array.from({ length: 5000 }, (_, index) => `t${index}: { extends: t${index + 1} }`);
  assert.match(failure(t, recipe(chain, ['a: { script: [x] }'])).message, /limit of 100 levels/);
  const many = Array.from({ length: 200 }, (_, index) => `a${index}: { extends: t }`);
  assert.match(failure(t, recipe([`t: { script: [${'x'.repeat(1e6)}] }`], many)).message, /limit of 1,000,000 values/);
});
