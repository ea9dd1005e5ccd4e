import { test } from 'node:test';
import { assertWorkloadRuns } from '../../support/one-workload.ts';
import { backends, lab } from './support.ts';

test('one workload gives the same results under a local fragment', (t) =>
  assertWorkloadRuns(t, { backends: { here: { type: 'local' } } }));

test('one workload gives the same results under a Docker fragment', lab, (t) =>
  assertWorkloadRuns(t, { backends: backends() }),
);
