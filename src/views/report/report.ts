import { getOrCreate } from '../../common/collections.ts';
import type { UnitTask } from '../../plan/graph.ts';
import type { Counts, InstanceState } from '../../plan/overview.ts';
import type { Kind, Stage } from '../../plan/stages.ts';
import { temporaryProducts } from '../../schedule/store.ts';
import { COUNTED, type CountsByTask } from '../counts.ts';
import { blockedBy, describeShortfalls, type Failure, failureOf } from '../failures.ts';
import { type Instance, type Named, named, type View, verdictOf } from '../view.ts';
import { type WaiverRow, waiverRowOf } from '../waivers.ts';
import { type CheckRow, Losses, type LossRow, type PartRow, type ReasonRow, type ShortfallRow } from './losses.ts';
import { type RequestRow, Requests } from './requests.ts';

export interface Report {
  readonly workflow: string;
  readonly counts: CountsByTask;
  readonly tasks: readonly TaskRow[];
  readonly failures: readonly (Named & Failure)[];
  readonly blocked: readonly BlockedRow[];
  readonly reasons: readonly ReasonRow[];
  readonly losses: readonly LossRow[];
  readonly parts: readonly PartRow[];
  readonly shortfalls: readonly ShortfallRow[];
  readonly checks: readonly CheckRow[];
  readonly waivers: readonly WaiverRow[];
  readonly units: readonly UnitRow[];
  readonly requests: readonly RequestRow[];
}

export interface TaskRow extends Counts {
  readonly task: string;
  readonly kind: string;
  /** Finished instances that no longer have a temporary product that they made. */
  reclaimed: number;
  /** Reserved by the finished instances' last successes. */
  core_seconds: number;
  waived: number;
}

export interface BlockedRow extends Omit<Named, 'instance'> {
  readonly blocked_kind: string;
  readonly blocked_units: readonly string[];
}

/** A unit is in the gravest state of its instances. `task` is the first to be in it, and `detail` is about that one. */
export interface UnitRow {
  readonly kind: string;
  readonly unit: string;
  state: InstanceState | 'warned';
  total: number;
  done: number;
  reclaimed: number;
  task: string;
  detail: string;
}

export const GRAVITY = { done: 0, warned: 1, pending: 2, blocked: 3, running: 4, failed: 5 } as const;

/** Of the whole campaign, or of a selection. Only the verdicts of failed and warned instances are read from disk. */
export function reportOf(view: View, selection?: readonly Instance[]): Report {
  const { overview } = view;
  const survey = new Survey(view);
  if (selection) {
    let states: { unitTask: UnitTask; of: InstanceState[] } | undefined;
    for (const { unitTask, replica } of selection) {
      if (states?.unitTask !== unitTask) states = { unitTask, of: overview.statesOf(unitTask) };
      survey.add(unitTask, replica, states.of[replica]!);
    }
  } else {
    for (const stage of overview.graph.stages) {
      survey.taskRow(stage);
      for (const unitTask of overview.graph.unitTasksOf(stage)) {
        for (const [replica, state] of overview.statesOf(unitTask).entries()) survey.add(unitTask, replica, state);
      }
    }
  }
  return survey.report();
}

/** As for instances, `warned` is part of `done`. */
export function countUnits(rows: readonly UnitRow[]): Counts {
  const counts = pickCounts({ total: rows.length });
  for (const { state } of rows) counts[state]++;
  return { ...counts, done: counts.done + counts.warned };
}

class Survey {
  private readonly tasks = new Map<Stage, TaskRow>();
  private readonly units = new Map<Kind, Map<number, UnitRow>>();
  private readonly failures: (Named & Failure)[] = [];
  private readonly failedNodes = new Set<UnitTask>();
  private readonly waivers: WaiverRow[] = [];
  private readonly losses = new Losses();
  private readonly requests = new Requests();

  constructor(private readonly view: View) {}

  add(unitTask: UnitTask, replica: number, state: InstanceState): void {
    const { overview } = this.view;
    const stage = overview.graph.stageOf(unitTask);
    const unit = overview.graph.unitOf(unitTask);
    const task = this.taskRow(stage);
    const own = this.unitRow(stage.of, unit);
    const standing = state === 'done' && overview.isWarned(unitTask, replica) ? 'warned' : state;
    task.total++;
    own.total++;
    task[state]++;
    if (standing === 'warned') task.warned++;
    if (state === 'done') {
      const rows = stage.rows(replica);
      const isGone = (product: number): boolean => rows.gone(stage.products[product]!.name).get(unit) !== 0;
      const reclaimed = Number(temporaryProducts(stage).some(isGone));
      own.done++;
      own.reclaimed += reclaimed;
      task.reclaimed += reclaimed;
      task.core_seconds += rows.coreSeconds.get(unit);
      this.losses.countSuccess(stage, unit, replica);
      this.requests.countSuccess(stage, unit, replica);
    }
    const waiver = stage.ledger.waivers.size > 0 ? waiverRowOf(this.view, { unitTask, replica }) : undefined;
    if (waiver) task.waived++;
    if (waiver) this.waivers.push(waiver);
    const detail =
      standing === 'failed' || standing === 'warned' ? this.readVerdict({ unitTask, replica }, standing) : '';
    if (GRAVITY[standing] <= GRAVITY[own.state]) return;
    own.state = standing;
    own.task = stage.name;
    own.detail =
      state === 'blocked'
        ? `by ${overview.graph.nameOf(overview.causeOf(unitTask)!)}`
        : waiver
          ? `${detail || waiver.shortfall}; waived: ${waiver.reason}`
          : detail;
  }

  taskRow(stage: Stage): TaskRow {
    return getOrCreate(this.tasks, stage, () => ({
      task: stage.name,
      kind: stage.kind,
      ...pickCounts({}),
      reclaimed: 0,
      core_seconds: 0,
      waived: 0,
    }));
  }

  report(): Report {
    const { overview } = this.view;
    const { graph } = overview;
    const tasks = graph.declared.flatMap((stage) => this.tasks.get(stage) ?? []);
    for (const task of tasks) task.core_seconds = Math.round(task.core_seconds * 1000) / 1000;
    return {
      workflow: graph.outline.name,
      counts: Object.fromEntries(tasks.map((row) => [row.task, pickCounts(row)])),
      tasks,
      failures: this.failures,
      blocked: [...this.failedNodes].flatMap((unitTask) =>
        Object.entries(blockedBy(overview, unitTask).units).map(([kind, units]) => ({
          ...graph.keyOf(unitTask),
          blocked_kind: kind,
          blocked_units: units,
        })),
      ),
      reasons: this.losses.reasonRows(),
      losses: this.losses.lossRows(),
      parts: this.losses.partRows(),
      shortfalls: this.losses.shortfalls,
      checks: this.losses.checks,
      waivers: this.waivers,
      units: graph.kinds.slice(1).flatMap((kind) => [...(this.units.get(kind)?.values() ?? [])]),
      requests: this.requests.rows(this.view.history, graph.declared, this.failures),
    };
  }

  /** Gives a line about it. */
  private readVerdict(instance: Instance, standing: 'failed' | 'warned'): string {
    const { graph } = this.view.overview;
    const name = named(graph, instance);
    const verdict = verdictOf(this.view, instance, standing === 'failed' ? 'endAt' : 'successAt');
    if (verdict) this.losses.addVerdict(graph.stageOf(instance.unitTask), name, verdict);
    if (standing === 'warned') return describeShortfalls(verdict ?? {}).join('; ');
    const failure = failureOf(this.view, instance, verdict);
    this.failures.push({ ...name, ...failure });
    this.failedNodes.add(instance.unitTask);
    return failure.message;
  }

  private unitRow(kind: Kind, unit: number): UnitRow {
    const rows = getOrCreate(this.units, kind, () => new Map<number, UnitRow>());
    return getOrCreate(rows, unit, () => ({
      kind: kind.name,
      unit: kind.units.ids[unit]!,
      state: 'done',
      total: 0,
      done: 0,
      reclaimed: 0,
      task: '',
      detail: '',
    }));
  }
}

function pickCounts(row: Partial<Counts>): Counts {
  return Object.fromEntries(COUNTED.map((column) => [column, row[column] ?? 0])) as Counts;
}
