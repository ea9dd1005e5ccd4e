import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { pipeline } from '../inspect/support.ts';
import { items, survey } from '../support/campaign.ts';

const digest = (text) => hash('sha256', text).slice(0, 16);
const traced = async (place, path) => (await place.json('why', path)).files[0];

test('a final product is traced to its input files after all between has been reclaimed', async (t) => {
  const overlay = { workflow: { tasks: { psf: { inputs: ['raw/${{ unit.id }}'] } } } };
  const place = survey(t, { overlay });
  for (const id of ['e1', 'e2', 'e3']) place.write(`raw/${id}`, `pixels ${id}`);
  await place.ran();
  assert.deepEqual(place.intermediates(), []);
  const { state, chain, inputs } = await traced(place, 'products/2.txt');
  assert.equal(state, 'as_made');
  const names = ['catalogue[2]', 'fit_0[2]', 'fit_1[2]', 'stamps[2]', 'psf[e2]', 'psf[e3]', 'find[2]'];
  assert.deepEqual(
    chain.map(({ instance }) => instance),
    names,
  );
  assert.deepEqual(chain[3].made_from, ['find[2]', 'psf[e2]', 'psf[e3]']);
  assert.match(chain[2].script, /sed -n "3,5s/);
  assert.deepEqual(
    chain[4].products.map(({ state, bytes }) => [state, bytes]),
    [['reclaimed', 27]],
  );
  assert.deepEqual(
    inputs.map(({ path, digest }) => [path.slice(place.dir.length + 1), digest]),
    [
      ['fit.ini', digest('v1\n')],
      ['raw/e2', digest('pixels e2')],
      ['raw/e3', digest('pixels e3')],
      ['tiles.txt', undefined],
    ],
  );
  const { stdout } = await place.ok('why', 'products/2.txt');
  assert.match(stdout, /^products\/2\.txt was made by catalogue\[2\].*Input files:.*raw\/e3 +input/s);
  assert.equal((await traced(place, 'run/exp/e1/psf/model-0.psf')).state, 'gone');
});

test('a product that clean removed is told apart from one that was reclaimed', async (t) => {
  const place = survey(t);
  await place.ran();
  await place.ok('clean', '--all', '--yes');
  const { chain } = await traced(place, 'products/2.txt');
  assert.deepEqual([chain[0].products[0].state, chain[4].products[0].state], ['cleaned', 'reclaimed']);
});

test('the chain is that of the time, whatever was edited or run since', async (t) => {
  const make = { inputs: ['make.ini'], setup: ['. "$HERE/lib.sh"'] };
  const place = pipeline(t, { make, files: { 'make.ini': 'one', 'lib.sh': ': one' } });
  await place.ran();
  const before = await traced(place, 'run/a/fit.txt');
  place.write('make.ini', 'two');
  place.write('lib.sh', ': two');
  place.define({ ...place.tasks, make: { ...place.tasks.make, script: ['mkdir raw; echo other > raw/data'] } });
  await place.ran('--until', 'make');
  const after = await traced(place, 'run/a/fit.txt');
  assert.deepEqual(after.inputs, before.inputs);
  assert.deepEqual(
    after.inputs.map((file) => file.digest),
    [undefined, digest(': one'), digest('one')],
  );
  assert.equal(after.chain[1].products[0].digest, before.chain[1].products[0].digest);
  assert.match(after.chain[1].script, /echo raw \$\{\{ unit\.id \}\}/);
  assert.match(after.chain[1].edited.join(), /script changed/);
});

test('a restore does not take the place of what was read', async (t) => {
  const place = pipeline(t, { make: { script: ['mkdir raw', 'date +%N > raw/data'] } });
  await place.ran();
  const digestOfRaw = async () => (await traced(place, 'run/a/fit.txt')).chain[1].products[0].digest;
  const before = await digestOfRaw();
  await place.ok('shell', 'fit[a]', '--restore', '-c', 'true');
  assert.equal(await digestOfRaw(), before);
});

test('a step that was restored since is not given the place where its restore ran', async (t) => {
  const place = pipeline(t, { make: { script: ['mkdir raw', 'date +%N > raw/data'] } });
  await place.ran();
  await place.ok('shell', 'fit[a]', '--restore', '-c', 'true');
  let starts = 0;
  place.rewriteJournal((record) =>
    record.t === 'start' && record.task === 'make' && record.unit === 'a' && ++starts === 2
      ? { ...record, host: 'elsewhere' }
      : record,
  );
  assert.equal(starts, 2);
  assert.notEqual((await traced(place, 'run/a/fit.txt')).chain[1].host, 'elsewhere');
});

test('a file is found through links, and one that was changed or never made is said to be', async (t) => {
  const variables = { PIN: { value: 'open-sesame', secret: true } };
  const fit = { script: ['echo ${{ PIN | upper }} | wc -c > fit'], products: { fit: 'fit' } };
  const place = items(t, { fit }, { top: { variables } });
  fs.mkdirSync(place.path('../scratch'));
  fs.symlinkSync('../scratch', place.path('run'));
  await place.ran();
  fs.symlinkSync('run/b/fit', place.path('fit'));
  for (const path of ['../scratch/b/fit', './fit']) assert.equal((await traced(place, path)).instance, 'fit[b]');
  assert.equal((await place.json('why', 'fit')).instances.length, 2);
  place.write('run/a/fit', 'mine');
  const { output } = await place.ok('why', 'run/a/fit');
  assert.match(output, /is not what was made/);
  assert.doesNotMatch(output, /sesame/i);
  assert.match((await place.exits(2, 'why', 'items.txt')).stderr, /is no product of this campaign/);
  assert.match((await place.exits(2, 'why', 'fitt')).stderr, /There is no task "fitt"/);
});
