import { test } from 'node:test';
import { assertWorkloadRuns } from '../../support/one-workload.ts';
import { requires } from '../../support/services.ts';

const image = process.env.KUBE_LAB_IMAGE;

test('one workload gives the same results under a Kubernetes fragment', requires('kubernetes'), (t) =>
  assertWorkloadRuns(t, {
    backends: { cluster: { type: 'kubernetes', reservation: { placeholder_image: image } } },
    operators: { pod: { type: 'k8s', image } },
    workflow: { operator: 'pod' },
  }),
);
