import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { onCluster, onLab } from './support.ts';

describe('prefetch_images on Kubernetes', onLab(), () => {
  const backend = { nodes: 2, prefetch_images: true, image_pull_policy: 'Never' };

  test('visits each node, under the options for kubectl create', async (t) => {
    const w = await onCluster(t, { t: { script: ['echo ran'] } }, { backend });
    const flags = ['--kube-handoff', 'destroy_before_create', '--extra-kubectl-apply-args'];
    const { output } = await w.ok('run', ...flags, '--validate=false --server-side');
    assert.match(output, /--server-side is not needed[\s\S]*Pulling .* onto 2 nodes/);
    assert.match((await w.exits(8, 'run', ...flags, '--no-such-flag')).output, /unknown flag: --no-such-flag/);
    await w.isClean();
  });

  test('stops the run before any task when a node cannot have the image', async (t) => {
    const tasks = {
      first: { script: ['echo ran'] },
      second: { depends_on: ['first'], operator: { image: 'localhost/absent:1' }, script: ['true'] },
    };
    const w = await onCluster(t, tasks, { backend });
    const { output } = await w.exits(1, 'run');
    assert.match(output, /absent:1 could not be pulled in 3 tries.*\n +node1: .*\n +node2: /);
    assert.doesNotMatch(output, /\bran\b/);
    await w.isClean();
  });
});
