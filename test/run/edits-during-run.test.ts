import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

const WAYS = {
  input: { task: { inputs: ['cuts/cut.txt'] } },
  'input folder': { task: { inputs: ['cuts'] } },
  'unit’s input': { task: { inputs: ['cuts/${{ unit.id[:0] }}cut.txt'] } },
  artifact: { top: { artifacts: { CUT: 'fs://cuts/cut.txt' } }, path: '$CUT' },
  'named file': {},
};

/** Items a, b and c copy a file to their product. Item b reads it between two gates. */
function gated(t, { task, top, path = '../../cuts/cut.txt' }) {
  const gate = (name) =>
    `[[ \${{ unit.id }} != b ]] || { touch ../../at-${name}; until [[ -e ../../${name} ]]; do sleep 0.02; done; }`;
  const script = [gate('read'), `cat ${path} > out`, gate('end')];
  const fit = { ...task, script, products: { out: { path: 'out', final: true } } };
  const place = items(t, { fit }, { top, files: { 'cuts/cut.txt': 'old', 'items.txt': 'a\nb\nc\n' } });
  return Object.assign(place, {
    reach: (name) => until(() => place.exists(`at-${name}`)),
    outs: () => ['a', 'b', 'c'].map((id) => place.read(`run/${id}/out`)).join(' '),
  });
}

for (const [name, way] of Object.entries(WAYS)) {
  test(`a run does not end well with two versions of its ${name}`, async (t) => {
    const place = gated(t, way);
    const run = place.start('run', '-j', '1');
    await place.reach('read');
    place.write('cuts/cut.txt', 'new');
    for (const gate of ['read', 'end']) place.write(gate, '');
    const { code, output } = await run.result;
    assert.equal(code, 4, output);
    assert.equal(output.match(/cuts\S* changed during the run/g).length, 1, output);
    place.write('cuts/cut.txt', 'old');
    place.takeTrace();
    assertRan(await place.ran(), 'fit[b]', 'fit[c]');
    assert.equal(place.outs(), 'old old old');
  });

  test(`an attempt does not count if its ${name} was swapped and put back`, async (t) => {
    const place = gated(t, way);
    const run = place.start('run', '-j', '1');
    await place.reach('read');
    fs.renameSync(place.path('cuts/cut.txt'), place.path('kept'));
    place.write('cuts/cut.txt', 'new');
    place.write('read', '');
    await place.reach('end');
    fs.renameSync(place.path('kept'), place.path('cuts/cut.txt'));
    place.write('end', '');
    assert.equal((await run.result).code, 0);
    assert.equal(place.outs(), 'old old old');
  });
}

for (const name of ['input', 'named file']) {
  test(`the next driver does not count an attempt whose ${name} changed`, async (t) => {
    const place = gated(t, WAYS[name]);
    const run = place.start('run', '-j', '1');
    await place.reach('read');
    run.child.kill('SIGSTOP');
    place.write('cuts/cut.txt', 'new');
    for (const gate of ['read', 'end']) place.write(gate, '');
    const runners = 'products/.spflow/runners';
    const ended = () => fs.readdirSync(place.path(runners)).flatMap((file) => place.lines(`${runners}/${file}`));
    await until(() => ended().filter((line) => line.startsWith('end ')).length === 2).finally(() =>
      run.child.kill('SIGKILL'),
    );
    await run.result;
    place.write('cuts/cut.txt', 'old');
    await place.ran();
    assert.equal(place.outs(), 'old old old');
  });
}

test('an edit to a frozen folder leaves the run alone, and counts in the next', async (t) => {
  const place = gated(t, { top: { artifacts: { CUTS: { uri: 'fs://cuts', freeze: true } } }, path: '$CUTS/cut.txt' });
  const run = place.start('run', '-j', '1');
  await place.reach('read');
  place.write('cuts/cut.txt', 'new');
  for (const gate of ['read', 'end']) place.write(gate, '');
  assert.equal((await run.result).code, 0);
  assert.equal(place.outs(), 'old old old');
  await place.ran();
  assert.equal(place.outs(), 'new new new');
});
