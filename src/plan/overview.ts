import { Cells } from '../common/cells.ts';
import { Flag } from '../journal/ledger.ts';
import type { Demand } from './demand.ts';
import type { Graph, UnitTask } from './graph.ts';
import type { Stage } from './stages.ts';

export type InstanceState = 'done' | 'failed' | 'blocked' | 'running' | 'pending';

/** `warned` and `skipped`, which is there only if any are, are part of `done`. So is work that is not needed because all that stands on it is done. */
export type Counts = Record<'total' | 'warned' | InstanceState, number> & { skipped?: number };

/** Where every instance stands, by the journal. */
export class Overview {
  readonly graph: Graph;
  private readonly causes = new Cells();
  private waiting: Set<string | undefined> | undefined;

  /** `demand` has been pulled. Without a live driver, an open attempt is pending. */
  constructor(
    readonly demand: Demand,
    private readonly isLive: boolean,
  ) {
    const { graph } = demand;
    this.graph = graph;
    let anyFailed = false;
    for (const unitTask of demand.outstanding()) {
      if (anyFailed && !graph.stageOf(unitTask).allowFailed) {
        graph.forEachDependency(unitTask, (dependency) =>
          this.causes.set(unitTask, this.causes.get(unitTask) || this.causes.get(dependency)),
        );
      }
      if (!demand.replicasToRun(unitTask).some((replica) => this.hasFailed(unitTask, replica))) continue;
      this.causes.set(unitTask, unitTask);
      anyFailed = true;
    }
  }

  /** One for each replica. */
  statesOf(unitTask: UnitTask): InstanceState[] {
    const { demand, graph } = this;
    const states: InstanceState[] = new Array(demand.identities.widthOf(unitTask)).fill('done');
    // A service can fail after its success.
    if (graph.stageOf(unitTask).service && !demand.isOutstanding(unitTask))
      return states.map((state, replica) => (this.hasFailed(unitTask, replica) ? 'failed' : state));
    if (!demand.isOutstanding(unitTask)) return states;
    const waiting = this.causes.get(unitTask) === 0 || this.causes.get(unitTask) === unitTask ? 'pending' : 'blocked';
    for (const replica of demand.replicasToRun(unitTask)) {
      const isOpen =
        this.isLive &&
        graph.stageOf(unitTask).rows(replica).has(graph.unitOf(unitTask), Flag.cleared) &&
        this.isRunning(graph.nameOf(unitTask, replica));
      states[replica] = isOpen ? 'running' : this.hasFailed(unitTask, replica) ? 'failed' : waiting;
    }
    return states;
  }

  /** A failed unit task that keeps this one from running; the unit task itself if it has failed. */
  causeOf(unitTask: UnitTask): UnitTask | undefined {
    return (this.causes.get(unitTask) as UnitTask) || undefined;
  }

  /** Whether its last success fell short of a floor or a check, under `warn` or a waiver. */
  isWarned(unitTask: UnitTask, replica: number): boolean {
    const stage = this.graph.stageOf(unitTask);
    const [rows, unit] = [stage.rows(replica), this.graph.unitOf(unitTask)];
    if ((stage.requires && rows.unmetChecks.get(unit) > 0) || rows.hasNan.get(unit) > 0) return true;
    const hasWaiver = this.demand.identities.waiverOf(unitTask, replica) !== undefined;
    return stage.floors.some((floor) => {
      const { name, warn } = floor;
      const found = warn || hasWaiver ? rows.found(name).get(unit) - 1 : -1;
      return found >= 0 && found < this.graph.instance(unitTask, replica).minOf(floor);
    });
  }

  /** Of one that is done. */
  isSkipped(unitTask: UnitTask): boolean {
    return this.graph.instance(unitTask).has(Flag.skipped);
  }

  countsOf(stage: Stage): Counts {
    const counts: Counts = { total: 0, done: 0, warned: 0, failed: 0, blocked: 0, running: 0, pending: 0 };
    const mayHaveNan = [...stage.ledger.rows.values()].some(({ hasNan }) => hasNan.isUsed);
    const maySkip = stage.when !== undefined || stage.replicas?.split === true;
    const mayWarn =
      stage.requires || mayHaveNan || stage.ledger.waivers.size > 0 || stage.floors.some(({ warn }) => warn);
    if (!mayWarn && !maySkip && !stage.service && this.demand.isIdle(stage)) {
      const total = this.demand.identities.sizeOf(stage);
      return { ...counts, total, done: total };
    }
    for (const unitTask of this.graph.unitTasksOf(stage)) {
      const width = this.demand.identities.widthOf(unitTask);
      counts.total += width;
      if (!mayWarn && !stage.service && !this.demand.isOutstanding(unitTask)) {
        counts.done += width;
        if (maySkip && this.isSkipped(unitTask)) counts.skipped = (counts.skipped ?? 0) + width;
        continue;
      }
      for (const [replica, state] of this.statesOf(unitTask).entries()) {
        counts[state]++;
        if (state === 'done' && this.isWarned(unitTask, replica)) counts.warned++;
        if (state === 'done' && maySkip && this.isSkipped(unitTask)) counts.skipped = (counts.skipped ?? 0) + 1;
      }
    }
    return counts;
  }

  counts(): Record<string, Counts> {
    return Object.fromEntries(this.graph.declared.map((stage) => [stage.name, this.countsOf(stage)]));
  }

  /** A batch job that Slurm keeps waiting has a note that says why. */
  private isRunning(name: string): boolean {
    const { open, allocations } = this.graph.state;
    if (!open.get(name)?.queued) return open.has(name);
    this.waiting ??= new Set(
      [...allocations.values()].flatMap(({ holds, note }) => (note === undefined ? [] : [holds])),
    );
    return !this.waiting.has(name);
  }

  /** A live run tries again what failed before it began. */
  private hasFailed(unitTask: UnitTask, replica: number): boolean {
    const rows = this.graph.stageOf(unitTask).rows(replica);
    const unit = this.graph.unitOf(unitTask);
    return rows.has(unit, Flag.failed) && !(this.isLive && rows.endAt.get(unit) < (this.graph.state.run?.offset ?? 0));
  }
}
