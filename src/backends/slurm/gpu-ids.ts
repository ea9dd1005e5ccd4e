import { execa } from 'execa';
import type { Allocation } from '../types.ts';

const PATIENCE_MS = 120_000;

/** Learns the UUIDs of the job's GPUs on each node, outside any container. A node that cannot tell gets none. */
export async function withGpuIds(allocation: Allocation, signal: AbortSignal): Promise<Allocation> {
  const { jobId, hosts, env } = allocation;
  const step = [`--jobid=${jobId}`, `--nodes=${hosts.length}`, `--ntasks=${hosts.length}`, '--ntasks-per-node=1'];
  const script = 'echo "$SLURMD_NODENAME" $(nvidia-smi --query-gpu=uuid --format=csv,noheader)';
  const { stdout = '' } = await execa('srun', [...step, '--overlap', '--job-name=spflow', 'bash', '-c', script], {
    env,
    extendEnv: false,
    stdin: 'ignore',
    reject: false,
    timeout: PATIENCE_MS,
    cancelSignal: signal,
  });
  const lines = [...stdout.matchAll(/^(\S+) (GPU-[\w-]+(?: GPU-[\w-]+)*)$/gm)];
  const ids = new Map(lines.map(([, node, list = '']) => [node, list.split(' ')]));
  return { ...allocation, hosts: hosts.map((host) => ({ ...host, gpuIds: ids.get(host.name) })) };
}
