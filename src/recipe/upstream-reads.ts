import type { Reference } from '../expression/types.ts';
import type { Task, Text } from './types.ts';

/** An expression's reading of another task: `products.TASK.NAME`, `results.TASK.NAME`, or the same of a unit. */
export interface UpstreamRead {
  readonly what: 'products' | 'results';
  readonly task: string;
  /** Without it, any. */
  readonly name: string | undefined;
  readonly reference: Reference;
}

/** `reader`'s own products, and columns called `products` or `results`, are not among them. */
export function upstreamReadsIn(
  references: readonly Reference[],
  reader: Pick<Task, 'name' | 'products'>,
  isTask: (name: string) => boolean,
): UpstreamRead[] {
  return references.flatMap((reference) => {
    const { path } = reference;
    const isOfUnit = path[0] === 'unit' || path[0] === 'units';
    const at = isOfUnit ? path.findIndex((key, index) => index > 1 && (key === 'products' || key === 'results')) : 0;
    const [what, task, first, second] = at < 0 ? [] : path.slice(at);
    if ((what !== 'products' && what !== 'results') || !task || task === reader.name || !isTask(task)) return [];
    if (at === 0 && what === 'products' && reader.products.some(({ name }) => name === task)) return [];
    return { what, task, name: first ?? (what === 'results' ? second : undefined) ?? undefined, reference };
  });
}

/** What is evaluated for each instance and is no part of its identity: `when`, its request and its floors. */
export function instanceTextsOf({ when, request, completeness }: Task): Text[] {
  const floors = completeness?.floors.flatMap(({ ownMin }) => ownMin?.texts ?? []) ?? [];
  return [...(when ? [when] : []), ...(request?.texts ?? []), ...floors];
}
