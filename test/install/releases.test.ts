import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { execa } from 'execa';
import { installed, requires } from '../support/services.ts';
import { repository, workspace } from '../support/workspace.ts';

const DEMO = ['run', '-f', 'base.yaml', '-f', 'demo.yaml'];
const { version } = JSON.parse(fs.readFileSync(join(repository, 'package.json'), 'utf8'));
const NODES = [
  ['this Node', dirname(process.execPath), {}],
  ['the newest Node', join(installed('newest-node'), 'bin'), requires('newest-node')],
];

/** A user with that Node, no compiler and no network: npm has only what installing the checkout left in its cache. */
function newcomer(t, nodeFolder) {
  const place = workspace(t);
  const home = dirname(place.dir);
  const inherited = Object.entries(place.env).filter(([name]) => !/^(npm_|INIT_CWD$)/.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    PATH: [join(home, 'bin'), nodeFolder, process.env.PATH].join(':'),
    XDG_DATA_HOME: join(home, 'data'),
    CC: 'false',
    CXX: 'false',
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
  };
  const run = (program, ...args) => execa(program, args, { cwd: place.dir, env, extendEnv: false });
  return { ...place, home, env, run, install: (what) => run('npm', 'install', '-g', '--prefix', home, what) };
}

async function assertRunsDemo(user) {
  assert.equal((await user.run('spflow', '--version')).stdout, version);
  assert.match((await user.run('spflow', ...DEMO)).stdout, /102 of 102 done/);
  assert.ok(user.exists('products/index/run_index.sqlite'));
  assert.ok(JSON.parse((await user.run('spflow', 'schema')).stdout).definitions.task);
  // What lies outside the main bundle came along.
  await user.run('spflow', 'report', '--html', 'report.html');
  assert.match(user.read('report.html'), /tile_make_cat/);
}

describe('a release', requires('git', 'npm-cache'), () => {
  const clone = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'spflow-clone-')));
  const released = (ending) => join(clone, `dist/release/spflow-${version}.${ending}`);
  const git = (cwd, ...args) => execFileSync('git', args, { cwd, encoding: 'utf8' });
  before(async () => {
    // The files as they are now, committed or not.
    for (const path of git(repository, 'ls-files', '-coz', '--exclude-standard').split('\0').filter(Boolean)) {
      if (fs.existsSync(join(repository, path))) fs.cpSync(join(repository, path), join(clone, path));
    }
    git(clone, 'init', '-q');
    git(clone, 'add', '.');
    git(clone, '-c', 'user.name=test', '-c', 'user.email=test@localhost', 'commit', '-qm', 'All', '--no-gpg-sign');
    await execa('npm', ['run', 'release'], { cwd: clone, env: { npm_config_offline: 'true' } });
  });
  after(() => fs.rmSync(clone, { recursive: true }));

  function withOneFile(t, nodeFolder) {
    const user = newcomer(t, nodeFolder);
    fs.cpSync(released('cjs'), join(user.home, 'bin/spflow'));
    return user;
  }

  for (const [node, folder, options] of NODES) {
    test(`as a tarball runs the demo on ${node}`, options, async (t) => {
      const user = newcomer(t, folder);
      assert.doesNotMatch((await user.install(released('tgz'))).stderr, /install.scripts/i);
      // Only some versions of npm warn of them.
      const { scripts } = JSON.parse(fs.readFileSync(join(user.home, 'lib/node_modules/spflow/package.json'), 'utf8'));
      assert.equal(scripts, undefined);
      await assertRunsDemo(user);
    });

    test(`from a git URL runs the demo on ${node}`, options, async (t) => {
      const user = newcomer(t, folder);
      await user.install(`git+file://${clone}`);
      await assertRunsDemo(user);
    });

    test(`as one file runs the demo on ${node}`, options, (t) => assertRunsDemo(withOneFile(t, folder)));
  }

  test('as one file is unpacked once by several first runs, and redoes nothing from another folder', async (t) => {
    const user = withOneFile(t, dirname(process.execPath));
    await Promise.all([1, 2, 3].map(() => user.run('spflow', '--version')));
    assert.equal(fs.readdirSync(join(user.home, 'data/spflow')).length, 1);
    await user.run('spflow', ...DEMO);
    fs.rmSync(join(user.home, 'data'), { recursive: true });
    user.env.XDG_DATA_HOME = join(user.home, 'elsewhere');
    assert.match((await user.run('spflow', ...DEMO)).stderr, /nothing to run/);
  });

  test('as one file says what to do when it cannot be unpacked', async (t) => {
    const user = withOneFile(t, dirname(process.execPath));
    user.env.XDG_DATA_HOME = '/dev/null/data';
    await assert.rejects(user.run('spflow', '--version'), { exitCode: 4, stderr: /ENOTDIR.*\nSet XDG_DATA_HOME/ });
  });

  test('as one file that was cut short on its way runs nothing', async (t) => {
    const user = withOneFile(t, dirname(process.execPath));
    fs.truncateSync(join(user.home, 'bin/spflow'), 2_000_000);
    await assert.rejects(user.run('spflow', '--version'), { stderr: /^.{0,300}Copy it again/ });
  });
});
