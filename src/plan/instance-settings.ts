import { formatDuration, formatSize, slurmSeconds } from '../common/quantities.ts';
import { isTruthy, type Value } from '../expression/index.ts';
import { fail, ifEvaluable } from '../recipe/diagnostics.ts';
import { parseBoolean } from '../recipe/reader.ts';
import type { Backend, Completeness, Request, Task } from '../recipe/types.ts';
import type { Instance } from './graph.ts';
import type { Resolver } from './resolver.ts';
import type { Values } from './values.ts';

/** The settings that may differ between a task's instances. Each throws a `RecipeError` if it cannot be evaluated. */
export class InstanceSettings {
  constructor(
    private readonly resolver: Resolver,
    private readonly values: Values,
  ) {}

  /** Its `when`. */
  runs(instance: Instance): boolean {
    const { when } = this.resolver.taskOf(instance.stage);
    if (!when) return true;
    const value = this.values.evaluate(instance, (scope) => when.evaluate(scope));
    return truthOf(value) ?? fail(`"when" gives the text "${value}", not true or false.`, when.at);
  }

  /** Those of its `resources` and `timeout` that the recipe leaves to each instance. */
  requestOf(instance: Instance): Request {
    const task = this.resolver.taskOf(instance.stage);
    const { request } = task;
    if (!request) return {};
    const asked = this.values.evaluate(instance, (scope) => request.resolve(scope));
    const timeout = asked.timeout && Math.min(asked.timeout, task.maxTimeout ?? asked.timeout);
    checkFits({ ...asked, timeout }, task);
    return Object.fromEntries(Object.entries({ ...asked, timeout }).filter(([, value]) => value !== undefined));
  }

  /** Empty while what it reads is not known, as in a forecast. */
  knownRequestOf(instance: Instance): Request {
    return ifEvaluable(() => this.requestOf(instance)) ?? {};
  }

  /** Its floors, each with its own `min`. */
  floorsOf(instance: Instance): Completeness['floors'] {
    const { floors = [] } = this.resolver.taskOf(instance.stage).completeness ?? {};
    return floors.map((floor) => {
      const { ownMin } = floor;
      return ownMin ? { ...floor, min: this.values.evaluate(instance, (scope) => ownMin.resolve(scope)) } : floor;
    });
  }
}

/** A cell is text, so `no` is false, and so is an empty one. Other text is neither. */
function truthOf(value: Value): boolean | undefined {
  return typeof value === 'string' ? value.trim() !== '' && parseBoolean(value.trim()) : isTruthy(value);
}

/** One instance that no node could hold fails alone, where waiting for room would end the run. */
function checkFits({ cpus = 0, memory = 0, timeout = 0 }: Request, { backend, resources, at }: Task): void {
  if (!('time' in backend)) return;
  const limit = slurmSeconds(backend.time);
  const excess = [
    ...beyondNode({ cpus, memory }, backend),
    limit && timeout > limit && `${formatDuration(timeout)}, where its time is ${formatDuration(limit)}`,
  ].filter(Boolean);
  if (excess.length > 0) fail(`It asks backend "${backend.name}" for ${excess.join('; ')}.`, resources.at ?? at);
}

/** What is asked for that no node of the backend has, in words. */
export function beyondNode({ cpus, memory }: { cpus: number; memory: number }, node: Backend): string[] {
  const excess: string[] = [];
  if (node.cpus && cpus > node.cpus) excess.push(`${cpus} CPUs, where a node has ${node.cpus}`);
  if (node.memory && memory > node.memory)
    excess.push(`${formatSize(memory)}, where a node has ${formatSize(node.memory)}`);
  return excess;
}
