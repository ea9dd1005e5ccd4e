import { test } from 'node:test';
import { assertWorkloadRuns } from '../../support/one-workload.ts';
import { requires } from '../../support/services.ts';
import { backends, lab } from './support.ts';

test('one workload gives the same results under a local fragment', (t) =>
  assertWorkloadRuns(t, { backends: { here: { type: 'local' } } }));

test('one workload gives the same results under a Slurm fragment', requires('slurm'), (t) =>
  assertWorkloadRuns(t, { backends: { cluster: { type: 'slurm', partition: 'main', time: 5 } } }),
);

test('one workload gives the same results under a Docker fragment', lab, (t) =>
  assertWorkloadRuns(t, { backends: backends() }),
);
