import type { Executor } from '../backends/executor.ts';
import type { Cause, StartRecord } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import type { Placement } from '../plan/placement/index.ts';
import { Resolver } from '../plan/resolver.ts';
import type { Workflow } from '../plan/workflow.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Artifact } from '../recipe/types.ts';
import type { Attempt } from '../schedule/types.ts';
import { writeInlineArtifacts } from './artifacts.ts';
import type { Executors } from './executors/executors.ts';
import { type HostsAndGpus, LaunchContext } from './launch/context.ts';

/** An attempt that is under way, as others see it. */
export interface LiveAttempt {
  readonly attempt: Attempt;
  readonly executor: Executor;
  /** Once it is in the journal. */
  readonly start: StartRecord | undefined;
  stop(cause: Cause, message: string): void;
  /** Has its probes look now, since some task has printed. */
  poke(): void;
}

/** What is running where at this moment, and what expressions therefore read. */
export class Underway {
  readonly attempts = new Map<Attempt, LiveAttempt>();
  private latest: { readonly context: LaunchContext; readonly version: number } | undefined;

  constructor(
    private readonly workflow: Workflow,
    readonly executors: Pick<Executors, 'version' | 'firstOf' | 'holds'>,
    readonly placement: Placement | undefined,
    private readonly frozen: ReadonlyMap<Artifact, string>,
  ) {}

  /** Values may name nodes, so they are worked out anew whenever an allocation comes or goes. */
  context(): LaunchContext {
    const { recipe, identities, resolver, history } = this.workflow;
    const { version } = this.executors;
    if (this.latest?.version === version) return this.latest.context;
    const scopes = new Scopes(recipe, {
      runDir: resolver.runDir,
      nodesOf: (backend) => this.executors.firstOf(backend.name)?.allocation.hosts,
      frozenPath: (artifact) => this.frozen.get(artifact),
    });
    writeInlineArtifacts(recipe, scopes, resolver.runDir);
    const launchPlaces = new Resolver(recipe, identities, scopes, resolver.runDir, resolver.groupDirs);
    const context = new LaunchContext(launchPlaces, history, (instance) => this.whereIs(instance));
    this.latest = { context, version };
    return context;
  }

  attemptOf({ unitTask, replica }: Instance): LiveAttempt | undefined {
    for (const [attempt, live] of this.attempts) {
      if (attempt.unitTask === unitTask && attempt.replica === replica) return live;
    }
    return undefined;
  }

  private whereIs(instance: Instance): HostsAndGpus {
    const task = this.workflow.resolver.taskOf(instance.stage);
    const placed = this.placement?.of(task, instance.replica);
    const live = placed ? undefined : this.attemptOf(instance);
    const hosts = (live?.executor ?? this.executors.firstOf(task.backend.name))?.allocation.hosts ?? [];
    const indices = placed?.nodes ?? live?.attempt.grant.hosts ?? [];
    return {
      hosts: indices.flatMap((index) => hosts[index] ?? []),
      gpus: placed?.gpus ?? live?.attempt.grant.gpus ?? [],
    };
  }
}
