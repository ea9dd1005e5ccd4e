import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { assertRan, numbers, survey } from '../support/campaign.ts';
import { requires } from '../support/services.ts';

const TILES = numbers(4);
const FILL = 'cat /dev/zero > "$SMALL/filler" 2> /dev/null || :';

/** A survey with one of its folders on a filesystem of 1 MiB. */
function onSmallDisk(t, folder, tiles = TILES) {
  const small = fs.mkdtempSync(join(tmpdir(), 'spflow-small-'));
  const place = survey(t, { tiles, env: { SMALL: small } });
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', small]);
  t.after(() => {
    execFileSync('umount', ['--lazy', small]);
    fs.rmdirSync(small);
  });
  fs.mkdirSync(join(place.path(folder), '..'), { recursive: true });
  fs.symlinkSync(small, place.path(folder));
  return Object.assign(place, {
    fill: () => execFileSync('bash', ['-c', FILL], { env: place.env }),
    free: () => fs.rmSync(join(small, 'filler')),
  });
}

for (const [what, folder] of [
  ['the intermediates', 'run'],
  ['the state', 'products/.spflow'],
  ['the state and the catalogues', 'products'],
]) {
  test(
    `a disk that fills under ${what} stops the run with a message, and loses no work`,
    requires('tmpfs'),
    async (t) => {
      const place = onSmallDisk(t, folder);
      place.fault('stamps[2]', FILL);
      const first = await place.ranExiting(4, '-j', '1');
      assert.match(place.output, /is full/);
      assert.doesNotMatch(place.output, /^\s+at /m);
      assert.ok(!first.includes('catalogue[4]'), 'it went on starting work');
      // A reclaim may free a little room after the filling, so more than one attempt can meet the full disk.
      const succeeded = place
        .records()
        .filter(({ t, failure }) => t === 'end' && !failure)
        .map(({ task, unit }) => `${task}[${unit}]`);
      assert.ok(succeeded.includes('stamps[1]'));
      place.mend();
      await place.exits(4, 'run');
      place.takeTrace();
      place.free();
      const again = (await place.ran()).filter((name) => first.includes(name));
      assert.ok(again.length <= 2 && !again.some((name) => succeeded.includes(name)), `${again} ran twice`);
      place.assertCatalogues(TILES);
    },
  );
}

test('a forced rerun on a full disk keeps the old catalogue', requires('tmpfs'), async (t) => {
  const place = onSmallDisk(t, 'products', [1]);
  await place.ran();
  place.fault('catalogue[1]', FILL);
  await place.ranExiting(4, '--force', 'catalogue');
  place.assertCatalogues([1]);
  await place.ok('status');
  place.mend();
  place.free();
  assertRan(await place.ran(), 'catalogue[1]');
});

const until = (condition) => `until ${condition}; do sleep 0.02; done`;
const BIG = { script: 'head -c 500K /dev/zero > run/big', products: { big: { path: 'run/big', temporary: true } } };
const FAIL_ONCE_FREED = ['touch full', until('[ -z "$(find run/ -name big -o -name "*trash*")" ]'), 'exit 1'].join(
  '; ',
);
const writer = (firstTry) => ({
  script: [`[ -e full ] || { ${firstTry}; }`, 'echo made > run/out'],
  products: { out: 'run/out' },
});

const RUN_OWN = ['run', '-f', 'own.yaml', '-j', '2'];

function withTasks(place, tasks) {
  place.write('own.yaml', JSON.stringify({ campaign: {}, workflow: { name: 'own', tasks } }));
  return place;
}

async function assertTriedAgain(place) {
  const { output } = await place.ok(...RUN_OWN);
  assert.match(output, /the disk was full while it ran/);
  assert.equal(place.read('run/out'), 'made\n');
}

test('a task that failed on a full disk is tried again once a reclaim has made room', requires('tmpfs'), async (t) => {
  const place = withTasks(onSmallDisk(t, 'run', [1]), {
    big: BIG,
    reader: { depends_on: ['big'], script: ['touch read', until('[ -e full ]')] },
    writer: writer(`${until('[ -e read ]')}; ${FILL}; ${FAIL_ONCE_FREED}`),
  });
  await assertTriedAgain(place);
});

/** A reclaim on a full disk, during which `last` begins. It frees nothing until there is a file `full`, and then lingers. */
function duringSlowReclaim(t, lingerMs, last) {
  const place = onSmallDisk(t, 'run', [1]);
  const slowly = `
    const fs = require('node:fs');
    const { setTimeout: pause } = require('node:timers/promises');
    const { rm } = fs.promises;
    fs.promises.rm = async (path, options) => {
      if (!path.includes('spflow-trash')) return rm(path, options);
      fs.writeFileSync('deleting', '');
      while (!fs.existsSync('full')) await pause(20);
      await rm(path, options);
      await pause(${lingerMs});
    };`;
  place.write('slowly.cjs', slowly);
  place.env.NODE_OPTIONS = '-r ./slowly.cjs';
  return withTasks(place, {
    big: BIG,
    reader: { depends_on: ['big'], script: FILL },
    before: { script: until('[ -e deleting ]') },
    writer: { depends_on: ['before'], ...last },
  });
}

for (const [when, lingerMs] of [
  ['has ended', 0],
  ['is still under way', 2000],
]) {
  test(`so is one that began during a slow reclaim, which ${when} when it is judged`, requires('tmpfs'), (t) =>
    assertTriedAgain(duringSlowReclaim(t, lingerMs, writer(FAIL_ONCE_FREED))),
  );
}

test('a slow reclaim does not hide a fault of the task’s own', requires('tmpfs'), async (t) => {
  const place = duringSlowReclaim(t, 2000, { script: `[ -e full ] || { ${FAIL_ONCE_FREED}; }; exit 7` });
  const { output } = await place.exits(1, ...RUN_OWN);
  assert.match(output, /writer failed \(exit, attempt \d\): exit code 7/);
});

test('on a full disk, a run can still reclaim what --no-clean left', requires('tmpfs'), async (t) => {
  const place = onSmallDisk(t, 'run');
  // What is reclaimed must be room enough for the rest, in whatever order that runs. An exposure is kept until all lists are in.
  place.write('faults/psf.e1', 'ccds=$(seq 0 120)\n');
  await place.ran('--until', 'find');
  await place.ran('--no-clean', '--only', 'tile=[12]');
  place.fill();
  await place.ran();
  place.assertCatalogues(TILES);
});
