import { SignalCheck } from '../backends/slurm/signals.ts';
import type { EndRecord, Verdict } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Layout } from '../plan/layout.ts';
import type { Placement } from '../plan/placement/index.ts';
import { Places } from '../plan/places.ts';
import type { ForeignPath } from '../products/ownership.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import { createScopes, placeholderNodes } from '../recipe/scopes.ts';
import type { Artifact } from '../recipe/types.ts';
import type { Attempt } from '../schedule/types.ts';
import { writeInlineArtifacts } from './artifacts.ts';
import type { Execution } from './attempt/execution.ts';
import type { Instance } from './attempt/judge.ts';
import { Reads } from './attempt/reads.ts';
import { ResultFiles } from './attempt/result-files.ts';
import { Executors } from './executors/executors.ts';
import { GroupRuns } from './executors/group-runs.ts';
import type { Hook } from './hooks.ts';
import { LaunchContext, type Whereabouts } from './launch/context.ts';
import type { Observer } from './observer.ts';
import type { Office } from './office.ts';
import type { PolicyOptions } from './policy.ts';
import type { Inheritance } from './recovery/inheritance.ts';

export interface RunSettings extends PolicyOptions {
  readonly id: string;
  /** The user has agreed that what is not ours may be moved aside. */
  readonly movesForeign: boolean;
  readonly placement: Placement | undefined;
  readonly frozen: ReadonlyMap<Artifact, string>;
  readonly observer: Observer;
  readonly watch?: boolean;
  /** The batch jobs of an earlier driver that this run adopts, and their nodes. */
  readonly inheritance: Inheritance;
  readonly resumed: readonly UnitTask[];
}

/** What the attempts of one run share. */
export class Session {
  readonly layout: Layout;
  readonly tell: Observer;
  readonly executors: Executors;
  readonly groupRuns: GroupRuns;
  readonly executions = new Map<Attempt, Execution>();
  readonly reads: Reads;
  /** What has stood in an attempt's way, by path. */
  readonly foreign = new Map<string, ForeignPath>();
  readonly results: ResultFiles;
  readonly signalCheck = new SignalCheck((why) =>
    this.office.notice(`Waiting for Slurm to answer: ${why.split('\n')[0]}`),
  );
  hooks: readonly Hook[] = [];
  /** No attempt that reads the input could count, so the run has to end. */
  onInputEdited: () => void = () => {};
  private latest: { readonly context: LaunchContext; readonly version: number } | undefined;
  private runners = 0;

  constructor(
    readonly office: Office,
    readonly settings: RunSettings,
    readonly signal: AbortSignal,
    private readonly onIdentitiesChanged: () => void,
  ) {
    const { layout, journal, notice } = office;
    this.layout = layout;
    office.inputs.frozen = settings.frozen;
    this.tell = settings.observer;
    this.reads = new Reads(layout, notice, onIdentitiesChanged);
    layout.inspector.stopsAtForeign = !settings.movesForeign;
    this.results = new ResultFiles(layout.places);
    const options = {
      journal,
      survivesOutages: layout.recipe.settings.survivesOutages,
      signal,
      notice,
      tell: this.tell,
      nextRunnerName: () => `${settings.id}-${++this.runners}`,
    };
    this.executors = new Executors(layout.recipe, settings.jobs, options, settings.inheritance);
    this.groupRuns = new GroupRuns(layout.places);
  }

  get hasRunners(): boolean {
    return this.runners > 0;
  }

  /** Values may name nodes, so they are worked out anew whenever an allocation comes or goes. */
  context(): LaunchContext {
    const { recipe, graph, places, history } = this.layout;
    const { version } = this.executors;
    if (this.latest?.version === version) return this.latest.context;
    const scopes = createScopes(recipe, {
      runDir: places.runDir,
      nodesOf: (backend) => this.executors.firstOf(backend.name)?.allocation.hosts ?? placeholderNodes(backend),
      frozenPath: (artifact) => this.settings.frozen.get(artifact),
    });
    writeInlineArtifacts(recipe, scopes, places.runDir);
    const launchPlaces = new Places(recipe, graph, scopes, places.runDir, places.groupDirs);
    const context = new LaunchContext(launchPlaces, history, (instance) => this.whereIs(instance));
    this.latest = { context, version };
    return context;
  }

  /** The attempt of this instance that is under way. */
  executionOf({ unitTask, replica }: Instance): Execution | undefined {
    for (const [attempt, execution] of this.executions) {
      if (attempt.unitTask === unitTask && attempt.replica === replica) return execution;
    }
    return undefined;
  }

  printed(name: string, lines: readonly string[]): void {
    this.tell({ type: 'output', name, lines });
    for (const { watch } of this.executions.values()) watch?.poke();
  }

  /** For a failure outside an attempt's own span: before it could start, or after a service was ready. */
  recordFailure({ unitTask, replica }: Instance, verdict: Verdict): EndRecord {
    const { graph, identities } = this.layout;
    const identity = identities.instanceIdentity(unitTask, replica);
    const record: EndRecord = {
      t: 'end',
      ...graph.keyOf(unitTask, replica),
      at: Date.now(),
      identity,
      basis: identities.basisOf(unitTask),
      ...verdict,
    };
    this.office.journal.record(record);
    return record;
  }

  /** Call once the success is in the journal, and before the scheduler hears of it. */
  async succeeded({ unitTask, replica }: Instance, difference: string | undefined): Promise<void> {
    const { graph, lists, identities } = this.layout;
    for (const kind of graph.stageOf(unitTask).lists) {
      lists.checkSharing(kind, (lister) => identities.isCurrent(lister), [graph.unitOf(unitTask)]);
      if (kind.children.length === 0) continue;
      await lists.observe(kind, graph.children(kind, graph.unitOf(unitTask)));
      if (lists.missing[0]) throw new RecipeError(lists.missing);
    }
    if (difference === undefined) return;
    this.office.notice(
      `Restoring ${graph.nameOf(unitTask, replica)} gave something else (${difference}), so all that stands on it runs again.`,
    );
    this.onIdentitiesChanged();
  }

  private whereIs({ unitTask, replica }: Instance): Whereabouts {
    const { graph, places } = this.layout;
    const task = places.taskOf(graph.stageOf(unitTask));
    const placed = this.settings.placement?.of(task, replica);
    const live = placed ? undefined : this.executionOf({ unitTask, replica });
    const hosts = (live?.executor ?? this.executors.firstOf(task.backend.name))?.allocation.hosts ?? [];
    const indices = placed?.nodes ?? live?.attempt.grant.hosts ?? [];
    return {
      hosts: indices.flatMap((index) => hosts[index] ?? []),
      gpus: placed?.gpus ?? live?.attempt.grant.gpus ?? [],
    };
  }
}
