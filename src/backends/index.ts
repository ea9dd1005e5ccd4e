import type { Backend } from '../recipe/types.ts';
import { dockerProvider, settleContainers } from './docker/provider.ts';
import { kubernetesProvider } from './kubernetes/provider.ts';
import { settleKubernetes } from './kubernetes/sweep.ts';
import { localProvider } from './local/provider.ts';
import { settleJob } from './slurm/cancel.ts';
import { whenUnanswered } from './slurm/client.ts';
import { slurmProvider } from './slurm/provider.ts';
import { isFinal, jobWithId } from './slurm/queue.ts';
import type { Needs, Orphan, Provider } from './types.ts';

export function providerFor(backend: Backend, needs: Needs): Provider {
  if (backend.type === 'slurm') return slurmProvider(backend, needs);
  if (backend.type === 'kubernetes') return kubernetesProvider(backend, needs);
  return backend.type === 'docker' || needs.docker ? dockerProvider(backend, needs) : localProvider(backend, needs);
}

/** Ends what a dead driver acquired. `gone` means that no allocation of it is left in which a task could still run. */
export async function settleOrphan(backendType: Backend['type'], orphan: Orphan): Promise<'gone' | 'unknown'> {
  if (backendType === 'kubernetes') return settleKubernetes(orphan);
  // A local backend is only journaled when it runs containers.
  return backendType === 'slurm' ? settleJob(orphan) : settleContainers(orphan);
}

/** For a job that spflow was started in, which is never its to cancel. False also when Slurm does not say. */
export function isJobOver(jobId: string): Promise<boolean> {
  return jobWithId(jobId).then(
    (job) => job === undefined || isFinal(job),
    whenUnanswered(() => false),
  );
}
