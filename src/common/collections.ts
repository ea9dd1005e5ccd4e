export function getOrCreate<K, V>(
  map: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  create: () => V,
): V {
  let value = map.get(key);
  if (value === undefined) {
    value = create();
    map.set(key, value);
  }
  return value;
}

export function range(length: number): number[] {
  // Many times quicker than Array.from, and called for every node of a plan.
  const numbers: number[] = [];
  for (let number = 0; number < length; number++) numbers.push(number);
  return numbers;
}

export function sum(numbers: Iterable<number>): number {
  let total = 0;
  for (const number of numbers) total += number;
  return total;
}

/**
 * Keeps enough file operations in flight to hide a network filesystem's latency. One pass over the benchmark's 235,000
 * jobs costs 20 ms of CPU here and over 200 ms with p-map, where a whole run with nothing to do takes 450 ms.
 */
export async function forEachConcurrently<T>(items: readonly T[], visit: (item: T) => Promise<void>): Promise<void> {
  let next = 0;
  const work = async (): Promise<void> => {
    while (next < items.length) await visit(items[next++]!);
  };
  await Promise.all(range(Math.min(64, items.length)).map(work));
}

/** Nothing for a name that every object inherits, such as `constructor`. */
export function ownEntry<T>(entries: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return entries && Object.hasOwn(entries, key) ? entries[key] : undefined;
}
