import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, fromFit, fromStamps, items, psfs, survey, traced, wholeTile } from '../support/campaign.ts';

async function finished(t, options, ...args) {
  const place = survey(t, options);
  await place.ran(...args);
  return place;
}

test('a first run does everything once, and a second nothing', async (t) => {
  const place = survey(t, { name: "tonight's run" });
  assertRan(await place.ran(), wholeTile(1), wholeTile(2), psfs(1, 2, 3));
  place.assertCatalogues([1, 2]);
  assert.deepEqual(place.intermediates(), []);
  assertRan(await place.ran());
});

test('an appended tile runs with the exposures that it needs, and no task of a finished tile', async (t) => {
  const place = await finished(t);
  place.list(1, 2, 3);
  assertRan(await place.ran(), wholeTile(3), psfs(3, 4));
  place.assertCatalogues([1, 2, 3]);
  assert.deepEqual(place.intermediates(), []);
});

test('a deleted catalogue redoes its tile alone', async (t) => {
  const place = await finished(t);
  place.remove('products/1.txt');
  assertRan(await place.ran(), fromStamps(1), psfs(1, 2));
  place.assertCatalogues([1, 2]);
});

test('chunks, resources, retries, sizes, the backend, comments, file times and the caller’s environment redo nothing', async (t) => {
  const place = await finished(t);
  place.write('survey.yaml', `# A comment.\n${place.read('survey.yaml')}`);
  fs.utimesSync(place.path('fit.ini'), 1, 1);
  place.env.SOMETHING = 'else';
  place.overlay({
    backends: [{ name: 'cluster', type: 'slurm', nodes: 1, time: '2:00:00', default: true }],
    workflow: {
      tasks: {
        psf: { resources: { cpus: 2, memory: '1G' }, timeout: '1h', products: { store: { size: '1M' } } },
        fit: { retries: { count: 2, interval: 1 }, max_parallel: 1 },
      },
    },
  });
  assert.equal((await place.json('run', '--dry-run', '--set', 'CHUNKS=3')).to_run, 0);
  assertRan(await place.ran('--set', 'CHUNKS=3'));
});

test('a campaign that has been moved is still finished', async (t) => {
  const place = await finished(t);
  const moved = survey(t);
  fs.cpSync(place.dir, moved.dir, { recursive: true });
  place.remove('products');
  assertRan(await moved.ran());
});

test('an edited input redoes its task onward, and restores only what that reads', async (t) => {
  const place = await finished(t, {}, '--no-clean');
  place.write('fit.ini', 'v2\n');
  assertRan(await place.ran(), fromFit(1), fromFit(2));
  place.write('fit.ini', 'v3\n');
  assertRan(await place.ran(), fromStamps(1), fromStamps(2), psfs(1, 2, 3));
  place.assertCatalogues([1, 2], { config: 'v3' });
});

test('a variable or a script redoes the tasks that hold it and all downstream', async (t) => {
  const place = await finished(t, { tiles: [1] }, '--no-clean');
  assertRan(await place.ran('--no-clean', '--set', 'PSF_MODEL=fancy'), fromStamps(1), psfs(1, 2));
  place.assertCatalogues([1], { model: 'fancy' });
  place.edit({ catalogue: { env: { ORDER: 'sorted' } } });
  assertRan(await place.ran('--set', 'PSF_MODEL=fancy'), 'catalogue[1]');
});

test('an input of one unit redoes that unit, and a missing one is refused', async (t) => {
  const files = { 'in/a': 'one', 'in/b': 'two', 'in/c/x': 'in a folder' };
  const place = items(t, { read: { inputs: ['in/${{ unit.id }}'] } }, { files });
  place.write('items.txt', 'a\nb\nc\n');
  await place.ran();
  place.write('in/a', 'one');
  place.write('in/b', 'owt');
  place.write('in/c/y', 'another');
  assertRan(await place.ran(), 'read[b]', 'read[c]');
  place.write('items.txt', 'a\nb\nc\nd\n');
  assertRan(await place.ranExiting(2));
  assert.match(place.output, /in\/d does not exist/);
});

test('--force redoes the instance and all that stands on it, once', async (t) => {
  const place = await finished(t, { tiles: [1, 2, 3] }, '--no-clean');
  assertRan(await place.ran('--force', 'psf[e2]'), psfs(2), fromStamps(1), fromStamps(2));
  assertRan(await place.ran());
});

test('a forced rerun that fails leaves the old catalogue, and is not forgotten', async (t) => {
  const place = await finished(t, { tiles: [1] });
  place.fault('catalogue[1]', 'echo half > "$HERE/products/1.txt"; exit 1');
  await place.ranExiting(1, '--force', 'catalogue');
  place.assertCatalogues([1]);
  assert.deepEqual(fs.readdirSync(place.path('products')), ['.spflow', '1.txt', '1.txt.spflow-failed']);
  assert.equal(place.read('products/1.txt.spflow-failed'), 'half\n');
  place.mend();
  assertRan(await place.ran(), 'catalogue[1]');
  assert.deepEqual(fs.readdirSync(place.path('products')), ['.spflow', '1.txt']);
});

test('--only and --until run a part, and keep what the rest will read', async (t) => {
  const place = survey(t, { tiles: [1, 2, 3] });
  assertRan(await place.ran('--until', 'find'), 'find[1]', 'find[2]', 'find[3]');
  assertRan(await place.ran('--only', 'tile=1'), fromStamps(1), psfs(1, 2));
  assertRan(await place.ran('--only', 'stamps[2]'), 'stamps[2]', psfs(3));
  assertRan(await place.ran(), fromFit(2), fromStamps(3), psfs(4));
  place.assertCatalogues([1, 2, 3]);
});

test('a selector that names nothing is refused', async (t) => {
  const place = await finished(t, { tiles: [1] });
  assert.match((await place.exits(2, 'run', '--force', 'stmps')).output, /stamps/);
  assert.match((await place.exits(2, 'run', '--only', 'tile=9')).output, /9/);
  assert.match((await place.spflow('run', '--only', 'exposure=e99')).output, /e99/);
  assertRan(place.takeTrace());
});

test('with the run folder deleted, a finished campaign is a no-op and a half-done one completes', async (t) => {
  const place = survey(t);
  place.fault('fit_1[2]');
  await place.ranExiting(1);
  place.mend();
  place.remove('run');
  assertRan(await place.ran(), fromStamps(2), psfs(2, 3));
  place.assertCatalogues([1, 2]);
  place.remove('run');
  assertRan(await place.ran());
});

test('a product that has lost files is restored for the reader that must run, and no other', async (t) => {
  const place = survey(t);
  place.fault('stamps[2]');
  await place.ranExiting(1);
  place.mend();
  place.remove('run/exp/e2/psf/model-0.psf');
  assertRan(await place.ran(), psfs(2), fromStamps(2));
  place.assertCatalogues([1, 2]);
});

test('a restore that yields other results counts as a rerun, and is reported', async (t) => {
  const place = await finished(t, { tiles: [1] });
  place.fault('stamps[1]', 'objects=7');
  place.remove('products/1.txt');
  assertRan(await place.ran(), fromStamps(1), psfs(1, 2));
  assert.match(place.output, /Restoring stamps\[1\] gave something else.*5.*7/);
  place.assertCatalogues([1], { objects: 7 });
  assertRan(await place.ran());
});

test('another count on a half-done split starts it over, and each object is there once', async (t) => {
  const place = survey(t);
  place.fault('fit_1[2]');
  await place.ranExiting(1);
  place.mend();
  assertRan(await place.ran('--set', 'CHUNKS=3'), fromFit(2), 'fit_2[2]');
  place.assertCatalogues([1, 2]);
  assert.deepEqual(place.intermediates(), []);
});

test('with the same count only the failed chunk runs, and with a smaller one no old chunk stays', async (t) => {
  const place = survey(t);
  for (const tile of [1, 2]) place.fault(`fit_1[${tile}]`);
  await place.ranExiting(1, '--set', 'CHUNKS=4');
  place.mend('fit_1[1]');
  assertRan(await place.ranExiting(1, '--set', 'CHUNKS=4'), 'fit_1[1]', 'catalogue[1]', 'fit_1[2]');
  assertRan(await place.ran('--set', 'CHUNKS=1'), 'fit_0[2]', 'catalogue[2]');
  place.assertCatalogues([1, 2]);
  assert.deepEqual(place.intermediates(), []);
});

test('a raised floor is judged against the recorded count', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.fault('psf[e1]', 'ccds="0 1 2 3"');
  await place.ran('--no-clean');
  const floor = (min) => place.edit({ psf: { probes: { completeness: { floors: { models: { min } } } } } });
  floor(2);
  assertRan(await place.ran('--no-clean'));
  floor(4);
  place.fault('psf[e2]', 'ccds="0 1 2 3"');
  assertRan(await place.ran(), psfs(2), fromStamps(1));
});

test('an edit that failed and was undone redoes nothing', async (t) => {
  const place = await finished(t, { tiles: [1] });
  place.edit({ psf: { setup: ['exit 1'] } });
  await place.ranExiting(1);
  place.edit({});
  assertRan(await place.ran());
  place.assertCatalogues([1]);
});

test('but a goal’s plain product that the failed attempt spoilt is made again, also beside a final one', async (t) => {
  const index = (program) => ({
    script: ['echo reads > bam', `${program} index > bai`],
    products: { bam: { path: 'bam', final: true }, bai: 'bai' },
  });
  const place = items(t, { index: index('echo') });
  await place.ran();
  place.define({ index: index('false') });
  await place.ranExiting(1, '--only', 'item=a');
  place.define({ index: index('echo') });
  assertRan(await place.ran(), 'index[a]');
  assert.deepEqual(place.filesIn('run'), ['a/bai', 'a/bam', 'b/bai', 'b/bam']);
  assert.equal(place.read('run/a/bai'), 'index\n');
  assertRan(await place.ran());
});

test('and so is one whose earlier success counts again only once its dependency has been redone', async (t) => {
  const tasks = (word) => ({
    first: { early_cutoff: true, script: `echo ${word} > word`, products: { word: 'word' } },
    last: { depends_on: ['first'], script: ['cp word out', 'grep -q good out'], products: { out: 'out' } },
  });
  const place = items(t, tasks('good'), { files: { 'items.txt': 'a\n' } });
  await place.ran();
  place.define(tasks('bad'));
  await place.ranExiting(1);
  place.define(tasks('good'));
  assertRan(await place.ran(), 'first[a]', 'last[a]');
  assert.equal(place.read('run/a/out'), 'good\n');
});

test('a task that moves to another kind of unit with the same ids redoes what stands on it', async (t) => {
  const units = ['tumour', 'normal'].map((name) => ({ name, values: ['a'] }));
  const on = (kind) => ({
    read: { for_each: kind, script: 'basename "${PWD%/*}" > out', products: { out: 'out' } },
    all: {
      for_each: null,
      depends_on: ['read'],
      script: 'cat ${{ products.read.out | args }} > all',
      products: { all: { path: 'all', final: true } },
    },
  });
  const place = items(t, on('tumour'), { campaign: { units } });
  const gathers = async (kind, ...ran) => {
    place.define(on(kind));
    assertRan(await place.ran(), ran);
    assert.equal(place.read('all'), `${kind}\n`);
  };
  await gathers('tumour', 'read[a]', 'all');
  await gathers('normal', 'read[a]', 'all');
  await gathers('normal');
  place.remove('products/.spflow/snapshot');
  await gathers('normal');
  await gathers('tumour', 'all');
  await gathers('normal', 'all');
});

test('a frozen artifact is out of reach of an edit during the run', async (t) => {
  const script = 'cat ${{ artifacts.CODE.path | quote }}/version > seen; echo edited > "$HERE/code/version"';
  const top = { artifacts: { CODE: { uri: 'fs://code', freeze: true } } };
  const place = items(t, { use: { script, max_parallel: 1 } }, { top, files: { 'code/version': 'first\n' } });
  await place.ran();
  assert.deepEqual([place.lines('run/a/seen'), place.lines('run/b/seen')], [['first'], ['first']]);
  await place.ran('--force', 'use[a]');
  assert.deepEqual(place.lines('run/a/seen'), ['edited']);
});

test('a final folder that was emptied is made again, with all that stands on it', async (t) => {
  const probes = { completeness: { floors: { parts: { glob: 'out/*' } } } };
  const make = { script: 'mkdir out; touch out/part', products: { out: { path: 'out', final: true } }, probes };
  const place = items(t, { make, use: { depends_on: ['make'] } });
  await place.ran();
  place.remove('run/a/out/part');
  assertRan(await place.ran(), 'make[a]', 'use[a]');
});

test('a restore does not put back a final folder that was damaged in place of the one that it made', async (t) => {
  const tasks = (life) => ({
    make: { script: ['mkdir out', 'echo made > out/data'], products: { out: { path: 'out', [life]: true } } },
    use: { depends_on: ['make'], script: 'cp out/data used', products: { used: { path: 'used', final: true } } },
  });
  const place = items(t, tasks('temporary'));
  await place.ran();
  place.define(tasks('final'));
  fs.mkdirSync(place.path('run/a/out'));
  place.write('run/b/out/notes', 'mine');
  assertRan(await place.ran(), 'make[a]', 'make[b]');
  const files = place.filesIn('run').map((name) => name.replace(/kept-[\d-]+/, 'kept'));
  assert.deepEqual(files, ['a/out/data', 'a/used', 'b/out.spflow-kept/notes', 'b/out/data', 'b/used']);
  assertRan(await place.ran());
});

test('a new task has the products that it reads restored, and disturbs no other reader', async (t) => {
  const place = await finished(t, { tiles: [1] });
  place.edit({ plot: { for_each: 'exposure', depends_on: ['psf'], script: ['begin plot ${{ unit.id }}', 'ls psf'] } });
  assertRan(await place.ran(), psfs(1, 2), 'plot[e1]', 'plot[e2]');
  assert.deepEqual(place.intermediates(), []);
});

test('a plain recipe carries on with --keep-going, and --resume runs only what is left', async (t) => {
  const task = (name, script = 'true', depends_on = []) => {
    return { name, depends_on, script: [`echo ${name} >> \${{ workspace.dir | quote }}/trace`, script] };
  };
  const tasks = [
    task('flaky', '[[ $MENDED ]]'),
    task('last', 'true', ['flaky']),
    task('one'),
    task('two', 'true', ['one']),
  ];
  const place = traced(t, { 'sflow.yaml': { workflow: { name: 'plain', tasks } } });
  assertRan(await place.ranExiting(1, '--keep-going'), 'flaky', 'one', 'two');
  place.env.MENDED = 'yes';
  assertRan(await place.ran('--resume'), 'flaky', 'last');
  assertRan(await place.ran(), 'flaky', 'last', 'one', 'two');
});

test('an input that was purged after use leaves finished work finished', async (t) => {
  const place = await finished(t, { tiles: [1] });
  place.remove('fit.ini');
  assertRan(await place.ran());
  assertRan(await place.ranExiting(2, '--force', 'fit'));
  assertRan(await place.ran());
});

/** The parts p and q are finished, and q has left its list. The next run lists it again. */
async function aboutToReturn(t) {
  const units = [
    { name: 'item', values: ['a'] },
    {
      name: 'part',
      of: 'item',
      shared: true,
      listed_by: 'find',
      file: '${{ parent.dir }}/parts.txt',
      dir: 'run/${{ unit.id }}',
    },
  ];
  const place = items(t, {}, { campaign: { units } });
  const define = (parts, min = 1) =>
    place.define({
      find: { script: `printf '%s\\n' ${parts} > parts.txt` },
      make: {
        for_each: 'part',
        script: 'mkdir out; for n in $(seq "${FILES-1}"); do echo made > "out/$n"; done',
        products: { out: { path: 'out', final: true } },
        probes: { completeness: { floors: { files: { glob: 'out/*', min } } } },
      },
    });
  for (const parts of ['p q', 'p']) {
    define(parts);
    await place.ran();
  }
  define('p q');
  return Object.assign(place, { raiseFloor: () => define('p q', 2) });
}

test('a finished unit that is listed again during a run stays finished', async (t) => {
  assertRan(await (await aboutToReturn(t)).ran(), 'find[a]');
});

test('but its final product is made again if it has gone meanwhile', async (t) => {
  const place = await aboutToReturn(t);
  place.remove('run/q/out');
  assertRan(await place.ran(), 'find[a]', 'make[q]');
  assert.equal(place.read('run/q/out/1'), 'made\n');
});

test('and is asked about if it has been changed', async (t) => {
  const place = await aboutToReturn(t);
  place.write('run/q/out/1', 'my own');
  assertRan(await place.ranExiting(4), 'find[a]');
  assert.equal(place.read('run/q/out/1'), 'my own');
  assertRan(await place.ran('--yes'), 'make[q]');
});

test('and is held to a floor that has been raised', async (t) => {
  const place = await aboutToReturn(t);
  place.raiseFloor();
  place.env.FILES = '2';
  assertRan(await place.ran(), 'find[a]', 'make[p]', 'make[q]');
});

test('a restore that lists other units runs those', async (t) => {
  const find = { products: { list: { path: 'exposures.txt', temporary: true, read_by: ['stamps'] } } };
  const place = await finished(t, { overlay: { workflow: { tasks: { find } } } });
  place.remove('products/1.txt');
  place.fault('find[1]', 'printf "e2p\\ne9p\\n" > exposures.txt; exit 0');
  assert.ok((await place.ran()).every((name) => !name.endsWith('[2]')));
  assert.match(place.output, /listed other exposure units/);
  assert.equal(place.lines('products/1.txt')[0], '1 e2-plain e9-plain v1');
  assertRan(await place.ran());
});

test('a half-done campaign that is moved carries on, reclaims, and owns its catalogues', async (t) => {
  const place = survey(t);
  place.fault('catalogue[2]');
  await place.ranExiting(1, '--no-clean');
  place.mend();
  const moved = survey(t);
  fs.rmSync(moved.dir, { recursive: true });
  fs.renameSync(place.dir, moved.dir);
  assertRan(await moved.ran(), 'catalogue[2]');
  assert.deepEqual(moved.intermediates(), []);
  await moved.ran('--force', 'catalogue[1]');
  moved.assertCatalogues([1, 2]);
});

for (const [what, target] of [
  ['renamed', 'release'],
  ['moved to other storage', 'project/products'],
]) {
  test(`with the products folder ${what}, a half-done campaign carries on`, async (t) => {
    const place = survey(t);
    place.fault('catalogue[2]');
    await place.ranExiting(1);
    place.mend();
    fs.mkdirSync(place.path('project'));
    fs.renameSync(place.path('products'), place.path(target));
    const catalogue = { products: { catalogue: { path: `\${{ workspace.dir }}/${target}/\${{ unit.id }}.txt` } } };
    place.overlay({ campaign: { state_dir: `${target}/.spflow` }, workflow: { tasks: { catalogue } } });
    assertRan(await place.ran(), 'catalogue[2]');
    assert.deepEqual(place.intermediates(), []);
    assert.equal(place.lines(`${target}/2.txt`).length, 5);
  });
}

test('with the state alone moved, the campaign still owns its products', async (t) => {
  const place = await finished(t, { tiles: [1] }, '--no-clean');
  fs.mkdirSync(place.path('safe'));
  fs.renameSync(place.path('products/.spflow'), place.path('safe/.spflow'));
  assertRan(await place.ran('--state-dir', 'safe/.spflow', '--force', 'catalogue'), 'catalogue[1]');
  assert.deepEqual(place.intermediates(), []);
});
