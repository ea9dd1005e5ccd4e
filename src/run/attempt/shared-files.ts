import { dirname } from 'node:path';
import { range } from '../../common/collections.ts';
import type { SharedFiles } from '../../operators/types.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { LIFE } from '../../products/lives.ts';

/** A node can only be wrong about what was made in the last minute or so, and a request has to stay small. */
const MOST_UPSTREAM = 500;

/** Call before the attempt's start is journaled. */
export function sharedFilesOf({ graph, identities, resolver }: Workflow, instance: Instance, log: string): SharedFiles {
  const pathsOf = (of: Instance, products: readonly number[]): string[] =>
    products.flatMap((at) =>
      LIFE[of.stage.products[at]?.life ?? 'plain'].isOnHost ? [] : resolver.productPath(of, at),
    );
  const upstream: { maker: Instance; reads: readonly number[]; place: number }[] = [];
  graph.forEachDependency(instance.unitTask, (dependency, link) => {
    if (link.reads.length === 0 || !identities.delivers(dependency, link)) return;
    for (const maker of graph.instancesOf(dependency, identities))
      upstream.push({ maker, reads: link.reads, place: maker.cell('successAt') });
  });
  const newest = upstream.sort((a, b) => b.place - a.place).slice(0, MOST_UPSTREAM);
  const writes = pathsOf(instance, range(instance.stage.products.length));
  return {
    reads: [resolver.dirOf(instance), dirname(log), ...newest.flatMap(({ maker, reads }) => pathsOf(maker, reads))],
    stale: instance.cell('startAt') === 0 ? [] : [log, ...writes],
    writes,
  };
}
