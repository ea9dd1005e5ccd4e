import { getOrCreate } from '../common/collections.ts';
import { fromJson, inferScalar, lazyMapping, type Mapping, type Value } from '../expression/index.ts';
import type { History } from '../journal/history.ts';
import type { EndRecord, Verdict } from '../journal/records.ts';
import type { UnitTask } from './graph.ts';
import type { Resolver } from './resolver.ts';

/** One attempt's results, as expressions read them. */
export function resultsOf({ results = {}, resultTexts = {} }: Verdict = {}): Mapping {
  const resultOf = (name: string): Value | undefined => {
    if (!Object.hasOwn(results, name)) return undefined;
    const typed = inferScalar(Object.hasOwn(resultTexts, name) ? String(resultTexts[name]) : '');
    return typeof typed === 'string' ? fromJson(results[name]) : typed;
  };
  return lazyMapping(() => Object.keys(results), resultOf);
}

/** The results of a unit task's last success. Each is a list if the task has replicas. */
export function recordedResults(resolver: Resolver, history: History, unitTask: UnitTask): Mapping {
  const known = new Map<number, Mapping>();
  const ofReplica = (replica: number): Mapping =>
    getOrCreate(known, replica, () =>
      resultsOf(history.recordAt<EndRecord>(resolver.graph.instance(unitTask, replica).cell('successAt'))),
    );
  return lazyMapping(
    () => ofReplica(0).keys(),
    (name) => resolver.perReplica(unitTask, (replica) => ofReplica(replica).get(name)),
  );
}
