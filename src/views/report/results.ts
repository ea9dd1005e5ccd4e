import type { EndRecord } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Stage } from '../../plan/stages.ts';
import type { ShownState } from '../counts.ts';
import { named, type View } from '../view.ts';
import type { ResultRow } from './result-grid.ts';

/** A state of format 1 does not say which tasks declare results, so there the verdicts must. */
export function mayHaveResults({ hasResults }: Stage): boolean {
  return hasResults !== false;
}

/** A row for every instance of the tasks that have results, so that one which is missing shows. */
export function resultRowsOf(view: View, instances: readonly (readonly [Instance, ShownState])[]): ResultRow[] {
  const yielding = new Set<Stage>();
  const found = instances.map(([instance, state]) => {
    const verdict = verdictWithResults(view, instance, state);
    if (instance.stage.hasResults || verdict?.results) yielding.add(instance.stage);
    return { instance, state, verdict };
  });
  return found
    .filter(({ instance }) => yielding.has(instance.stage))
    .map(({ instance, state, verdict }) => {
      const { stage, unit, replica } = instance;
      const { units } = stage.of;
      const name = units.nameOf(unit);
      return Object.assign(named(instance), {
        state,
        columns: name === units.idOf(unit) ? (units.columnsOf(unit) ?? {}) : { name, ...units.columnsOf(unit) },
        swept: stage.replicas?.sweeps?.[replica] ?? {},
        results: verdict?.results ?? {},
        result_texts: verdict?.resultTexts,
      });
    });
}

/** Never that of work which is out of date. One that failed a check has the values that it failed by. */
function verdictWithResults({ history, overview }: View, instance: Instance, state: ShownState): EndRecord | undefined {
  if (state === 'failed') return history.recordAt(instance.cell('endAt'));
  const isCurrent =
    (state === 'done' || state === 'warned') &&
    overview.demand.identities.isInstanceCurrent(instance.unitTask, instance.replica);
  return isCurrent ? history.recordAt(instance.cell('successAt')) : undefined;
}
