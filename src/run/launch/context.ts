import { basename } from 'node:path';
import { traitsOf } from '../../backends/index.ts';
import { ExitCode, UserError } from '../../common/errors.ts';
import { counted } from '../../common/words.ts';
import { lazyMapping, Mapping, mappingOf, overlay, toText, type Value } from '../../expression/index.ts';
import type { History } from '../../journal/history.ts';
import type { EndRecord } from '../../journal/records.ts';
import { callersGpuMask, type Device } from '../../operators/gpu-mask.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import type { Resolver } from '../../plan/resolver.ts';
import { suffixOf } from '../../plan/stages.ts';
import { Values } from '../../plan/values.ts';
import { fail } from '../../recipe/diagnostics.ts';
import { nodeValue } from '../../recipe/scopes.ts';
import type { Backend, NodeAddress, Text } from '../../recipe/types.ts';

export interface HostsAndGpus {
  readonly hosts: readonly NodeAddress[];
  readonly gpus: readonly number[];
}

/** What expressions can read once an instance's dependencies are done. */
export class LaunchContext {
  private readonly values: Values;

  constructor(
    readonly resolver: Resolver,
    private readonly history: History,
    private readonly whereIs: (instance: Instance) => HostsAndGpus,
  ) {
    this.values = new Values(resolver, history);
  }

  /** Adds `task` to all that `Values` gives. `memory` is in megabytes. */
  scopeOf(instance: Instance, own: { attempt: number; cpus: number; memory?: number }): Mapping {
    const task = (): Mapping =>
      overlay(
        mappingOf({ ...own, name: instance.stem, output_dir: this.resolver.dirOf(instance) }),
        this.tasksValue(instance.unitTask),
      );
    const launch = lazyMapping(
      () => ['task'],
      (key) => (key === 'task' ? task() : undefined),
    );
    return overlay(launch, this.values.scopeOf(instance));
  }

  /** For `from` and `to` of a task's uploads. */
  uploadScopeOf(instance: Instance, own: { attempt: number; cpus: number }): Mapping {
    const { backend, operator } = this.resolver.taskOf(instance.stage);
    const scope = this.scopeOf(instance, own);
    const nodes = this.whereIs(instance).hosts.map(({ name }) => name);
    const placed = mappingOf({ backend: backend.name, operator: operator.name, assigned_nodes: nodes });
    return this.withRun(overlay(mappingOf({ task: overlay(placed, scope.get('task') as Mapping) }), scope));
  }

  /** Adds `workflow.run_id` and `workflow.output_dir`. */
  withRun(scope: Mapping): Mapping {
    const { recipe, runDir } = this.resolver;
    const workflow = mappingOf({ name: recipe.name, run_id: basename(runDir), output_dir: runDir });
    return overlay(mappingOf({ workflow }), scope);
  }

  verdictOf(instance: Instance): EndRecord | undefined {
    return this.history.recordAt<EndRecord>(instance.cell('successAt'));
  }

  private byTask(unitTask: UnitTask, pick: (other: UnitTask) => Value | undefined): Mapping {
    const names = (): string[] => this.resolver.graph.declared.map(({ name }) => name);
    return lazyMapping(
      () => names().filter((name) => this.resolver.neighbour(unitTask, name) !== undefined),
      (name) => {
        const other = this.resolver.neighbour(unitTask, name);
        return other === undefined ? undefined : pick(other);
      },
    );
  }

  private tasksValue(unitTask: UnitTask): Mapping {
    const { resolver } = this;
    const whole = this.byTask(unitTask, (other) =>
      resolver.perReplica(other, (replica) => this.placedValue(resolver.graph.instance(other, replica))),
    );
    const oneReplica = (name: string): Value | undefined => {
      for (const stage of resolver.graph.declared.filter(
        (known) => known.replicas && name.startsWith(`${known.name}_`),
      )) {
        const other = resolver.neighbour(unitTask, stage.name);
        for (let replica = 0; other !== undefined && replica < resolver.widthOf(other); replica++) {
          if (name === `${stage.name}_${suffixOf(stage, replica)}`)
            return this.placedValue(resolver.graph.instance(other, replica));
        }
      }
      return undefined;
    };
    return overlay(
      whole,
      lazyMapping(() => [], oneReplica),
    );
  }

  private placedValue(instance: Instance): Mapping {
    const { backend, operator, ports } = this.resolver.taskOf(instance.stage);
    const { hosts, gpus } = this.whereIs(instance);
    const [host, port] = [hosts[0]?.address ?? '', ports[0]?.port ?? ''];
    const service = mappingOf({ host, port, url: host && port ? `http://${host}:${port}` : '' });
    return mappingOf({
      nodes: hosts.map(nodeValue),
      gpus: devicesOf(backend, gpus),
      backend: backend.name,
      operator: operator.name,
      service,
    });
  }
}

/** Whether a result is a number or text is only known now. Text must not reach a shell unquoted. */
export function checkResultsAreInert(text: Text, scope: Mapping): void {
  for (const { path, exposed, offset } of text.references) {
    if (!exposed || !(path[0] === 'results' || path.slice(2, -1).includes('results'))) continue;
    const walk = (value: Value | undefined, keys: readonly (string | null)[]): void => {
      const [key, ...rest] = keys;
      if (Array.isArray(value)) for (const item of value) walk(item, key === null ? rest : keys);
      else if (value instanceof Mapping) for (const name of key ? [key] : value.keys()) walk(value.get(name), rest);
      else if (value !== undefined && value !== null && !/^[\w.+-]*$/.test(toText(value))) {
        fail(
          `This result is the text ${JSON.stringify(toText(value))}. Pass it through env or "| quote".`,
          text.locate(offset),
        );
      }
    };
    walk(scope, path);
  }
}

/** A recipe counts a machine's GPUs from 0. The caller's mask says which devices those are. */
export function devicesOf(backend: Backend, gpus: readonly number[]): readonly Device[] {
  const mask = gpus.length > 0 && traitsOf(backend).isThisMachine ? callersGpuMask() : undefined;
  if (!mask) return gpus;
  const shortage = gpuShortage(backend, Math.max(...gpus) + 1);
  if (shortage) throw new UserError(`The recipe ${shortage}`, ExitCode.unplaceable);
  return gpus.flatMap((gpu) => mask.devices[gpu] ?? []);
}

/** The end of a sentence, if the caller's mask leaves fewer GPUs than are needed at once. */
export function gpuShortage(backend: Backend, needed: number): string | undefined {
  const mask = traitsOf(backend).isThisMachine ? callersGpuMask() : undefined;
  if (!mask || needed <= mask.devices.length) return undefined;
  return `needs ${counted(needed, 'GPU')}, and ${mask.setting} allows ${mask.devices.length || 'none'}. Widen or unset it, or ask for fewer.`;
}
