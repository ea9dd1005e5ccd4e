import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { encodeLine } from '../../src/journal/lines.ts';
import { killDuring } from '../recovery/support.ts';
import { assertRan, fromStamps, items, JOURNAL, psfs, survey, wholeTile } from '../support/campaign.ts';

const SNAPSHOT = 'products/.spflow/snapshot';

async function finished(t) {
  const place = survey(t);
  await place.ran();
  return place;
}

function zero(place, from, length) {
  place.write(JOURNAL, fs.readFileSync(place.path(JOURNAL)).fill(0, from, from + length));
}

for (const [what, tail] of [
  ['a torn last line', '{"crc":"0123abcd","t":"sta'],
  ['a tail of zeros', '\0'.repeat(4096)],
]) {
  test(`${what} is dropped with a word, and loses nothing`, async (t) => {
    const place = await finished(t);
    fs.appendFileSync(place.path(JOURNAL), tail);
    assert.equal((await place.json('status')).counts.catalogue.done, 2);
    place.list(1, 2, 3);
    assertRan(await place.ran(), wholeTile(3), psfs(3, 4));
    assert.match(place.output, /cut short/);
    assertRan(await place.ran());
  });
}

test('a block of zeros is reported, and repair loses no work that the snapshot knew', async (t) => {
  const place = await finished(t);
  zero(place, 8192, 4096);
  const { code, output } = await place.spflow('run');
  assert.equal(code, 5, output);
  assert.match(output, /journal\.jsonl.*spflow repair/s);
  assert.match((await place.ok('repair')).stdout, /no work is lost/);
  assertRan(await place.ran());
  for (const command of [['status'], ['report'], ['why', '*'], ['logs', 'stamps']]) await place.ok(...command);
  assert.match((await place.ok('repair')).stdout, /whole/);
  place.remove('products/2.txt');
  assertRan(await place.ran(), fromStamps(2), psfs(2, 3));
});

test('wherever the zeros fall in a journal with no snapshot, repair and adopt lead to the same catalogues', async (t) => {
  const place = await finished(t);
  const whole = fs.readFileSync(place.path(JOURNAL));
  for (let from = 0; from < whole.length - 4500; from += 4096) {
    place.remove('products/.spflow');
    place.write(JOURNAL, whole);
    zero(place, from, 4096);
    await place.exits(5, 'run');
    assert.match((await place.ok('repair')).stdout, /spflow adopt/);
    await place.ok('adopt', '-f', 'sflow.yaml', '--yes');
    const ran = await place.ran();
    assert.deepEqual(ran, [...new Set(ran)], `with zeros at ${from}, something ran twice: ${ran}`);
    assertRan(await place.ran());
    place.assertCatalogues([1, 2]);
  }
});

test('a split whose records were zeroed still gathers each object once', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.fault('catalogue[1]');
  await place.ranExiting(1);
  place.mend();
  place.remove(SNAPSHOT);
  zero(place, place.read(JOURNAL).indexOf('"t":"cut"'), 20);
  await place.ok('repair');
  await place.ran('--set', 'CHUNKS=1');
  place.assertCatalogues([1]);
});

test('damage that keeps the journal’s size and time is reported', async (t) => {
  const place = await finished(t);
  execFileSync('cp', ['-p', place.path(JOURNAL), place.path('before')]);
  zero(place, 500, 10);
  execFileSync('touch', ['-r', place.path('before'), place.path(JOURNAL)]);
  assert.match((await place.exits(5, 'status')).stderr, /is damaged/);
});

test('a journal shorter than its snapshot is reported, and repaired from it', async (t) => {
  const place = await finished(t);
  fs.truncateSync(place.path(JOURNAL), 5000);
  assertRan(await place.ranExiting(5));
  await place.ok('repair');
  assertRan(await place.ran());
});

test('a damaged or missing snapshot costs nothing', async (t) => {
  const place = await finished(t);
  place.write(SNAPSHOT, place.read(SNAPSHOT).slice(0, 100));
  assertRan(await place.ran());
  fs.rmSync(place.path(SNAPSHOT), { force: true });
  assertRan(await place.ran());
});

test('a state of a later format is refused, by repair too, and left as it is', async (t) => {
  const place = await finished(t);
  const later = `${encodeLine({ t: 'journal', format: 99 })}a line in that format\n`;
  const upgraded = [place.read(JOURNAL) + later, fs.readFileSync(place.path(SNAPSHOT))];
  for (const [journal, snapshot] of [upgraded, [later, encodeLine({ format: 99 })]]) {
    place.write(JOURNAL, journal);
    place.write(SNAPSHOT, snapshot);
    for (const command of ['run', 'status', 'repair'])
      assert.match((await place.exits(2, command)).output, /format 99, from a newer spflow/);
    assert.equal(place.read(JOURNAL), journal);
    assert.deepEqual(fs.readFileSync(place.path(SNAPSHOT)), Buffer.from(snapshot));
  }
});

test('a dry-run writes nothing, before the first run or after a crash', async (t) => {
  const place = survey(t, { tiles: [1] });
  const before = place.filesIn('.');
  await place.ok('run', '--dry-run');
  assert.deepEqual(place.filesIn('.'), before);
  await killDuring(place, 'stamps[1]');
  const journal = place.read(JOURNAL);
  assert.equal((await place.json('run', '--dry-run', '--force', 'find')).counts.catalogue.to_run, 1);
  assert.equal(place.read(JOURNAL), journal);
});

test('secrets reach the task and stay out of the state and the output', async (t) => {
  const secrets = ['in-the-recipe-1', 'from-set-2', 'from-the-caller-3', 'in-a-url-4', 'in-env-5', 'edited-6'];
  const variables = { DB_PASSWORD: secrets[0], API_TOKEN: 'none', ARCHIVE: 'none' };
  const env = { FROM_CALLER: '${{ env.VOS_CERT }}', ACCESS_KEY: secrets[4] };
  const script = 'echo "$DB_PASSWORD ${{ API_TOKEN }} $FROM_CALLER $ARCHIVE $ACCESS_KEY" > seen';
  const place = items(t, { fetch: { env, script } }, { top: { variables }, env: { VOS_CERT: secrets[2] } });
  const settings = (token) => [
    '--set',
    `API_TOKEN=${token}`,
    '--set',
    `ARCHIVE=https://me:${secrets[3]}@archive.invalid`,
  ];
  const printed = [await place.ok('run', '-v', ...settings(secrets[1]))];
  for (const secret of secrets.slice(0, 5)) assert.ok(place.read('run/a/seen').includes(secret), secret);
  printed.push(
    await place.ok('run', '--dry-run', '-v', ...settings(secrets[5])),
    await place.ok('run', ...settings(secrets[5])),
  );
  printed.push(await place.ok('why', 'fetch', ...settings(secrets[5])));
  const kept = place.filesIn('products').map((name) => place.read(`products/${name}`));
  const all = [...kept, ...printed.map(({ output }) => output)].join('\n');
  assert.deepEqual(
    secrets.filter((secret) => all.includes(secret)),
    [],
  );
});
