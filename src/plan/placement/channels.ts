import { getOrCreate, range } from '../../common/collections.ts';
import type { Diagnostic, Task } from '../../recipe/types.ts';
import type { Placement } from './index.ts';
import { Ancestry, placementOrder, replicaName } from './order.ts';

/** A ComputeDomain has one channel on a node, and each pod with GPUs claims it. Gives the first clash, if there is one. */
export function channelClash(tasks: readonly Task[], placement: Placement): Diagnostic | undefined {
  const claims = ({ backend, resources }: Task): boolean =>
    backend.type === 'kubernetes' && Boolean(resources.gpus && (backend.channel || backend.createDomain));
  const claimers = tasks.filter(claims);
  if (claimers.length === 0) return undefined;
  const order = placementOrder(tasks);
  const ancestry = new Ancestry(order, claimers);
  const holdersByNode = new Map<string, Map<Task, number>>();
  for (const { task, first, end } of order.filter((turn) => claims(turn.task))) {
    const overlaps = ([other]: [Task, number]): boolean =>
      other.readiness.length > 0 || !ancestry.precedes(other, task);
    for (const replica of range(end).slice(first)) {
      for (const node of placement.of(task, replica).nodes) {
        const holders = getOrCreate(holdersByNode, `${task.backend.name} ${node}`, () => new Map<Task, number>());
        const rival = [...holders].find(overlaps);
        holders.set(task, replica);
        if (!rival) continue;
        const message =
          `${replicaName(...rival)} and ${replicaName(task, replica)} share node ${node}, where a ComputeDomain has one ` +
          'channel, so the later pod would wait for it. Give each a node of its own, or use --kube-compute-domain-channel disable.';
        return { message, at: task.at };
      }
    }
  }
  return undefined;
}
