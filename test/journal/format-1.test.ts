// format-1/ is a finished campaign as the first release wrote it, with a record of every type. It must never be made
// again: if these tests fail, users' states would not open, or their finished work would be redone.
import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';

const DONE = { find: 2, psf: 3, stamps: 2, fit: 4, catalogue: 2, plot: 2, summary: 1 };

function frozen(t) {
  const place = workspace(t);
  fs.cpSync(new URL('format-1', import.meta.url), place.dir, { recursive: true });
  return place;
}

const starts = (place) => place.lines('state/journal.jsonl').filter((line) => line.includes('"t":"start"')).length;

for (const hasSnapshot of [true, false]) {
  test(`a state of format 1 opens ${hasSnapshot ? 'with' : 'without'} its snapshot, and has nothing to redo`, async (t) => {
    const place = frozen(t);
    if (!hasSnapshot) place.remove('state/snapshot');
    const { counts } = await place.json('status', '--state-dir', 'state');
    for (const [task, done] of Object.entries(DONE))
      assert.deepEqual([counts[task].total, counts[task].done], [done, done], task);
    assert.match((await place.ok('repair', '--state-dir', 'state')).output, /is whole/);
    assert.equal((await place.json('run', '--dry-run')).to_run, 0);
    const before = starts(place);
    await place.ok('run');
    assert.equal(starts(place), before);
  });
}

test('a snapshot of format 1 is read, so it can stand in for a journal that is lost', async (t) => {
  const place = frozen(t);
  place.remove('state/journal.jsonl');
  await place.ok('repair', '--state-dir', 'state');
  // The snapshot ends before the last task's start.
  const { counts, to_run } = await place.json('run', '--dry-run');
  assert.deepEqual([to_run, counts.summary.to_run], [1, 1]);
});

test('a campaign of format 1 carries on', async (t) => {
  const place = frozen(t);
  place.remove('catalogue-2.txt');
  await place.ok('run');
  assert.deepEqual(place.lines('catalogue-2.txt'), ['1', '2', '3']);
  assert.equal((await place.json('run', '--dry-run')).to_run, 0);
});
