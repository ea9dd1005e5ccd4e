import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const LATER = new Date(Date.now() + 3_600_000);
const MAKERS = {
  'small file': { script: 'echo made > out', file: 'out' },
  'large file': { script: 'truncate -s 5M out', file: 'out' },
  'small folder': { script: 'mkdir -p out/in; echo made > out/in/1; echo made > out/2', file: 'out/in/1' },
  'large folder': { script: 'mkdir -p out/in; truncate -s 5M out/in/1; echo made > out/2', file: 'out/in/1' },
};

/** `make` and a reader that a new value of N redoes. */
function pair(t, script, life, use = []) {
  const tasks = {
    make: { script, products: { out: { path: 'out', ...(life && { [life]: true }) } } },
    use: {
      depends_on: ['make'],
      script: [...use, 'echo $N > used'],
      products: { used: { path: 'used', final: true } },
    },
  };
  return items(t, tasks, { files: { 'items.txt': 'a\n' }, top: { variables: { N: 1 } } });
}

const keptIn = async (place) => (await place.json('status')).kept;

function overwriteInPlace(path) {
  const fd = fs.openSync(path, 'r+');
  fs.writeSync(fd, 'mine');
  fs.closeSync(fd);
  fs.utimesSync(path, LATER, LATER);
}

for (const [what, { script, file }] of Object.entries(MAKERS)) {
  test(`a ${what} that was changed without changing size is not read, and a yes keeps it`, async (t) => {
    const place = pair(t, script);
    await place.ran();
    overwriteInPlace(place.path('run/a', file));
    assertRan(await place.ranExiting(4, '-s', 'N=2'));
    assert.match(place.output, /run\/a\/out has changed since it was made/);
    assertRan(await place.ran('-s', 'N=2', '--yes'), 'make[a]', 'use[a]');
    const [kept] = await keptIn(place);
    assert.match(kept, /run\/a\/out\.spflow-kept-\d{8}-\d{6}$/);
    assert.equal(fs.readFileSync(kept + file.slice(3), 'utf8').slice(0, 4), 'mine');
  });

  test(`a ${what} that was only touched redoes nothing`, async (t) => {
    const place = pair(t, script, 'final');
    await place.ran();
    fs.utimesSync(place.path('run/a', file), LATER, LATER);
    if (what.startsWith('large')) {
      await place.ranExiting(4);
      assert.match((await place.exits(4, 'adopt')).stderr, /was changed or only touched:\n.*run\/a\/out/);
      assert.deepEqual((await place.json('adopt', '--yes')).adopted, { make: 1 });
    }
    assertRan(await place.ran());
  });

  test(`a ${what} in a copy of the workspace that keeps no times is still its own`, async (t) => {
    const place = pair(t, script, 'final');
    await place.ran();
    const original = `${place.dir}-original`;
    fs.renameSync(place.dir, original);
    fs.cpSync(original, `${place.dir}-copy`, { recursive: true });
    fs.renameSync(original, place.dir);
    const inCopy = ['--workspace-dir', `${place.dir}-copy`, '-f', `${place.dir}-copy/sflow.yaml`];
    assert.match((await place.ok('run', ...inCopy)).output, /nothing to run/);
    overwriteInPlace(`${place.dir}-copy/run/a/${file}`);
    await place.exits(4, 'run', ...inCopy);
  });
}

for (const life of [undefined, 'temporary', 'final']) {
  test(`a user's files at the path of a ${life ?? 'plain'} product survive the first run`, async (t) => {
    const place = pair(t, 'mkdir out; echo made > out/1', life);
    place.write('run/a/out/thesis.tex', 'mine');
    assert.match((await place.json('run', '--dry-run')).questions[0], /out was not made by this campaign/);
    assertRan(await place.ranExiting(4));
    await place.ran('--yes');
    assert.equal(fs.readFileSync(`${(await keptIn(place))[0]}/thesis.tex`, 'utf8'), 'mine');
    assert.match((await place.ok('status')).stdout, /Kept:? .*out\.spflow-kept-/);
  });

  test(`notes put into a ${life ?? 'plain'} folder outlive it, and what its reader put there does not`, async (t) => {
    const place = pair(t, 'mkdir out; echo made > out/1', life, ['echo index > out/1.idx']);
    await place.ran('--no-clean');
    place.write('run/a/out/notes/today', 'mine');
    assertRan(await place.ran('--no-clean'));
    await place.ran(...(life === 'temporary' ? [] : ['--force', 'make']));
    const [kept, ...others] = await keptIn(place);
    assert.deepEqual([fs.readdirSync(kept, { recursive: true }), others], [['notes', 'notes/today'], []]);
  });
}

test('a folder that has lost a file, or is empty, is restored without a question', async (t) => {
  const place = pair(t, MAKERS['large folder'].script);
  await place.ran();
  place.remove('run/a/out/2');
  assertRan(await place.ran('-s', 'N=2'), 'make[a]', 'use[a]');
  for (const name of ['2', 'in/1']) place.remove(`run/a/out/${name}`);
  assertRan(await place.ran('-s', 'N=3'), 'make[a]', 'use[a]');
  assert.deepEqual(await keptIn(place), []);
});

test('a temporary product that the user has replaced is not reclaimed', async (t) => {
  const place = pair(t, 'echo made > out', 'temporary');
  await place.ran('--no-clean');
  place.write('run/a/out', 'mine');
  await place.ran();
  assert.match(place.output, /out has changed since it was made, so it and its like are not reclaimed/);
  await place.ranExiting(4, '-s', 'N=2');
  assert.equal(place.read('run/a/out'), 'mine');
});

test('a temporary product that its reader changes is reclaimed, and a plain one is not read again', async (t) => {
  const temporary = pair(t, 'echo made > out', 'temporary', ['echo more >> out']);
  await temporary.ran();
  assert.deepEqual(temporary.filesIn('run'), ['a/used']);
  const plain = pair(t, 'echo made > out', undefined, ['echo more >> out']);
  await plain.ran();
  await plain.ranExiting(4, '-s', 'N=2');
  assert.match(plain.output, /out was changed while use\[a\] ran/);
});

test('what a failed attempt left is cleared, unless the user has worked on it', async (t) => {
  const place = pair(t, ['echo half > out', 'test $N != 1']);
  await place.ranExiting(1);
  await place.ranExiting(1);
  place.write('run/a/out', 'mended by hand');
  await place.ranExiting(4, '-s', 'N=2');
  assert.equal(place.read('run/a/out'), 'mended by hand');
});

test("a failed attempt's final product is kept until the next success, and for good once it is edited", async (t) => {
  const place = pair(t, ['mkdir out; echo why > out/log', 'test $N = 3'], 'final');
  await place.ranExiting(1);
  await place.ranExiting(1, '-s', 'N=2');
  assert.deepEqual((await place.json('status')).failed_products, [place.path('run/a/out.spflow-failed')]);
  place.write('run/a/out.spflow-failed/log', 'my notes');
  await place.ran('-s', 'N=3');
  assert.deepEqual(await keptIn(place), [place.path('run/a/out.spflow-failed')]);
  assert.equal(place.read('run/a/out.spflow-failed/log'), 'my notes');
});

test("a file written by hand after the driver was killed is not taken for the attempt's", async (t) => {
  for (const life of [undefined, 'final']) {
    const place = pair(t, ['echo half > out', 'echo began >> "$HERE/trace"', 'test $N != 1 || sleep 100'], life);
    const { child, result } = place.start('run');
    await place.untilRunning('began');
    child.kill('SIGKILL');
    await result;
    await place.ok('cancel');
    place.write('run/a/out', 'by hand');
    await place.ranExiting(4, '-s', 'N=2');
    assert.deepEqual((await place.json('adopt', '-s', 'N=2', '-f', 'sflow.yaml')).adopted, { make: 1 });
    assertRan(await place.ran('-s', 'N=2'), 'use[a]');
    assert.equal(place.read('run/a/out'), 'by hand');
  }
});

test('a foreign path that turns up during a run stops it, and lets what runs finish', async (t) => {
  const tasks = {
    first: { for_each: '', script: 'mkdir -p run/b; echo mine > run/b/out' },
    make: { depends_on: ['first'], script: 'echo made > out', products: { out: 'out' } },
  };
  const place = items(t, tasks, { files: { 'items.txt': 'a\nb\nc\n' } });
  assertRan(await place.ranExiting(4, '-j', '1'), 'first', 'make[a]');
  assert.match(place.output, /run\/b\/out was not made by this campaign.*--yes/s);
  assertRan(await place.ran('--yes'), 'make[b]', 'make[c]');
});

test('adopting a product that was corrected by hand redoes what stands on it', async (t) => {
  const place = pair(t, 'echo made > out');
  await place.ran();
  place.write('run/a/out', 'corrected');
  await place.ok('adopt');
  assertRan(await place.ran(), 'use[a]');
  assert.equal(place.read('run/a/out'), 'corrected');
});

test('adopt asks before it takes files that nothing can check, and a refusal records nothing', async (t) => {
  const place = pair(t, 'echo made > out');
  place.write('run/a/out', 'ha');
  assert.match((await place.exits(4, 'adopt')).stderr, /whether 1 product made elsewhere is whole:\n.*run\/a\/out/);
  await place.ranExiting(4);
  await place.ok('adopt', '--yes');
  assertRan(await place.ran(), 'use[a]');
});

test('a renamed product or task still knows its files', async (t) => {
  const place = items(t, { make: { script: 'echo made > out', products: { old: 'out' } } });
  await place.ran();
  place.define({ make: { script: 'echo made > out', products: { new: 'out' } } });
  assertRan(await place.ran());
  place.define({ build: { script: 'echo made > out', products: { new: 'out' } } });
  assertRan(await place.ran(), 'build[a]', 'build[b]');
  assert.deepEqual(await keptIn(place), []);
});

test("a target's plain and persistent products are made again when they are gone", async (t) => {
  const place = items(t, {
    plot: { script: 'echo > plot', products: { plot: 'plot' } },
    index: { for_each: '', script: 'echo >> db', products: { db: { path: 'db', persistent: true } } },
  });
  await place.ran();
  place.remove('run/b/plot');
  place.remove('db');
  assertRan(await place.ran(), 'plot[b]', 'index');
  place.write('db', 'updated in place');
  assertRan(await place.ran());
});

test('an edit that would let a kept product be reclaimed asks, in accept too', async (t) => {
  const place = pair(t, 'echo made > out');
  await place.ran();
  place.write('edit.yaml', { workflow: { tasks: { make: { products: { out: { temporary: true } } } } } });
  const files = ['-f', 'sflow.yaml', '-f', 'edit.yaml'];
  assert.match((await place.exits(4, 'accept', ...files)).stderr, /made make\.out temporary/);
  await place.ranExiting(4, ...files);
  assert.ok(place.exists('run/a/out'));
  await place.ran(...files, '--yes');
  assert.ok(!place.exists('run/a/out'));
});

test('a floor that is added or edited later is held against finished work', async (t) => {
  const make = (floor) => ({
    script: 'mkdir out; touch out/1.psf; test ${{ unit.id }} = b -a ! -e ../../mended || touch out/2.psf',
    products: { out: 'out' },
    ...(floor && { probes: { completeness: { floors: { models: floor } } } }),
  });
  const place = items(t, { make: make() });
  await place.ran();
  place.write('mended', '');
  place.define({ make: make({ glob: 'out/*.psf', min: 2 }) });
  assertRan(await place.ran(), 'make[b]');
  place.define({ make: make({ glob: 'out/*.fits', min: 2 }) });
  assertRan(await place.ranExiting(1), 'make[a]', 'make[b]');
});

for (const [what, pattern, task, top] of [
  ['in an input', /lies in the input .*data/, { inputs: ['data'], products: { out: '../../data/${{ unit.id }}' } }],
  [
    "in its unit's input",
    /lies in the input/,
    { inputs: ['data/${{ unit.id }}'], products: { out: '../../data/a/x' } },
  ],
  ['in an input behind a link', /lies in the input/, { inputs: ['data'], products: { out: '../../link/new' } }],
  [
    'over an artifact',
    /holds the artifact/,
    { products: { out: '../../data' } },
    { artifacts: { REF: 'fs://data/a' } },
  ],
  ['on another, behind a link', /is also the (final )?product/, { products: { x: '../../data/x', y: '../../link/x' } }],
]) {
  test(`a product that lies ${what} is refused`, async (t) => {
    const products = JSON.parse(JSON.stringify(task.products).replaceAll('../..', '${{ workspace.dir }}'));
    if (products.y) products.y = { path: products.y, final: true };
    const place = items(t, { make: { ...task, products } }, { top, files: { 'items.txt': 'a\n', 'data/a/x': 'raw' } });
    fs.symlinkSync('data', place.path('link'));
    await place.ranExiting(2, '--yes');
    assert.match(place.output, pattern);
  });
}

for (const life of [undefined, 'temporary']) {
  test(`a ${life ?? 'plain'} product that links into a temporary one holds it`, async (t) => {
    const place = items(t, {
      make: { script: 'echo data > t', products: { t: { path: 't', temporary: true } } },
      relay: {
        depends_on: ['make'],
        script: 'mkdir u; ln -s ../t u/t',
        products: { u: { path: 'u', temporary: !!life } },
      },
      wait: { depends_on: ['relay'] },
      use: { depends_on: ['relay', 'wait'], script: 'cat u/t > o', products: { o: { path: 'o', final: true } } },
    });
    assert.equal((await place.ran()).length, 8);
    await place.ran();
    assert.deepEqual(place.filesIn('run/a'), life ? ['o'] : ['o', 't', 'u/t']);
  });
}

test('a checkpoint survives retries and runs, and is cleared when the identity changes', async (t) => {
  const train = {
    script: ['echo $N >> steps', 'test $(wc -l < steps) -ge 4', 'cp steps model'],
    retries: { count: 1 },
    products: { steps: { path: 'steps', checkpoint: true }, model: { path: 'model', final: true } },
  };
  const place = items(t, { train }, { files: { 'items.txt': 'a\n' }, top: { variables: { N: 1 } } });
  await place.ranExiting(1);
  await place.ranExiting(1, '-s', 'N=2');
  await place.ran('-s', 'N=2');
  assert.deepEqual(place.lines('run/a/model'), ['2', '2', '2', '2']);
});

test('a success need not leave its checkpoint', async (t) => {
  const place = items(t, { train: { products: { steps: { path: 'steps', checkpoint: true } } } });
  await place.ran();
  assertRan(await place.ran());
});
