import type { Position } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { type Deferred, deferTexts, isPerInstance, type Reader } from './reader.ts';
import { textOf } from './text.ts';
import { positionOf, type Scalar } from './tree.ts';

export type ReleaseAfter = NonNullable<NonNullable<Resources['nodes']>['releaseAfter']>;
export type Resources = Partial<ReturnType<typeof readResources>> & { readonly at?: Position };

/** What one instance asks for, where the recipe leaves that to each. */
export interface Request {
  readonly cpus?: number;
  readonly memory?: number;
  readonly timeout?: number;
}

export interface OwnRequest extends Deferred<Request> {
  /** Those that it gives. */
  readonly keys: readonly (keyof Request)[];
}

/** Nothing if all of a task's instances ask for the same. */
export function readRequest({ resources, timeout: limit }: Format.Task): OwnRequest | undefined {
  const own = [resources?.cpus, resources?.memory, limit].map((scalar) => (isPerInstance(scalar) ? scalar : undefined));
  const [cpus, memory, timeout] = own;
  const texts = own.flatMap((scalar) => (scalar ? textOf(scalar) : []));
  const request = (read: Reader): Request => ({
    cpus: read.integer(cpus),
    memory: read.size(memory) || undefined,
    timeout: read.duration(timeout) || undefined,
  });
  const keys = (['cpus', 'memory', 'timeout'] as const).filter((_, at) => own[at]);
  return keys.length > 0 ? { ...deferTexts(texts, request), keys } : undefined;
}

/** The setting, unless it differs by instance. In a plain recipe none does. */
export function ifFixed(scalar: Scalar | undefined, isCampaign: boolean): Scalar | undefined {
  return isCampaign && isPerInstance(scalar) ? undefined : scalar;
}

export function readResources({ cpus, memory, nodes, gpus }: Format.Resources, read: Reader, isCampaign = false) {
  const nonEmpty = (numbers: number[]): number[] | undefined => (numbers.length > 0 ? numbers : undefined);
  const gpuCount = read.integer(gpus?.count, 0) || undefined;
  const gpuIndices = nonEmpty(read.integers(gpus?.indices, 0));
  if (gpus && !gpus.count && !gpus.indices) read.problems.error('"gpus" needs "count" or "indices".', positionOf(gpus));
  if (gpus && gpuIndices && new Set(gpuIndices).size < gpuIndices.length) {
    read.problems.error('A GPU index is listed twice.', positionOf(gpus, 'indices'));
  }
  return {
    cpus: read.integer(ifFixed(cpus, isCampaign)),
    memory: read.size(ifFixed(memory, isCampaign)) || undefined,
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
