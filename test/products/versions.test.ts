import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const RANDOM = 'cat /proc/sys/kernel/random/uuid';
const out = (path, life) => ({ [path]: { path, ...(life && { [life]: true }) } });
/** Joins what it reads, so that one line comes out only if all stands on one version. */
const joins = (name, from, life, edit = '') => ({
  depends_on: from,
  script: `sort -u ${from.join(' ')} > ${name} ${edit}`,
  products: out(name, life),
});
const split = (more) => ({ script: `${RANDOM} > split`, products: out('split', 'temporary'), ...more });
const study = (t, tasks) => items(t, tasks, { files: { 'items.txt': 'a\n' }, top: { variables: { N: 1 } } });
const names = (...tasks) => tasks.map((task) => `${task}[a]`);

for (const life of [undefined, 'final']) {
  test(`a ${life ?? 'plain'} model is trained again on a restored split, and other readers stay finished`, async (t) => {
    const place = study(t, {
      split: split(),
      plot: joins('plot', ['split'], 'final'),
      train: joins('train', ['split'], life),
      pack: joins('pack', ['train']),
      score: joins('score', ['split', 'pack'], 'final', '# $N'),
    });
    await place.ran();
    assertRan(await place.ran('-s', 'N=2'), names('split', 'train', 'pack', 'score'));
    assert.match(place.output, /split\[a\] was restored.*train\[a\].*reproducible: true/);
    assert.equal(place.lines('run/a/score').length, 1);
    assertRan(await place.ran('-s', 'N=2'));
  });
}

test('two branches of one unit that read different versions are not joined', async (t) => {
  const place = study(t, {
    split: split(),
    train: joins('train', ['split']),
    features: joins('features', ['split'], undefined, '# $N'),
    score: joins('score', ['train', 'features'], 'final'),
  });
  await place.ran();
  await place.ran('-s', 'N=2');
  assert.equal(place.lines('run/a/score').length, 1);
});

test('a restore whose final product no longer goes with the rest counts as a rerun', async (t) => {
  const products = { ...out('split', 'temporary'), ...out('seed', 'final') };
  const place = study(t, {
    split: { script: `${RANDOM} | tee split > seed`, products },
    score: { depends_on: ['split'], script: 'sort -u split seed > score # $N', products: out('score', 'final') },
  });
  await place.ran();
  await place.ran('-s', 'N=2');
  assert.deepEqual(place.lines('run/a/score'), place.lines('run/a/seed'));
});

for (const [why, more] of [
  ['gives the same digest', { script: 'echo same > split' }],
  ['is said to be reproducible', { reproducible: true }],
]) {
  test(`a restore that ${why} redoes no reader`, async (t) => {
    const place = study(t, {
      split: split(more),
      train: joins('train', ['split'], 'final'),
      score: joins('score', ['split', 'train'], 'final', '# $N'),
    });
    await place.ran();
    assertRan(await place.ran('-s', 'N=2'), names('split', 'score'));
  });
}

test('an appended unit that gets another version redoes no neighbour, though a gather joins them', async (t) => {
  const place = items(t, {
    split: { ...split(), for_each: '' },
    fit: { depends_on: ['split'], script: 'cp ../../split fit', products: out('fit', 'final') },
    all: { for_each: '', depends_on: ['fit'], script: 'cat run/*/fit > all', products: out('all', 'final') },
  });
  await place.ran();
  place.write('items.txt', 'a\nb\nc\n');
  assertRan(await place.ran(), 'split', 'fit[c]', 'all');
});

test('a checkpoint is not resumed on another version of what it read', async (t) => {
  const place = study(t, {
    split: split(),
    train: {
      depends_on: ['split'],
      script: ['cat split >> steps', 'test -e ../../mended', 'sort -u steps > model'],
      products: { ...out('steps', 'checkpoint'), ...out('model', 'final') },
    },
  });
  await place.ranExiting(1);
  place.remove('run/a/split');
  place.write('mended', '');
  await place.ran();
  assert.equal(place.lines('run/a/model').length, 1);
});

test('readers that start together all wait for the work that one of them finds outdated', async (t) => {
  const scores = ['first', 'second', 'third'];
  const place = study(t, {
    split: split(),
    train: joins('train', ['split'], 'final'),
    ...Object.fromEntries(scores.map((name) => [name, joins(name, ['split', 'train'], 'final', '# $N')])),
  });
  await place.ran();
  await place.ran('-s', 'N=2', '-j', '4');
  for (const name of scores) assert.equal(place.lines(`run/a/${name}`).length, 1, name);
});

test('a product that was reclaimed, and has since been made final, is restored as another version', async (t) => {
  const tasks = (life) => ({
    split: split({ products: out('split', life) }),
    train: joins('train', ['split']),
    score: joins('score', ['split', 'train'], 'final', '# $N'),
  });
  const place = study(t, tasks('temporary'));
  await place.ran();
  place.define(tasks('final'));
  await place.ran('-s', 'N=2');
  assert.equal(place.lines('run/a/score').length, 1);
});

test('work that is outdated together is made again from one restore, even a task at a time', async (t) => {
  const from = (name) => `\${{ units.item | map(attribute='dir') | join('/${name} ') }}/${name}`;
  const place = study(t, {
    split: split(),
    features: joins('features', ['split'], 'temporary'),
    train: joins('train', ['split'], 'final'),
    score: {
      for_each: null,
      depends_on: ['features', 'train'],
      script: `sort -u ${from('features')} ${from('train')} > \${{ products.score }} # $N`,
      products: { score: { path: '${{ workspace.dir }}/score' } },
    },
  });
  await place.ran();
  await place.ran('-s', 'N=2', '-j', '1');
  assert.equal(place.lines('score').length, 1);
});

test('a skipped task does not stand on the version that its dependencies read', async (t) => {
  const making = (script, depends_on, more) => ({
    script,
    depends_on,
    products: { out: { path: script.split('> ')[1], ...more } },
  });
  const tasks = {
    draw: making('echo $RANDOM$RANDOM > drawn', [], { temporary: true }),
    train: making('cat drawn > model', ['draw'], { temporary: true }),
    tune: { ...making('cat model > tuned', ['train']), when: '${{ false }}' },
    plot: making('cat model > plot', ['train'], { final: true }),
    score: making('echo $N $(cat drawn) > score', ['tune', 'draw'], { final: true }),
  };
  const place = items(t, tasks, { files: { 'items.txt': 'a\n' }, top: { variables: { N: 1 } } });
  await place.ran();
  assertRan(await place.ran('-s', 'N=2'), 'draw[a]', 'score[a]');
});
