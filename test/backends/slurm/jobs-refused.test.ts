import assert from 'node:assert/strict';
import { test } from 'node:test';
import { items } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';

test(
  'a job that Slurm takes and then fails as impossible is refused, and not sent again',
  requires('slurm'),
  async (t) => {
    const backends = [{ name: 'cluster', type: 'slurm', mode: 'jobs', time: '1' }];
    // More CPUs than a node has, and fewer than the cluster.
    const tasks = { wide: { resources: { cpus: 9, memory: '100M' } } };
    const place = items(t, tasks, { top: { backends }, files: { 'items.txt': 'a\n' } });
    const { code, output } = await place.spflow('run');
    assert.equal(code, 1, output);
    assert.match(output, /Slurm refused it: it can never start \(BadConstraints\)/);
    const ends = place.records().filter((record) => record.t === 'end');
    assert.deepEqual(
      ends.map(({ failure }) => failure.cause),
      ['launch'],
    );
  },
);
