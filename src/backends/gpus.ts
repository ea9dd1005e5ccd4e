import { execa } from 'execa';
import { ExitCode, UserError } from '../common/errors.ts';
import { counted } from '../common/words.ts';
import { callersGpuMask, type Device } from '../operators/gpu-mask.ts';

/** An idle GPU that drives a screen holds some memory too. */
const IDLE = { megabytes: 1024, percent: 10 };

/** Prints the GPUs, then those that a process computes on. A machine without nvidia-smi has none. */
export const GPU_QUERY = `if command -v nvidia-smi >/dev/null; then
  nvidia-smi --query-gpu=index,uuid,memory.used,utilization.gpu --format=csv,noheader,nounits &&
  nvidia-smi --query-compute-apps=gpu_uuid --format=csv,noheader
fi`;

/** A GPU whose use cannot be read counts as busy. */
export function readGpus(output: string, allowed?: readonly Device[]): { total: number; free: number[] } {
  const rows = output.split('\n').map((line) => line.split(',').map((cell) => cell.trim()));
  const inUse = new Set(rows.filter((row) => row.length === 1).flat());
  const isAllowed = ([index, id = '']: string[]): boolean =>
    allowed?.some((device) => (typeof device === 'number' ? device === Number(index) : id.startsWith(device))) ?? true;
  const gpus = rows.filter((row) => row.length === 4 && /^\d+$/.test(row[0] ?? '') && isAllowed(row));
  const free = gpus.filter(
    ([, id = '', memory, use]) => !inUse.has(id) && Number(memory) < IDLE.megabytes && Number(use) < IDLE.percent,
  );
  return { total: gpus.length, free: free.map(([index]) => Number(index)) };
}

/** Those of this machine that the caller's mask allows. */
export async function idleGpus(): Promise<{ total: number; free: number[] }> {
  const result = await execa('bash', ['-c', GPU_QUERY], { reject: false, timeout: 30_000, stdin: 'ignore' });
  if (result.failed)
    throw new UserError(
      `Which GPUs are busy is unknown: ${result.stderr || result.stdout || 'nvidia-smi failed'}`,
      ExitCode.unknown,
    );
  return readGpus(result.stdout, callersGpuMask()?.devices);
}

/** Holds this process, and all that it starts, to these GPUs, numbered as nvidia-smi does. */
export function useGpus(gpus: readonly number[]): void {
  Object.assign(process.env, {
    SPFLOW_GPUS: `${gpus}`,
    CUDA_VISIBLE_DEVICES: `${gpus}`,
    CUDA_DEVICE_ORDER: 'PCI_BUS_ID',
  });
}

/** `held` are those of other live launches, which may not have touched them yet. */
export async function pickGpus(count: number, held: readonly number[]): Promise<number[]> {
  const { total, free } = await idleGpus();
  const usable = free.filter((index) => !held.includes(index));
  if (usable.length >= count) return usable.slice(0, count);
  throw new UserError(
    `The run needs ${counted(count, 'GPU')}, and ${usable.length} of ${total} are free. "spflow avail" shows where there is room.`,
    ExitCode.unplaceable,
  );
}
