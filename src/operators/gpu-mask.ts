/** A GPU's number on its machine, or its UUID. */
export type Device = number | string;

interface GpuMask {
  /** As `NAME=value`, for messages. */
  readonly setting: string;
  readonly devices: readonly Device[];
}

/** The GPUs that the caller allows. Nothing when it sets no mask, and so allows all. */
export function callersGpuMask(): GpuMask | undefined {
  const name = ['CUDA_VISIBLE_DEVICES', 'SPFLOW_GPUS'].find((one) => process.env[one] !== undefined);
  if (!name) return undefined;
  const text = process.env[name] ?? '';
  const entries = text.split(',').map((entry) => entry.trim());
  // CUDA reads up to the first entry that names no device, such as -1.
  const end = entries.findIndex((entry) => !/^(\d+|(GPU|MIG)-\S+)$/.test(entry));
  const devices = entries
    .slice(0, end < 0 ? undefined : end)
    .map((entry) => (/^\d/.test(entry) ? Number(entry) : entry));
  return { setting: `${name}="${text}"`, devices: [...new Set(devices)] };
}
