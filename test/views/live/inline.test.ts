import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { items } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { workspace } from '../../support/workspace.ts';
import { gate, halfWay, shell } from './support.ts';

const tmux = requires('tmux');

test('a run shows its bars, rate, disk and latest failure, and clears them at its end', tmux, async (t) => {
  const place = halfWay(t);
  const term = await shell(t, place);
  term.enter('spflow run -j 3');
  await term.shows(
    /^first +█+ +3\/3$/m,
    /^work +█+▒+×+ +1\/3 +1 running +1 failed$/m,
    /^last +█+░+·+ +1\/3 +1 blocked$/m,
    /^5 of 9 done · .*[\d.]+\/(s|min) · 1 running · 1 failed · 1 blocked · .* so far$/m,
    /^Disk +█+·+ +\S+ of 10M$/m,
    /^Failed +work\[b\]: exit code 3: No stars in image 7$/m,
  );
  assert.ok(term.screen('-e').includes('\x1b[31m×'));
  term.resize(44, 30);
  await term.shows(/^work +█+▒+×+ +1\/3 +1 running +1 failed\nlast/m);
  assert.equal((await term.shows(/^Failed +work.*….*image 7$/m)).match(/^first/gm).length, 1);
  place.finish();
  await term.shows(/items: 7 of 9 done/);
  assert.equal(await term.isBack(), 1);
  assert.doesNotMatch(term.screen(), /█|so far/);
});

test('NO_COLOR leaves no style, and a small window shows the tasks that are at work', tmux, async (t) => {
  const names = [...'abcdefghijkl'].map((letter) => `a_task_with_a_long_name_${letter}`);
  const tasks = names.map((name, at) => [name, { depends_on: names.slice(0, at), script: at === 9 ? gate('go') : [] }]);
  const place = items(t, Object.fromEntries(tasks), { files: { 'items.txt': 'a\n' } });
  const term = await shell(t, place, { columns: 30, rows: 8 });
  term.enter('NO_COLOR=1 spflow run');
  await term.shows(/^a_task\S*… +▒+ +0\/1 +1▒$/m, /^and \d+ more tasks$/m, /^9 of 12 done/m);
  assert.ok(!term.screen('-e').includes('\x1b'));
  place.write('go', '');
  await term.shows(/12 of 12 done\./);
});

test("a plain recipe's output scrolls above its bars", tmux, async (t) => {
  const script = ['HERE=$SFLOW_WORKSPACE_DIR; echo hello', gate('more'), 'echo again', gate('go')];
  const place = workspace(t, { 'sflow.yaml': { version: '0.1', workflow: { name: 'w', tasks: { one: { script } } } } });
  const term = await shell(t, place);
  term.enter('spflow run');
  await term.shows(/\[one\] hello\none +▒+ +0\/1 +1 running\n/);
  place.write('more', '');
  await term.shows(/\[one\] hello\n\[one\] again\none +▒+/);
  term.press('C-c');
  assert.equal(await term.isBack(), 130);
});

test('a run that is put in the background leaves the terminal to the shell', tmux, async (t) => {
  const place = items(t, { first: { script: gate('more') }, work: { depends_on: ['first'], script: gate('go') } });
  const term = await shell(t, place);
  term.enter('spflow run -j 2');
  await term.shows(/^first +▒+/m);
  term.press('C-z');
  await term.isBack();
  term.enter('clear; bg');
  place.write('more', '');
  await place.untilRunning('work[b]');
  term.enter('spflow status; echo over');
  assert.doesNotMatch(await term.shows(/^over$/m), /so far/);
  term.enter('fg');
  await term.shows(/^over\n\$ fg\nspflow run -j 2\nfirst +█+/m);
  place.write('go', '');
  assert.equal(await term.isBack(), 0);
});

test('a run says what its allocation waits for', requires('tmux', 'slurm'), async (t) => {
  const name = `live-${randomUUID()}`;
  t.after(() => execFileSync('scancel', [`--name=${name}`]));
  const backends = [{ name: 'c', type: 'slurm', job_name: name, time: '5:00', extra_args: ['--begin=now+1hour'] }];
  const place = items(t, { work: {} }, { top: { backends } });
  const term = await shell(t, place);
  term.enter('spflow run');
  const screen = await term.shows(/^Waiting +Slurm job \d+ is pending \(BeginTime\)/m);
  assert.doesNotMatch(screen, / left/);
  term.press('C-c');
  assert.equal(await term.isBack(), 130);
});

test('a terminal that takes no output, as after Ctrl-S, does not hold up the run', tmux, async (t) => {
  const tasks = { first: { script: gate('go') }, work: { depends_on: ['first'] }, last: { depends_on: ['work'] } };
  const place = items(t, tasks);
  const term = await shell(t, place);
  term.enter('spflow run --verbose');
  await term.shows(/^first +▒+/m);
  term.press('C-s');
  place.write('go', '');
  await place.untilRunning('last[b]');
  term.press('C-q');
  await term.shows(/^done +work\[a\]/m, /^done +work\[b\].*^done +last\[b\].*6 of 6 done\./ms);
  assert.equal(await term.isBack(), 0);
  assert.doesNotMatch(term.screen(), /█|▒|so far/);
});

test('a fault in drawing the bars does not end the run', tmux, async (t) => {
  const fault = `
    const fs = require('node:fs');
    const { readFileSync } = fs;
    fs.readFileSync = (path, ...rest) => {
      if (path !== '/proc/self/stat' || !fs.existsSync('break')) return readFileSync(path, ...rest);
      fs.writeFileSync('go', '');
      throw Object.assign(new Error('too many open files'), { code: 'EMFILE' });
    };`;
  const place = items(t, { first: { script: gate('go') } }, { files: { 'fault.cjs': fault } });
  const term = await shell(t, place);
  term.enter('NODE_OPTIONS="-r ./fault.cjs" spflow run');
  await term.shows(/^first +▒+/m);
  place.write('break', '');
  assert.equal(await term.isBack(), 0);
});
