import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { getOrCreate } from '../common/collections.ts';
import { messageOf } from '../common/errors.ts';
import { quote } from '../common/shell.ts';
import { type Mapping, toText } from '../expression/index.ts';
import { type Interest, Station } from './station.ts';
import type { LogRange } from '../probes/log-lines.ts';
import type { Monitor } from '../recipe/types.ts';
import type { Execution } from '../run/attempt/execution.ts';
import type { Executor } from '../run/executors/executor.ts';
import type { Hook } from '../run/hooks.ts';
import type { Session } from '../run/session.ts';
import {
  backendOf,
  chooseNodes,
  isNamed,
  placesOf,
  placesUsedBy,
  poolOf,
  type Watched,
  whyUnwatchable,
} from './watched.ts';

/** In milliseconds since the epoch. */
export interface Span {
  from: number;
  to: number;
}

/** When, and at which GPUs, a monitor looked on one node. */
export interface Coverage {
  readonly spans: Span[];
  gpus: Set<number> | 'all';
}

/** One monitor's part of the samples: the workflow's, an instance's or, in a campaign, all of a task's instances'. */
export interface Consumer {
  /** Nothing for the workflow. */
  readonly task: string | undefined;
  readonly monitor: Monitor;
  readonly nodes: Map<string, Coverage & { readonly interest: Interest; holders: number }>;
  /** That of its last attempt. */
  log?: LogRange;
  dir?: string;
}

/** Samples the nodes that monitors ask for while a run lasts. Nothing that goes wrong here is more than a warning. */
export class Monitoring implements Hook {
  /** Holds sflow_monitor.log and sflow_monitor/. */
  readonly home: string;
  readonly consumers = new Map<string | undefined, Consumer>();
  readonly stations = new Map<string, Station>();
  /** From each task's first start to its last end. */
  readonly tasks = new Map<string, Span>();
  readonly warnings = new Set<string>();
  private readonly routes = new Map<Executor, Set<Station>>();
  private readonly pools = new Set<Executor>();
  private readonly releases = new Map<Execution | undefined, (() => void)[]>();

  constructor(private readonly session: Session) {
    const { recipe, places } = session.layout;
    this.home = recipe.settings.stateDir ? join(places.runDir, 'monitor', session.settings.id) : places.runDir;
  }

  started(execution: Execution): void {
    const { graph } = this.session.layout;
    getOrCreate(this.tasks, graph.stageOf(execution.attempt.unitTask).name, () => ({
      from: Date.now(),
      to: Date.now(),
    }));
    for (const watch of [this.watchForWorkflow, this.watchForTask]) {
      try {
        watch.call(this, execution);
      } catch (error) {
        this.warn(`A monitor cannot start: ${messageOf(error)}`);
      }
    }
  }

  ended(execution: Execution): void {
    const span = this.tasks.get(this.session.layout.graph.stageOf(execution.attempt.unitTask).name);
    if (span) span.to = Date.now();
    this.release(execution);
  }

  async finishing(): Promise<void> {
    for (const holder of this.releases.keys()) this.release(holder);
    await Promise.all([...this.stations.values()].map((station) => station.close()));
  }

  warn(message: string): void {
    if (!this.warnings.has(message)) this.session.office.notice(`Warning: ${message}`);
    this.warnings.add(message);
  }

  private watchForWorkflow(execution: Execution): void {
    const { session } = this;
    const { monitor, settings } = session.layout.recipe;
    if (!monitor) return;
    const consumer = this.consumerOf(undefined, monitor);
    const { usedByTasks } = monitor;
    const { executor, attempt } = execution;
    if (!settings.listsInstances && usedByTasks.length > 0) {
      if (isNamed(session, usedByTasks, attempt.unitTask, attempt.replica) && this.canWatch(execution))
        this.watch(consumer, placesOf(session, execution), execution);
    } else if (!this.pools.has(executor)) {
      this.pools.add(executor);
      if (!this.canWatch(execution)) return;
      const pool = poolOf(session, execution);
      const nodes =
        usedByTasks.length > 0 ? placesUsedBy(session, usedByTasks) : chooseNodes(monitor, pool, () => pool);
      this.watch(consumer, nodes, undefined);
    }
  }

  private watchForTask(execution: Execution): void {
    const { session } = this;
    const { graph, places, recipe } = session.layout;
    const { unitTask, replica } = execution.attempt;
    const { name, monitor } = places.taskOf(graph.stageOf(unitTask));
    if (!monitor) return;
    const consumer = this.consumerOf(recipe.settings.listsInstances ? graph.nameOf(unitTask, replica) : name, monitor);
    if (recipe.settings.listsInstances) {
      consumer.log = { path: execution.start!.log, from: execution.start!.logFrom, prefixed: true };
      consumer.dir = places.dirOf(unitTask, replica);
    }
    if (monitor.usedByTasks.length > 0) {
      this.watch(consumer, placesUsedBy(session, monitor.usedByTasks), execution);
    } else if (this.canWatch(execution)) {
      const nodes = chooseNodes(monitor, placesOf(session, execution), () => poolOf(session, execution));
      this.watch(consumer, nodes, execution);
    }
  }

  private consumerOf(task: string | undefined, monitor: Monitor): Consumer {
    return getOrCreate(this.consumers, task, () => ({ task, monitor, nodes: new Map() }));
  }

  private canWatch(what: Execution | Watched): boolean {
    const backend = 'backend' in what ? what.backend : backendOf(this.session, what);
    const why = whyUnwatchable(backend);
    if (why) this.warn(`The nodes of backend "${backend.name}" are not monitored: ${why}.`);
    return why === undefined;
  }

  /** Until `holder` ends or, without one, the run. */
  private watch(consumer: Consumer, nodes: readonly Watched[], holder: Execution | undefined): void {
    for (const watched of nodes.filter((node) => this.canWatch(node))) {
      const station = this.stationOf(watched);
      const coverage = getOrCreate(consumer.nodes, station.node, () => {
        const name = consumer.task ?? 'workflow';
        const interest = { name, monitor: consumer.monitor, script: this.scriptOf(consumer, name, station.node) };
        return { interest, spans: [], gpus: new Set<number>(), holders: 0 };
      });
      const gpus = consumer.monitor.resources.gpus?.indices ?? watched.gpus;
      coverage.gpus = gpus.length === 0 || coverage.gpus === 'all' ? 'all' : new Set([...coverage.gpus, ...gpus]);
      if (coverage.holders++ === 0) {
        station.add(coverage.interest);
        coverage.spans.push({ from: Date.now(), to: Number.POSITIVE_INFINITY });
      }
      getOrCreate(this.releases, holder, () => []).push(() => {
        if (--coverage.holders > 0) return;
        station.remove(coverage.interest);
        coverage.spans.at(-1)!.to = Date.now();
      });
    }
  }

  private release(holder: Execution | undefined): void {
    for (const release of this.releases.get(holder) ?? []) release();
    this.releases.delete(holder);
  }

  private stationOf({ backend, executor, host }: Watched): Station {
    const isSlurm = backend.type === 'slurm';
    // The nodes of a local backend are all this machine.
    const node = isSlurm ? host.name : 'localhost';
    const warn = (problem: string): void => this.warn(`The monitor on ${node}: ${problem}`);
    const station = getOrCreate(
      this.stations,
      node,
      () => new Station(node, join(this.home, 'sflow_monitor/raw'), warn),
    );
    const offered = getOrCreate(this.routes, executor, () => new Set());
    if (!offered.has(station)) {
      offered.add(station);
      const { executors } = this.session;
      const shape = { host: host.name, cpus: 0, memory: 0, gpus: host.gpus ?? 0, shared: true };
      station.offer({
        reach: (argv) => (isSlurm ? executor.allocation.step!(shape, argv) : { argv, env: process.env }),
        isHeld: () => executors.holds(executor),
        hasGpus: shape.gpus > 0,
      });
    }
    return station;
  }

  private scriptOf({ monitor: { custom }, dir: own }: Consumer, name: string, node: string): string | undefined {
    if (!custom) return undefined;
    const { recipe, scopes, runDir } = this.session.context().places;
    const scope = scopes.of();
    const script = custom.script.map((line) => line.render(scope)).join('\n');
    const dir = own ?? join(this.home, 'sflow_monitor/custom', name);
    mkdirSync(dir, { recursive: true });
    const variables = scope.get('variables') as Mapping;
    const named = variables.keys().filter((key) => /^[A-Za-z_]\w*$/.test(key) && script.includes(key));
    const env = {
      ...Object.fromEntries(named.map((key) => [key, toText(variables.get(key)!)])),
      SFLOW_WORKSPACE_DIR: recipe.workspaceDir,
      SFLOW_WORKFLOW_OUTPUT_DIR: runDir,
      SFLOW_TASK_OUTPUT_DIR: dir,
      SFLOW_TASK_NODE_NAME: node,
    };
    const exports = Object.entries(env).map(([key, value]) => `export ${key}=${quote(value)}`);
    return [...exports, 'cd "$SFLOW_WORKSPACE_DIR" || exit', script].join('\n');
  }
}
