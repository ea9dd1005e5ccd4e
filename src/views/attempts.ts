import { getOrCreate } from '../common/collections.ts';
import type { History } from '../journal/history.ts';
import {
  type AliasRecord,
  type EndRecord,
  type GenerationRecord,
  instanceName,
  type StartRecord,
} from '../journal/records.ts';
import { type Change, changedDependencies, changedLists, describeChange, ownChanges } from '../plan/changes.ts';
import type { Graph, Instance, UnitTask } from '../plan/graph.ts';
import { haveSameUpstream } from '../plan/identities.ts';
import { type RunReason, upstreamChange } from '../plan/reasons.ts';
import type { View } from './view.ts';

/** An adoption or a failed launch has no start, and an open attempt no end. */
export interface PastAttempt {
  readonly offset: number;
  readonly at: number;
  readonly start?: StartRecord;
  end?: EndRecord;
  endOffset?: number;
}

/** All that the journal ever said of one unit task. */
export interface Past {
  /** By instance name, oldest first. */
  readonly attempts: Map<string, PastAttempt[]>;
  readonly generations: GenerationRecord[];
  readonly aliases: Pick<AliasRecord, 'at' | 'to'>[];
}

/** One pass over the journal serves all the unit tasks. */
export function pastOf(history: History, graph: Graph, unitTasks: readonly UnitTask[]): Map<UnitTask, Past> {
  const pasts = new Map<UnitTask, Past>(
    unitTasks.map((unitTask) => [unitTask, { attempts: new Map(), generations: [], aliases: [] }]),
  );
  const keys = [...pasts.keys()].map((unitTask) => graph.keyOf(unitTask));
  const [first] = keys;
  if (!first) return pasts;
  const shared = (['unit', 'task'] as const).find((field) => keys.every((key) => key[field] === first[field]));
  history.search(shared ? `"${shared}":${JSON.stringify(first[shared])}` : '"task":', (record, offset) => {
    if (record.t === 'alias') {
      for (const alias of [record, ...(record.others ?? [])])
        pasts.get(graph.find({ ...record, ...alias }) as UnitTask)?.aliases.push({ at: record.at, to: alias.to });
    }
    const unitTask = 'task' in record ? graph.find(record) : undefined;
    const past = unitTask === undefined ? undefined : pasts.get(unitTask);
    if (!past) return;
    if (record.t === 'generation') past.generations.push(record);
    if (record.t !== 'start' && record.t !== 'end') return;
    const attempts = getOrCreate(past.attempts, instanceName(record), () => []);
    const last = attempts.at(-1);
    // A service's first verdict only says that it became ready.
    const isServing = graph.stageNamed(record.task)?.service && last?.start && !last.end?.failure;
    if (record.t === 'start') attempts.push({ offset, at: record.at, start: record });
    else if (last && (!last.end || (isServing && record.failure?.cause !== 'launch')))
      Object.assign(last, { end: record, endOffset: offset });
    else attempts.push({ offset, at: record.at, end: record, endOffset: offset });
  });
  return pasts;
}

/** Why the last of these attempts was made, judged against the success before it. */
export function whyItRan(view: View, instance: Instance, past: Past, attempts: readonly PastAttempt[]): RunReason {
  const { history, overview } = view;
  const { unitTask, stage } = instance;
  if (attempts.at(-1)?.start?.takesOver) return whyItRan(view, instance, past, attempts.slice(0, -1));
  const last = attempts.at(-1);
  const earlier = attempts.slice(0, -1);
  const success = earlier.findLast(({ end }) => end && !end.failure);
  if (last?.start?.restore)
    return { summary: 'restored, because a reader needed a product that was gone', changes: [] };
  const [was, now] = [success, last].map((attempt) => attempt?.start?.basis ?? attempt?.end?.basis);
  if (!success || !was || !now)
    return { summary: earlier.length > 0 ? 'it had not yet succeeded' : 'it had never run', changes: [] };

  const renewal = past.generations.findLast(({ generation }) => generation === now.generation);
  const changes: Change[] = ownChanges(history.state, was, now, renewal);
  if (!haveSameUpstream(was, now)) {
    const upstream = [
      ...changedLists(overview.graph, history, unitTask, success.offset),
      ...upstreamChange(
        overview.graph,
        changedDependencies(overview.demand.identities, history, unitTask, success.offset),
      ),
    ];
    changes.push(...(upstream.length > 0 ? upstream : [{ what: 'something upstream changed' }]));
  }
  const { service, replicas } = stage;
  const unchanged = service
    ? 'a service is started for each run'
    : replicas?.split
      ? 'its split was cut again'
      : 'its products were needed again';
  return { summary: changes.map(describeChange).join('; ') || unchanged, changes };
}
