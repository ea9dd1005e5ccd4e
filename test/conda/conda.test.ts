import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync } from 'node:fs';
import { test } from 'node:test';
import { signal } from '../../src/common/processes.ts';
import { installed, requires } from '../support/services.ts';
import { until, workspace } from '../support/workspace.ts';
import { greeting, site } from './support.ts';

const real = requires('micromamba');
const BUILDS = /Building the conda environment/;

test('an environment is built once, activated after setup, shared and part of identity', real, async (t) => {
  const home = site(t);
  const script = ['greet >> said', 'echo "$GREETED, $GREET_HOME, $OWN" > set'];
  const recipe = greeting({ setup: ['PATH=$PWD/module:$PATH'], script });
  const environment = home.environment(1, { name: 'mine', variables: { OWN: "it's $(text)" } });
  const first = home.project({ 'sflow.yaml': recipe, 'env.yml': environment });
  mkdirSync(first.path('module'));
  symlinkSync('/bin/false', first.path('module/greet'));

  assert.deepEqual((await first.json('run', '--dry-run')).conda_to_build, [first.path('env.yml')]);
  assert.match((await first.spflow('doctor', '-f', 'sflow.yaml')).stdout, /ok +conda +.*will be built by micromamba/);
  assert.ok(!home.exists('store'));
  assert.match((await first.ok('run')).stderr, BUILDS);
  assert.deepEqual([first.read('said'), first.read('set')], ['greet 1\n', "yes, from the package, it's $(text)\n"]);

  const second = home.project({ 'sflow.yaml': recipe, 'env.yml': { ...environment, name: 'yours' } });
  assert.doesNotMatch((await second.ok('run')).stderr, BUILDS);
  assert.equal(home.builds().length, 1);

  first.write('env.yml', `\uFEFF# A comment\n${first.read('env.yml')}`.replaceAll('\n', '\r\n'));
  assert.match((await first.ok('run')).stderr, /nothing to run/);
  first.write('env.yml', home.environment(2, { variables: environment.variables }));
  assert.match((await first.ok('why', 'say', '-f', 'sflow.yaml')).stdout, /conda environment.*greet=2/s);
  await first.ok('run', '--yes');
  assert.deepEqual(first.lines('said'), ['greet 1', 'greet 2']);

  home.remove('store');
  assert.doesNotMatch((await first.ok('run')).stderr, BUILDS, 'a finished campaign needs none');
  assert.match((await first.ok('run', '--force', 'say', '--yes')).stderr, BUILDS);
});

test('the nearest of workflow, kind and task wins, and an empty one means none', real, async (t) => {
  const home = site(t);
  const say = (name, task = {}) => ({
    ...task,
    script: [`{ greet || echo none; } > \${{ workspace.dir | quote }}/${name}`],
  });
  const place = home.project({
    'env.yml': home.environment(1),
    'two.txt': `@EXPLICIT\n${home.channel}/noarch/greet-2-0.tar.bz2\n`,
    'sflow.yaml': {
      variables: { OWN: 'env.yml' },
      campaign: { units: [{ name: 'item', values: ['a'], conda: 'two.txt' }] },
      workflow: {
        name: 'w',
        conda: 'env.yml',
        tasks: {
          whole: say('whole'),
          kind: say('kind', { for_each: 'item' }),
          own: say('own', { for_each: 'item', conda: '${{ OWN }}' }),
          bare: say('bare', { conda: '' }),
        },
      },
    },
  });
  await place.ok('run');
  assert.deepEqual(['whole', 'kind', 'own', 'bare'].flatMap(place.lines), ['greet 1', 'greet 2', 'greet 1', 'none']);
  await place.ok('run', '--set', 'OWN=', '--yes');
  assert.equal(place.read('own'), 'none\n');
});

test('a plain recipe and the python operator get it too', requires('micromamba', 'python'), async (t) => {
  const home = site(t);
  const place = home.project({
    'env.yml': home.environment(1),
    'sflow.yaml': {
      operators: { py: { type: 'python', python_exec: 'python3' } },
      workflow: {
        name: 'w',
        conda: 'env.yml',
        tasks: { say: { operator: 'py', script: ['import os', 'os.system("greet > said")'] } },
      },
    },
  });
  await place.ok('run');
  assert.equal(place.read('said'), 'greet 1\n');
});

test('a second run waits for the build, and takes over when the first is killed in it', real, async (t) => {
  const home = site(t);
  const [first, second] = [1, 2].map(() => home.project({ 'sflow.yaml': greeting(), 'env.yml': home.environment(1) }));
  home.write('hold', '');
  const killed = first.start('run');
  const installer = Number(await until(() => home.lines('hold.pid')[0]));
  const waiting = second.start('run');
  await until(() => waiting.output().includes(`Waiting for pid ${killed.child.pid}`));
  const [halfBuilt] = home.builds();

  killed.child.kill('SIGKILL');
  await until(() => Number(home.lines('hold.pid')[0] ?? installer) !== installer);
  await until(() => !signal(installer, 0), 'the installer to end with its driver');
  home.remove('hold');
  assert.equal((await waiting.result).code, 0, waiting.output());
  assert.equal(home.builds().length, 1);
  assert.notEqual(home.builds()[0], halfBuilt);
  assert.doesNotMatch((await first.ok('run')).stderr, BUILDS);
  assert.deepEqual([first.read('said'), second.read('said')], ['greet 1\n', 'greet 1\n']);
});

test('a build that fails, or whose file is edited meanwhile, starts nothing and is not kept', real, async (t) => {
  const home = site(t);
  const place = home.project({ 'sflow.yaml': greeting(), 'env.yml': home.environment(3) });
  const { stderr } = await place.exits(2, 'run');
  assert.match(
    stderr,
    /sflow\.yaml:\d+:\d+: This environment could not be built \(micromamba exited with 1\).*greet.*Nothing was started/s,
  );

  place.write('env.yml', home.environment(1));
  home.write('hold', '');
  const { result } = place.start('run');
  await until(() => home.exists('hold.pid'));
  place.write('env.yml', home.environment(2));
  home.remove('hold');
  assert.match((await result).stderr, /was edited while it was built/);
  assert.deepEqual([home.builds(), place.exists('said')], [[], false]);
});

test('a task whose node cannot see the environment fails, and does not run other programs', real, async (t) => {
  const home = site(t);
  const task = { fail_fast: false, setup: ['rm -r "$SPFLOW_CONDA_DIR"/*/build-*'], script: ['touch ran'] };
  const place = home.project({ 'sflow.yaml': greeting(task), 'env.yml': home.environment(1) });
  await place.exits(1, 'run');
  assert.match((await place.ok('logs', 'say')).stdout, /cannot be seen from here/);
  assert.ok(!place.exists('ran'));
});

for (const builder of ['mamba', 'conda']) {
  test(`${builder} builds it as well`, requires('conda'), async (t) => {
    const home = site(t);
    const files = { 'sflow.yaml': greeting(), 'env.yml': home.environment(1) };
    const place = home.project(files, { PATH: '/usr/bin:/bin' });
    assert.match((await place.exits(2, 'run')).stderr, /None of micromamba, mamba and conda is on the PATH/);
    place.env[`${builder.toUpperCase()}_EXE`] = `${installed('conda')}/bin/${builder}`;
    assert.match((await place.ok('run')).stderr, RegExp(`with ${builder}\\.`));
    assert.equal(place.read('said'), 'greet 1\n');
  });
}

test('a container sees it, and so does a task on Slurm', requires('micromamba', 'apptainer', 'slurm'), async (t) => {
  const home = site(t);
  const operators = { box: { type: 'apptainer', image: process.env.APPTAINER_LAB_SANDBOX, extra_args: ['--contain'] } };
  const place = home.project({
    'sflow.yaml': greeting({ operator: 'box' }, { operators }),
    'env.yml': home.environment(1),
  });
  await place.ok('run', '-f', 'sflow.yaml', '-f', 'slurm.yaml', '--set', 'NODE_CPUS=1', '--set', 'NODE_MEMORY=200M');
  assert.equal(place.read('said'), 'greet 1\n');
});

test('what pip reads beside the file counts, and a token in an address is not stored', async (t) => {
  const environment = {
    channels: ['https://example.invalid/t/tk-5ecret/mine'],
    dependencies: ['pip', { pip: ['-r deps/all.txt', './one.whl'] }],
  };
  const place = workspace(t, {
    'sflow.yaml': greeting(),
    'env.yml': environment,
    'deps/all.txt': '-r more.txt\n-r all.txt\n',
    'deps/more.txt': 'a==1\n',
    'one.whl': '1',
  });
  const plan = async () => /Plan (\S+);/.exec((await place.ok('run', '--dry-run')).stdout)[1];
  const plans = [await plan()];
  for (const [path, text] of [
    ['deps/more.txt', 'a==1 # why\r\n'],
    ['deps/more.txt', 'a==2\n'],
    ['one.whl', '2'],
  ]) {
    place.write(path, text);
    plans.push(await plan());
  }
  assert.deepEqual(
    plans.map((one) => plans.indexOf(one)),
    [0, 0, 2, 3],
  );
  const { readCondaFile } = await import('../../src/recipe/conda.ts');
  assert.doesNotMatch(readCondaFile(place.path('env.yml')).contents, /5ecret/);
});

test('a file that cannot work is refused at its place', async (t) => {
  const place = workspace(t, { 'tool/setup.py': '' });
  for (const [conda, content, message] of [
    ['env.yml', undefined, /env\.yml does not exist/],
    ['bio', undefined, /ends in \.yml, \.yaml or \.txt.*"setup"/],
    ['env.yml', '', /needs a list of packages under "dependencies"/],
    ['env.yml', 'dependencies: [a', /not valid YAML.*line 1/],
    ['env.yml', Buffer.from('\uFEFFdependencies: [a]', 'utf16le'), /UTF-16/],
    ['env.yml', { dependencies: [{ python: 3 }] }, /"dependencies" must be a list of names/],
    ['env.yml', { dependencies: ['a'], variables: { 'A B': 1 } }, /"variables" must/],
    ['env.yml', { dependencies: [{ pip: ['-r gone.txt'] }] }, /gone\.txt does not exist/],
    ['env.yml', { dependencies: [{ pip: ['./tool'] }] }, /Write "-e \.\/tool"/],
    ['list.txt', '# none\n@EXPLICIT\n', /lists no packages/],
    ['${{ unit.id }}.yml', undefined, /unit/],
  ]) {
    if (content !== undefined) place.write(conda, content);
    place.write('sflow.yaml', greeting({ conda }));
    const { stderr } = await place.exits(2, 'validate');
    assert.match(stderr, /sflow\.yaml:\d+:\d+: /);
    assert.match(stderr, message);
  }
  place.write('env.yml', { dependencies: ['a'] });
  const cluster = {
    backends: { k: { type: 'kubernetes', default: true } },
    operators: { pod: { type: 'k8s', image: 'i' } },
  };
  place.write('sflow.yaml', greeting({ operator: 'pod' }, cluster));
  assert.match((await place.exits(2, 'validate')).stderr, /runs in a pod, which cannot see a conda environment/);
});
