import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { items } from '../support/campaign.ts';
import { bundle } from '../support/workspace.ts';

const BARE = /\bE[A-Z]{3,}: |^ +at /m;

for (const [what, spoil, words] of [
  [
    'behind a dangling link',
    (place) => fs.symlinkSync('/unmounted/scratch', place.path('products')),
    /work\/products is a link to \/unmounted\/scratch, which does not exist.*Mount or make/,
  ],
  ['under a file', (place) => place.write('products', ''), /work\/products is a file, where a folder is needed/],
  ['in a loop of links', (place) => fs.symlinkSync('products', place.path('products')), /Mend the links/],
  [
    'whose journal is a folder',
    (place) => place.write('products/.spflow/journal.jsonl/file', ''),
    /A file is needed there/,
  ],
]) {
  test(`a state ${what} is explained by every command`, async (t) => {
    const place = items(t, { work: {} });
    spoil(place);
    assert.match((await place.exits(5, 'run')).output, words);
    for (const command of ['run --dry-run', 'run --detach', 'status', 'adopt', 'accept', 'repair', 'cancel', 'doctor'])
      assert.doesNotMatch((await place.spflow(...command.split(' '))).output, BARE, command);
  });
}

test('a unit folder that cannot be made fails its task in words', async (t) => {
  const place = items(t, { work: {} }, { files: { run: '' } });
  await place.ranExiting(1);
  assert.match(place.output, /work\/run is a file, where a folder is needed/);
});

test('a removed current folder and a full standard output are explained', (t) => {
  const place = items(t, { work: {} });
  const shell = (script) =>
    spawnSync('bash', ['-c', script, process.execPath, bundle], { cwd: place.dir, encoding: 'utf8' });
  assert.match(shell('mkdir gone; cd gone; rmdir ../gone; "$0" "$1" status').stderr, /Change to a folder that exists/);
  const { status, stderr } = shell('"$0" "$1" schema > /dev/full');
  assert.deepEqual([status, /cut short/.test(stderr)], [5, true]);
});
