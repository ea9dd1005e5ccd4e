import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { assertRan, fromFit, fromStamps, psfs, survey } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';
import { killDuring } from './support.ts';

test('a final product that was set aside is put back after the driver dies', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  place.fault('catalogue[1]', 'echo half > "$HERE/products/1.txt"; sleep 600');
  const { child, result } = place.start('run', '--force', 'catalogue');
  await until(() => place.lines('trace').includes('catalogue[1]') && place.lines('products/1.txt')[0] === 'half');
  child.kill('SIGKILL');
  await result;
  place.takeTrace();
  place.fault('catalogue[1]');
  assertRan(await place.ranExiting(1), 'catalogue[1]');
  place.assertCatalogues([1]);
  assert.deepEqual(fs.readdirSync(place.path('products')), ['.spflow', '1.txt', '1.txt.spflow-failed']);
  assert.equal(place.read('products/1.txt.spflow-failed'), 'half\n');
});

test('a crash does not forget a --force', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran('--no-clean');
  await killDuring(place, 'stamps[1]', '--force', 'stamps');
  assertRan(await place.ran(), fromStamps(1));
});

test('work that ended while its driver was away is kept', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.hold('stamps[1]');
  const { child, result } = place.start('run');
  await place.untilRunning('stamps[1]');
  child.kill('SIGSTOP');
  place.mend();
  const { id } = place.records().findLast(({ t }) => t === 'start');
  await until(() => place.read(`products/.spflow/runners/${id.split('.')[0]}`).includes(`end ${id} `));
  child.kill('SIGKILL');
  await result;
  place.takeTrace();
  assertRan(await place.ran(), fromFit(1));
  place.assertCatalogues([1]);
});

test('a task that ignores TERM is dead before it runs again', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.fault('stamps[1]', 'trap "" TERM HUP; exec 9> lock; flock 9; touch locked; setsid sleep 600 & sleep 600');
  const { child, result } = place.start('run');
  await until(() => place.exists('run/tiles/1/locked'));
  process.kill(-child.pid, 'SIGKILL');
  await result;
  place.fault('stamps[1]', 'flock -n lock true');
  await place.ran();
  place.assertCatalogues([1]);
});

test('an attempt on another host that cannot be proven dead is left alone, with exit 5', async (t) => {
  const place = survey(t, { tiles: [1] });
  await killDuring(place, 'stamps[1]');
  const runners = 'products/.spflow/runners';
  await until(() => place.filesIn(runners).every((name) => place.lines(`${runners}/${name}`).includes('bye')));
  place.remove(runners);
  const elsewhere = { host: 'login2', boot: 'another' };
  place.rewriteJournal((record) =>
    record.driver ? { ...record, driver: { ...record.driver, ...elsewhere } } : record,
  );
  place.write('run/tiles/1/stamps', 'being written');
  assertRan(await place.ranExiting(5));
  assert.match(place.output, /stamps\[1\].*login2.*--assume-dead/s);
  assert.equal(place.read('run/tiles/1/stamps'), 'being written');
  await place.exits(5, 'run', '--yes');
  assertRan(await place.ran('--assume-dead'), fromStamps(1));
});

test('a reclaim that was cut short is finished, unless its product has been replaced since', async (t) => {
  const place = survey(t, { tiles: [1, 2] });
  await place.ran('--no-clean');
  const [renamed, untouched, replaced] = ['e1', 'e2', 'e3'].map((unit) => ({
    ...{ t: 'reclaim', task: 'psf', kind: 'exposure', unit, at: Date.now(), why: 'read' },
    product: Object.keys(place.records().find((record) => record.t === 'end' && record.unit === unit).stamps)[0],
    path: place.path('run/exp', unit, 'psf'),
    aside: place.path('run/exp', unit, '.spflow-trash-0'),
  }));
  place.rewriteJournal((record) => (record.t === 'finish' ? [renamed, untouched, replaced] : record));
  fs.renameSync(renamed.path, renamed.aside);
  place.write('run/exp/e3/psf/model-0.psf', 'mine');
  assertRan(await place.ran());
  assert.deepEqual(
    place.intermediates(),
    [0, 1, 2].map((ccd) => `exp/e3/psf/model-${ccd}.psf`),
  );
});

test('a copy of a crashed campaign never touches the original’s files', async (t) => {
  const place = survey(t, { tiles: [1] });
  await killDuring(place, 'catalogue[1]');
  const copy = survey(t);
  fs.cpSync(place.dir, copy.dir, { recursive: true });
  await place.ran();
  await copy.ran();
  copy.assertCatalogues([1]);
  place.assertCatalogues([1]);
});

test('a second driver exits 6 and names the first, which readers do not disturb', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.hold('stamps[1]');
  const { child, result } = place.start('run');
  await place.untilRunning('stamps[1]');
  for (const command of ['run', 'accept', 'repair']) {
    assert.match((await place.exits(6, command)).output, new RegExp(`pid ${child.pid} `));
  }
  assert.equal((await place.json('status')).counts.stamps.running, 1);
  await place.ok('run', '--dry-run');
  place.mend();
  assert.equal((await result).code, 0);
  assertRan(place.takeTrace(), 'find[1]', psfs(1, 2), fromStamps(1));
});

test('of drivers started together, one does the work', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.hold('find[1]');
  const codes = [];
  const drivers = [1, 2, 3, 4].map(async () => codes.push((await place.spflow('run')).code));
  await until(() => codes.length === 3);
  place.mend();
  await Promise.all(drivers);
  assert.deepEqual(codes, [6, 6, 6, 0]);
  assertRan(place.takeTrace(), 'find[1]', psfs(1, 2), fromStamps(1));
});

test('a driver whose state is deleted under it stops with a message', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.fault('stamps[1]', 'rm -r "$HERE/products/.spflow"');
  const { code, output } = await place.spflow('run');
  assert.equal(code, 7, output);
  assert.doesNotMatch(output, /^\s+at /m);
});

test('a task whose runner is killed is ended, and runs again at no cost of a retry', async (t) => {
  const place = survey(t, { tiles: [1] });
  const next = `echo 'flock -n lock true' > "$HERE/faults/stamps.1"`;
  place.fault('stamps[1]', `exec 9> lock; flock 9; ${next}; kill -KILL $PPID; sleep 600`);
  assertRan(await place.ran(), 'find[1]', psfs(1, 2), 'stamps[1]', fromStamps(1));
  place.assertCatalogues([1]);
});

test('a task that outlives both its driver and its runner is ended before it runs again', async (t) => {
  const place = survey(t, { tiles: [1] });
  place.fault(
    'stamps[1]',
    'exec 9> lock; flock 9; read -r _ _ _ runner _ < /proc/$PPID/stat; echo $runner $PPID > pids; sleep 600',
  );
  const { child, result } = place.start('run');
  const [pids] = await until(() => place.lines('run/tiles/1/pids').length > 0 && place.lines('run/tiles/1/pids'));
  child.kill('SIGSTOP');
  for (const pid of [...pids.split(' '), child.pid]) process.kill(Number(pid), 'SIGKILL');
  await result;
  place.fault('stamps[1]', 'flock -n lock true');
  await place.ran();
  place.assertCatalogues([1]);
});

test('a final product that was set aside is put back when the state alone has been moved', async (t) => {
  const place = survey(t, { tiles: [1] });
  await place.ran();
  await killDuring(place, 'catalogue[1]', '--force', 'catalogue');
  fs.mkdirSync(place.path('safe'));
  fs.renameSync(place.path('products/.spflow'), place.path('safe/.spflow'));
  place.fault('catalogue[1]');
  await place.ranExiting(1, '--state-dir', 'safe/.spflow');
  place.assertCatalogues([1]);
});
