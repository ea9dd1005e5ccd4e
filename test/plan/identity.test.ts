import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { test } from 'node:test';
import { assertRan, items, JOURNAL } from '../support/campaign.ts';

const whole = (script, rest = {}) => ({ for_each: null, script, ...rest });
const sweep = { replicas: { variables: ['BAND'] } };
const BAND = { value: 'g', domain: ['g', 'r'] };

/** Runs the campaign, then again with the variables of `edit`, and gives the lines of `out`. */
async function afterEdit(t, tasks, { top, workflow, edit }) {
  const place = items(t, tasks, { top: { variables: top }, workflow: { variables: workflow } });
  await place.ran();
  assertRan(await place.ran());
  place.write('edit.yaml', { variables: edit });
  place.remove('out');
  await place.ran('-f', 'sflow.yaml', '-f', 'edit.yaml');
  return place.lines('out').sort();
}

test('a literal counts in a list that also holds a location', async (t) => {
  const args = (threshold) => ({ value: [threshold, '${{ workspace.dir }}'] });
  const tasks = { a: whole('echo ${{ ARGS[0] }} > out') };
  assert.deepEqual(await afterEdit(t, tasks, { top: { ARGS: args(5) }, edit: { ARGS: args(6) } }), ['6']);
});

test('a variable counts where the workflow’s of the same name builds on it', async (t) => {
  const workflow = { CUT: '${{ CUT }} ${{ env.NOTHING | default("x") }}' };
  const tasks = { a: whole('echo ${{ CUT }} > out') };
  assert.deepEqual(await afterEdit(t, tasks, { top: { CUT: { value: 5 } }, workflow, edit: { CUT: 6 } }), ['6 x']);
});

test('a variable counts where a task hides it, and reads it through another', async (t) => {
  const top = { CUT: 5, ARGS: '${{ CUT }} ${{ env.NOTHING | default("x") }}' };
  const tasks = { a: whole('echo ${{ ARGS }} > out', { variables: { CUT: 1 } }) };
  assert.deepEqual(await afterEdit(t, tasks, { top, edit: { CUT: 6 } }), ['6 x']);
});

test('a swept variable’s own value counts where another variable has read it', async (t) => {
  const tasks = { a: whole('echo ${{ BAND }} ${{ USUAL }} >> out', sweep) };
  const top = { BAND, USUAL: '${{ BAND }}' };
  assert.deepEqual(await afterEdit(t, tasks, { top, edit: { BAND: 'r' } }), ['g r', 'r r']);
});

for (const expression of ["variables.BAND.domain | join(' ')", "$join($.variables.BAND.domain, ' ')"]) {
  test(`a domain counts where it is read, as in ${expression}`, async (t) => {
    const tasks = { a: whole(`echo \${{ ${expression} }} > out`) };
    const edit = { BAND: { domain: ['g', 'r', 'i'] } };
    assert.deepEqual(await afterEdit(t, tasks, { top: { BAND }, edit }), ['g r i']);
  });
}

test('a longer sweep runs only its new values', async (t) => {
  const tasks = { a: whole('echo ${{ BAND }} >> out', sweep) };
  const edit = { BAND: { domain: ['g', 'r', 'i'] } };
  assert.deepEqual(await afterEdit(t, tasks, { top: { BAND }, edit }), ['i']);
});

test('a variable may be chosen by a computed name', async (t) => {
  const top = { MODE: 'DEEP', CUT_DEEP: 5, CUT: "${{ variables['CUT_' ~ MODE] }}", ARGS: 'cut=${{ CUT }}' };
  const tasks = { a: whole('echo ${{ ARGS }} > out') };
  assert.deepEqual(await afterEdit(t, tasks, { top, edit: { CUT_DEEP: 6 } }), ['cut=6']);
});

test('a secret stays out of the journal when another variable holds it, and still counts', async (t) => {
  const variables = { DB_PASSWORD: 'first-5ecret', LOGIN: '-u me -p ${{ DB_PASSWORD }}' };
  const place = items(t, { a: whole('echo $LOGIN > out') }, { top: { variables } });
  await place.ran();
  await place.ran('--set', 'DB_PASSWORD=second-5ecret');
  assert.deepEqual(place.lines('out'), ['-u me -p second-5ecret']);
  assert.doesNotMatch(place.read(JOURNAL), /5ecret/);
});

test('a column that names a unit’s container image counts for that unit', async (t) => {
  const units = [{ name: 'item', file: 'items.csv' }];
  const operator = { type: 'apptainer', image: 'docker://${{ unit.image }}' };
  const files = {
    'items.csv': 'id,image\na,tool:1\nb,tool:1\n',
    'item/a/out': '',
    'item/b/out': '',
  };
  const place = items(
    t,
    { a: { operator, products: { out: { path: 'out', final: true } } } },
    { files, campaign: { units } },
  );
  await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
  assert.equal((await place.json('run', '--dry-run')).to_run, 0);
  place.write('items.csv', 'id,image\na,tool:1\nb,tool:2\n');
  assert.equal((await place.json('run', '--dry-run')).to_run, 1);
});

test('an input counts for every value of a sweep', async (t) => {
  const a = whole('cat ${{ BAND }}.ini > ${{ BAND }}.out', { ...sweep, inputs: ['${{ BAND }}.ini'] });
  const place = items(t, { a }, { top: { variables: { BAND } }, files: { 'g.ini': 'v1', 'r.ini': 'v1' } });
  await place.ran();
  place.write('r.ini', 'v2');
  await place.ran();
  assert.equal(place.read('r.out'), 'v2');
});

test('an edited result pattern reaches the task that reads the result', async (t) => {
  const tasks = (word) => ({
    count: whole('echo stars=3 galaxies=7', { result: { n: `${word}=(\\d+)` } }),
    use: whole('echo ${{ results.count.n }} > out', { depends_on: ['count'] }),
  });
  const place = items(t, tasks('stars'));
  await place.ran();
  place.define(tasks('galaxies'));
  await place.ran();
  assert.deepEqual(place.lines('out'), ['7']);
});

test('an edited column redoes the gather that finds it in its upstream file, and nothing else', async (t) => {
  const tasks = { count: {}, compare: whole('cp "$SPFLOW_UPSTREAM_FILE" out', { depends_on: ['count'] }) };
  const campaign = { units: [{ name: 'item', file: 'items.csv' }] };
  const place = items(t, tasks, { campaign, files: { 'items.csv': 'id,condition\na,control\nb,control\n' } });
  await place.ran();
  place.write('items.csv', 'id,condition\na,control\nb,treated\n');
  assertRan(await place.ran(), 'compare');
  assert.match(place.read('out'), /treated/);
  assertRan(await place.ran());
});

test('a column that is added for notes is named as the reason, and can be accepted; a new unit cannot', async (t) => {
  const tasks = { count: {}, scale: whole('true', { depends_on: ['count'] }), apply: { depends_on: ['scale'] } };
  const campaign = { units: [{ name: 'item', file: 'items.csv' }] };
  const place = items(t, tasks, { campaign, files: { 'items.csv': 'id\na\nb\n' } });
  await place.ran();
  place.write('items.csv', 'id,notes\na,cloudy\nb,\n');
  assert.match(
    (await place.ok('run', '--dry-run', '-v')).stdout,
    /^scale +the columns or names of its units changed$/m,
  );
  assert.deepEqual(await place.json('accept'), { accepted: { scale: 1 }, renamed: {}, to_run: 0 });
  assertRan(await place.ran());
  place.write('items.csv', 'id,notes\na,cloudy\nb,\nc,\n');
  assert.deepEqual((await place.json('accept')).accepted, {});
  assertRan(await place.ran(), 'count[c]', 'scale', 'apply[a]', 'apply[b]', 'apply[c]');
});

test('an unpacked image in the workspace may move with it', async (t) => {
  const operators = [{ name: 'box', type: 'apptainer', image: '${{ workspace.dir }}/image' }];
  const a = { operator: 'box', products: { out: { path: 'out', final: true } } };
  const place = items(t, { a }, { top: { operators }, files: { 'image/x': '', 'run/a/out': '', 'run/b/out': '' } });
  await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
  cpSync(place.dir, place.path('../moved'), { recursive: true });
  const moved = ['-f', '../moved/sflow.yaml', '--workspace-dir', '../moved'];
  assert.equal((await place.json('run', '--dry-run', ...moved)).to_run, 0);
});
