import { getOrCreate } from '../common/collections.ts';
import { counted, someOf } from '../common/words.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Overview } from '../plan/overview.ts';

/** What cannot run until a failed unit task succeeds. */
export interface Blocked {
  readonly instances: number;
  /** The ids of root units other than its own, by kind. */
  readonly units: Readonly<Record<string, readonly string[]>>;
  /** Tasks without `for_each`. */
  readonly tasks: readonly string[];
}

export function blockedBy(overview: Overview, failed: UnitTask): Blocked {
  const { graph } = overview;
  const origin = graph.instance(failed);
  const reached = new Set([failed]);
  const units = new Map<string, Set<string>>();
  const tasks: string[] = [];
  let instances = 0;
  for (const unitTask of reached) {
    const instance = graph.instance(unitTask);
    const { of, name } = instance.stage;
    if (unitTask !== failed) {
      instances += overview.statesOf(unitTask).filter((state) => state === 'blocked').length;
      if (of === graph.whole) {
        // Going on through it would cost the whole campaign for each failure.
        tasks.push(name);
        continue;
      }
      const isOwn = of === origin.stage.of && instance.unit === origin.unit;
      if (of.parent === graph.whole && !of.cross && !isOwn)
        getOrCreate(units, of.name, () => new Set()).add(instance.key.unit);
    }
    graph.findDependent(unitTask, (dependent, { from }) => {
      if (!from.allowFailed && overview.causeOf(dependent) !== undefined) reached.add(dependent);
      return false;
    });
  }
  return { instances, units: Object.fromEntries([...units].map(([kind, ids]) => [kind, [...ids].sort()])), tasks };
}

/** `12 instances, and with them tile 210.290, 210.291; task merge`, or nothing. */
export function describeBlocked({ instances, units, tasks }: Blocked, most?: number): string {
  const names = [...Object.entries(units), ['task', tasks] as const]
    .filter(([, ids]) => ids.length > 0)
    .map(([kind, ids]) => `${kind} ${someOf(ids, most)}`);
  return instances > 0
    ? counted(instances, 'instance') + (names.length > 0 ? `, and with them ${names.join('; ')}` : '')
    : '';
}
