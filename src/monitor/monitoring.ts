import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Executor } from '../backends/executor.ts';
import { traitsOf } from '../backends/index.ts';
import { getOrCreate } from '../common/collections.ts';
import { messageOf } from '../common/errors.ts';
import { quote } from '../common/shell.ts';
import { type Mapping, toText } from '../expression/index.ts';
import type { StartRecord } from '../journal/records.ts';
import type { Monitor } from '../recipe/types.ts';
import { logRangeOf } from '../run/attempt/judge.ts';
import type { Hook, LiveRun } from '../run/hooks.ts';
import type { LiveAttempt } from '../run/underway.ts';
import { NodeSampler } from './node-sampler.ts';
import type { Consumer, Recording, TimeSpan } from './recording.ts';
import { backendOf, chooseNodes, isNamed, nodesOf, nodesUsedBy, poolOf, type Watched } from './watched.ts';

/** Samples the nodes that monitors ask for while a run lasts. Nothing that goes wrong here is more than a warning. */
export class Monitoring implements Hook, Recording {
  readonly home: string;
  readonly consumers = new Map<string | undefined, Consumer>();
  readonly samplers = new Map<string, NodeSampler>();
  readonly tasks = new Map<string, TimeSpan>();
  readonly warnings = new Set<string>();
  private readonly routes = new Map<Executor, Set<NodeSampler>>();
  private readonly pools = new Set<Executor>();
  private readonly releases = new Map<LiveAttempt | undefined, (() => void)[]>();

  constructor(private readonly run: LiveRun) {
    const { recipe, resolver } = run.workflow;
    this.home = recipe.settings.stateDir ? join(resolver.runDir, 'monitor', run.id) : resolver.runDir;
  }

  started(live: LiveAttempt, start: StartRecord): void {
    getOrCreate(this.tasks, start.task, () => ({ from: Date.now(), to: Date.now() }));
    for (const watch of [() => this.watchForWorkflow(live), () => this.watchForTask(live, start)]) {
      try {
        watch();
      } catch (error) {
        this.warn(`A monitor cannot start: ${messageOf(error)}`);
      }
    }
  }

  ended(live: LiveAttempt): void {
    const span = this.tasks.get(live.attempt.instance.stage.name);
    if (span) span.to = Date.now();
    this.release(live);
  }

  async finishing(): Promise<void> {
    for (const holder of this.releases.keys()) this.release(holder);
    await Promise.all([...this.samplers.values()].map((sampler) => sampler.close()));
  }

  async finished(signal: AbortSignal): Promise<true> {
    if (this.consumers.size === 0) return true;
    try {
      const { writeMonitorReports } = await import('./reports/index.ts');
      this.run.notice(`Hardware use: ${await writeMonitorReports(this, this.run.workflow.recipe.name, signal)}`);
    } catch (error) {
      if (!signal.aborted) this.warn(`The monitor's reports cannot be written: ${messageOf(error)}`);
    }
    return true;
  }

  warn(message: string): void {
    if (!this.warnings.has(message)) this.run.notice(`Warning: ${message}`);
    this.warnings.add(message);
  }

  private watchForWorkflow(live: LiveAttempt): void {
    const { run } = this;
    const { monitor, settings } = run.workflow.recipe;
    if (!monitor) return;
    const consumer = this.consumerOf(undefined, monitor);
    const { usedByTasks } = monitor;
    const { executor, attempt } = live;
    if (!settings.listsInstances && usedByTasks.length > 0) {
      if (isNamed(usedByTasks, attempt.instance) && this.canWatch(live)) this.watch(consumer, nodesOf(run, live), live);
    } else if (!this.pools.has(executor)) {
      this.pools.add(executor);
      if (!this.canWatch(live)) return;
      const pool = poolOf(run, live);
      const nodes = usedByTasks.length > 0 ? nodesUsedBy(run, usedByTasks) : chooseNodes(monitor, pool, () => pool);
      this.watch(consumer, nodes, undefined);
    }
  }

  private watchForTask(live: LiveAttempt, start: StartRecord): void {
    const { run } = this;
    const { resolver, recipe } = run.workflow;
    const { instance } = live.attempt;
    const { name, monitor } = resolver.taskOf(instance.stage);
    if (!monitor) return;
    const consumer = this.consumerOf(recipe.settings.listsInstances ? instance.name : name, monitor);
    if (recipe.settings.listsInstances) {
      consumer.log = logRangeOf(run.workflow, start);
      consumer.dir = resolver.dirOf(live.attempt.instance);
    }
    if (monitor.usedByTasks.length > 0) {
      this.watch(consumer, nodesUsedBy(run, monitor.usedByTasks), live);
    } else if (this.canWatch(live)) {
      const nodes = chooseNodes(monitor, nodesOf(run, live), () => poolOf(run, live));
      this.watch(consumer, nodes, live);
    }
  }

  private consumerOf(task: string | undefined, monitor: Monitor): Consumer {
    return getOrCreate(this.consumers, task, () => ({ task, monitor, nodes: new Map() }));
  }

  private canWatch(what: LiveAttempt | Watched): boolean {
    const backend = 'backend' in what ? what.backend : backendOf(this.run, what);
    const why = traitsOf(backend).whyNoShell;
    if (why) this.warn(`The nodes of backend "${backend.name}" are not monitored: ${why}.`);
    return why === undefined;
  }

  /** Until `holder` ends or, without one, the run. */
  private watch(consumer: Consumer, nodes: readonly Watched[], holder: LiveAttempt | undefined): void {
    for (const watched of nodes.filter((node) => this.canWatch(node))) {
      const sampler = this.samplerOf(watched);
      const coverage = getOrCreate(consumer.nodes, sampler.node, () => {
        const name = consumer.task ?? 'workflow';
        const subscription = { name, monitor: consumer.monitor, script: this.scriptOf(consumer, name, sampler.node) };
        return { subscription, spans: [], gpus: new Set<number>(), holders: 0 };
      });
      const gpus = consumer.monitor.resources.gpus?.indices ?? watched.gpus;
      coverage.gpus = gpus.length === 0 || coverage.gpus === 'all' ? 'all' : new Set([...coverage.gpus, ...gpus]);
      if (coverage.holders++ === 0) {
        sampler.add(coverage.subscription);
        coverage.spans.push({ from: Date.now(), to: Number.POSITIVE_INFINITY });
      }
      getOrCreate(this.releases, holder, () => []).push(() => {
        if (--coverage.holders > 0) return;
        sampler.remove(coverage.subscription);
        coverage.spans.at(-1)!.to = Date.now();
      });
    }
  }

  private release(holder: LiveAttempt | undefined): void {
    for (const release of this.releases.get(holder) ?? []) release();
    this.releases.delete(holder);
  }

  private samplerOf({ backend, executor, host }: Watched): NodeSampler {
    const hasOwnNodes = !traitsOf(backend).isLocal;
    // The nodes of a local backend are all this machine.
    const node = hasOwnNodes ? host.name : 'localhost';
    const warn = (problem: string): void => this.warn(`The monitor on ${node}: ${problem}`);
    const sampler = getOrCreate(
      this.samplers,
      node,
      () => new NodeSampler(node, join(this.home, 'sflow_monitor/raw'), warn),
    );
    const offered = getOrCreate(this.routes, executor, () => new Set());
    if (!offered.has(sampler)) {
      offered.add(sampler);
      const { executors } = this.run.underway;
      const shape = { host: host.name, cpus: 0, memory: 0, gpus: host.gpus ?? 0, shared: true };
      sampler.offer({
        onNode: (argv) => (hasOwnNodes ? executor.allocation.step!(shape, argv) : { argv, env: process.env }),
        isHeld: () => executors.holds(executor),
        hasGpus: shape.gpus > 0,
      });
    }
    return sampler;
  }

  private scriptOf({ monitor: { custom }, dir: own }: Consumer, name: string, node: string): string | undefined {
    if (!custom) return undefined;
    const { recipe, scopes, runDir } = this.run.underway.context().resolver;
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
