import { getOrCreate, sum } from '../common/collections.ts';
import { counted } from '../common/words.ts';
import type { History } from '../journal/history.ts';
import type { Ledger } from '../journal/ledger.ts';
import type { Facts } from '../journal/outline.ts';
import type { EndRecord, StartRecord } from '../journal/records.ts';
import { recordedSettings } from '../recipe/settings.ts';
import type { Graph } from './graph.ts';
import type { Stage } from './stages.ts';

export interface Rename {
  readonly kind: string;
  readonly from: string;
  readonly to: string;
  /** The finished work under the old name. */
  readonly instances: number;
  readonly coreSeconds: number;
}

const TASK_IN_LABEL = /(?<= product )[\w-]+(?=\.)/;
const TASK_IN_EXPRESSION = /(?<=\b(?:products|results|task)(?:\.|\[['"]))[\w-]+/g;

const found = new WeakMap<Graph, Rename[]>();

/**
 * A task that has never run is taken for one that has left the recipe if both are on the same kind of unit and differ
 * only in the names of tasks. Where two could be meant, neither is.
 */
export function renamesIn({ graph, history }: { graph: Graph; history: History }): Rename[] {
  return getOrCreate(found, graph, () => search(graph, history));
}

export function describeRename({ from, to, instances }: Rename): string {
  return `Task ${to} seems to be ${from} renamed, so its ${counted(instances, 'finished instance')} would count for nothing.`;
}

function search(graph: Graph, history: History): Rename[] {
  // A plain recipe's tasks work in folders of their own name.
  if (!recordedSettings(graph.outline).usesUnitDirs) return [];
  const left = graph.state
    .tasks()
    .filter(({ task, kind }) => graph.stageNamed(task)?.kind !== kind)
    .flatMap((old) => {
      const facts = lastFactsOf(old.ledger, history);
      return facts ? { ...old, facts } : [];
    });
  const fresh = left.length > 0 ? graph.stages.filter(({ ledger }) => !ledger.hasRun) : [];
  const renames: Rename[] = [];
  for (const stage of fresh) {
    const isSame = (one: Stage, { task, kind, facts }: (typeof left)[number]): boolean =>
      one.kind === kind && textOf(facts, [...renames, { from: task, to: one.name }]) === textOf(one.facts, []);
    const [old, ...rivals] = left.filter((one) => isSame(stage, one));
    if (!old || rivals.length > 0 || fresh.some((other) => other !== stage && isSame(other, old))) continue;
    const rows = [...old.ledger.rows.values()];
    renames.push({
      kind: old.kind,
      from: old.task,
      to: stage.name,
      instances: sum(rows.map(({ successAt }) => successAt.used.filter(Boolean).length)),
      coreSeconds: sum(rows.map(({ coreSeconds }) => sum(coreSeconds.used))),
    });
  }
  return renames;
}

function lastFactsOf({ rows }: Ledger, history: History): Facts | undefined {
  let latest = 0;
  for (const { successAt, successStartAt } of rows.values())
    for (const [unit, offset] of successAt.used.entries())
      latest = Math.max(latest, successStartAt.get(unit) || offset);
  const basis = history.recordAt<StartRecord | EndRecord>(latest)?.basis;
  return basis && history.state.definitions.get(basis.definition);
}

/** The facts as one text, with the new names in `dependencies` and wherever an expression names a task. */
function textOf(facts: Facts, renames: readonly Pick<Rename, 'from' | 'to'>[]): string {
  const now = (name: string): string => renames.find(({ from }) => from === name)?.to ?? name;
  const { for_each: _, ...others } = facts;
  const entries = Object.entries(others).map(([label, text]) => {
    if (label === 'dependencies') return [label, text.split(', ').map(now).sort().join()];
    return [label.replace(TASK_IN_LABEL, now), text.replace(TASK_IN_EXPRESSION, now)];
  });
  return JSON.stringify(entries.sort());
}
