import { range } from '../common/collections.ts';
import { Flag } from '../journal/ledger.ts';
import type { Demand } from './demand.ts';
import type { UnitTask } from './graph.ts';
import type { Kind } from './kinds.ts';
import { replicaCount, type Stage } from './stages.ts';

interface StageWork {
  total: number;
  toRun: number;
  /** Finished instances that are to be made anew under another identity, and the core-seconds that they took. */
  discarded: number;
  discardedSeconds: number;
}

interface Unlisted {
  readonly kind: Kind;
  /** How many parents have yet to list theirs. */
  readonly parents: number;
  /** From the parents that have; nothing before any has. */
  readonly estimate: number | undefined;
}

/** What a run would do if everything in it succeeded. */
export class Workload {
  readonly stages = new Map<Stage, StageWork>();
  /** Each after those that it depends on. */
  readonly unitTasks: UnitTask[] = [];
  total = 0;
  /** Instances that the run will only note as skipped. They are not among `total`. */
  toSkip = 0;
  /** Current now, but bound to change with what runs before them. */
  private readonly changing = new Set<UnitTask>();

  constructor(private readonly demand: Demand) {
    const { graph, identities } = demand;
    for (const stage of graph.stages) {
      const isIdle = demand.isIdle(stage);
      const work: StageWork = {
        total: isIdle ? identities.sizeOf(stage) : 0,
        toRun: 0,
        discarded: 0,
        discardedSeconds: 0,
      };
      for (const unitTask of isIdle ? [] : graph.unitTasksOf(stage)) {
        if (!demand.isOutstanding(unitTask)) {
          work.total += identities.widthOf(unitTask);
          continue;
        }
        this.countDiscards(unitTask, work);
        if (demand.isWanted(unitTask) && demand.isOnlyTentative(unitTask) && this.willChange(unitTask))
          this.changing.add(unitTask);
        const toDo = demand.isWanted(unitTask) ? this.replicasOf(unitTask).length : 0;
        const toRun = toDo > 0 && this.isSureToSkip(unitTask) ? 0 : toDo;
        this.toSkip += toDo - toRun;
        work.total += toRun > 0 && this.startsOver(unitTask) ? toRun : identities.widthOf(unitTask);
        work.toRun += toRun;
        if (toRun > 0) this.unitTasks.push(unitTask);
      }
      this.stages.set(stage, work);
      this.total += work.toRun;
    }
  }

  replicasOf(unitTask: UnitTask): number[] {
    const { demand } = this;
    const replicas = this.changing.has(unitTask)
      ? range(demand.identities.widthOf(unitTask))
      : demand.replicasToRun(unitTask);
    return replicas.length > 0 && this.startsOver(unitTask)
      ? range(replicaCount(demand.graph.stageOf(unitTask)))
      : replicas;
  }

  /** Whether a split is to be cut anew. */
  startsOver(unitTask: UnitTask): boolean {
    const { demand } = this;
    if (!demand.graph.stageOf(unitTask).replicas?.split) return false;
    if (demand.needsCut(unitTask)) return true;
    return demand.graph.someDependency(
      unitTask,
      (dependency, { reads }) => reads.length > 0 && demand.isRestore(dependency),
    );
  }

  unlisted(): Unlisted[] {
    const { graph } = this.demand;
    return graph.listed.flatMap((kind) => {
      const all = kind.lister ? graph.active(kind.parent) : [];
      const parents = all.filter((parent) => !graph.hasList(kind, parent)).length;
      const listed = all.length - parents;
      const estimate = listed > 0 ? Math.round((graph.active(kind).length / listed) * parents) : undefined;
      return parents > 0 ? [{ kind, parents, estimate }] : [];
    });
  }

  private isSureToSkip(unitTask: UnitTask): boolean {
    const { identities, graph } = this.demand;
    return (
      identities.skips(unitTask) &&
      (graph.stageOf(unitTask).when?.isLate === false || !identities.isTentative(unitTask))
    );
  }

  private willChange(unitTask: UnitTask): boolean {
    const { graph, identities } = this.demand;
    const { allowFailed } = graph.stageOf(unitTask);
    return graph.someDependency(
      unitTask,
      (dependency, { orderOnly }) =>
        !orderOnly && (this.changing.has(dependency) || (allowFailed && !identities.isCurrent(dependency))),
    );
  }

  private countDiscards(unitTask: UnitTask, work: StageWork): void {
    const { graph, identities } = this.demand;
    const stage = graph.stageOf(unitTask);
    const unit = graph.unitOf(unitTask);
    for (let replica = identities.widthOf(unitTask) - 1; replica >= 0; replica--) {
      if (stage.rows(replica).identity.get(unit) === 0 || identities.isInstanceCurrent(unitTask, replica)) continue;
      if (stage.rows(replica).has(unit, Flag.skipped)) continue;
      work.discarded++;
      work.discardedSeconds += stage.rows(replica).coreSeconds.get(unit);
    }
  }
}
