import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { requires } from '../support/services.ts';
import { until } from '../support/workspace.ts';
import { shell } from '../views/live/support.ts';
import { project } from './support.ts';

test('status --watch browses a run on a target, and prints lines into a pipe', requires('ssh', 'tmux'), async (t) => {
  const place = project(t);
  await place.grant();
  await place.there(0, 'run');
  await place.started();
  const term = await shell(t, place);
  term.enter('spflow status --watch --target lab');
  await term.shows(/is running/, /› work +▒+ +0\/1 +1 running/);
  term.press('C-z');
  await term.shows(/› work/);
  term.resize(60, 12);
  term.press('Enter');
  await term.shows(/^Tasks › work {45}1\/1$/m);
  term.press('q');
  assert.equal(await term.isBack(), 0);

  term.resize(120, 30);
  term.enter(`spflow status --watch --target lab --name ${place.name}`);
  await term.shows(/› work/);
  const childOf = (pid) => execFileSync('ps', ['-o', 'pid=', '--ppid', pid], { encoding: 'utf8' }).trim();
  process.kill(Number(childOf(childOf(term.ask('#{pane_pid}')))), 'SIGTERM');
  assert.equal(await term.isBack(), 5);
  await term.shows(/UNOBSERVABLE: target lab: the connection ended/);

  const piped = place.start('status', '--watch', '--target', 'lab', '--query', 'state');
  await until(() => piped.output().includes('"running"'));
  place.far.write('go', '');
  const { code, stdout } = await piped.result;
  assert.deepEqual([code, stdout.trim().split('\n').at(-1)], [0, '"done"']);
  assert.deepEqual(
    fs.readdirSync(place.far.path('.spflow/.remote')).filter((name) => name.startsWith('watch-')),
    [],
  );
});

test('a launch whose shepherd is still queued can be watched', requires('ssh', 'slurm', 'tmux'), async (t) => {
  const place = project(t, { kind: 'slurm', shepherd_args: ['--begin=now+1hour'] });
  await place.grant();
  await place.there(0, 'run');
  const term = await shell(t, place);
  term.enter('spflow status --watch --target lab');
  await term.shows(/has a shepherd job/, /Waiting +shepherd \d+: pending/);
  await place.there(0, 'cancel');
});
