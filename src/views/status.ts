import { existsSync } from 'node:fs';
import { type JobStatus, RUNS_ON, type Submissions } from '../backends/batch-system.ts';
import { sum } from '../common/collections.ts';
import { isoTime } from '../common/wording.ts';
import type { Holder } from '../journal/lease.ts';
import { Flag } from '../journal/ledger.ts';
import { BLAMELESS, instanceName, type StartRecord } from '../journal/records.ts';
import type { Graph, UnitTask } from '../plan/graph.ts';
import type { Counts, Overview } from '../plan/overview.ts';
import { runnerOf } from '../runner/runner.ts';
import { Store } from '../schedule/store.ts';
import { type CountsByTask, totalOf } from './counts.ts';
import { failedInstances } from './failures.ts';
import { type View, verdictOf } from './view.ts';
import { type WaiverRow, waiverRowsOf } from './waivers.ts';

export interface Status extends Submissions {
  readonly workflow: string;
  readonly campaign: boolean;
  readonly state_dir: string;
  readonly state: 'not_started' | 'queued' | 'running' | 'done' | 'failed' | 'unfinished' | 'unknown';
  readonly counts: CountsByTask;
  readonly driver: { readonly host: string; readonly pid: number; readonly since: string } | null;
  /** One that has not ended has a live driver, or its driver died. */
  readonly last_run: {
    readonly started: string;
    readonly ended: string | null;
    readonly exit_code: number | null;
    readonly files: readonly string[];
  } | null;
  readonly running: readonly RunningAttempt[];
  /** Those that stopped through no fault of their own. `open` is an attempt whose driver died. */
  readonly interrupted: readonly { readonly instance: string; readonly cause: string }[];
  readonly failed: readonly string[];
  readonly waivers: readonly WaiverRow[];
  readonly temporary: {
    readonly products: number;
    readonly bytes: number;
    /** The part of `bytes` that was not measured. */
    readonly estimated_bytes: number;
    readonly held_by_failures: number;
  };
  readonly units: readonly UnitCount[];
  /** What was moved aside because the campaign did not make it, and what failed attempts made of final products. */
  readonly kept: readonly string[];
  readonly failed_products: readonly string[];
}

export interface RunningAttempt {
  readonly instance: string;
  readonly attempt: number;
  readonly since: string;
  readonly host: string;
  readonly job: string | null;
  readonly log: string;
  /** How its batch job stands, which may still be waiting in the queue. */
  readonly note?: string;
  readonly [RUNS_ON]?: string;
}

export interface UnitCount {
  readonly kind: string;
  readonly listed: number;
  readonly of: string | null;
  /** The parents whose list of this kind has yet to be made. */
  readonly lists_to_come: number;
}

export function statusOf(view: View, driver: Holder | undefined, submissions: Submissions): Status {
  const { overview, history } = view;
  const { graph } = overview;
  const { run, open } = history.state;
  const { allocations, shepherds } = submissions;
  const byRunner = new Map([...history.state.allocations.values()].map(({ runner }, at) => [runner, allocations[at]]));
  const aside = [...history.state.aside].filter(([path]) => existsSync(path));
  const counts = overview.counts();
  const total = totalOf(counts);
  return {
    workflow: graph.outline.name,
    campaign: graph.outline.campaign,
    state_dir: history.stateDir,
    state: runStateOf(total, !!run, !!driver, submissions),
    counts,
    driver: driver ? { host: driver.host, pid: driver.pid, since: isoTime(driver.since) } : null,
    last_run: run
      ? {
          started: isoTime(run.at),
          ended: run.finished ? isoTime(run.finished.at) : null,
          exit_code: run.finished?.exitCode ?? null,
          files: run.request.files,
        }
      : null,
    allocations,
    shepherds,
    running: driver ? [...open.values()].map((start) => runningAttempt(start, byRunner.get(runnerOf(start.id)))) : [],
    interrupted: [
      ...(driver ? [] : [...open.keys()].map((instance) => ({ instance, cause: 'open' }))),
      ...stopped(view),
    ],
    failed: total.failed > 0 ? failedInstances(overview).map(({ name }) => name) : [],
    waivers: waiverRowsOf(view),
    temporary: temporaryOf(overview, total.failed > 0),
    units: unitCounts(graph),
    kept: aside.flatMap(([path, stamp]) => (stamp ? [] : path)),
    failed_products: aside.flatMap(([path, stamp]) => (stamp ? path : [])),
  };
}

export function runStateOf(
  { total, done, failed }: Counts,
  hasRun: boolean,
  hasDriver: boolean,
  { allocations, shepherds }: Submissions,
): Status['state'] {
  if ([...allocations, ...shepherds].some(({ state }) => state === 'unknown')) return 'unknown';
  if (hasDriver) return 'running';
  const isDone = done === total && (hasRun || total > 0);
  if (shepherds.length > 0 && !(hasRun && isDone)) return 'queued';
  return failed > 0 ? 'failed' : isDone ? 'done' : hasRun ? 'unfinished' : 'not_started';
}

function runningAttempt(start: StartRecord, batchJob: JobStatus | undefined): RunningAttempt {
  const { attempt, at, host, job = batchJob?.job ?? null, log } = start;
  const { note, [RUNS_ON]: nodes } = batchJob ?? {};
  return { instance: instanceName(start), attempt, since: isoTime(at), host, job, log, note, [RUNS_ON]: nodes };
}

/** Attempts that were given a blameless verdict, and have not been started again. */
function stopped(view: View): { instance: string; cause: string }[] {
  const { graph, demand } = view.overview;
  const found: { instance: string; cause: string }[] = [];
  for (const stage of graph.declared) {
    for (const unitTask of graph.unitTasksOf(stage)) {
      if (!demand.isOutstanding(unitTask)) continue;
      for (let replica = 0; replica < demand.identities.widthOf(unitTask); replica++) {
        const instance = graph.instance(unitTask, replica);
        const hasEnded = instance.cell('endAt') > Math.max(instance.cell('startAt'), instance.cell('successAt'));
        if (!hasEnded || instance.has(Flag.failed)) continue;
        const cause = verdictOf(view, instance, 'endAt')?.failure?.cause;
        if (cause && BLAMELESS.has(cause)) found.push({ instance: instance.name, cause });
      }
    }
  }
  return found;
}

function temporaryOf(overview: Overview, anyFailed: boolean): Status['temporary'] {
  const store = new Store(overview.demand);
  const items = [...store.unitTasks].flatMap((unitTask) => store.itemsOf(unitTask));
  const isStuck = (unitTask: UnitTask): boolean => overview.causeOf(unitTask) !== undefined;
  const held = anyFailed
    ? items.filter((item) => isStuck(item.unitTask) || store.holderOf(item, isStuck) !== undefined)
    : [];
  return {
    products: items.length,
    bytes: store.bytes,
    estimated_bytes: sum(items.map((item) => (store.isMeasured(item) ? 0 : item.bytes))),
    held_by_failures: sum(held.map(({ bytes }) => bytes)),
  };
}

function unitCounts(graph: Graph): UnitCount[] {
  return graph.kinds.flatMap((kind) => {
    if (!kind.parent) return [];
    const toCome = kind.cross ? 0 : graph.active(kind.parent).filter((parent) => !graph.hasList(kind, parent)).length;
    return { kind: kind.name, listed: graph.active(kind).length, of: kind.parent.name || null, lists_to_come: toCome };
  });
}
