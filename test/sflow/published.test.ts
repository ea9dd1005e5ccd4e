// What sflow's published recipes and command lines rely on.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { workspace } from '../support/workspace.ts';
import { plain, readyOn, withRunFolder } from './support.ts';

const ONE = { t: { script: ['true'] } };

test('every task knows how many nodes it has, and one on several knows its leader', async (t) => {
  const script = ['echo "$SFLOW_TASK_NUM_NODES ${SFLOW_LEADER_ADDRESS-none}"'];
  const tasks = { wide: { script }, narrow: { script, resources: { nodes: { count: 1 } } } };
  const w = plain(t, tasks, { backends: { b: { type: 'local', nodes: 3 } } });
  await w.ok('run');
  assert.deepEqual([w.said('wide'), w.said('narrow')], [['3 127.0.0.1'], ['1 none']]);
});

test('a recipe with a placeholder image can be composed and drawn, but not run', async (t) => {
  const tasks = { t: { script: ['true'], operator: { type: 'srun', container_image: '<your-image>' } } };
  const w = plain(t, tasks, { backends: { c: { type: 'slurm', time: 5 } } });
  const { stdout, stderr } = await w.ok('compose', 'sflow.yaml');
  assert.match(stdout, /container_image: "?<your-image>/);
  assert.match(stderr, /^warning: .*is a placeholder/m);
  await w.ok('visualize', 'sflow.yaml');
  assert.match((await w.exits(2, 'run', '--dry-run')).stderr, /is a placeholder/);
});

test('a batch script is written away from its fs:// paths, but not submitted', async (t) => {
  const artifacts = { MODEL: { uri: 'fs:///no/such/model' } };
  const w = plain(t, ONE, { artifacts, backends: { c: { type: 'slurm', time: 5 } } });
  const { stdout, stderr } = await w.ok('batch', 'sflow.yaml');
  assert.match(stdout, /^#SBATCH/m);
  assert.match(stderr, /^warning: .*artifact MODEL does not exist/m);
  assert.match((await w.exits(2, 'batch', 'sflow.yaml', '--submit')).stderr, /artifact MODEL does not exist/);
});

test('a key that sflow ignores is a warning in a plain recipe, and an error in a campaign', async (t) => {
  const strays = {
    backends: { b: { type: 'local', srun: { mpi: 'pmix' }, mode: 'jobs' } },
    operators: { o: { type: 'srun', ntask: 2 } },
  };
  const tasks = { t: { script: ['echo ran'], operator: { name: 'o', description: 'overridden' } } };
  const w = plain(t, tasks, strays);
  const { stderr } = await w.ok('run');
  assert.match(stderr, /^warning: sflow.yaml:\d+:\d+: Unknown key "srun" in backends.b.*no effect/m);
  assert.match(stderr, /^warning: .*"ntask".*Did you mean "ntasks"/m);
  assert.deepEqual(w.said('t'), ['ran']);
  assert.match((await plain(t, tasks, { ...strays, campaign: {} }).exits(2, 'run')).stderr, /^sflow.yaml.*"srun"/m);
});

test('x- keys hold anchors, and an empty heading removes nothing, where null does', async (t) => {
  const w = withRunFolder(
    workspace(t, {
      'site.yaml': { variables: { WHO: 'you' } },
      'work.yaml':
        'x-task: &task\n  script: ["echo ${{ WHO }}"]\nvariables:\nworkflow:\n  name: w\n  tasks: [{ name: t, <<: *task }]\n',
      'none.yaml': 'variables: null\n',
    }),
  );
  await w.ok('run', 'site.yaml', 'work.yaml');
  assert.deepEqual(w.said('t'), ['you']);
  assert.match((await w.exits(2, 'run', 'site.yaml', 'work.yaml', 'none.yaml')).stderr, /WHO/);
});

test("the defaults that sflow's compose writes out are taken", async (t) => {
  const result = { source: 'log', patterns: [{ name: 'n', regex: 'n=(\\d)', source: 'log' }] };
  const w = plain(t, {
    server: { script: ['echo up', 'sleep 600'], probes: { readiness: readyOn('up', { regex_pattern: 'up' }) } },
    t: { script: ['echo n=4'], result },
    named: { script: ['echo a log'], result: { source: 'log' } },
  });
  await w.ok('run');
  assert.deepEqual([w.data('t/result.json').values, w.data('named/result.json').values], [{ n: 4 }, { source: 'log' }]);
});

test("flags add monitors, and leave the recipe's own as they are", async (t) => {
  const w = plain(t, { ...ONE, own: { script: ['true'], monitor: { scopes: { cpu: {} } } }, none: ONE.t });
  const flags = ['--enable-workflow-monitor', '--enable-task-monitor', 't, own'];
  const { monitors } = await w.json('run', '--dry-run', ...flags);
  assert.deepEqual(
    monitors.map(({ task, description }) => [task, /memory/.test(description)]),
    [
      [null, true],
      ['t', true],
      ['own', false],
    ],
  );
  await w.ok('run', ...flags, '--log-level', 'critical');
  assert.ok(w.exists(w.inRun('sflow_monitor.log')));
  assert.match((await w.ok('batch', ...flags)).stdout, /--enable-workflow-monitor '--enable-task-monitor=t, own'/);
  assert.match((await w.exits(2, 'run', '--enable-task-monitor', 'onw')).stderr, /no task "onw".*own/);
});

test("what manages sflow's own install is accepted, with a line that says so", async (t) => {
  const w = plain(t, ONE);
  const flags = ['--sflow-venv-path', '--sflow-version', '--sflow-index-url', '--sflow-source-path'];
  const { stdout, stderr } = await w.ok('batch', ...flags.flatMap((flag) => [flag, 'x']), '--no-offload-task-logs');
  assert.deepEqual(stderr.match(/^\S+(?= is not needed)/gm), flags);
  assert.equal(stdout, (await w.ok('batch')).stdout);
  for (const command of ['upgrade', 'update'])
    assert.match((await w.ok(command, '--branch', 'main')).stderr, /Nothing was changed/);
});

test('skill gives an agent the manual, and keeps what was edited', async (t) => {
  const w = workspace(t);
  await w.ok('skill', '-t', 'claude', '-t', 'codex');
  const skill = w.read('.claude/skills/spflow/SKILL.md');
  assert.match(skill, /^---\nname: spflow\ndescription: .+\n---\n/);
  for (const [, page] of skill.matchAll(/\]\((\w+\.md)/g)) assert.ok(w.exists(`.codex/skills/spflow/${page}`), page);
  w.write('.claude/skills/spflow/SKILL.md', 'mine');
  assert.match((await w.ok('skill', '-t', 'all')).stdout, /--force replaces/);
  assert.equal(w.read('.claude/skills/spflow/SKILL.md'), 'mine');
  await w.ok('skill', '-t', 'claude', '--force');
  assert.equal(w.read('.claude/skills/spflow/SKILL.md'), skill);
  await w.exits(2, 'skill', '-t', '../elsewhere');
});

const ON_KUBERNETES = {
  backends: { k: { type: 'kubernetes', gpus_per_node: 2, compute_domain: { channel: 'auto' } } },
  operators: { o: { type: 'k8s', image: 'any' } },
};

test('a plan warns when two pods on one node would claim its ComputeDomain channel at once', async (t) => {
  const pod = { operator: 'o', script: ['true'], resources: { gpus: { count: 1 } } };
  const warningsOf = async (tasks, ...flags) =>
    (await plain(t, tasks, ON_KUBERNETES).ok('run', '--dry-run', ...flags)).stderr;
  assert.match(await warningsOf({ a: pod, b: pod }), /^warning: .*a and b share node 0/m);
  assert.match(await warningsOf({ a: { ...pod, replicas: { count: 2 } } }), /a_0 and a_1 share node 0/);
  assert.match(
    await warningsOf({ a: { ...pod, probes: { readiness: readyOn('up') } }, b: { ...pod, depends_on: ['a'] } }),
    /share node/,
  );
  assert.equal(await warningsOf({ a: pod, b: { ...pod, depends_on: ['a'] } }), '');
  assert.equal(await warningsOf({ a: pod, b: pod }, '--kube-compute-domain-channel', 'disable'), '');
});

test('a plan says that the pods of another task cannot be monitored', async (t) => {
  const pod = { operator: 'o', script: ['true'] };
  const tasks = { a: pod, b: { ...pod, monitor: { resources: { used_by_tasks: ['a'] } } } };
  assert.match(
    (await plain(t, tasks, ON_KUBERNETES).ok('run', '--dry-run')).output,
    /nodes of a;.* not on backend "k"/,
  );
});
