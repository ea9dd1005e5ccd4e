import { getOrCreate, sum } from '../common/collections.ts';
import type { JournalRecord } from '../journal/records.ts';
import type { Graph, Instance, UnitTask } from '../plan/graph.ts';
import type { Kind } from '../plan/kinds.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Plan } from '../plan/plan.ts';
import { replicaCount, type Stage } from '../plan/stages.ts';
import { type PolicyOptions, policyOf } from '../run/policy.ts';
import type { Action, AllocationSize, Attempt, Ending, Needs, Policy } from '../schedule/types.ts';
import { IdleCluster } from './cluster.ts';
import { ListGuesser, Measures } from './estimates.ts';
import { type AttemptResult, type Scenario, Simulation } from './simulation.ts';

export interface TaskForecast {
  /** Attempts, so a product that is made twice counts twice. */
  instances: number;
  core_hours: number;
  readonly time_from: 'measured' | 'timeout' | 'unknown';
  /** How many finished instances were measured. */
  readonly measured: number;
}

export interface Forecast {
  readonly ending: Ending;
  readonly instances: number;
  /** Those of `instances` that repeat one of this run, whose product had to give way or whose allocation ended. */
  readonly repeats: number;
  readonly core_hours: number;
  readonly allocated_core_hours: number;
  readonly wall_seconds: number;
  readonly allocations: number;
  readonly jobs: number;
  readonly peak_disk_bytes: number;
  readonly tasks: Readonly<Record<string, TaskForecast>>;
  readonly guessed_units: readonly { readonly kind: string; readonly units: number; readonly from_lists: number }[];
  /** Those that count at their `size`, since none has been measured. */
  readonly declared_products: readonly string[];
  readonly unsized_products: readonly string[];
  readonly unsized_backends: readonly string[];
}

/** A timeout as long as its allocation is taken to end this much sooner, or nothing would ever finish. */
const SLACK_SECONDS = 15;
/** Beyond the end of any journal. */
const FIRST_OFFSET = 2 ** 48;

/** Plays the plan through on a virtual clock. That uses the plan up: its state is then that of a finished run. */
export function forecastOf(plan: Plan, placement: Placement | undefined, options: PolicyOptions): Forecast {
  const policy = policyOf(plan.workflow, placement, options);
  return new ExpectedScenario(plan, policy, new IdleCluster(plan.workflow.recipe, options.jobs)).play();
}

/** A scenario in which nothing fails, and all takes as long as it did before. */
class ExpectedScenario implements Scenario {
  private readonly graph: Graph;
  private readonly simulation: Simulation;
  private readonly stages = new Map<Stage, { readonly measures: Measures; readonly row: TaskForecast }>();
  private readonly guessers = new Map<Kind, ListGuesser>();
  private readonly limits = new Map<Needs, number>();
  private readonly declared: string[] = [];
  private readonly unsized: string[] = [];
  private offset = FIRST_OFFSET;
  private requested = 0;
  private repeats = 0;
  private peakDisk: number;

  constructor(
    private readonly plan: Plan,
    private readonly policy: Policy,
    private readonly cluster: IdleCluster,
  ) {
    const { graph } = plan.demand;
    this.graph = graph;
    for (const stage of graph.declared) {
      const measures = new Measures(graph, stage);
      const source =
        measures.count > 0
          ? 'measured'
          : policy.needsOf(stage, graph.active(stage.of)[0]).timeout && !stage.service
            ? 'timeout'
            : 'unknown';
      this.stages.set(stage, {
        measures,
        row: { instances: 0, core_hours: 0, time_from: source, measured: measures.count },
      });
      for (const { name, size } of stage.temporary) {
        if (!(name in measures.bytes))
          (size === undefined ? this.unsized : this.declared).push(`${stage.name}.${name}`);
        measures.bytes[name] ??= size ?? 0;
      }
    }
    for (const kind of graph.listed) this.guessers.set(kind, new ListGuesser(graph, kind));
    this.simulation = new Simulation(plan.demand, policy, this);
    this.peakDisk = this.simulation.scheduler.store.bytes;
  }

  play(): Forecast {
    const { simulation, cluster } = this;
    const ending = simulation.run();
    const rows = [...this.stages].filter(([, { row }]) => row.instances > 0);
    const coreHours = sum(rows.map(([, { row }]) => row.core_hours));
    for (const [, { row }] of rows) row.core_hours = rounded(row.core_hours);
    return {
      ending,
      instances: sum(rows.map(([, { row }]) => row.instances)),
      repeats: this.repeats,
      core_hours: rounded(coreHours),
      allocated_core_hours: rounded((simulation.scheduler.coreSeconds?.held ?? 0) / 3600),
      wall_seconds: rounded(simulation.now),
      allocations: cluster.allocations,
      jobs: cluster.jobs,
      peak_disk_bytes: this.peakDisk,
      tasks: Object.fromEntries(rows.map(([{ name }, { row }]) => [name, row])),
      guessed_units: [...this.guessers].flatMap(([{ name }, { guessedUnits, basis }]) =>
        guessedUnits > 0 ? [{ kind: name, units: guessedUnits, from_lists: basis }] : [],
      ),
      declared_products: this.declared,
      unsized_products: this.unsized,
      unsized_backends: [...cluster.unsized],
    };
  }

  record(record: JournalRecord): void {
    this.graph.state.apply(record, ++this.offset);
  }

  acting(action: Action): void {
    if (action.type === 'acquire') this.requested = action.allocation;
  }

  allocate(backend: string, size: AllocationSize): ReturnType<Scenario['allocate']> {
    return this.cluster.allocate(this.requested, backend, size);
  }

  resultOf(attempt: Attempt): AttemptResult {
    const { unitTask, instance, grant } = attempt;
    const { stage } = instance;
    const { measures, row } = this.stages.get(stage)!;
    const sample = measures.sampleFor(instance, this.plan.demand.identities.widthOf(unitTask));
    const seconds = sample?.seconds ?? this.limitOf(instance);
    row.instances++;
    row.core_hours += ((grant.cpus || 1) * grant.hosts.length * seconds) / 3600;
    if (instance.cell('startAt') > FIRST_OFFSET) this.repeats++;
    this.peakDisk = Math.max(this.peakDisk, this.simulation.scheduler.store.bytes);
    return { ...sample, seconds, delay: this.cluster.delayOf(attempt, this.simulation.now), bytes: measures.bytes };
  }

  listOf(kind: Kind, parent: number): ReturnType<Scenario['listOf']> {
    return this.guessers.get(kind)!.listOf(parent);
  }

  totalOf(unitTask: UnitTask): number {
    const { stage, unit } = this.graph.instance(unitTask);
    return stage.ledger.cuts.get(unit)?.total || this.stages.get(stage)?.measures.total || replicaCount(stage);
  }

  weightsOf(unitTask: UnitTask, chunks: number): number[] | undefined {
    const { stage, unit } = this.graph.instance(unitTask);
    const isWeighted = this.plan.workflow.resolver.taskOf(stage).replicas?.weights;
    const weight = isWeighted && this.stages.get(stage)?.measures.weightFor(stage, unit);
    return weight ? Array(chunks).fill(weight / chunks) : undefined;
  }

  housekeepingSeconds(): number {
    return 0;
  }

  /** A service's timeout says nothing of how soon it is ready. */
  private limitOf({ stage, unit }: Instance): number {
    const needs = this.policy.needsOf(stage, unit);
    return getOrCreate(this.limits, needs, () => {
      const { timeout = 0, backend } = needs;
      const most = (this.cluster.limitOf(backend) ?? Number.POSITIVE_INFINITY) - SLACK_SECONDS;
      return stage.service ? 0 : Math.min(timeout, most);
    });
  }
}

function rounded(value: number): number {
  return Number(value.toPrecision(6));
}
