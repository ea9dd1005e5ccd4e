import { getOrCreate, sum } from '../common/collections.ts';
import type { UnitTask } from '../plan/graph.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import { coresTakenBy } from './bill.ts';
import type { Durations } from './durations.ts';
import type { Fitter } from './fitter.ts';
import type { Parts } from './parts.ts';
import { howManyFit } from './pool.ts';
import type { Needs, Size } from './types.ts';

type NodeSize = Pick<Size, 'cpus' | 'memory'>;

/** The work that this run has still to finish, by task: how much capacity it could fill, and for how long. */
export class Backlog {
  /** By backend and stage: the unit tasks that run on it or name its nodes. */
  private readonly coming = new Map<string, Map<Stage, number>>();
  /** The replicas that have succeeded of unit tasks that have not. */
  private readonly doneOf = new Map<UnitTask, number>();
  private readonly largest = new Map<Stage, Needs>();
  private readonly done = new Map<Stage, number>();

  constructor(
    private readonly parts: Parts,
    private readonly fitter: Fitter,
    private readonly durations: Durations,
  ) {}

  /** More units may still turn up. */
  get isListing(): boolean {
    return this.parts.demand.graph.kinds.some((kind) => this.parts.progress.isBeingListed(kind));
  }

  stagesOf(backend: string): Stage[] {
    return [...(this.coming.get(backend)?.keys() ?? [])];
  }

  /** Counts a unit task in (+1) or out (-1). */
  count(unitTask: UnitTask, change: number): void {
    const stage = this.parts.demand.graph.stageOf(unitTask);
    const { backend, names } = this.parts.policy.needsOf(stage);
    for (const name of names.length > 0 ? new Set([backend, ...names]) : [backend]) {
      const stages = getOrCreate(this.coming, name, () => new Map<Stage, number>());
      const count = (stages.get(stage) ?? 0) + change;
      if (count > 0) stages.set(stage, count);
      else stages.delete(stage);
    }
    if (!stage.replicas) return;
    this.done.set(stage, (this.done.get(stage) ?? 0) - (this.doneOf.get(unitTask) ?? 0));
    this.doneOf.delete(unitTask);
  }

  /** Where requests depend on the unit, the rest are taken to be like the largest so far. */
  queued(stage: Stage, needs: Needs): void {
    if (!needs.varies) return;
    const { cpus, memory } = this.largest.get(stage) ?? needs;
    const size = { cpus: Math.max(cpus, needs.cpus), memory: Math.max(memory, needs.memory) };
    this.largest.set(stage, { ...needs, ...size, varies: false });
  }

  succeeded(unitTask: UnitTask, stage: Stage): void {
    if (!stage.replicas || stage.service || stage.group) return;
    this.doneOf.set(unitTask, (this.doneOf.get(unitTask) ?? 0) + 1);
    this.done.set(stage, (this.done.get(stage) ?? 0) + 1);
  }

  /** By stage, the mean seconds from its end to the end of the longest chain of work that waits for it. */
  secondsAfter(): Map<Stage, number> {
    const after = new Map<Stage, number>();
    const isComing = (stage: Stage): boolean => [...this.coming.values()].some((stages) => stages.has(stage));
    for (const stage of this.parts.demand.graph.stages.toReversed()) {
      const chains = stage.dependents.map(
        ({ from }) => (after.get(from) ?? 0) + ((isComing(from) && this.durations.meanOf(from)) || 0),
      );
      after.set(stage, Math.max(0, ...chains));
    }
    return after;
  }

  /** Of what has been measured: the seconds of its longest chain, and of all of it on one node. */
  secondsOn(backend: string, node: NodeSize, leftOut?: ReadonlyMap<Stage, number>): { chain: number; all: number } {
    const after = this.secondsAfter();
    const stages = this.stagesOf(backend);
    const chains = stages.map((stage) => (this.durations.longestOf(stage) ?? 0) + (after.get(stage) ?? 0));
    const all = stages.map((stage) => {
      const needs = this.fitter.bestFit(stage, this.needsOf(stage));
      const { cpus, memory, hostCount } = this.parts.policy.fitsRequests ? needs : this.needsOf(stage);
      const share = (coresTakenBy({ cpus, memory }, node) / node.cpus) * hostCount;
      return this.instancesOf(backend, stage, leftOut) * share * (this.durations.meanOf(stage) ?? 0);
    });
    return { chain: Math.max(0, ...chains), all: sum(all) };
  }

  /**
   * The nodes that would hold all of it at once. Under `fit_requests`, measured work only wants those that hold its
   * longest task's instances at once, and that do the whole in the time that its longest chain takes anyway.
   * The instances in `leftOut` are not counted.
   */
  nodesWanted(backend: string, node: NodeSize, leftOut?: ReadonlyMap<Stage, number>): number {
    const { policy } = this.parts;
    const stages = this.stagesOf(backend);
    const needs = stages.map((stage) => this.needsOf(stage));
    if (this.isListing || needs.some(({ allowedHosts, names, varies }) => allowedHosts || names.length > 0 || varies))
      return Number.POSITIVE_INFINITY;
    const atOnce = (stage: Stage): number => {
      const { cpus, memory, gpus, hostCount, maxParallel } = this.fitter.fit(stage, this.needsOf(stage));
      const instances = Math.min(this.instancesOf(backend, stage, leftOut), maxParallel ?? Number.POSITIVE_INFINITY);
      return (instances * hostCount) / Math.max(1, gpus > 0 ? 1 : howManyFit({ cpus, memory }, node));
    };
    const meanOf = (stage: Stage): number => this.durations.meanOf(stage) ?? 0;
    const [longest] = stages.filter(meanOf).sort((a, b) => meanOf(b) - meanOf(a));
    let wanted = sum(stages.map(atOnce));
    if (policy.fitsRequests && longest && needs.every(({ gpus }) => gpus === 0)) {
      const { chain, all } = this.secondsOn(backend, node, leftOut);
      const unmeasured = sum(stages.filter((stage) => !meanOf(stage)).map(atOnce));
      wanted = Math.min(wanted, Math.max(atOnce(longest), all / chain) + unmeasured);
    }
    return Math.max(wanted, ...needs.map(({ hostCount }) => (hostCount > 1 ? hostCount : 0)));
  }

  private needsOf(stage: Stage): Needs {
    return this.largest.get(stage) ?? this.parts.policy.needsOf(stage);
  }

  private instancesOf(backend: string, stage: Stage, leftOut?: ReadonlyMap<Stage, number>): number {
    const unitTasks = this.coming.get(backend)?.get(stage) ?? 0;
    return (
      Math.max(unitTasks, unitTasks * replicaCount(stage) - (this.done.get(stage) ?? 0)) - (leftOut?.get(stage) ?? 0)
    );
  }
}
