import { getOrCreate } from '../../common/collections.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { Kind } from '../../plan/kinds.ts';
import type { Counts, InstanceState } from '../../plan/overview.ts';
import type { Stage } from '../../plan/stages.ts';
import { blockedBy } from '../blocked.ts';
import { pickCounts, SEVERITY, type ShownState } from '../counts.ts';
import { describeShortfalls, type FailureFields, failureOf } from '../failures.ts';
import { type InstanceFields, named, shownStateOf, type View, verdictOf } from '../view.ts';
import { type WaiverRow, waiverRowOf } from '../waivers.ts';
import { LossTotals } from './losses.ts';
import { type RequestRow, Requests } from './requests.ts';

export interface TaskRow extends Counts {
  readonly task: string;
  readonly kind: string;
  /** Finished instances that no longer have a temporary product that they made. */
  reclaimed: number;
  /** Reserved by the finished instances' last successes. */
  core_seconds: number;
  waived: number;
}

interface BlockedRow extends Omit<InstanceFields, 'instance'> {
  readonly blocked_kind: string;
  readonly blocked_units: readonly string[];
}

/** A unit is in the worst state of its instances. `task` is the first to be in it, and `detail` is about that one. */
export interface UnitRow {
  readonly kind: string;
  readonly unit: string;
  state: ShownState;
  total: number;
  done: number;
  /** Among `done`, if there are any. */
  skipped?: number;
  reclaimed: number;
  task: string;
  detail: string;
  /** If it is blocked, the failed task and its unit, as `TASK[ID]`. */
  blocked_by?: string;
}

/** Adds up the instances of a campaign or of a selection. Only the verdicts of failed and warned ones are read from disk. */
export class Totals {
  readonly failures: (InstanceFields & FailureFields)[] = [];
  readonly warned: Instance[] = [];
  readonly waivers: WaiverRow[] = [];
  readonly losses = new LossTotals();
  private readonly requests = new Requests();
  private readonly tasks = new Map<Stage, TaskRow>();
  private readonly units = new Map<Kind, Map<number, UnitRow>>();
  private readonly failed = new Set<UnitTask>();

  constructor(
    readonly view: View,
    selection?: readonly Instance[],
  ) {
    const { overview } = view;
    const { graph } = overview;
    let last: { unitTask: UnitTask; states: InstanceState[] } | undefined;
    for (const instance of selection ?? []) {
      const { unitTask, replica } = instance;
      if (last?.unitTask !== unitTask) last = { unitTask, states: overview.statesOf(unitTask) };
      this.add(instance, last.states[replica]!);
    }
    for (const stage of selection ? [] : graph.stages) {
      this.taskRow(stage);
      for (const unitTask of graph.unitTasksOf(stage)) {
        for (const [replica, state] of overview.statesOf(unitTask).entries())
          this.add(graph.instance(unitTask, replica), state);
      }
    }
  }

  taskRows(): TaskRow[] {
    const rows = this.view.overview.graph.declared.flatMap((stage) => this.tasks.get(stage) ?? []);
    return rows.map((row) => ({ ...row, core_seconds: Math.round(row.core_seconds * 1000) / 1000 }));
  }

  blockedRows(): BlockedRow[] {
    const { overview } = this.view;
    return [...this.failed].flatMap((unitTask) =>
      Object.entries(blockedBy(overview, unitTask).units).map(([kind, units]) => ({
        ...overview.graph.keyOf(unitTask),
        blocked_kind: kind,
        blocked_units: units,
      })),
    );
  }

  unitRows(): UnitRow[] {
    return this.view.overview.graph.kinds.slice(1).flatMap((kind) => [...(this.units.get(kind)?.values() ?? [])]);
  }

  requestRows(): RequestRow[] {
    return this.requests.rows(this.view.history, this.view.overview.graph.declared, this.failures);
  }

  private add(instance: Instance, state: InstanceState): void {
    const { overview } = this.view;
    const { stage, unitTask } = instance;
    const task = this.taskRow(stage);
    const own = this.unitRow(instance);
    const shown = shownStateOf(overview, instance, state);
    task.total++;
    own.total++;
    task[state]++;
    if (shown === 'warned') task.warned++;
    if (shown === 'warned') this.warned.push(instance);
    if (state === 'done') {
      const reclaimed = Number(stage.temporary.some(({ name }) => instance.isGone(name)));
      for (const row of overview.isSkipped(unitTask) ? [task, own] : []) row.skipped = (row.skipped ?? 0) + 1;
      own.done++;
      own.reclaimed += reclaimed;
      task.reclaimed += reclaimed;
      task.core_seconds += instance.cell('coreSeconds');
      this.losses.countSuccess(instance);
      if (!overview.isSkipped(unitTask)) this.requests.countSuccess(instance);
    }
    const waiver = stage.ledger.waivers.size > 0 ? waiverRowOf(this.view, instance) : undefined;
    if (waiver) task.waived++;
    if (waiver) this.waivers.push(waiver);
    const detail = shown === 'failed' || shown === 'warned' ? this.readVerdict(instance, shown) : '';
    if (SEVERITY[shown] <= SEVERITY[own.state]) return;
    own.state = shown;
    own.task = stage.name;
    const cause = state === 'blocked' ? overview.causeOf(unitTask) : undefined;
    own.blocked_by = cause === undefined ? undefined : overview.graph.nameOf(cause);
    if (own.blocked_by) own.detail = `by ${own.blocked_by}`;
    else own.detail = waiver ? `${detail || waiver.shortfall}; waived: ${waiver.reason}` : detail;
  }

  private taskRow(stage: Stage): TaskRow {
    return getOrCreate(this.tasks, stage, () => ({
      task: stage.name,
      kind: stage.kind,
      ...pickCounts({}),
      reclaimed: 0,
      core_seconds: 0,
      waived: 0,
    }));
  }

  /** Gives a line about it. */
  private readVerdict(instance: Instance, shown: 'failed' | 'warned'): string {
    const name = named(instance);
    const verdict = verdictOf(this.view, instance, shown === 'failed' ? 'endAt' : 'successAt');
    if (verdict) this.losses.addVerdict(instance.stage, name, verdict);
    if (shown === 'warned') return describeShortfalls(verdict ?? {}).join('; ');
    const failure = failureOf(this.view, instance, verdict);
    this.failures.push({ ...name, ...failure });
    this.failed.add(instance.unitTask);
    return failure.message;
  }

  private unitRow(instance: Instance): UnitRow {
    const { of: kind } = instance.stage;
    const rows = getOrCreate(this.units, kind, () => new Map<number, UnitRow>());
    return getOrCreate(rows, instance.unit, () => ({
      kind: kind.name,
      unit: instance.key.unit,
      state: 'done',
      total: 0,
      done: 0,
      reclaimed: 0,
      task: '',
      detail: '',
    }));
  }
}
