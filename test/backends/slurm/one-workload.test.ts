import { test } from 'node:test';
import { assertWorkloadRuns } from '../../support/one-workload.ts';
import { requires } from '../../support/services.ts';

test('one workload gives the same results under a Slurm fragment', requires('slurm'), (t) =>
  assertWorkloadRuns(t, { backends: { cluster: { type: 'slurm', partition: 'main', time: 5 } } }),
);
