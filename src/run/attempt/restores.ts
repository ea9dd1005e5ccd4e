import { LIFE } from '../../products/lives.ts';
// How what a restore made compares with the success that it repeats.

import type { TaskOutline } from '../../journal/outline.ts';
import type { EndRecord, ListRecord, Stamps, StartRecord, Verdict } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import { versionOf } from '../../plan/versions.ts';
import type { Workflow } from '../../plan/workflow.ts';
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
  workflow: Workflow,
  judge: Judge,
  { instance, verdict, lists, stamps }: Restore,
): string | undefined {
  const { graph } = workflow;
  const { stage, unit } = instance;
  const other = lists.find(
    (list) =>
      stage.lists.some((kind) => kind.name === list.kind && graph.hasList(kind, unit)) &&
      !workflow.lists.isRecorded(list),
  );
  if (other) return `it listed other ${other.kind} units`;
  // Its readers would get the old final product beside new ones that do not go with it.
  const changed = changedProducts(workflow, instance, stamps);
  const final = changed.find(({ life }) => LIFE[life].isResult);
  const beside = changed.find(({ life }) => !LIFE[life].isResult);
  if (final && beside)
    return `${beside.name} and ${final.name} may differ; "reproducible: true" on the task says that they do not`;
  return judge.changedResult(stage.name, verdict.results && lastSuccessOf(workflow, instance), verdict);
}

/** Work that is made again after an edit was undone is like a restore to the finished readers that stand on it. */
export function versionAfter(
  workflow: Workflow,
  start: StartRecord,
  instance: Instance,
  stamps: Stamps,
): Pick<EndRecord, 'sameAs' | 'replaces'> {
  const { graph, identities, resolver } = workflow;
  const { unitTask, stage } = instance;
  const version = versionOf(instance);
  if (version === 0) return {};
  if (start.restore) {
    const differs = changedProducts(workflow, instance, stamps).some(({ life }) => !LIFE[life].isResult);
    return differs ? { replaces: version } : { sameAs: version };
  }
  if (resolver.taskOf(stage).reproducible) return {};
  const reader = graph.findDependent(
    unitTask,
    (other, { reads, orderOnly }) => reads.length > 0 && !orderOnly && identities.isCurrent(other),
  );
  return reader === undefined ? {} : { replaces: version };
}

/** Those that are read, and not proven to be what the last success made. */
function changedProducts(workflow: Workflow, instance: Instance, stamps: Stamps): TaskOutline['products'] {
  const { stage } = instance;
  if (workflow.resolver.taskOf(stage).reproducible) return [];
  const before = lastSuccessOf(workflow, instance)?.stamps;
  return stage.products.filter(
    ({ name, life, readers }) =>
      readers.length > 0 && LIFE[life].isStamped && !haveSameDigest(before?.[name], stamps[name]),
  );
}

function lastSuccessOf({ history }: Workflow, instance: Instance): EndRecord | undefined {
  return history.recordAt(instance.cell('successAt'));
}
