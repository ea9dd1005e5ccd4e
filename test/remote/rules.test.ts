import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync, utimesSync } from 'node:fs';
import { describe, test } from 'node:test';
import { commandLine } from '../../src/common/shell.ts';
import { requires } from '../support/services.ts';
import { bundle, workspace } from '../support/workspace.ts';
import { gated, project } from './support.ts';

describe('rules', { concurrency: 3 }, () => {
  test('an edit after approval exits 6, and a deny wins over a grant and --yes', requires('ssh'), async (t) => {
    const place = project(t);
    await place.there(4, 'run', '--yes');
    const { hash } = await place.ask('run', '--dry-run');
    await place.ok('grant', 'approve', hash, '--quote', 'Yes');
    place.write('sflow.yaml', gated(place.name, { resources: { cpus: 2 } }));
    assert.match((await place.there(6, 'run', '--expect', hash)).stderr, /Changed: .*(recipe's files|resources)/);
    await place.there(6, 'run');

    await place.grant();
    await place.ok('grant', 'deny', '--name', 'Remote-*', '--action', 'launch', '--quote', 'Not today');
    await place.exits(2, 'grant', 'deny', '--name', 'x,a', '--action', 'launch', '--quote', 'No');
    place.write('late.txt', 'new');
    await place.there(3, 'run');
    assert.match((await place.there(3, 'run', '--yes', '--name', 'other')).stderr, /Not today/);
    assert.ok(!place.far.exists('late.txt'));
    await place.exits(3, 'run', '--yes');
    await place.exits(3, 'batch', '--submit', '--yes');

    const log = '.spflow/.ledger/audit.jsonl';
    place.write(log, place.read(log).replace('Remote-*', 'Remove-*'));
    assert.match((await place.there(5, 'run', '--yes')).stderr, /damaged at line/);
    await place.exits(5, 'run', '--yes');
    assert.match((await place.exits(1, 'doctor')).stdout, /problem +grants/);
    assert.ok(!place.far.exists('starts.txt') && !place.exists('starts.txt'));
  });

  test("two launches racing for a grant's last use admit one", requires('ssh'), async (t) => {
    const place = project(t);
    await place.grant('launch', '--max-launches', '1');
    await place.there(0, 'sync');
    const race = ['a', 'b'].map((name) => place.spflow('run', '--target', 'lab', '--name', name, '--state-dir', name));
    assert.deepEqual((await Promise.all(race)).map(({ code }) => code).sort(), [0, 4]);
    await place.finish();
    assert.equal(place.far.lines('starts.txt').length, 1);
  });

  test('sync stamps the commit, keeps what it did not send, and serves one checkout', requires('ssh'), async (t) => {
    const place = project(t);
    const git = (...args) =>
      execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@localhost', ...args], {
        cwd: place.dir,
        encoding: 'utf8',
      });
    const odd = `#odd 'dir'/a "b" $(c).txt`;
    for (const file of [odd, 'out.txt', '.env']) place.write(file, 'mine');
    place.write('.gitignore', '.env\n');
    git('init', '-q');
    git('add', '.');
    git('commit', '-qm', 'First');
    const { source } = await place.ask('sync');
    assert.deepEqual([source.commit, source.dirty], [git('rev-parse', 'HEAD').trim(), false]);
    assert.ok(place.far.exists(odd) && !place.far.exists('.env'));
    place.far.write('out.txt', 'made there');
    assert.match((await place.there(6, 'sync')).stderr, /out\.txt/);
    for (const file of [odd, 'out.txt']) place.remove(file);
    assert.deepEqual((await place.ask('sync', '--delete')).deleted, [odd]);
    assert.equal(place.far.read('out.txt'), 'made there');

    const second = workspace(t, {}, { env: { SPFLOW_CONFIG_DIR: place.config.dir } });
    await second.exits(6, 'sync', '--target', 'lab');
    await second.ok('sync', '--target', 'lab', '--take-over');
  });

  test("sync keeps a project folder's setgid bit in every folder that it makes", requires('ssh'), async (t) => {
    const place = project(t);
    execFileSync('chmod', ['g+s', place.far.dir]);
    place.write('deep/er/file.txt', 'mine');
    await place.there(0, 'sync');
    assert.ok(place.far.exists('deep/er/file.txt'));
    assert.equal(execFileSync('find', [place.far.dir, '-type', 'd', '!', '-perm', '-g+s'], { encoding: 'utf8' }), '');
  });

  test('sync and pull lose no work at either end', requires('ssh'), async (t) => {
    const place = project(t);
    const age = (file) => utimesSync(place.path(file), 1000, 1000);
    for (const file of ['job.sh', 'same.txt']) place.write(file, 'one');
    age('same.txt');
    await place.ask('sync');
    chmodSync(place.path('job.sh'), 0o755);
    assert.deepEqual((await place.ask('sync')).sent, ['job.sh']);

    place.far.write('same.txt', 'one');
    place.remove('same.txt');
    assert.deepEqual((await place.ask('sync', '--delete')).deleted, []);

    place.write('job.sh', 'mine');
    age('job.sh');
    place.far.write('job.sh', 'theirs');
    const { replaced } = await place.ask('pull', 'job.sh');
    assert.deepEqual([place.read('job.sh'), ...replaced.map((path) => readFileSync(path, 'utf8'))], ['theirs', 'mine']);
    place.write('job.sh', 'merged');
    assert.deepEqual((await place.ask('sync', '--overwrite')).sent, ['job.sh']);

    await place.grant();
    await place.there(0, 'run');
    place.write('job.sh', 'edited');
    assert.match((await place.there(6, 'run', '--dry-run')).stderr, /may be using job\.sh/);
    assert.equal(place.far.read('job.sh'), 'merged');
    await place.finish();
  });

  test("a user's file extends a pack's target, and a hook fails closed", requires('ssh'), async (t) => {
    const place = project(t);
    place.config.write('packs/group/targets/lab.yaml', { ...place.target, dir: undefined });
    const own = (settings) => place.config.write('targets/lab.yaml', { extend: true, dir: place.far.dir, ...settings });
    own({ dir: undefined });
    assert.match((await place.there(2, 'sync')).stderr, /needs "dir"/);
    own({ hok: 'true' });
    assert.match((await place.there(2, 'sync')).stderr, /lab\.yaml:3: hok .*"hook"/);
    for (const [hook, said] of [
      [['false', 'true'], /hook failed/],
      ['exit 0', /hook failed/],
      ['PATH=/dev/null', /Node 20/],
    ]) {
      own({ hook });
      assert.match((await place.there(5, 'sync')).stderr, said);
    }
    assert.ok(!place.far.exists('sflow.yaml'));
    own({});
    assert.match((await place.spflow('doctor', '--target', 'lab')).stdout, /ok +targets +lab answers/);
  });

  test("a target's policy binds its launches, and runs started in its folder", requires('ssh', 'slurm'), async (t) => {
    const place = project(t, { kind: 'slurm', policy: { max_time: '5' } });
    await place.grant();
    await place.there(3, 'run', '--yes');
    await place.far.exits(3, 'batch', '--submit', '--time', '6', '--yes');
    place.config.write('targets/lab.yaml', { ...place.target, policy: { warning: 'It is billed' } });
    assert.match((await place.there(4, 'run')).stderr, /It is billed/);
    assert.match((await place.there(4, 'run', '--yes')).stderr, /does not allow a plan with warnings/);
  });

  test('a policy judges every spelling that Slurm reads', async (t) => {
    const policy = { max_time: '1h', forbidden_qos: 'urgent', partitions: { main: { gpus: '0-2' } } };
    const backends = { cluster: { type: 'slurm', default: true, partition: 'main', time: '10', nodes: 2 } };
    const place = workspace(t, { 'policy.yaml': policy, 'sflow.yaml': { ...gated('w'), backends } });
    place.env.SPFLOW_POLICY = place.path('policy.yaml');
    await place.ok('run', '--dry-run', '--extra-args=--gres=gpu:1');
    for (const arg of [
      '-t 61',
      '-Ht0',
      '--time=UNLIMITED',
      '--time-m=2:00:00',
      '--part=main,big',
      '-qURGENT',
      '--gres=gpu:a100:2',
    ])
      await place.exits(3, 'run', '--dry-run', '--yes', `--extra-args=${arg}`);
    place.env.SALLOC_QOS = 'urgent';
    await place.exits(3, 'run', '--yes');
  });

  test('a person at a terminal is asked', requires('ssh'), async (t) => {
    const place = project(t);
    const command = commandLine([process.execPath, bundle, 'run', '--target', 'lab']);
    for (const [answer, code] of [
      ['n', 4],
      ['y', 0],
    ]) {
      const terminal = spawn('script', ['-qec', command, '/dev/null'], { cwd: place.dir, env: place.env });
      let shown = '';
      terminal.stdout.on('data', (chunk) => {
        if (!shown.includes('[y/N]') && (shown + chunk).includes('[y/N]')) terminal.stdin.write(`${answer}\n`);
        shown += chunk;
      });
      assert.equal((await once(terminal, 'close'))[0], code, shown);
    }
    await place.finish();
    assert.equal(place.far.lines('starts.txt').length, 1);
  });

  test('--expect works without a target', async (t) => {
    const place = workspace(t, { 'sflow.yaml': gated('w'), go: '' });
    const { hash } = await place.json('run', '--dry-run');
    await place.exits(6, 'run', '--expect', hash, '--keep-going');
    assert.ok(!place.exists('starts.txt'));
    await place.ok('run', '--expect', hash);
    await place.exits(6, 'run', '--expect', hash);
  });
});
