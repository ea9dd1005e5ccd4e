import { hostname } from 'node:os';
import { join } from 'node:path';
import { newToken } from '../backends/executor.ts';
import { guard } from '../backends/guardian.ts';
import { batchSystem, providerFor, traitsOf } from '../backends/index.ts';
import { providerNeeds } from '../backends/needs.ts';
import type { Allocation } from '../backends/types.ts';
import { ExitCode, UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import type { Journal } from '../journal/journal.ts';
import type { Backend, Recipe, Task } from '../recipe/types.ts';
import type { Grant } from '../schedule/types.ts';

/** Where a script is run by hand. */
export type Place = Pick<
  Allocation,
  'jobId' | 'token' | 'nodeList' | 'hosts' | 'assignsGpus' | 'env' | 'step' | 'release'
>;

export interface PlaceRequest {
  /** Without it, a task of a batch system runs on this machine. */
  readonly allocate?: boolean;
  /** In the batch system's own form. */
  readonly time?: string;
}

/** The recipe as it would be with this task alone, on a backend that has just the room for it. */
export function narrowedTo(recipe: Recipe, task: Task, { hosts, cpus, memory }: Grant, time?: string): Recipe {
  const held = traitsOf(task.backend).batch?.queue?.withAllocations() ?? task.backend;
  const size = { nodes: hosts.length, cpus, memory: undefined, gpusPerNode: undefined, ...(time && { time }) };
  const backend = { ...held, ...size } as Backend;
  const tasks = [{ ...task, backend, resources: { ...task.resources, memory } }];
  return {
    ...recipe,
    backends: [backend],
    tasks,
    settings: { ...recipe.settings, elastic: true, survivesOutages: false },
  };
}

/**
 * An allocation is given back however this process ends. With a `journal`, the next run also makes sure of that before it
 * touches what the script may still be writing.
 */
export async function takePlace(
  recipe: Recipe,
  task: Task,
  grant: Grant,
  { allocate, time, signal, journal }: PlaceRequest & { signal: AbortSignal; journal?: Journal },
): Promise<Place> {
  const { batch } = traitsOf(task.backend);
  if (batch && !allocate) return thisMachine(grant);
  const asking = batch ? narrowedTo(recipe, task, grant, time) : recipe;
  const [backend = task.backend] = batch ? asking.backends : [];
  const provider = providerFor(backend, providerNeeds(asking, backend));
  const token = newToken();
  const script = provider.releaseScript(token);
  if (script) {
    journal?.record({
      t: 'allocation',
      token,
      backend: backend.name,
      type: backend.type,
      whereabouts: provider.whereabouts?.(),
    });
    await journal?.sync();
  }
  const guardian = script === undefined ? undefined : await guard(script);
  const onSubmitted = (job: string): void => remark(`Asked ${batchSystem().name} for job ${job}.`);
  const released = (): void => {
    guardian?.dismiss();
    if (script) journal?.record({ t: 'released', token });
    journal?.flush();
  };
  // There may be no state yet.
  const markPath = join(recipe.workspaceDir, `.${token}`);
  const allocation = await provider
    .acquire({
      token,
      signal,
      markPath,
      mostOpenSteps: Number.POSITIVE_INFINITY,
      onSubmitted,
      onNotice: (message) => remark(message),
    })
    .catch((error: unknown) => {
      if (error instanceof UserError && error.exitCode !== ExitCode.unknown) released();
      throw error;
    });
  if (allocation.jobId) remark(`In ${batchSystem().name} job ${allocation.jobId}, on ${allocation.nodeList}.`);
  return { ...allocation, release: () => allocation.release().then(released) };
}

function thisMachine({ cpus, memory }: Grant): Place {
  const { env } = process;
  const name = hostname();
  const hosts = [{ name, address: '127.0.0.1', cpus, memory }];
  return { hosts, nodeList: name, assignsGpus: true, env, step: (_, argv) => ({ argv, env }), release: async () => {} };
}
