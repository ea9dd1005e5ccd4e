import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { describe, test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';
import { requires } from '../support/services.ts';
import { terminal } from '../support/tmux.ts';
import { bundle, until } from '../support/workspace.ts';
import { copiesIn, offered, pipeline } from './support.ts';

describe('shell', { concurrency: 2 }, () => {
  test(
    'the closing lines lead to the failing line, and to running it again in its container',
    requires('apptainer'),
    async (t) => {
      const operators = [{ name: 'box', type: 'apptainer', image: process.env.APPTAINER_LAB_SANDBOX }];
      const script = ['echo start', 'test -e /.singularity.d && echo inside', 'cat raw/nothing'];
      const place = pipeline(t, { top: { operators }, fit: { operator: 'box', script, products: {} } });
      await place.ranExiting(1);
      const [, line] = /line +sflow\.yaml:(\d+): cat raw\/nothing/.exec(place.output);
      assert.match(place.read('sflow.yaml').split('\n')[line - 1], /cat raw\/nothing/);
      const { stdout, stderr } = await place.exits(1, ...offered(place.output, 'shell'));
      assert.equal(stdout, 'start\ninside\n');
      assert.match(stderr, RegExp(`exited with 1, at sflow.yaml:${line}: cat raw/nothing`));
      await place.exits(7, 'shell', 'fit[a]', '-c', 'test -e /.singularity.d && exit 7');
    },
  );

  test('a command has the folder, environment, setup and upstream file of the instance', async (t) => {
    const gather = {
      for_each: null,
      depends_on: ['fit'],
      setup: ['hello() { echo "hello $WHO"; }'],
      env: { WHO: 'all' },
    };
    const place = pipeline(t, { more: { gather } });
    await place.ran();
    const { stdout } = await place.ok('shell', 'gather', '-c', 'pwd; hello; wc -l < "$SPFLOW_UPSTREAM_FILE"');
    assert.equal(stdout, `${place.dir}\nhello all\n2\n`);
    assert.equal((await place.ok('shell', 'fit[b]', '-c', 'cat fit.txt')).stdout, 'raw b\nfitted\n');
    assert.deepEqual(place.filesIn('products/.spflow/shells'), []);
    assertRan(await place.ran());
  });

  test('a product that a shell changes is named, and no run takes it as done', async (t) => {
    const place = pipeline(t);
    await place.ran();
    const { stderr } = await place.ok('shell', 'fit[a]', '-c', 'echo mine > fit.txt');
    assert.match(stderr, /changed or removed while the shell was open:\n +\S+run\/a\/fit\.txt/);
    await place.exits(4, 'run');
  });

  test('--rerun needs what was reclaimed, --restore brings it back, and finished products stay as they were', async (t) => {
    const place = pipeline(t, { campaign: { disk_budget: '1G' } });
    await place.ran();
    assert.match((await place.exits(4, 'shell', 'fit[a]', '--rerun')).stderr, /reads from make\[a\].*--restore/);
    place.write('broken', '');
    const { stdout } = await place.ok(
      'shell',
      'fit[a]',
      '--rerun',
      '--restore',
      '-c',
      'cat fit.txt; rm "$HERE/broken"; rerun; cat fit.txt',
    );
    assert.equal(stdout, 'raw a\nraw a\nfitted\n');
    assertRan(place.takeTrace(), 'make[a]', 'fit[a]', 'fit[a]');
    assert.equal(copiesIn(place, 'run').length, 1);
    assertRan(await place.ran());
    assert.equal(place.exists('run/a/raw'), false);
  });

  test('--restore notices a purge, and runs only what the instance reads', async (t) => {
    const place = pipeline(t, { files: { broken: '' } });
    await place.ranExiting(1);
    for (const id of ['a', 'b']) place.remove(`run/${id}/raw`);
    assert.equal((await place.ok('shell', 'fit[b]', '--restore', '-c', 'cat raw/data')).stdout, 'raw b\n');
    assertRan(place.takeTrace(), 'make[b]');
    assert.equal((await place.json('status')).counts.fit.failed, 2);
  });

  test('a rerun by hand leaves a failure as it was, and an edit still to be asked about', async (t) => {
    const place = pipeline(t, { files: { broken: '' } });
    await place.ranExiting(1);
    place.remove('broken');
    place.define({ ...place.tasks, fit: { ...place.tasks.fit, env: { NEW: '1' } } });
    await place.ok('shell', 'fit[a]', '--rerun');
    assert.equal(place.exists('run/a/fit.txt'), false);
    assert.equal(place.records().filter(({ t }) => t === 'plan').length, 1);
    place.takeTrace();
    assertRan(await place.ran(), 'fit[a]', 'fit[b]');
  });

  for (const signal of ['SIGKILL', 'SIGTERM']) {
    test(`after ${signal} in the middle of a rerun, the finished products come back and nothing is redone`, async (t) => {
      const script = ['echo first > fit.txt', 'while [[ -e $HERE/hold ]]; do echo more >> fit.txt; sleep 0.02; done'];
      const place = items(t, { fit: { script, products: { fit: { path: 'fit.txt', final: true } } } });
      await place.ran();
      place.write('hold', '');
      const { child } = place.start('shell', 'fit[a]', '--rerun');
      await until(() => place.lines('run/a/fit.txt').includes('more'));
      await place.exits(6, 'run');
      child.kill(signal);
      await until(() => child.exitCode !== null || child.signalCode !== null);
      place.takeTrace();
      assertRan(await place.ran());
      assert.equal(place.read('run/a/fit.txt'), 'first\n');
      assert.equal(copiesIn(place, 'run').length, 1);
    });
  }

  test('a shell opens during a run, and a rerun does not', async (t) => {
    const place = pipeline(t, {
      fit: { script: ['while [[ -e $HERE/hold ]]; do sleep 0.02; done'], products: {} },
      files: { hold: '' },
    });
    const { result } = place.start('run');
    await place.untilRunning('fit[a]');
    assert.equal((await place.ok('shell', 'fit[a]', '-c', 'cat raw/data')).stdout, 'raw a\n');
    await place.exits(6, 'shell', 'fit[a]', '--rerun');
    place.remove('hold');
    assert.equal((await result).code, 0);
  });

  test('a product that an edit has put over an input is not set aside', async (t) => {
    const place = items(t, { fit: {} }, { files: { 'data/table': 'mine' } });
    await place.ran();
    place.define({ fit: { inputs: ['data/table'], products: { out: '../../data' } } });
    assert.match((await place.exits(2, 'shell', 'fit[a]', '--rerun')).stderr, /holds the input/);
  });

  test('a persistent product is asked about', async (t) => {
    const place = items(t, { add: { script: ['echo row >> db'], products: { db: { path: 'db', persistent: true } } } });
    await place.ran();
    assert.match((await place.exits(4, 'shell', 'add[a]', '--rerun')).stderr, /run\/a\/db, which is persistent/);
    assert.equal(place.read('run/a/db'), 'row\n');
  });

  test("what a group's member reads on its host is made again for it", async (t) => {
    const store = { path: '${{ group.dir }}/store' };
    const place = items(t, {
      cut: { group: 'node', script: ['echo stamps > ${{ products.store }}'], products: { store } },
      fit: { group: 'node', depends_on: ['cut'], script: ['cat ${{ products.cut.store }}', 'echo ${{ group.dir }}'] },
    });
    await place.ran();
    const [content, folder] = (await place.ok('shell', 'fit[a]', '--rerun')).stdout.split('\n');
    assert.deepEqual([content, fs.existsSync(folder)], ['stamps', false]);
  });

  test(
    'on a terminal it stays in the shell, where Ctrl-C does no harm and rerun works',
    requires('tmux'),
    async (t) => {
      const setup = ['hello() { echo "hello ${words[1]}"; }', 'words=(one two)'];
      const place = pipeline(t, { fit: { setup }, files: { broken: '' } });
      await place.ranExiting(1);
      const screen = terminal(t, place, [process.execPath, bundle, 'shell', 'fit[a]', '--rerun'], { rows: 50 });
      await screen.shows(/\(fit\[a\]\) a [$#]/);
      screen.press('C-c');
      await screen.shows(/\^C\n\(fit/);
      screen.type('hello; rm "$HERE/broken"; rerun -x; cat fit.txt; exit\n');
      await screen.shows(/hello two\n.*\+ mkdir work\n.*raw a\nfitted\n.*does not count/s);
      assert.doesNotMatch(screen.screen(), /bash:/);
    },
  );

  test('a Python task gets a bash, and is rerun as Python', async (t) => {
    const top = { operators: [{ name: 'py', type: 'python', python_exec: 'python3' }] };
    const place = items(t, {}, { top });
    const tasks = { say: { for_each: 'item', operator: 'py', script: ['print("it\'s", "${{ unit.id }}")'] } };
    place.write('sflow.yaml', {
      ...top,
      campaign: { units: [{ name: 'item', file: 'items.txt' }] },
      workflow: { name: 'py', tasks },
    });
    await place.ran();
    assert.equal((await place.ok('shell', 'say[b]', '--rerun', '-c', 'rerun')).stdout, "it's b\nit's b\n");
    assert.match((await place.exits(2, 'shell', 'say[b]', '--allocate')).stderr, /has no queue/);
  });
});
