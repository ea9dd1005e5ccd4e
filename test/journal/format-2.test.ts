// format-2/ is a finished campaign as release 0.2.0 wrote it. It must never be made again: if these tests fail, users'
// states would not open, or their finished work would be redone.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';

function frozen(t) {
  const place = workspace(t);
  fs.cpSync(new URL('format-2', import.meta.url), place.dir, { recursive: true });
  return place;
}

const starts = (place) => place.lines('state/journal.jsonl').filter((line) => line.includes('"t":"start"')).length;

for (const hasSnapshot of [true, false]) {
  test(`a state of format 2 opens ${hasSnapshot ? 'with' : 'without'} its snapshot, and has nothing to redo`, async (t) => {
    const place = frozen(t);
    if (!hasSnapshot) place.remove('state/snapshot');
    const { counts } = await place.json('status', '--state-dir', 'state');
    assert.deepEqual([counts.map.done, counts.call.done, counts.call.skipped, counts.joint.done], [3, 4, 1, 2]);
    assert.match((await place.ok('report', '--state-dir', 'state')).output, /One lane is all there is/);
    assert.match((await place.ok('repair', '--state-dir', 'state')).output, /is whole/);
    const before = starts(place);
    await place.ok('run');
    assert.equal(starts(place), before);
  });
}

test('a campaign of format 2 still knows its products, and the files that it read', async (t) => {
  const place = frozen(t);
  place.write('joint-chrY.txt', 'edited by hand\n');
  assert.match((await place.exits(4, 'run')).output, /joint-chrY.txt has changed/);
  place.remove('joint-chrY.txt');
  await place.ok('run');
  assert.deepEqual(place.lines('joint-chrY.txt'), ['A1', 'A2']);
  place.write('map.sh', 'cat "$1"\n');
  assert.equal((await place.json('run', '--dry-run')).counts.map.to_run, 3);
});
