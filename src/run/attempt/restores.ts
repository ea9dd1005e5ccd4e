// How what a restore made compares with the success that it repeats.

import type { TaskOutline } from '../../journal/outline.ts';
import type { EndRecord, ListRecord, Stamps, StartRecord, Verdict } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Layout } from '../../plan/layout.ts';
import { versionOf } from '../../plan/versions.ts';
import { haveSameDigest } from '../../products/stamp.ts';
import type { Judge } from './judge.ts';

interface Restore {
  readonly instance: Instance;
  readonly verdict: Verdict;
  readonly lists: readonly ListRecord[];
  readonly stamps: Stamps;
}

/** Why it counts as a rerun, so that all that stands on it must run again. */
export function restoreDifference(
  layout: Layout,
  judge: Judge,
  { instance, verdict, lists, stamps }: Restore,
): string | undefined {
  const { graph } = layout;
  const { stage, unit } = instance;
  const other = lists.find(
    (list) =>
      stage.lists.some((kind) => kind.name === list.kind && graph.hasList(kind, unit)) &&
      !layout.lists.isRecorded(list),
  );
  if (other) return `it listed other ${other.kind} units`;
  // Its readers would get the old final product beside new ones that do not go with it.
  const changed = changedProducts(layout, instance, stamps);
  const final = changed.find(({ life }) => life === 'final');
  const beside = changed.find(({ life }) => life !== 'final');
  if (final && beside)
    return `${beside.name} and ${final.name} may differ; "reproducible: true" on the task says that they do not`;
  return judge.changedResult(stage.name, verdict.results && lastSuccessOf(layout, instance), verdict);
}

/** Work that is made again after an edit was undone is like a restore to the finished readers that stand on it. */
export function versionAfter(
  layout: Layout,
  start: StartRecord,
  instance: Instance,
  stamps: Stamps,
): Pick<EndRecord, 'sameAs' | 'replaces'> {
  const { graph, identities, places } = layout;
  const { unitTask, stage, rows, unit } = instance;
  const version = versionOf(instance);
  if (version === 0) return {};
  if (start.restore) {
    const differs = changedProducts(layout, instance, stamps).some(({ life }) => life !== 'final');
    return differs ? { replaces: version } : { sameAs: version };
  }
  if (places.taskOf(stage).reproducible) return {};
  const reader = graph.findDependent(
    unitTask,
    (other, { reads, orderOnly }) => reads.length > 0 && !orderOnly && identities.isCurrent(other),
  );
  return reader === undefined ? {} : { replaces: version };
}

/** Those that are read, and not proven to be what the last success made. */
function changedProducts(layout: Layout, instance: Instance, stamps: Stamps): TaskOutline['products'] {
  const { stage } = instance;
  if (layout.places.taskOf(stage).reproducible) return [];
  const before = lastSuccessOf(layout, instance)?.stamps;
  return stage.products.filter(
    ({ name, life, readers }) =>
      readers.length > 0 && life !== 'persistent' && !haveSameDigest(before?.[name], stamps[name]),
  );
}

function lastSuccessOf({ history }: Layout, instance: Instance): EndRecord | undefined {
  return history.recordAt(instance.cell('successAt'));
}
