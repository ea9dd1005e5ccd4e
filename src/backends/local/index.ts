import type { LocalBackend } from '../../recipe/types.ts';
import { docker, dockerProvider } from '../docker/index.ts';
import type { BackendKind } from '../types.ts';
import { localAllocation } from './allocation.ts';

export const local: BackendKind<LocalBackend> = {
  traits: () => ({ isLocal: true, isThisMachine: true }),
  provider(backend, needs) {
    if (needs.docker) return dockerProvider(backend, needs);
    return {
      programs: ['bash'],
      request: () => undefined,
      releaseScript: () => undefined,
      acquire: async () => localAllocation(backend, needs),
    };
  },
  // It is only journaled when it runs containers.
  settle: docker.settle,
};
