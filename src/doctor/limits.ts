import { traitsOf } from '../backends/index.ts';
import { mostAllocationsOf } from '../backends/needs.ts';
import { type Observation, ok, problem, warning } from '../common/observations.ts';
import { counted } from '../common/words.ts';
import { LEAST_LIMITS, readHostLimits, roomForSteps, stepsPerAllocation } from '../run/executors/footprint.ts';
import type { Subject } from './types.ts';

const RAISE = 'Raise it with ulimit, or run the driver in a job with "spflow batch --submit".';

/** What this machine allows a user, against what the recipe's steps would take of it. */
export async function* checkLimits({ recipe }: Subject): AsyncIterable<Observation> {
  const limits = readHostLimits();
  const shown = (limit: number): string => (Number.isFinite(limit) ? String(limit) : 'any number of');
  const allowed = `You may have ${shown(limits.threads)} processes and threads, and ${shown(limits.files)} open files`;
  if (limits.threads < LEAST_LIMITS.threads || limits.files < LEAST_LIMITS.files)
    return yield problem(`${allowed}. A run needs ${LEAST_LIMITS.threads} and ${LEAST_LIMITS.files}.`, RAISE);
  yield ok(`${allowed}.`);
  if (!recipe) return;

  const allocations = mostAllocationsOf(recipe);
  for (const backend of new Set(recipe.tasks.map((task) => task.backend))) {
    const { batch } = traitsOf(backend);
    if (!batch || batch.queue) continue;
    const steps = stepsPerAllocation(batch.mostSteps, allocations, limits);
    const about = `Backend "${backend.name}"`;
    if (backend.nodes * allocations > roomForSteps(limits)) {
      const message = `${about} needs a step for each of ${counted(backend.nodes, 'node')}, and there is room for ${steps}.`;
      yield warning(message, RAISE);
    } else {
      const most = counted(Math.max(steps, backend.nodes), 'step');
      yield ok(`${about} keeps up to ${most} open in an allocation, and further tasks share them.`);
    }
  }
}
