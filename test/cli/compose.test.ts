import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { parse } from 'yaml';
import { mappingOf, overlay, toText } from '../../src/expression/index.ts';
import { composeTree, toYaml } from '../../src/recipe/compose/index.ts';
import { plannedScopes } from '../../src/recipe/compose/resolve.ts';
import { Problems } from '../../src/recipe/diagnostics.ts';
import { loadRecipe } from '../../src/recipe/load.ts';
import { childOf, scalarAt } from '../../src/recipe/tree.ts';
import { parseYaml } from '../../src/recipe/yaml-file.ts';
import { requires } from '../support/services.ts';
import { repository, workspace } from '../support/workspace.ts';

const FILES = {
  'lib/base.yaml': `version: "0.1"
variables:
  TILE: 210.290
  PADDED: { value: 007 }
  QUOTED: "4"
  SIZE: { value: 2, domain: [2, 4] }
  TOTAL: \${{ 3 * 4 }}
  GONE: 1
workflow:
  name: w
  tasks:
    - name: show
      replicas: { variables: [SIZE] }
      script:
        - echo \${{ TILE }} \${{ PADDED }} \${{ QUOTED * 2 }} \${{ TOTAL + 1 }} \${{ SIZE }} \${{ task.cpus is defined }} >> out.txt
        - echo "\${TILE} $(printenv PADDED)" \${{ recipe.dir | length }} \${{ (recipe.dir ~ '/' ~ SIZE) | quote }} >> out.txt
        - echo \${{ $length(recipe.dir) + variables.SIZE }} \${{ recipe['dir'] | length + SIZE }} >> out.txt
`,
  'top.yaml': 'include: [lib/base.yaml]\nvariables:\n  GONE: null\n  TOTAL: ${{ PADDED + 1 }}\n',
};

for (const flags of [[], ['--resolve'], ['--origins']]) {
  test(`compose ${flags} gives a file that runs as its parts do, from another folder`, async (t) => {
    const w = workspace(t, FILES, { name: `it's a "folder"` });
    const elsewhere = workspace(t);
    await w.ok('run', 'top.yaml', '--set', 'SIZE=[4]');
    await w.ok('compose', 'top.yaml', '--set', 'SIZE=[4]', '-o', elsewhere.path('sflow.yaml'), ...flags);
    await elsewhere.ok('run');
    assert.match(w.read('out.txt'), /^210\.290 007 44 9 4 /);
    assert.equal(elsewhere.read('out.txt'), w.read('out.txt'));
  });
}

test('--resolve writes out what is known, and keeps what a sweep or the launch decides', async (t) => {
  const { variables, workflow } = parse((await workspace(t, FILES).ok('compose', 'top.yaml', '-r')).stdout);
  assert.deepEqual(Object.keys(variables), ['SIZE']);
  assert.equal(workflow.tasks[0].script[0], 'echo 210.290 007 44 9 ${{ SIZE }} ${{ task.cpus is defined }} >> out.txt');
});

test('--origins and --json say where each value was set', async (t) => {
  const w = workspace(t, FILES);
  const { stdout } = await w.ok('compose', 'top.yaml', '--origins', '--set', 'QUOTED=x');
  assert.match(stdout, /TILE: 210\.290 # lib\/base\.yaml:3\n.*QUOTED: x # --set\n.*TOTAL: .* # top\.yaml:4\n/s);
  const { recipe, origins, files } = await w.json('compose', 'top.yaml', '--origins');
  assert.deepEqual([recipe.variables.TILE, recipe.variables.SIZE.domain], ['210.290', [2, 4]]);
  assert.equal(origins.variables.TOTAL, 'top.yaml:4');
  assert.deepEqual(files, [w.path('lib/base.yaml'), w.path('top.yaml')]);
  assert.equal((await w.ok('compose', 'top.yaml', '--query', 'recipe.workflow.name')).stdout, '"w"\n');
});

test('-vl only warns of what a dry-run would refuse', async (t) => {
  const w = workspace(t, { ...FILES, 'model.yaml': 'artifacts: { MODEL: "fs://absent" }' });
  assert.equal((await w.ok('compose', 'top.yaml', 'model.yaml')).stderr, '');
  assert.match((await w.ok('compose', 'top.yaml', 'model.yaml', '-vl')).stderr, /^warning: .*absent/s);
});

test('compose replaces none of its own files, and keeps a secret from other users', async (t) => {
  const w = workspace(t, { ...FILES, 'token.yaml': 'variables: { HF_TOKEN: none }', 'old.yaml': '' });
  assert.match((await w.exits(2, 'compose', 'top.yaml', '-o', 'lib/base.yaml')).stderr, /recipe's own files/);
  assert.equal(w.read('lib/base.yaml'), FILES['lib/base.yaml']);
  await w.ok('compose', 'top.yaml', 'token.yaml', '--set', 'HF_TOKEN=abc', '-o', 'old.yaml');
  assert.equal(statSync(w.path('old.yaml')).mode & 0o777, 0o600);
});

test('any text is read back as it was written', () => {
  const at = { file: 'f', line: 1, column: 1, sourceLine: '' };
  const unit = fc.constantFrom(...'a1 \n\r\t:#-"\'\\|>&*!%@`[]{},?~é\u0085\u2028\ufeff', 'null', '---', '<<');
  const text = fc.string({ unit, maxLength: 8 });
  fc.assert(
    fc.property(text, text, fc.boolean(), fc.boolean(), (key, written, plain, origins) => {
      const value = scalarAt(written, at, '', plain && !/^(|~|null)$/.test(written));
      const under = (name, child) => ({ kind: 'map', at, entries: new Map([[name, { keyAt: at, value: child }]]) });
      const text = toYaml(under('env', under(key, value)), origins);
      assert.equal(childOf(parseYaml({ name: 'f', dir: '', text }, new Problems()), 'env', key).text, written);
    }),
    { seed: 1, numRuns: 3000 },
  );
});

/** All that a recipe decides before launch. A template that reads the launch is rendered against stand-ins. */
function meaningOf(request) {
  const recipe = loadRecipe(request);
  const scopes = plannedScopes(recipe);
  const unit = mappingOf({ id: '210.290', name: 'name', dir: '/unit' });
  const describe = (part, scope) =>
    JSON.stringify(part, (key, value) => {
      if (['at', 'variables', 'texts', 'image'].includes(key)) return undefined;
      if (value instanceof Map) return [...value];
      if (value instanceof RegExp) return String(value);
      try {
        return value?.render?.(scope) ?? value?.resolve?.(scope) ?? value;
      } catch {
        return 'known at launch';
      }
    });
  const tasks = recipe.tasks.map((task) => {
    const scope = overlay(mappingOf({ unit, parent: unit }), scopes.of(task, task.replicas?.sweep(0)));
    const exported = recipe.settings.exportsAll ? [...recipe.variables.keys(), ...task.variables.keys()] : [];
    const env = Object.fromEntries([
      ...exported.map((name) => [name, toText(scope.get('variables').get(name))]),
      ...[...task.env].map(([name, text]) => [name, JSON.parse(describe(text, scope))]),
    ]);
    return { ...JSON.parse(describe(task, scope)), env };
  });
  return {
    tasks,
    rest: describe([recipe.name, recipe.artifacts, recipe.backends, recipe.settings, recipe.kinds], scopes.of()),
  };
}

function assertComposes(w, request) {
  for (const resolve of [false, true]) {
    w.write('composed.yaml', toYaml(composeTree(request, loadRecipe(request), resolve)));
    const again = { cwd: w.dir, workspaceDir: request.cwd, files: ['composed.yaml'] };
    assert.deepEqual(meaningOf(again), meaningOf(request), `${request.files}, resolve: ${resolve}`);
  }
}

test('the bundled campaign means the same once composed', (t) => {
  const w = workspace(t);
  for (const fragments of [[], ['demo'], ['image_sims', 'nibi', 'merge_catalogues', 'clean_tiles']]) {
    const files = ['recipes/base', ...fragments.map((name) => `${name === 'demo' ? 'recipes' : 'fragments'}/${name}`)];
    assertComposes(w, { cwd: w.dir, files: files.map((file) => join(repository, `${file}.yaml`)) });
  }
});

test("sflow's own recipes mean the same once composed", requires('corpus'), (t) => {
  const w = workspace(t);
  const cwd = process.env.SPFLOW_SFLOW_CORPUS;
  const { cases } = JSON.parse(readFileSync(join(cwd, 'expected.json'), 'utf8'));
  const accepted = cases.filter((one) => one.accepted);
  assert.ok(accepted.length > 0);
  for (const { files, args } of accepted) {
    const after = (...flags) => args.filter((_, index) => flags.includes(args[index - 1]));
    const [set, artifacts, missableTasks] = [
      after('--set', '-s'),
      after('--artifact'),
      after('--missable-tasks', '-M'),
    ];
    assertComposes(w, { cwd, files, set, artifacts, missableTasks });
  }
});
