import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';
import { until } from '../support/workspace.ts';

const one = { files: { 'items.txt': 'a\n' } };
const ends = (place) => place.records().filter(({ t }) => t === 'end');

test('floors: a warn floor may fall short, but not to zero, and exit 1 fails with full counts', async (t) => {
  const completeness = {
    floors: { models: { glob: 'out/*.psf', min: 3 }, checks: { glob: 'out/*.fits', min: 3, warn: true } },
    part: '-(\\d+)\\.\\w+$',
    reasons: { logs: 'out/*.log', patterns: ['Not enough stars'] },
    manifest: 'manifest.json',
  };
  const cases = {
    full: 'touch {m-{0..2}.psf,c-{0..2}.fits}',
    warned: 'touch {m-{0..2}.psf,c-{0,2}.fits}; echo Not enough stars > run-1.log',
    none: 'touch m-{0..2}.psf',
    short: 'touch {m-{0,1}.psf,c-{0..2}.fits}',
    dangling: 'touch {m-{0,1}.psf,c-{0..2}.fits}; ln -s nowhere m-2.psf',
    exit: 'touch {m-{0..2}.psf,c-{0..2}.fits}; exit 1',
  };
  const files = Object.fromEntries(Object.entries(cases).map(([id, script]) => [`cases/${id}`, script]));
  const make = {
    script: 'mkdir out; cd out; . "$HERE/cases/${{ unit.id }}"',
    products: { out: { path: 'out' } },
    probes: { completeness },
  };
  const options = { name: "it's [a] * {folder}", files: { ...files, 'items.txt': Object.keys(cases).join('\n') } };
  const place = items(t, { make, use: { depends_on: ['make'] } }, options);
  assertRan(
    (await place.ranExiting(1)).filter((name) => name.startsWith('use')),
    'use[full]',
    'use[warned]',
  );
  assert.deepEqual(
    place.filesIn('run').filter((name) => name.endsWith('.json')),
    ['full/manifest.json', 'warned/manifest.json'],
  );
  const { status, floors, reasons } = JSON.parse(place.read('run/warned/manifest.json'));
  assert.deepEqual([status, floors.checks.missing, reasons[0].text], ['warned', ['1'], 'Not enough stars']);
  const { done, warned, failed } = (await place.json('status')).counts.make;
  assert.deepEqual([done, warned, failed], [2, 1, 4]);
});

test('a product that was not made fails the instance, even if an old one was there', async (t) => {
  const place = items(t, { make: { products: { out: { path: 'out' } } } }, { files: { 'run/a/out': 'old' } });
  await place.ranExiting(1, '--yes');
  assert.deepEqual(
    ends(place).map(({ failure }) => failure.cause),
    ['incomplete', 'incomplete'],
  );
  assert.match(place.output, /product out was not made/);
});

test('a persistent product is never cleared', async (t) => {
  const make = {
    script: 'echo ${{ unit.id }} >> ../shared',
    products: { shared: { path: '../shared', persistent: true } },
  };
  const place = items(t, { make }, { files: { 'run/shared': 'old\n' } });
  await place.ran();
  assert.deepEqual(place.lines('run/shared').sort(), ['a', 'b', 'old']);
});

test('a script stops at its first failure, also inside a pipe', async (t) => {
  const place = items(
    t,
    { strict: { script: ['false | cat', 'touch strict'] }, lax: { fail_fast: false, script: ['false', 'touch lax'] } },
    one,
  );
  await place.ranExiting(1);
  assert.deepEqual(place.filesIn('run/a'), ['lax']);
});

test('retries wait longer each time, on cleared ground, and share one log', async (t) => {
  const make = {
    retries: { count: 2, interval: 0.05, backoff: 3 },
    script: ['mkdir out', 'echo try ${{ task.attempt }}', '((${{ task.attempt }} == 3)) && [[ ${{ unit.id }} == a ]]'],
    products: { out: { path: 'out' } },
  };
  const place = items(t, { make });
  assertRan(await place.ranExiting(1), Array(3).fill('make[a]'), Array(3).fill('make[b]'));
  assert.deepEqual(place.read('run/a/logs/make.log').match(/try \d/g), ['try 1', 'try 2', 'try 3']);
  const at = place
    .records()
    .filter(({ unit }) => unit === 'a')
    .map((record) => record.at);
  assert.ok(at[2] - at[1] >= 45 && at[4] - at[3] >= 145, `no backoff in ${at}`);
  assert.equal((await place.json('status')).counts.make.done, 1);
});

test('a timeout ends the whole task, and the retry gets twice as long', async (t) => {
  const script = ['exec 9> lock', 'flock -n 9', 'setsid sleep 600 &', 'sleep 600'];
  const place = items(t, { hang: { timeout: '0.3s', retries: { count: 1, interval: 0 }, script } }, one);
  await place.ranExiting(1);
  assert.deepEqual(
    ends(place).map(({ failure }) => failure.cause),
    ['timeout', 'timeout'],
  );
  assert.deepEqual(
    place.records().flatMap(({ timeout }) => timeout ?? []),
    [0.3, 0.6],
  );
});

for (const [limit, settings, jobs] of [
  ['max_parallel', { max_parallel: 2 }, '8'],
  ['-j', { resources: { cpus: 2 } }, '5'],
]) {
  test(`${limit} caps what runs at once`, async (t) => {
    const script = 'until (($(wc -l < "$HERE/trace") >= 2)); do sleep 0.01; done';
    const place = items(t, { work: { ...settings, script } }, { files: { 'items.txt': 'a\nb\nc\nd\ne\nf\n' } });
    await place.ran('-j', jobs);
    let running = 0;
    const levels = place.records().map(({ t }) => (running += { start: 1, end: -1 }[t] ?? 0));
    assert.equal(Math.max(...levels), 2);
  });
}

test('keep_going: false stops at the first failure, unless --keep-going', async (t) => {
  const place = items(t, { work: { script: 'false' } }, { campaign: { keep_going: false } });
  assert.equal((await place.ranExiting(1, '-j', '1')).length, 1);
  assertRan(await place.ranExiting(1, '-j', '1', '--keep-going'), 'work[a]', 'work[b]');
});

for (const [signal, code] of [
  ['SIGINT', 130],
  ['SIGTERM', 143],
]) {
  test(`${signal} ends the tasks, exits ${code}, and counts as no failure`, async (t) => {
    const script = ['trap "exit 0" TERM', 'touch waiting', 'until [[ -e $HERE/go ]]; do sleep 0.02 || :; done'];
    const place = items(t, { first: {}, wait: { depends_on: ['first'], script } }, one);
    const { child, result } = place.start('run');
    await until(() => place.exists('run/a/waiting'));
    process.kill(-child.pid, signal);
    assert.equal((await result).code, code);
    assert.equal((await place.json('status')).counts.wait.pending, 1);
    place.takeTrace();
    place.write('go', '');
    assertRan(await place.ran(), 'wait[a]');
  });
}

test('a task leaves one log, and none if it printed nothing', async (t) => {
  const place = items(t, { quiet: {}, loud: { script: 'echo out; echo err >&2' } }, one);
  await place.ran();
  assert.equal(place.read('run/a/logs/loud.log'), 'out\nerr\n');
  assert.ok(!place.exists('run/a/logs/quiet.log'));
});

test('the nearest env wins, setup adds up, and only named variables are exported', async (t) => {
  const kind = { name: 'item', values: ['a'], dir: 'run/a', env: { WHO: 'kind', WHERE: 'kind' }, setup: ['order+=k'] };
  const script = ['echo "$WHO $WHERE $order $NAMED $CALLER ${{ task.cpus }} $(printenv UNNAMED)" > seen'];
  const place = items(
    t,
    { show: { env: { WHO: `it's "$(task)"` }, setup: ['order+=t'], resources: { cpus: 64 }, script } },
    {
      campaign: { units: [kind] },
      workflow: { setup: ['order=w'] },
      top: { variables: { NAMED: 'n', UNNAMED: 'u' } },
      env: { CALLER: 'c' },
    },
  );
  await place.ran('-j', '3');
  assert.equal(place.read('run/a/seen'), `it's "$(task)" kind wkt n c 3 \n`);
});

test('a floor may name a long range in braces, and an endless one is refused at its place', async (t) => {
  const counting = (last) => ({
    script: 'touch f-{1..1200}',
    probes: { completeness: { floors: { all: { glob: `f-{1..${last}}`, min: 1200 } } } },
  });
  const place = items(t, { long: counting(1200), endless: counting(999_999_999) }, { files: { 'items.txt': 'a\n' } });
  assert.deepEqual(await place.ranExiting(1), ['long[a]']);
  assert.match(place.output, /sflow.yaml:\d+.*over 100,000 names/s);
  assert.match(place.output, /1 of 2 done/);
});

for (const glob of ['out/**/*.dat', 'out/**', 'out/*/**/x/*.dat']) {
  test(`the floor ${glob} is counted again as it was at first, among links that lead in circles`, async (t) => {
    const script = 'mkdir -p out/x; touch out/x/{1,2}.dat; ln -s .. out/x/up; ln -s . out/x/here; ln -s gone out/0.dat';
    const products = { out: { path: 'out', final: true } };
    const place = items(t, { make: { script, products, probes: { completeness: { floors: { data: { glob } } } } } });
    await place.ran();
    assertRan(await place.ran());
    place.remove('run/a/out/x/2.dat');
    assertRan(await place.ran(), 'make[a]');
  });
}

test('a floor with a long range in braces is counted again in a final folder', async (t) => {
  const make = {
    script: 'mkdir out; touch out/f-{1..1200}',
    products: { out: { path: 'out', final: true } },
    probes: { completeness: { floors: { all: { glob: 'out/f-{1..1200}', min: 1200 } } } },
  };
  const place = items(t, { make }, one);
  await place.ran();
  assertRan(await place.ran());
  place.remove('run/a/out/f-1100');
  assertRan(await place.ran(), 'make[a]');
});

test("a product's folder is made, and a script that makes it too is told what to write", async (t) => {
  const products = { out: 'made/out' };
  const tasks = { plain: { script: 'mkdir made; echo one > made/out', products } };
  const place = items(t, tasks, { ...one, env: { LC_ALL: 'C' } });
  await place.ranExiting(1);
  assert.match(place.output, /plain\[a\] failed .*use "mkdir -p"/);
  await items(t, { plain: { script: 'echo one > made/out', products } }, one).ran();
});
