import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { test } from 'node:test';
import { containers, image, lab, onDocker } from './support.ts';

test('a host is reached by its address, with its own mounts, options and the fs:// artifacts', lab, async (t) => {
  const script = [
    'echo "$SFLOW_LEADER_ADDRESS ${ONLY-} $(cat "$MODEL") $(cat /extra/note 2>/dev/null)" $([ -e "$SFLOW_WORKSPACE_DIR/bin" ] && echo bin)',
  ];
  // What docker has ssh run on the host, run here against the lab.
  const ssh = '#!/bin/sh\necho "$*" >> "${0%/*}/calls"\nexec docker system dial-stdio';
  const files = { 'bin/ssh': ssh, weights: 'w', 'extra/note': 'n' };
  const w = onDocker(t, { each: { script } }, { files, artifacts: { MODEL: 'fs://weights' } });
  const own = { mounts: [`${w.path('extra')}:/extra:ro`], extra_args: ['-e ONLY=a'] };
  const hosts = [
    { name: 'a', address: 'far-a', user: 'me', rendezvous_address: '127.0.0.9', ...own },
    { name: 'b', address: 'far-b', user: '' },
  ];
  w.write('pool.yaml', { backends: { box: { hosts, prefetch_images: true } } });
  chmodSync(w.path('bin/ssh'), 0o755);
  w.env.PATH = `${w.path('bin')}:${w.env.PATH}`;
  assert.match((await w.ok('run', 'sflow.yaml', 'pool.yaml')).output, /Pulling .* onto 2 nodes/);
  assert.deepEqual(w.said('each').sort(), ['0: 127.0.0.9 a w n', '1: 127.0.0.9  w']);
  assert.match(w.read('bin/calls'), /-l me .*far-a/);
  assert.doesNotMatch(w.read('bin/calls'), /-l .*far-b/);
});

test('an address cannot be an option of ssh', async (t) => {
  const backend = { image: 'x', hosts: [{ name: 'a', address: '-V' }] };
  const { stderr } = await onDocker(t, { a: { script: ['true'] } }, { backend }).exits(2, 'validate');
  assert.match(stderr, /as ssh takes it/);
});

test('without auto_mount_runtime_dirs a container sees only the artifacts', lab, async (t) => {
  const operator = { auto_mount_runtime_dirs: false };
  const script = ['echo $(ls "$SFLOW_WORKSPACE_DIR")'];
  const w = onDocker(t, { a: { operator, script } }, { files: { weights: '' }, artifacts: { M: 'fs://weights' } });
  await w.ok('run');
  assert.deepEqual(w.said('a'), ['weights']);
});

test('an image that cannot be pulled stops the run before any task', lab, async (t) => {
  const absent = '127.0.0.1:1/absent';
  const tasks = {
    first: { script: ['touch "$SFLOW_WORKSPACE_DIR/ran"'] },
    second: { depends_on: ['first'], operator: { image: absent }, script: ['true'] },
  };
  const w = onDocker(t, tasks, { backend: { prefetch_images: true } });
  assert.deepEqual(
    (await w.json('run', '--dry-run')).prefetch,
    [image, absent].map((name) => ({ backend: 'box', image: name, nodes: [0] })),
  );
  const { output } = await w.exits(1, 'run');
  assert.match(output, /absent could not be pulled in 3 tries.*\n +localhost: .+/);
  assert.deepEqual([w.exists('ran'), containers()], [false, []]);
});
