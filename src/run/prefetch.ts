import type { Executor } from '../backends/executor.ts';
import { type Pullable, pullableImage, pullImage } from '../backends/images.ts';
import { forEachConcurrently, getOrCreate, range } from '../common/collections.ts';
import { ExitCode, UserError } from '../common/errors.ts';
import { retry } from '../common/retry.ts';
import { indented } from '../common/wording.ts';
import { counted } from '../common/words.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Workflow } from '../plan/workflow.ts';
import { operatorAhead } from './preconditions.ts';

const TRIES = 3;

export interface Pull extends Pullable {
  /** Positions in the allocation. A campaign's tasks may land on any node, so it has none. */
  readonly nodes: Set<number> | undefined;
}

/** Each image once for each backend that says `prefetch_images`. */
export function plannedPulls({ recipe, resolver }: Workflow, placement: Placement | undefined): Pull[] {
  const pulls = new Map<string, Pull>();
  for (const task of recipe.tasks.filter(({ backend }) => backend.prefetchesImages)) {
    const operator = operatorAhead(task, resolver.scopes);
    const pullable = operator && pullableImage(task.backend, operator);
    if (!pullable) continue;
    const { nodes } = getOrCreate(pulls, `${task.backend.name}\0${pullable.image}`, () => ({
      ...pullable,
      nodes: placement && new Set(),
    }));
    for (const replica of range(task.replicas?.suffixes.length ?? 1))
      for (const node of placement?.of(task, replica).nodes ?? []) nodes?.add(node);
  }
  return [...pulls.values()];
}

/** One image at a time, on all its nodes at once. Only the nodes that failed try again. */
export async function prefetch(
  pulls: readonly Pull[],
  allocation: Executor['allocation'],
  signal: AbortSignal,
  notice: (message: string) => void,
): Promise<void> {
  for (const pull of pulls) {
    let left = allocation.hosts.filter((_, index) => pull.nodes?.has(index) ?? true).map(({ name }) => name);
    notice(`Pulling ${pull.image} onto ${counted(left.length, 'node')}.`);
    const round = async (): Promise<void> => {
      const failures = new Map<string, string>();
      await forEachConcurrently(left, async (host) => {
        const why = await pullImage(pull, allocation, host, signal);
        if (why !== undefined) failures.set(host, why);
      });
      signal.throwIfAborted();
      left = left.filter((host) => failures.has(host));
      const reasons = indented(left.map((host) => `${host}: ${failures.get(host)}`));
      const heading = `The image ${pull.image} could not be pulled in ${TRIES} tries, so no task was started there:`;
      if (left.length > 0) throw new UserError([heading, ...reasons].join('\n'), ExitCode.taskFailed);
    };
    let failed = 0;
    await retry(round, {
      firstMs: 3000,
      mostMs: 10_000,
      signal,
      onFailure(error) {
        if (!(error instanceof UserError) || ++failed === TRIES) throw error;
        notice(`The pull failed on ${counted(left.length, 'node')}. Trying again.`);
      },
    });
  }
}
