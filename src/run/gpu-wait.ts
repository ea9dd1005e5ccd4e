import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { traitsOf } from '../backends/index.ts';
import { ExitCode, errorCode, UserError } from '../common/errors.ts';
import { formatDuration, parseDuration } from '../common/quantities.ts';
import { backoff } from '../common/retry.ts';
import { counted } from '../common/words.ts';
import type { Checked } from './preconditions.ts';

/** How many of this machine's GPUs the recipe counts on. */
export function gpusWanted({ recipe, placement }: Checked): number {
  const counts = recipe.tasks
    .filter(({ backend, resources }) => resources.gpus && traitsOf(backend).isThisMachine)
    .flatMap((task) => {
      if (!placement) return task.backend.gpusPerNode ?? task.resources.gpus?.count ?? 0;
      return (task.replicas?.suffixes ?? ['']).flatMap((_, replica) =>
        placement.of(task, replica).gpus.map((gpu) => gpu + 1),
      );
    });
  return counts.reduce((most, count) => Math.max(most, count), 0);
}

/** If the flag, its variable or a backend asks for it, waits until enough GPUs are idle, and holds the run to those. */
export async function waitForGpus(
  checked: Checked,
  flag: string | undefined,
  notice: (message: string) => void,
): Promise<void> {
  const seconds = patienceOf(checked, flag ?? process.env.SFLOW_WAIT_FOR_GPUS);
  const wanted = seconds === undefined ? 0 : gpusWanted(checked);
  if (wanted === 0 && flag !== undefined)
    notice("--wait-for-gpus has no effect: no task asks for this machine's GPUs.");
  if (wanted === 0) return;
  const { idleGpus, useGpus } = await import('../backends/gpus.ts');
  const giveUpAt = seconds ? Date.now() + seconds * 1000 : Number.POSITIVE_INFINITY;
  const delay = backoff(250, 5000);
  for (let looks = 0; ; looks++) {
    const { total, free } = await idleGpus();
    const claims = new Map<number, Server>();
    for (const gpu of free) {
      const server = claims.size < wanted && (await claim(gpu));
      if (server) claims.set(gpu, server);
    }
    if (claims.size === wanted) return useGpus([...claims.keys()]);
    // Two runs that each kept some would wait for each other.
    for (const server of claims.values()) server.close();
    const shortage = `The run needs ${counted(wanted, 'GPU')}, and ${claims.size} of ${total} are free`;
    if (total < wanted) throw new UserError(`${shortage}. Ask for fewer.`, ExitCode.unplaceable);
    if (Date.now() >= giveUpAt)
      throw new UserError(`${shortage} after ${formatDuration(seconds ?? 0)}.`, ExitCode.unplaceable);
    if (looks === 0) notice(`${shortage}. Waiting.`);
    await pause(Math.min(delay() * (1 + Math.random() / 4), giveUpAt - Date.now()));
  }
}

/** In seconds, where 0 is for ever. */
function patienceOf({ recipe }: Checked, given: string | undefined): number | undefined {
  if (given === undefined)
    return recipe.backends.flatMap((backend) => ('waitForGpus' in backend ? (backend.waitForGpus ?? []) : []))[0];
  const seconds = parseDuration(given || '0');
  if (seconds === undefined)
    throw new UserError(`--wait-for-gpus and SFLOW_WAIT_FOR_GPUS take seconds or a time such as 10m, not "${given}".`);
  return seconds;
}

/**
 * Keeps other waiting runs off a GPU that looks idle because no task has touched it yet. The claim is a name among
 * Linux's abstract sockets, so it ends with this process, however that ends.
 */
async function claim(gpu: number): Promise<Server | undefined> {
  const server = createServer((socket) => socket.destroy()).unref();
  try {
    await once(server.listen(`\0spflow-gpu-${gpu}`), 'listening');
    return server;
  } catch (error) {
    if (errorCode(error) === 'EADDRINUSE') return undefined;
    throw error;
  }
}
