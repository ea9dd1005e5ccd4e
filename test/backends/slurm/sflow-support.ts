import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { plain } from '../../sflow/support.ts';
import { queuedJobs } from '../../support/services.ts';

/** A plain recipe on the lab, under a job name of its own. */
export function onLab(t, tasks, { backend, ...rest } = {}) {
  const name = randomUUID();
  const cluster = { type: 'slurm', partition: 'main', time: 5, nodes: 1, gpus_per_node: 4, job_name: name, ...backend };
  const w = plain(t, tasks, { backends: { cluster }, ...rest });
  const jobs = () => queuedJobs(name).filter(({ state }) => state !== 'COMPLETING');
  return Object.assign(w, { jobs, assertReleased: () => assert.deepEqual(jobs(), []) });
}
