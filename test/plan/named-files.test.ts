import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const BOTH = ['fit[a]', 'fit[b]'];
const out = { out: { path: 'out', final: true } };
const PYTHON = { type: 'python', python_exec: 'python3' };

test('a file counts however a script, its setup or its env names it', async (t) => {
  const ways = {
    relative: { script: 'bash ../../relative.sh' },
    variable: { script: 'bash "$HERE"/variable.sh' },
    spaced: { script: 'bash "${HERE}/my code/spaced.sh"' },
    assigned: { script: 'top=../..; bash $top/assigned.sh' },
    moved: { script: '(cd ../.. && bash moved.sh)' },
    option: { script: 'sort --files0-from=/dev/null --random-source=../../option.sh || true' },
    nested: { script: 'echo "$(bash -c \'cat ../../nested.sh\')"' },
    here: { script: 'bash <<END\nbash $HERE/here.sh\nEND' },
    globbed: { script: 'cat ../../glob*.sh' },
    setup: { setup: ['. ../../setup.sh'] },
    env: { env: { CONFIG: '../../env.sh' } },
    path: { env: { PATH: '${{ workspace.dir }}/bin:/usr/bin:/bin' }, script: 'timeout 60 path' },
  };
  const pathOf = (name) => ({ spaced: 'my code/spaced.sh', path: 'bin/path' })[name] ?? `${name}.sh`;
  const files = Object.fromEntries(Object.keys(ways).map((name) => [pathOf(name), 'true\n']));
  const place = items(t, ways, { files: { ...files, 'items.txt': 'a\n' } });
  fs.chmodSync(place.path('bin/path'), 0o755);
  await place.ran();
  assertRan(await place.ran());
  for (const path of Object.keys(files)) place.write(path, 'true # edited\n');
  const plan = (await place.ok('run', '--dry-run', '-v')).stdout;
  for (const name of Object.keys(ways))
    assert.match(plan, new RegExp(`^${name}\\[a\\] +file ${pathOf(name)} changed$`, 'm'));
  assertRan(
    await place.ran(),
    Object.keys(ways).map((name) => `${name}[a]`),
  );
  assertRan(await place.ran());
});

test('a Python script’s files and modules count', async (t) => {
  const place = items(t, {}, { files: { 'cuts.txt': '1', 'model.py': 'SCALE = 1' } });
  const script = ['import model', 'open("out", "w").write(open("cuts.txt").read() * model.SCALE)'];
  place.write('sflow.yaml', { campaign: {}, workflow: { name: 'w', tasks: { fit: { operator: PYTHON, script } } } });
  await place.ran();
  place.write('cuts.txt', '2');
  await place.ran();
  place.write('model.py', 'SCALE = 1 + 1');
  await place.ran();
  assert.equal(place.read('out'), '22');
  assert.equal((await place.json('run', '--dry-run')).to_run, 0);
});

test('an edit redoes what stands on it, is named by why, and can be undone or accepted', async (t) => {
  const tasks = {
    fit: { script: 'bash ../../fit.sh > out', products: out },
    sum: { for_each: null, depends_on: ['fit'] },
  };
  const place = items(t, tasks, { files: { 'fit.sh': 'echo 1' } });
  await place.ran();
  place.write('fit.sh', 'echo 2');
  assert.match((await place.ok('why', 'sum')).stdout, /file fit\.sh changed/);
  place.write('fit.sh', 'echo 1');
  assertRan(await place.ran());
  place.write('fit.sh', 'echo 1 # a comment');
  assert.deepEqual(await place.json('accept'), { accepted: { fit: 2 }, renamed: {}, to_run: 0 });
  place.write('items.txt', 'a\nb\nc\n');
  assertRan(await place.ran(), 'fit[c]', 'sum');
  place.write('fit.sh', 'echo 3');
  assertRan(await place.ran(), BOTH, 'fit[c]', 'sum');
});

test('an edit that would discard much is asked about', async (t) => {
  const place = items(t, { fit: { script: 'bash ../../fit.sh' } }, { files: { 'fit.sh': 'true' } });
  await place.ran();
  place.rewriteJournal((record) => (record.t === 'end' ? { ...record, seconds: 7200 } : record));
  place.write('fit.sh', ':');
  for (const _ of ['once', 'again']) {
    assertRan(await place.ranExiting(4));
    assert.match(place.output, /file fit\.sh changed/);
  }
});

test('a unit’s own file redoes that unit, a large one by its time, and a purged one nothing', async (t) => {
  const files = { 'raw/a': 'small', 'raw/b': Buffer.alloc(17 * 2 ** 20) };
  const place = items(t, { fit: { script: 'cksum ../../raw/${{ unit.id }}' } }, { files });
  await place.ran();
  for (const path of Object.keys(files)) fs.utimesSync(place.path(path), 1000, 1000);
  assertRan(await place.ran(), 'fit[b]');
  place.write('raw/a', 'other');
  assertRan(await place.ran(), 'fit[a]');

  const copy = ['-f', '../copy/sflow.yaml', '--workspace-dir', '../copy'];
  fs.cpSync(place.dir, place.path('../copy'), { recursive: true });
  assert.equal((await place.json('run', '--dry-run', ...copy)).to_run, 0);
  place.write('../copy/raw/a', 'third');
  assert.equal((await place.json('run', '--dry-run', ...copy)).to_run, 1);

  place.remove('raw');
  assertRan(await place.ran());
});

test('a file beside a recipe counts, wherever the recipe moves', async (t) => {
  const place = items(t, { fit: {} }, { files: { '../lib/fit.sh': 'true' } });
  place.write('../lib/base.yaml', { workflow: { setup: ['bash ${{ recipe.dir }}/fit.sh'] } });
  await place.ran('-f', 'sflow.yaml', '-f', '../lib/base.yaml');
  fs.renameSync(place.path('../lib'), place.path('../other'));
  assertRan(await place.ran('-f', 'sflow.yaml', '-f', '../other/base.yaml'));
  place.write('../other/fit.sh', ':');
  assertRan(await place.ran('-f', 'sflow.yaml', '-f', '../other/base.yaml'), BOTH);
});

test('a file that is named through an untracked variable or artifact does not count', async (t) => {
  const variables = { TOP: { value: '${{ workspace.dir }}', tracked: false }, TOOL: '${{ TOP }}/b.sh' };
  const artifacts = { C: { uri: 'fs://c.sh', tracked: false } };
  const script = ['bash $TOP/a.sh', 'bash ${{ TOOL | quote }}', 'bash $C', 'bash ${{ workspace.dir }}/d.sh'];
  const files = { 'a.sh': '', 'b.sh': '', 'c.sh': '', 'd.sh': '' };
  const place = items(t, { fit: { script } }, { top: { variables, artifacts }, files });
  await place.ran();
  for (const name of ['a.sh', 'b.sh', 'c.sh']) place.write(name, ':');
  assertRan(await place.ran());
  place.write('d.sh', ':');
  assertRan(await place.ran(), BOTH);
});

test('what tasks write does not count: logs, undeclared outputs and products', async (t) => {
  const tasks = {
    fit: {
      script: [
        'echo >> ../../notes.txt',
        'bash ../../add.sh ../../run.log ../../made.txt own.yaml',
        'date +%N > model',
      ],
      products: { model: { path: 'model', temporary: true } },
    },
    use: { depends_on: ['fit'], script: 'cat model ../../notes.txt > out', products: out },
  };
  const files = { 'add.sh': 'for file; do echo line >> $file; done', 'notes.txt': 'old\n', 'run.log': 'old\n' };
  const place = items(t, tasks, { files });
  assertRan(await place.ran('-j', '1'), BOTH, 'use[a]', 'use[b]');
  assertRan(await place.ran());
  assertRan(await place.ran('--force', 'fit[a]'), 'fit[a]', 'use[a]');
  assertRan(await place.ran());
});

test('a file of the user’s that a program keeps rewriting is found out, once', async (t) => {
  const files = { 'add.sh': 'echo line >> $1', 'tally.txt': 'old\n' };
  const place = items(t, { fit: { script: 'bash ../../add.sh ../../tally.txt' } }, { files });
  assertRan(await place.ran('-j', '1'), 'fit[a]', BOTH);
  assert.match(place.output, /fit seems to write its file tally\.txt/);
  place.write('items.txt', 'a\nb\nc\n');
  assertRan(await place.ran(), 'fit[c]');
});

test('a script may change the mode of its program, or link to it', async (t) => {
  const script = ['chmod +x ../../fit.sh', 'ln -f ../../fit.sh mine', '../../fit.sh'];
  const place = items(t, { fit: { script } }, { files: { 'fit.sh': 'true' } });
  assertRan(await place.ran(), BOTH);
  assertRan(await place.ran());
});

test('each replica’s file counts, also after another’s edit was accepted', async (t) => {
  const fit = { for_each: null, replicas: { variables: ['BAND'] }, script: 'cp ${{ BAND }}.ini ${{ BAND }}.out' };
  const top = { variables: { BAND: { value: 'g', domain: ['g', 'r'] } } };
  const place = items(t, { fit }, { top, files: { 'g.ini': '1', 'r.ini': '1' } });
  await place.ran();
  place.write('g.ini', '2');
  await place.ok('accept');
  place.write('r.ini', '2');
  await place.ran();
  assert.equal(place.read('r.out'), '2');
});

test('going back to an earlier script does not revive work that was made from its earlier file', async (t) => {
  const tasks = (file) => ({
    fit: { for_each: null, script: `cat ${file} > model`, products: { model: 'model' } },
    use: { for_each: null, depends_on: ['fit'], script: 'cat model > out', products: out },
  });
  const place = items(t, tasks('first'), { files: { first: '1', second: '2' } });
  await place.ran();
  place.define(tasks('second'));
  await place.ran('--only', 'fit');
  place.write('first', '3');
  place.define(tasks('first'));
  await place.ran();
  assert.equal(place.read('out'), '3');
});

test('adopted work notices a later edit', async (t) => {
  const files = { 'fit.sh': 'echo 1', 'run/a/out': '1', 'run/b/out': '1' };
  const place = items(t, { fit: { script: 'bash ../../fit.sh > out', products: out } }, { files });
  await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
  place.write('fit.sh', 'echo 2');
  assertRan(await place.ran(), BOTH);
});
