import type { Position } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import type { Reader } from './reader.ts';
import { positionOf } from './tree.ts';

export type ReleaseAfter = NonNullable<NonNullable<Resources['nodes']>['releaseAfter']>;
export type Resources = Partial<ReturnType<typeof readResources>> & { readonly at?: Position };

export function readResources({ cpus, memory, nodes, gpus }: Format.Resources, read: Reader) {
  const nonEmpty = (numbers: number[]): number[] | undefined => (numbers.length > 0 ? numbers : undefined);
  const gpuCount = read.integer(gpus?.count, 0) || undefined;
  const gpuIndices = nonEmpty(read.integers(gpus?.indices, 0));
  if (gpus && !gpus.count && !gpus.indices) read.problems.error('"gpus" needs "count" or "indices".', positionOf(gpus));
  if (gpus && gpuIndices && new Set(gpuIndices).size < gpuIndices.length) {
    read.problems.error('A GPU index is listed twice.', positionOf(gpus, 'indices'));
  }
  return {
    cpus: read.integer(cpus),
    memory: read.size(memory) || undefined,
    nodes: nodes && {
      count: read.integer(nodes.count),
      /** These and `exclude` may count from the end, as negative numbers. */
      indices: nonEmpty(read.integers(nodes.indices)),
      exclude: read.integers(nodes.exclude),
      releaseAfter: nodes.release_after?.text,
    },
    gpus:
      (gpuCount ?? gpuIndices)
        ? { count: gpuCount, indices: gpuIndices, releaseAfter: gpus?.release_after?.text }
        : undefined,
  } as const;
}
