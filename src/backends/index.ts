import { isOnPath } from '../common/files.ts';
import type { Backend } from '../recipe/types.ts';
import type { BatchSystem, JobRef, TrackedJob } from './batch-system.ts';
import { docker } from './docker/index.ts';
import { kubernetes } from './kubernetes/index.ts';
import { local } from './local/index.ts';
import { slurm } from './slurm/index.ts';
import type { BackendKind, Orphan, Provider, ProviderNeeds, Traits } from './types.ts';

type Registry = { readonly [Type in Backend['type']]: BackendKind<Extract<Backend, { type: Type }>> };

/** The registry. A new type of backend is a folder, its schema and a line here. */
export const BACKENDS = { local, slurm, docker, kubernetes } satisfies Registry;

const traits = new WeakMap<Backend, Traits>();
let systemHere: BatchSystem | undefined;

export function kindOf(type: Backend['type']): BackendKind {
  return BACKENDS[type];
}

export function traitsOf(backend: Backend): Traits {
  const known = traits.get(backend) ?? kindOf(backend.type).traits(backend);
  traits.set(backend, known);
  return known;
}

export function providerFor(backend: Backend, needs: ProviderNeeds): Provider {
  return kindOf(backend.type).provider(backend, needs);
}

export function settleOrphan(type: Backend['type'], orphan: Orphan): Promise<'gone' | 'unknown'> {
  return kindOf(type).settle(orphan);
}

/** A machine belongs to one batch system, and the job ids in a state are that system's. */
export function batchSystem(): BatchSystem {
  systemHere ??=
    Object.values<BackendKind>(BACKENDS)
      .flatMap((kind) => kind.batchSystem ?? [])
      .find(({ program }) => isOnPath(program)) ?? slurm.batchSystem;
  return systemHere;
}

export function trackJobs<Ref extends JobRef>(jobs: readonly Ref[]): Promise<Map<Ref, TrackedJob>> {
  return batchSystem().tracker().track(jobs);
}
