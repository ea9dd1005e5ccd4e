import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { test } from 'node:test';
import { greeting, site } from '../../conda/support.ts';
import { plain, readyOn } from '../../sflow/support.ts';
import { sleepers } from '../../support/elsewhere.ts';
import { requires } from '../../support/services.ts';
import { backends, containers, docker, image, lab, onDocker } from './support.ts';

test("an operator's fields go over the backend's, and the command line's over both", lab, async (t) => {
  const backend = { workdir: '/tmp', mounts: ['./one:/data:ro'], extra_args: ['--hostname backend -e A=1'] };
  const script = [
    'echo "$PWD $(hostname) $(cat /data/f) $A$B$C ${N-unset}"',
    'touch /data/f 2>/dev/null || echo read-only',
  ];
  const operator = { workdir: '/etc', mounts: ['./two:/data'], pass_envs: false, extra_args: ['-e', 'B=2'] };
  const files = { 'one/f': 'one', 'two/f': 'two' };
  const w = onDocker(t, { a: { script }, b: { script, operator } }, { backend, files, variables: { N: 5 } });
  await w.ok('run', '-e', '--hostname=cli', '--extra-docker-args', '-e C=3', '-e', '--env=DB_PASS=hunter2');
  assert.doesNotMatch(w.read(w.inRun('.spflow/journal.jsonl')), /hunter2/);
  assert.deepEqual(w.said('a'), ['/tmp cli one 13 5', 'read-only']);
  assert.deepEqual(w.said('b'), ['/etc cli two 123 unset']);
});

test(
  "docker_run works on a local backend, and keeps its folder and the image's PATH through a profile",
  lab,
  async (t) => {
    const operator = {
      type: 'docker_run',
      image,
      rm: false,
      workdir: '/tmp',
      mounts: ['./profile:/etc/profile'],
      extra_args: ['-e', 'PATH=/opt/env:/bin'],
    };
    const w = plain(
      t,
      { a: { operator, script: ['echo "$PATH $PWD"'] } },
      { files: { profile: 'PATH=/usr/bin; cd /' } },
    );
    await w.ok('run');
    assert.deepEqual(w.said('a'), ['/opt/env:/bin:/usr/bin /tmp']);
    const kept = containers();
    docker('rm', ...kept);
    assert.match(kept.join(), /^spflow-a-localhost-\w+$/);
  },
);

test('a container gets its slice of the GPUs, numbered from 0', lab, async (t) => {
  // There is no GPU to give, so this docker notes the request and leaves it out.
  const real = execFileSync('which', ['docker'], { encoding: 'utf8' }).trim();
  const standIn = `#!/bin/bash\nrest=()\nwhile (($#)); do\n  if [[ $1 == --gpus ]]; then echo "$2"; shift; else rest+=("$1"); fi; shift\ndone\nexec ${real} "\${rest[@]}"`;
  const script = ['echo "${CUDA_VISIBLE_DEVICES-none}"'];
  const tasks = { a: { replicas: { count: 2 }, resources: { gpus: { count: 2 } }, script }, b: { script } };
  const w = onDocker(t, tasks, {
    backend: { gpus_per_node: 4 },
    workflow: { operator: { gpus: 'all' } },
    files: { 'bin/docker': standIn },
  });
  chmodSync(w.path('bin/docker'), 0o755);
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
  await w.ok('run');
  assert.deepEqual(['a_0', 'a_1', 'b'].map(w.said), [
    ['"device=0,1"', '0,1'],
    ['"device=2,3"', '0,1'],
    ['all', 'none'],
  ]);
});

function pool(t) {
  docker('context', 'create', 'second', '--docker', `host=${process.env.DOCKER_HOST}`);
  t.after(() => docker('context', 'rm', 'second'));
  return [
    { name: 'dead', docker_host: 'unix:///dev/null/docker.sock' },
    { name: 'a', docker_host: process.env.DOCKER_HOST, ip_address: '10.0.0.1' },
    { name: 'b', context: 'second', shared_files: true },
  ];
}

test('a task runs once on each host of the pool that the node lists leave', lab, async (t) => {
  const script = [
    '[ -d "$SFLOW_TASK_OUTPUT_DIR" ] && mounted=yes',
    'printf "$SFLOW_TASK_NODE_NAME $SFLOW_TASK_NODE_INDEX/$SFLOW_TASK_NUM_NODES $SFLOW_LEADER_ADDRESS ${mounted-no}"',
  ];
  const w = onDocker(t, { each: { script } }, { backend: { hosts: pool(t) } });
  const { output } = await w.ok('run', '--exclude-nodes', 'dead');
  assert.match(output, /output folder on "a" are lost/);
  assert.doesNotMatch(output, /output folder on "b"/);
  assert.deepEqual(w.said('each').sort(), ['0: a 0/2 10.0.0.1 no', '1: b 1/2 10.0.0.1 yes']);
  assert.deepEqual(containers(), []);
});

test('when one container of a task cannot start, the others are stopped', lab, async (t) => {
  const { script, alive } = sleepers();
  const backend = { hosts: pool(t), include_nodes: ['a', 'b'], extra_args: ['--name=twin'] };
  const { output } = await onDocker(t, { each: { script } }, { backend }).exits(1, 'run');
  assert.match(output, /did not start: .*already in use/);
  assert.deepEqual([...alive(), ...containers()], []);
});

test("one node's failure stops the others, and its code is the task's", lab, async (t) => {
  const script = ['[ "$SFLOW_TASK_NODE_INDEX" = 0 ] || exit 3', 'sleep 600'];
  const w = onDocker(t, { each: { script } }, { backend: { hosts: pool(t), include_nodes: ['a', 'b'] } });
  await w.exits(1, 'run');
  assert.match(w.said('each').join(), /1: spflow: .* on b exited with code 3/);
  assert.match(w.read(w.inRun('.spflow/journal.jsonl')), /"exitCode":3\b/);
});

test('a service on an ssh:// host is heard until it has stopped', lab, async (t) => {
  const { script } = sleepers();
  const backend = { hosts: [{ name: 'far', docker_host: 'ssh://far' }] };
  // What docker has ssh run on the host, run here against the lab.
  const files = { 'bin/ssh': '#!/bin/sh\nexec docker system dial-stdio' };
  const w = onDocker(t, { a: { script, probes: { readiness: readyOn('asleep') } } }, { backend, files });
  chmodSync(w.path('bin/ssh'), 0o755);
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
  await w.ok('run');
  assert.deepEqual(w.said('a'), ['asleep', 'heard TERM']);
});

test('extra arguments that would detach, restart or replace the image are refused', async (t) => {
  const w = onDocker(
    t,
    { a: { script: ['true'] } },
    { backend: { image: 'x', extra_args: ['-a stdout --restart=always -dp 80:80 --tty=1'] } },
  );
  const { output } = await w.exits(2, 'run', '--dry-run', '--extra-docker-args=privileged');
  for (const said of [
    /given -a:/,
    /given -dp:/,
    /given --tty=1/,
    /given --restart=always/,
    /"privileged" belongs to no option/,
  ])
    assert.match(output, said);
});

test("a campaign's container has the user's other groups, and options that add up are kept", lab, async (t) => {
  const groups = process.getgroups();
  process.setgroups([...groups, 4321]);
  t.after(() => process.setgroups(groups));
  const script = ['id -G > groups; grep search /etc/resolv.conf > domains'];
  const w = onDocker(t, { a: { script } }, { campaign: {}, backend: { extra_args: ['--dns-search=one.test'] } });
  await w.ok('run', '--extra-docker-args=--dns-search=two.test');
  assert.match(w.read('groups'), /\b4321\b/);
  assert.match(w.read('domains'), /one\.test two\.test/);
});

test("a container sees the task's conda environment", requires('docker', 'micromamba'), async (t) => {
  const home = site(t);
  const place = home.project({ 'sflow.yaml': greeting({}, { backends: backends() }), 'env.yml': home.environment(1) });
  await place.ok('run');
  assert.equal(place.read('said'), 'greet 1\n');
});
