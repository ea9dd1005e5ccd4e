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
  return startedHere(names.map((name): Host => ({ name, address: '127.0.0.1', cpus, memory, gpus })));
}

/** An allocation whose runners are all on this machine, wherever their tasks' commands then reach. */
export function startedHere(hosts: readonly Host[], env = process.env): Allocation {
  const names = hosts.map(({ name }) => name);
  return {
    nodeList: names.join(','),
    hosts,
    env,
    assignsGpus: false,
    step: (_shape, argv) => ({ argv, env }),
    endStep: async () => true,
    status: async () => ({ state: 'live', hosts: names }),
    release: async () => {},
  };
}
