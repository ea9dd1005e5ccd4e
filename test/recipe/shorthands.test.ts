// Keys that spare a long recipe from spelling things out for each task.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items } from '../support/campaign.ts';

test('floors share a glob, and a bare number is a min that a fragment can merge with', async (t) => {
  const completeness = {
    glob: '${{ floor.name }}/*-${{ unit.id }}',
    floors: { images: 2, flags: { glob: 'flag' } },
  };
  const script = 'mkdir -p images; touch flag images/1-${{ unit.id }} images/2-a';
  const place = items(t, { cut: { script, probes: { completeness } } });
  await place.ranExiting(1);
  assert.match(place.output, /cut\[b\].*images has 1 of 2/s);
  place.write('lax.yaml', { workflow: { tasks: { cut: { probes: { completeness: { floors: { images: 1 } } } } } } });
  assert.deepEqual(await place.ran('-f', 'sflow.yaml', '-f', 'lax.yaml'), ['cut[b]']);
});

test('follow_inputs counts what an input names, through a cycle, and notices a file that appears', async (t) => {
  const files = { 'etc/main.ini': 'use a.ini\nuse later.ini\n', 'etc/a.ini': 'use sub/b.ini', 'etc/other.ini': '' };
  const place = items(t, { fit: { for_each: '', inputs: ['etc/main.ini'], follow_inputs: 'use (\\S+)' } }, { files });
  place.write('etc/sub/b.ini', 'use a.ini');
  await place.ran();
  place.write('etc/other.ini', 'edited');
  assert.deepEqual(await place.ran(), []);
  for (const name of ['sub/b.ini', 'later.ini']) {
    place.write(`etc/${name}`, 'edited');
    assert.match((await place.ok('run', '--dry-run', '-v')).output, new RegExp(`input ${name}`));
    assert.deepEqual(await place.ran(), ['fit']);
  }
});

test('without backfill, a new task skips units whose inputs are reclaimed until it is named', async (t) => {
  const tasks = {
    fit: { script: 'touch model', products: { model: { path: 'model', temporary: true } } },
    use: { depends_on: ['fit'], script: 'touch out', products: { out: { path: 'out', final: true } } },
  };
  const place = items(t, tasks);
  await place.ran();
  const keep = { depends_on: ['fit'], backfill: false, script: 'cp model kept', products: { kept: 'kept' } };
  place.define({ fit: tasks.fit, keep, use: { ...tasks.use, after: ['keep'] } });
  place.write('items.txt', 'a\nb\nc\n');
  assert.deepEqual(await place.ran(), ['fit[c]', 'keep[c]', 'use[c]']);
  assert.deepEqual(await place.ran('--only', 'item=a'), []);
  assert.deepEqual(await place.ran('--only', 'keep[a]'), ['fit[a]', 'keep[a]']);
  assert.deepEqual(await place.ran('--until', 'keep'), ['fit[b]', 'keep[b]']);
});

test('on_adopt supplies the results of work made elsewhere, and its failure is the reason for a refusal', async (t) => {
  const count = 'n=$(wc -l < rows); echo "rows: $n"';
  const tasks = {
    make: {
      script: ['seq 9 > rows', count],
      on_adopt: [count],
      result: { n: 'rows: (\\d+)' },
      products: { rows: 'rows' },
    },
    use: { depends_on: ['make'], script: 'echo ${{ results.make.n | int }} > n' },
  };
  const place = items(t, tasks, { files: { 'run/a/rows': '1\n2\n', 'run/b/rows/folder': '' } });
  const { adopted, refused } = await place.json('adopt');
  assert.deepEqual(adopted, { make: 1 });
  assert.match(refused[0].why, /on_adopt failed/);
  assert.deepEqual(await place.ran('--only', 'item=a'), ['use[a]']);
  assert.equal(place.read('run/a/n'), '2\n');
});

test('max_timeout shortens long timeouts, and shrinks a group to the time of its jobs', async (t) => {
  const tasks = {
    long: { timeout: '5h' },
    short: { timeout: '7m' },
    first: { timeout: '5h', group: 'pair' },
    second: { timeout: '20m', group: 'pair', depends_on: ['first'] },
  };
  const top = { backends: { cluster: { type: 'slurm', default: true, time: '1h' } } };
  const place = items(t, tasks, { top, workflow: { max_timeout: '1h' } });
  const { output } = await place.ok('run', '--dry-run');
  for (const [name, timeout] of Object.entries({ long: '1h', short: '7m', first: '45m', second: '15m' }))
    assert.match(output, new RegExp(`^ *${name} .* ${timeout}\\b`, 'm'));
});

test('mistakes in these keys are named', async (t) => {
  const place = items(t, {
    a: { probes: { completeness: { floors: { files: 2 } } } },
    b: { follow_inputs: 'use (.*)' },
    c: { inputs: ['items.txt'], follow_inputs: 'use' },
    d: { on_adopt: ['echo ${{ unit.name }}'] },
  });
  const { output } = await place.exits(2, 'validate');
  for (const message of [/"files" needs "glob"/, /needs "inputs"/, /needs a group/, /unit\.name holds text/])
    assert.match(output, message);
});
