import type { Fields } from '../client/objects.ts';

/**
 * `later` over `earlier`. Mappings merge by key. Lists of named things, such as volumes, merge by name, so that adding
 * one does not drop spflow's own; capabilities add up; any other list is replaced.
 */
export function merged(earlier: Fields, later: Fields): Fields {
  const entries = Object.entries(later).filter(([, value]) => value !== undefined);
  return {
    ...earlier,
    ...Object.fromEntries(entries.map(([key, value]) => [key, mergedValue(key, earlier[key], value)])),
  };
}

function mergedValue(key: string, earlier: unknown, later: unknown): unknown {
  if (isFields(earlier) && isFields(later)) return merged(earlier, later);
  if (!Array.isArray(earlier) || !Array.isArray(later)) return later;
  if (key === 'add') return [...new Set([...earlier, ...later])];
  const nameOf = (item: unknown): unknown => (isFields(item) ? (item.mountPath ?? item.name) : undefined);
  if (![...earlier, ...later].every(nameOf)) return later;
  const items = new Map<unknown, Fields>(earlier.map((item) => [nameOf(item), item]));
  for (const item of later) items.set(nameOf(item), merged(items.get(nameOf(item)) ?? {}, item));
  return [...items.values()];
}

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
