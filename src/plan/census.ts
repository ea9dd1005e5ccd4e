import { Cells } from '../common/cells.ts';
import { Flag } from '../journal/ledger.ts';
import type { Demand } from './demand.ts';
import type { Graph, Node } from './graph.ts';
import type { Stage } from './stages.ts';

export type InstanceState = 'done' | 'failed' | 'blocked' | 'running' | 'pending';

/** `warned` is part of `done`, and so is work that is not needed because all that stands on it is done. */
export type Counts = Record<'total' | 'warned' | InstanceState, number>;

/** Where every instance stands, by the journal. */
export class Census {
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
    for (const node of demand.outstanding()) {
      if (anyFailed && !graph.stageOf(node).allowFailed) {
        graph.forEachDependency(node, (dependency) =>
          this.causes.set(node, this.causes.get(node) || this.causes.get(dependency)),
        );
      }
      if (!demand.replicasToRun(node).some((replica) => this.hasFailed(node, replica))) continue;
      this.causes.set(node, node);
      anyFailed = true;
    }
  }

  /** One for each replica. */
  statesOf(node: Node): InstanceState[] {
    const { demand, graph } = this;
    const states: InstanceState[] = new Array(demand.standing.widthOf(node)).fill('done');
    // A service can fail after its success.
    if (graph.stageOf(node).service && !demand.isOutstanding(node))
      return states.map((state, replica) => (this.hasFailed(node, replica) ? 'failed' : state));
    if (!demand.isOutstanding(node)) return states;
    const waiting = this.causes.get(node) === 0 || this.causes.get(node) === node ? 'pending' : 'blocked';
    for (const replica of demand.replicasToRun(node)) {
      const isOpen =
        this.isLive &&
        graph.stageOf(node).rows(replica).has(graph.unitOf(node), Flag.cleared) &&
        this.isRunning(graph.nameOf(node, replica));
      states[replica] = isOpen ? 'running' : this.hasFailed(node, replica) ? 'failed' : waiting;
    }
    return states;
  }

  /** A failed node that keeps this one from running; the node itself if it has failed. */
  causeOf(node: Node): Node | undefined {
    return this.causes.get(node) || undefined;
  }

  /** Whether its last success fell short of a floor or a check, under `warn` or a waiver. */
  isWarned(node: Node, replica: number): boolean {
    const stage = this.graph.stageOf(node);
    const [rows, unit] = [stage.rows(replica), this.graph.unitOf(node)];
    if (stage.requires && rows.unmetChecks.get(unit) > 0) return true;
    const hasWaiver = this.demand.standing.waiverOf(node, replica) !== undefined;
    return stage.floors.some(({ name, min, warn }) => {
      const found = warn || hasWaiver ? rows.found(name).get(unit) - 1 : -1;
      return found >= 0 && found < min;
    });
  }

  countsOf(stage: Stage): Counts {
    const counts: Counts = { total: 0, done: 0, warned: 0, failed: 0, blocked: 0, running: 0, pending: 0 };
    const mayWarn = stage.requires || stage.ledger.waivers.size > 0 || stage.floors.some(({ warn }) => warn);
    for (const node of this.graph.nodesOf(stage)) {
      const width = this.demand.standing.widthOf(node);
      counts.total += width;
      if (!mayWarn && !stage.service && !this.demand.isOutstanding(node)) {
        counts.done += width;
        continue;
      }
      for (const [replica, state] of this.statesOf(node).entries()) {
        counts[state]++;
        if (state === 'done' && this.isWarned(node, replica)) counts.warned++;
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
  private hasFailed(node: Node, replica: number): boolean {
    const rows = this.graph.stageOf(node).rows(replica);
    const unit = this.graph.unitOf(node);
    return rows.has(unit, Flag.failed) && !(this.isLive && rows.endAt.get(unit) < (this.graph.state.run?.offset ?? 0));
  }
}
