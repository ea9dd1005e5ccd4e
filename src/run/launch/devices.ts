import { traitsOf } from '../../backends/index.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { counted } from '../../common/words.ts';
import { callersGpuMask, type Device } from '../../operators/gpu-mask.ts';
import type { Backend } from '../../recipe/types.ts';

/** A recipe counts a machine's GPUs from 0. The caller's mask says which devices those are. */
export function devicesOf(backend: Backend, gpus: readonly number[]): readonly Device[] {
  const mask = gpus.length > 0 && traitsOf(backend).isThisMachine ? callersGpuMask() : undefined;
  if (!mask) return gpus;
  const shortage = gpuShortage(backend, Math.max(...gpus) + 1);
  if (shortage) throw new UserError(`The recipe ${shortage}`, ExitCode.unplaceable);
  return gpus.flatMap((gpu) => mask.devices[gpu] ?? []);
}

/** The end of a sentence, if the caller's mask leaves fewer GPUs than are needed at once. */
export function gpuShortage(backend: Backend, needed: number): string | undefined {
  const mask = traitsOf(backend).isThisMachine ? callersGpuMask() : undefined;
  if (!mask || needed <= mask.devices.length) return undefined;
  return `needs ${counted(needed, 'GPU')}, and ${mask.setting} allows ${mask.devices.length || 'none'}. Widen or unset it, or ask for fewer.`;
}
