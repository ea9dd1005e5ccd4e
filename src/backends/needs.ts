import { getOrCreate, range, sum } from '../common/collections.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Backend, Recipe, Task } from '../recipe/types.ts';
import { GroupShape } from '../schedule/group-shape.ts';
import type { Needs, Size } from '../schedule/types.ts';
import { providerFor, traitsOf } from './index.ts';
import type { Provider, ProviderNeeds } from './types.ts';

// What tasks ask of their backends.

/** With `mode: jobs`, a task that needs a step of its own still gets an allocation, from a supply named like this. */
const STEPS_SUFFIX = '/allocation';

/** Services, tasks on several nodes and tasks with srun options cannot run inside a runner's step. */
export function wantsOwnStep({ readiness, resources: { nodes }, operator }: Task): boolean {
  const isWide = (nodes?.count ?? nodes?.indices?.length ?? 1) > 1;
  return readiness.length > 0 || isWide || operator.hasStepOptions;
}

export const hasCheckpoint = ({ products }: Task): boolean => products.some(({ checkpoint }) => checkpoint);

export function backendNamed({ backends }: Recipe, supply: string): Backend {
  const backend = backends.find(({ name }) => name === supply || name + STEPS_SUFFIX === supply)!;
  return (backend.name !== supply && traitsOf(backend).batch?.queue?.withAllocations()) || backend;
}

export function needsOf(task: Task, placement: Placement | undefined, jobs?: number): Needs {
  const { cpus, memory = 0, nodes, gpus } = task.resources;
  const { timeout, retries, maxParallel } = task;
  const isService = task.readiness.length > 0;
  const backend = wantsOwnStep(task) || nodes ? allocationsOf(task.backend) : task.backend.name;
  const saveSeconds = hasCheckpoint(task) ? (task.timeWarning?.before ?? 0) : undefined;
  const shared = { backend, names: [], memory, timeout, retries, maxParallel, saveSeconds };
  if (placement) {
    // As in sflow, everything that can run starts at once, unless -j is given.
    const share = jobs !== undefined && traitsOf(task.backend).isLocal && !isService ? 1 : 0;
    return { ...shared, cpus: cpus ?? share, gpus: 0, hostCount: 1, pinned: (replica) => placement.of(task, replica) };
  }
  const hostCount = nodes?.count ?? nodes?.indices?.length ?? 1;
  const allowedHosts =
    nodes &&
    ((count: number): number[] => {
      const rest = range(count).filter(
        (host) => !nodes.exclude.some((index) => (index < 0 ? count + index : index) === host),
      );
      return nodes.indices?.flatMap((index) => rest.at(index) ?? []) ?? rest;
    });
  // A service that held a CPU by default could keep its own clients from starting.
  const perHost = { cpus: cpus ?? (isService ? 0 : 1), gpus: Math.ceil((gpus?.count ?? 0) / hostCount) };
  return { ...shared, ...perHost, hostCount, allowedHosts };
}

export function groupShapesOf(tasks: readonly Task[]): Map<string, GroupShape<Task>> {
  const members = new Map<string, Task[]>();
  for (const task of tasks) if (task.group) getOrCreate(members, task.group, () => []).push(task);
  return new Map([...members].map(([group, all]) => [group, new GroupShape(all, (task) => needsOf(task, undefined))]));
}

/** The most of each resource that one task or group of the backend needs on one node. */
export function largestOn(recipe: Recipe, backend: Backend): Size {
  const tasks = recipe.tasks.filter((task) => task.backend.name === backend.name);
  const sizes = [
    ...tasks.map((task) => needsOf(task, undefined)),
    ...[...groupShapesOf(tasks).values()].map(({ room }) => room),
  ];
  const most = (resource: keyof Size): number => sizes.reduce((largest, size) => Math.max(largest, size[resource]), 0);
  return { cpus: Math.max(1, most('cpus')), memory: most('memory'), gpus: most('gpus') };
}

export function providerNeeds(recipe: Recipe, backend: Backend, jobs?: number): ProviderNeeds {
  const { elastic, survivesOutages } = recipe.settings;
  const docker = recipe.tasks.some((task) => task.backend.name === backend.name && task.operator.type === 'docker_run');
  const gpuIds = recipe.tasks.some(
    ({ backend: { name }, resources, operator }) => name === backend.name && resources.gpus && operator.hasStepOptions,
  );
  return { elastic, survivesOutages, jobs, docker, gpuIds, largest: largestOn(recipe, backend) };
}

export function providerOf(recipe: Recipe, backend: Backend, jobs?: number): Provider {
  return providerFor(backend, providerNeeds(recipe, backend, jobs));
}

/** The longest interval between questions that any backend asks for, in seconds; 0 if none does. */
export function pollIntervalOf({ backends }: Recipe): number {
  return Math.max(0, ...backends.map((backend) => traitsOf(backend).batch?.pollInterval ?? 0));
}

/** The most allocations that a run may hold at a time from a batch system. */
export function mostAllocationsOf({ tasks }: Recipe): number {
  const backends = new Set(
    tasks.flatMap((task) => (needsOf(task, undefined).backend === allocationsOf(task.backend) ? task.backend : [])),
  );
  return Math.max(1, sum([...backends].map((backend) => traitsOf(backend).batch?.mostAllocations ?? 0)));
}

/** The supply from which a backend's allocations come. */
export function allocationsOf(backend: Backend): string {
  return traitsOf(backend).batch?.queue ? backend.name + STEPS_SUFFIX : backend.name;
}
