import { availableParallelism, totalmem } from 'node:os';
import { callersGpuMask } from '../../operators/gpu-mask.ts';
import type { DockerBackend, LocalBackend } from '../../recipe/types.ts';
import type { Allocation, Host, ProviderNeeds } from '../types.ts';

/** Several nodes are all this machine, under sflow's names for them. */
export function localAllocation(backend: LocalBackend | DockerBackend, needs: ProviderNeeds): Allocation {
  const cpus = needs.jobs ?? backend.cpus ?? availableParallelism();
  const memory = backend.memory ?? Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
  const allowed = callersGpuMask()?.devices.length ?? Number.POSITIVE_INFINITY;
  const gpus = backend.gpusPerNode && Math.min(backend.gpusPerNode, allowed);
  const names = Array.from({ length: backend.nodes }, (_, index) => (index === 0 ? 'localhost' : `localhost-${index}`));
  return {
    nodeList: names.join(','),
    hosts: names.map((name): Host => ({ name, address: '127.0.0.1', cpus, memory, gpus })),
    env: process.env,
    assignsGpus: false,
    step: (_shape, argv) => ({ argv, env: process.env }),
    endStep: async () => true,
    status: async () => ({ state: 'live', hosts: names }),
    release: async () => {},
  };
}
