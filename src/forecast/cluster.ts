import { availableParallelism, totalmem } from 'node:os';
import { traitsOf } from '../backends/index.ts';
import { backendNamed, largestOn } from '../backends/needs.ts';
import { getOrCreate } from '../common/collections.ts';
import type { Recipe } from '../recipe/types.ts';
import type { AllocationSize, Attempt } from '../schedule/types.ts';
import type { Scenario } from './simulation.ts';

/** What spflow and an idle Slurm add, in seconds: to get an allocation, and around each task or batch job. */
const OVERHEAD = { allocation: 0.5, local: 0.01, step: 0.05, job: 0.8 };

/** A cluster that grants at once what the recipe asks for, and keeps count. */
export class IdleCluster {
  allocations = 0;
  jobs = 0;
  /** Slurm backends that give no `cpus`, whose nodes are taken to hold just the largest task. */
  readonly unsized = new Set<string>();
  /** By allocation. */
  private readonly supplies = new Map<number, string>();
  private readonly nextSubmission = new Map<string, number>();
  private readonly submitted = new WeakMap<object, number>();

  constructor(
    private readonly recipe: Recipe,
    private readonly localCpus: number | undefined,
  ) {}

  /** The time limit of one allocation or job. */
  limitOf(supply: string): number | undefined {
    return traitsOf(backendNamed(this.recipe, supply)).batch?.seconds;
  }

  allocate(id: number, supply: string, size: AllocationSize): ReturnType<Scenario['allocate']> {
    const backend = { ...backendNamed(this.recipe, supply), ...size };
    const hostsOf = (cpus: number, memory: number, gpus = backend.gpusPerNode) =>
      Array(size.nodes).fill({ cpus, memory, gpus });
    this.supplies.set(id, supply);
    const { batch } = traitsOf(backend);
    if (!batch) {
      const hosts = hostsOf(this.localCpus ?? backend.cpus ?? availableParallelism(), backend.memory ?? totalmem());
      return { capacity: { hosts, scalesDown: true }, wait: 0 };
    }
    const unlimited = Number.POSITIVE_INFINITY;
    if (batch.queue) {
      const hosts = [{ cpus: backend.cpus ?? unlimited, memory: backend.memory ?? unlimited }];
      return { capacity: { hosts, mostJobs: batch.queue.mostJobs }, wait: 0 };
    }
    const largest = largestOn(this.recipe, backend);
    const cpus = backend.cpus ?? largest.cpus;
    const hosts = hostsOf(
      cpus,
      backend.memory ?? (largest.memory || unlimited),
      Math.max(largest.gpus, backend.gpusPerNode ?? 0),
    );
    if (backend.cpus === undefined && this.recipe.settings.elastic) this.unsized.add(backend.name);
    this.allocations++;
    const capacity = { hosts, isBilled: true, renewable: this.recipe.settings.elastic };
    return { capacity, wait: OVERHEAD.allocation, seconds: this.limitOf(supply) };
  }

  /** How long after the decision the attempt starts. Batch jobs go out one at a time, and a group has one job. */
  delayOf(attempt: Attempt, now: number): number {
    const supply = this.supplies.get(attempt.allocation)!;
    const { batch } = traitsOf(backendNamed(this.recipe, supply));
    if (!batch?.queue) return batch ? OVERHEAD.step : OVERHEAD.local;
    const { submitInterval } = batch.queue;
    const submit = (): number => {
      const at = Math.max(
        now,
        getOrCreate(this.nextSubmission, supply, () => 0),
      );
      this.nextSubmission.set(supply, at + submitInterval);
      this.jobs++;
      return at + OVERHEAD.job;
    };
    const { groupGrant } = attempt;
    const startsAt = (groupGrant && this.submitted.get(groupGrant)) ?? submit();
    if (groupGrant) this.submitted.set(groupGrant, startsAt);
    return Math.max(OVERHEAD.step, startsAt - now);
  }
}
