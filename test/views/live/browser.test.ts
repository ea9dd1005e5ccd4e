import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { describe, test } from 'node:test';
import { JOURNAL } from '../../support/campaign.ts';
import { processes } from '../../support/elsewhere.ts';
import { requires } from '../../support/services.ts';
import { isAlive } from '../../support/unattended.ts';
import { until } from '../../support/workspace.ts';
import { halfWay, shell } from './support.ts';

const HALF_WAY = [/items is running/, /work +█+▒+×+ +1\/3/, /last +█+░+·+ +1\/3/];

async function watching(t, size) {
  const place = halfWay(t);
  const run = place.startRun();
  const [term] = await Promise.all([shell(t, place, size), place.untilRunning('first[a]')]);
  term.enter('spflow status --watch');
  await term.shows(...HALF_WAY);
  return { place, run, term };
}

describe('status --watch on a terminal', { ...requires('tmux'), concurrency: 3 }, () => {
  test('leads from tasks, units, failures and reasons to instances and why', async (t) => {
    const { term } = await watching(t);
    term.press('Down', 'Enter');
    await term.shows(/Tasks › work/, /› work\[a\] +running +for /, /work\[b\] +failed +exit code 3/, /work\[c\] +done/);
    term.press('f');
    assert.doesNotMatch(await term.shows(/failed 1\/1/, /› work\[b\]/), /work\[a\]/);
    term.press('Enter');
    await term.shows(/work\[b\] failed \(exit\)/, /blocks +1 instance/, /── log ─+\nNo stars in image 7/);
    term.press('2');
    await term.shows(/item a +running +1\/3 +work/, /item b +failed +1\/3 +work: exit code 3/, /item c +done +3\/3/);
    term.press('/', 'ITEM B', 'Enter', 'Enter');
    await term.shows(/Units › item b/, /last\[b\] +blocked +by work\[b\]/);
    term.press('Left', '/', 'q', 'Enter');
    await term.shows(/Nothing matches/);
    term.press('Escape');
    await term.shows(/item c/);
    term.press('Tab');
    await term.shows(/\[3 Running\]/, /› work\[a\]/);
    term.press('4');
    await term.shows(/\[4 Failures\]/, /› work\[b\]/);
    term.press('5');
    await term.shows(/› work +1 failed +exit code 3/);
    term.press('Enter');
    await term.shows(/Reasons › exit code 3/, /› work\[b\] +failed/);
    term.press('?');
    await term.shows(/q +quit; the run is left alone/);
    term.press('q');
    assert.equal(await term.isBack(), 0);
  });

  test('follows a log as text, in a window of any size', async (t) => {
    const { place, term } = await watching(t);
    term.press('3', 'l');
    await term.shows(/following/, /^waiting$/m);
    const numbers = Array.from({ length: 100 }, (_, number) => `line ${number}\n`).join('');
    place.write('draft', `${numbers}\x1b]0;title\x07\x1b[2J\x1b[31mred\x1bc\b\ttab\n${'望'.repeat(30)}\nunfinished`);
    fs.renameSync(place.path('draft'), place.path('more'));
    await term.shows(/^line 99\nred\S*\\x08 +tab\n望{30}\nunfinished$/m);
    assert.notEqual(term.ask('#{pane_title}'), 'title');
    term.press('g');
    await term.shows(/line 1\/104/, /^waiting\nline 0$/m);
    term.press('/', 'line 4', 'Enter');
    await term.shows(/^line 4\nline 40$/m);
    term.press('Escape');
    term.resize(41, 10);
    await term.shows(/^望{20}\n望{10}\nunfinished\n.*q quit$/m);
    term.resize(3, 1);
    term.press('1');
    await term.shows(/^› …\n$/);
    term.resize(100, 30);
    await term.shows(...HALF_WAY);
  });

  test('outlives the driver, damage, a repair and the next run', async (t) => {
    const { place, run, term } = await watching(t);
    run.child.kill('SIGKILL');
    await term.shows(/items has failures; its driver died/, /work +█+×+·+ +1\/3/);
    fs.appendFileSync(place.path(JOURNAL), 'nonsense\n');
    await term.shows(/is\s+damaged/, /spflow\s+repair/);
    await place.ok('repair', '--state-dir', 'products/.spflow');
    await term.shows(/^(?![\s\S]*damaged)/);
    place.write('mended', '');
    place.finish();
    await place.ok('run');
    await term.shows(/items is done/, /^9 of 9 done/m);
  });

  test('gives the terminal back for Ctrl-Z, Ctrl-C and a signal, and leaves the run alone', async (t) => {
    const { run, term } = await watching(t);
    term.press('C-z');
    await term.isBack();
    term.enter('jobs -p | sed s/^/pid=/');
    const [, pid] = /pid=(\d+)/.exec(await term.shows(/pid=\d+/));
    term.enter('fg');
    await term.shows(...HALF_WAY);
    process.kill(Number(pid), 'SIGTERM');
    assert.equal(await term.isBack(), 143);
    term.enter('NO_COLOR=1 spflow status -w');
    await term.shows(...HALF_WAY);
    assert.ok(!term.screen('-e').includes('\x1b'));
    term.press('C-c');
    assert.equal(await term.isBack(), 130);
    assert.equal(run.child.exitCode, null);
  });
});

async function running(t, flags = '') {
  const place = halfWay(t);
  const term = await shell(t, place);
  term.enter(`spflow run -j 3 --tui ${flags}`);
  await term.shows(...HALF_WAY, /q leave/);
  return { place, term };
}

describe('run --tui', { ...requires('tmux'), concurrency: 3 }, () => {
  test('q drops back to the bars, and the run goes on', async (t) => {
    const { place, term } = await running(t, '--tui-refresh 5');
    term.press('q');
    await term.shows(/The run goes on/, /^work +█+▒+×+/m);
    place.finish();
    await term.shows(/items: 7 of 9 done/);
    assert.equal(await term.isBack(), 1);
  });

  test('the browser closes when the run ends, and stdout holds JSON alone', async (t) => {
    const { place, term } = await running(t, '--json > out');
    place.finish();
    assert.equal(await term.isBack(), 1);
    assert.equal(JSON.parse(place.read('out')).counts.work.done, 2);
  });

  test('Ctrl-C stops the run as usual', async (t) => {
    const { term } = await running(t);
    term.press('C-c');
    assert.equal(await term.isBack(), 130);
    await term.shows(/Stopping; finished work is kept/);
  });

  test('after Ctrl-Z the run can go on in the background', async (t) => {
    const { place, term } = await running(t);
    term.press('C-z');
    await term.isBack();
    place.finish();
    term.enter('bg; wait %1; echo "ended=$?"');
    await term.shows(/ended=1/);
  });

  test('closing the terminal stops the run and its browser', async (t) => {
    const { place, term } = await running(t);
    const { pid } = (await place.json('status')).driver;
    const { pid: browser } = processes().find(({ line }) => line.includes(`--state-dir=${place.dir}`));
    term.close();
    await until(() => !isAlive(pid) && !isAlive(browser));
    assert.equal((await place.json('status')).last_run.exit_code, 143);
  });

  test('a driver that is killed outright leaves the terminal usable', async (t) => {
    const { place, term } = await running(t);
    process.kill((await place.json('status')).driver.pid, 'SIGKILL');
    assert.equal(await term.isBack(), 137);
  });
});
