import assert from 'node:assert/strict';
import { utimesSync } from 'node:fs';
import { test } from 'node:test';
import { items } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

const one = (t, tasks, files, rest) => items(t, tasks, { files: { 'items.txt': 'a\n', ...files }, ...rest });
const final = (path) => ({ path, final: true });

const train = {
  script: ['bash "$HERE/step.sh" >> steps', 'bash "$HERE/$(echo hook)"', 'cp steps model'],
  products: { steps: { path: 'steps', checkpoint: true }, model: final('model') },
};

test('a checkpoint is not resumed by an edited program', async (t) => {
  const place = one(t, { train }, { 'step.sh': 'echo v1', hook: 'exit 1' });
  await place.ranExiting(1);
  await place.ranExiting(1);
  assert.deepEqual(place.lines('run/a/steps'), ['v1', 'v1']);
  place.write('step.sh', 'echo v2');
  place.write('hook', '');
  await place.ran();
  assert.deepEqual(place.lines('run/a/model'), ['v2']);
});

test('a checkpoint does not outlive an attempt that overlapped an edit, though that was undone', async (t) => {
  const hook = `echo 'echo v2' > "$HERE/step.sh"; bash "$HERE/step.sh" >> steps; echo 'echo v1' > "$HERE/step.sh"; : > "$0"`;
  const place = one(t, { train }, { 'step.sh': 'echo v1\n', hook });
  await place.ran();
  assert.deepEqual(place.lines('run/a/model'), ['v1']);
});

test('a checkpoint survives interruptions, though the program keeps writing a file that the script names', async (t) => {
  const script = [
    'echo step >> steps',
    'bash "$HERE/step.sh" "$HERE/progress.csv"',
    'test $(wc -l < steps) -ge 5 || { echo waits >> "$HERE/trace"; sleep 100; }',
    'cp steps model',
  ];
  const place = one(t, { train: { ...train, script } }, { 'step.sh': 'echo x >> "$1"' });
  for (let cutOff = 0; cutOff < 4; cutOff++) {
    const { child, result } = place.start('run');
    await place.untilRunning('waits');
    child.kill('SIGTERM');
    await result;
    place.takeTrace();
  }
  assert.equal(place.lines('run/a/steps').length, 4);
  await place.ran();
});

for (const [outer, inner] of [
  [{ path: 'out' }, { path: 'out/steps', checkpoint: true }],
  [{ path: 'out', checkpoint: true }, { path: 'out/steps' }],
]) {
  test(`a checkpoint may not ${outer.checkpoint ? 'hold' : 'lie in'} a product that is cleared`, async (t) => {
    const place = one(t, { train: { script: 'mkdir -p out; touch out/steps', products: { outer, inner } } });
    assert.deepEqual(await place.ranExiting(2), []);
    assert.match(place.output, /holds the (checkpoint )?product "inner"/);
  });
}

test('a restore leaves the manifest in a final folder as it was', async (t) => {
  const place = one(t, {
    make: {
      script: 'mkdir out; echo 1 > out/x; echo 1 > tmp',
      products: { out: final('out'), tmp: { path: 'tmp', temporary: true } },
      probes: { completeness: { manifest: 'out/manifest.json', floors: { x: { glob: 'out/x', min: 1 } } } },
    },
    use: { depends_on: ['make'], script: 'cp tmp used', products: { used: final('used') } },
  });
  await place.ran();
  await place.ran('--force', 'use');
  assert.deepEqual(await place.ran(), []);
});

test("a manifest does not replace a user's file", async (t) => {
  const completeness = { manifest: '${{ workspace.dir }}/manifest.json', floors: { x: { glob: 'x', min: 1 } } };
  const place = one(t, { make: { script: 'touch x', probes: { completeness } } }, { 'manifest.json': 'mine' });
  await place.ranExiting(4);
  assert.equal(place.read('manifest.json'), 'mine');
});

test("a user's list that a task adds to is never cleared", async (t) => {
  const units = [{ name: 'item', file: 'items.txt', listed_by: 'find', dir: 'run/${{ unit.id }}' }];
  const find = { for_each: '', script: 'grep -qx b "$HERE/items.txt" || echo b >> "$HERE/items.txt"' };
  const place = one(t, { find, use: { depends_on: ['find'] } }, {}, { campaign: { units } });
  await place.ran();
  await place.ok('adopt');
  await place.ran('--force', 'find');
  assert.deepEqual(place.lines('items.txt'), ['a', 'b']);
});

test('a chunk of an old cut that was changed is not left for the gather', async (t) => {
  const tasks = (count) => ({
    part: {
      replicas: { count, split: 4 },
      script: 'echo ${{ replica.first }} > part${{ replica.first }}.txt',
      products: { out: 'part${{ replica.first }}.txt' },
    },
    join: { depends_on: ['part'], script: 'cat part*.txt > all', products: { all: final('all') } },
  });
  const place = one(t, tasks(4));
  await place.ran();
  place.write('run/a/part4.txt', 'mine\n');
  place.define(tasks(2));
  await place.ranExiting(4, '--force', 'part');
  await place.ran('--yes');
  assert.deepEqual(place.lines('run/a/all'), ['1', '3']);
});

for (const [how, isSeen] of [
  ['without a word from its runner gets its final folder back', false],
  ["does not take a user's folder for its final one", true],
]) {
  test(`a restore of format 1 that was cut off ${how}`, async (t) => {
    const make = {
      script: ['mkdir out', 'echo half | tee out/x > tmp', 'bash "$HERE/$(echo hook)"', 'echo whole > out/x'],
      products: { out: final('out'), tmp: { path: 'tmp', temporary: true } },
    };
    const place = one(t, { make, use: { depends_on: ['make'] } }, { hook: '' });
    await place.ran();
    place.write('hook', 'echo waits >> "$HERE/trace"; sleep 100');
    const { child, result } = place.start('run', '--force', 'use');
    await place.untilRunning('waits');
    child.kill('SIGKILL');
    await result;
    const runners = 'products/.spflow/runners';
    const record = `${runners}/${place.filesIn(runners).find((name) => /^hello /.test(place.read(`${runners}/${name}`)))}`;
    await until(() => place.lines(record).includes('bye'), 'the runner to leave');
    place.write('hook', '');
    place.rewriteJournal(({ stamps, read, ...rest }) => (rest.t === 'stamp' ? [] : rest));
    if (!isSeen) place.write(record, `${place.lines(record)[0]}\n`);
    const longAgo = new Date(Date.now() - 600_000);
    utimesSync(place.path(record), longAgo, longAgo);
    if (isSeen) {
      place.write('run/a/out/x', 'mine\n');
      await place.ranExiting(4);
      assert.match(place.output, /run\/a\/out was not made by this campaign/);
    } else {
      await place.ran();
    }
    assert.deepEqual(place.lines('run/a/out/x'), [isSeen ? 'mine' : 'whole']);
  });
}

test('readers of an undeclared file that each restore rewrites do not outdate each other', async (t) => {
  const reader = (name) => ({
    depends_on: ['make'],
    script: `cat tmp header.txt > ${name}`,
    products: { out: final(name) },
  });
  const make = { script: 'bash "$HERE/make.sh"', products: { tmp: { path: 'tmp', temporary: true } } };
  const files = { 'make.sh': 'echo 1 > tmp; date +%s%N > header.txt' };
  const place = one(t, { make, left: reader('left'), right: reader('right') }, files);
  await place.ran();
  assert.deepEqual(await place.ran('--force', 'left'), ['left[a]', 'make[a]']);
  assert.match(place.output, /make seems to write the file run\/a\/header.txt/);
  assert.deepEqual(await place.ran(), []);
});
