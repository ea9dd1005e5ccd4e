import { Flag } from '../journal/ledger.ts';
import type { EndRecord } from '../journal/records.ts';
import type { Instance, UnitTask } from '../plan/graph.ts';
import type { Link } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import { type Past, pastOf } from '../views/attempts.ts';
import { lastSuccessOf, type Success } from './makings.ts';

/** `after` only orders two tasks, unless the later one names a product of the earlier. */
export function carriesData({ orderOnly, reads }: Link): boolean {
  return !orderOnly || reads.length > 0;
}

/** These and all that they stand on, each before what it was made from. */
export function upstreamOf({ graph }: Workflow, unitTasks: readonly UnitTask[]): UnitTask[] {
  const all = new Set(unitTasks);
  for (const unitTask of all)
    graph.forEachDependency(unitTask, (dependency, link) => carriesData(link) && all.add(dependency));
  const byStage = new Map(graph.stages.toReversed().map((stage): [object, UnitTask[]] => [stage, []]));
  for (const unitTask of all) byStage.get(graph.stageOf(unitTask))?.push(unitTask);
  return [...byStage.values()].flat();
}

/** The instance's last success, and then the successes that it stood on at the time, whatever has run again since. */
export function chainOf(workflow: Workflow, root: Instance): Success[] {
  const { graph, history, resolver } = workflow;
  const unitTasks = upstreamOf(workflow, [root.unitTask]);
  const readAt = new Map<UnitTask, number>();
  let pasts: Map<UnitTask, Past> | undefined;

  const successBefore = (instance: Instance, offset: number): Success | undefined => {
    const last = lastSuccessOf(instance);
    if (instance.has(Flag.skipped) && last.endAt <= offset) return undefined;
    let { endAt } = last;
    // A restore points to the success that it repeats, which spares a pass over the journal.
    while (endAt > offset) {
      const end = history.recordAt<EndRecord>(endAt);
      const repeated = end?.replaces ?? end?.sameAs;
      if (!repeated) break;
      endAt = repeated;
    }
    if (endAt <= offset) return endAt === 0 ? undefined : { ...last, endAt };
    pasts ??= pastOf(history, graph, unitTasks);
    const attempts = pasts.get(instance.unitTask)?.attempts.get(instance.name) ?? [];
    const earlier = attempts.findLast(({ end, endOffset = offset }) => end && !end.failure && endOffset < offset);
    return earlier && { instance, startAt: earlier.start ? earlier.offset : 0, endAt: earlier.endOffset ?? 0 };
  };

  const chain: Success[] = [];
  for (const unitTask of unitTasks) {
    const offset = readAt.get(unitTask) ?? 0;
    const successes =
      unitTask === root.unitTask
        ? [lastSuccessOf(root)]
        : graph
            .instancesOf(unitTask, resolver)
            .flatMap((instance) => (offset > 0 && successBefore(instance, offset)) || []);
    for (const success of successes) chain.push(success);
    // What was adopted was made elsewhere, from nobody knows what.
    const ran = successes.find(({ startAt }) => startAt !== 0);
    if (!ran) continue;
    graph.forEachDependency(unitTask, (dependency, link) => {
      if (carriesData(link)) readAt.set(dependency, Math.min(ran.endAt, readAt.get(dependency) ?? ran.endAt));
    });
  }
  return chain;
}
