import { getOrCreate } from '../common/collections.ts';
import { didYouMean } from '../common/nearest.ts';
import type { Problems } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { ancestorsOf, findCycles, pathOf, replicaNames } from './graph.ts';
import { howToRelate, KindGraph } from './kind-graph.ts';
import { readsGroup } from './products.ts';
import type { Position, Recipe, Task, Text, UnitKind } from './types.ts';

interface Graph {
  readonly tasks: ReadonlyMap<string, Task>;
  readonly kinds: KindGraph<UnitKind>;
}

interface Wait {
  readonly task: string;
  readonly at: Position;
  /** The kind that the awaited task lists, when that is the reason. */
  readonly lists?: string;
}

/** Checks how tasks and unit kinds relate to each other. */
export function checkGraph(recipe: Recipe, file: Format.RecipeFile, problems: Problems): void {
  const graph: Graph = {
    tasks: new Map(recipe.tasks.map((task) => [task.name, task])),
    kinds: new KindGraph(recipe.kinds),
  };
  for (const kind of recipe.kinds) checkLister(kind, file, graph, problems);
  for (const task of recipe.tasks) checkLinks(task, graph, problems);
  checkReplicaNames(graph, problems);
  const waits = new Map(recipe.tasks.map((task) => [task.name, waitsOf(task, graph)]));
  const cycles = findCycles(waits);
  if (cycles.length === 0) checkGroups(graph, waits, problems);
  for (const cycle of cycles) {
    const steps = cycle.map(({ task, lists }) => (lists ? `${task} (which lists the ${lists} units)` : task));
    problems.error(
      `These tasks wait for each other in a cycle: ${[cycle.at(-1)?.task, ...steps].join(' -> ')}. Remove one of these links.`,
      cycle[0]?.at,
    );
  }
}

function checkLister(
  { name, of, listedBy }: UnitKind,
  file: Format.RecipeFile,
  { tasks }: Graph,
  problems: Problems,
): void {
  if (listedBy === undefined) return;
  const at = file.campaign?.units?.[name]?.listed_by?.at;
  const lister = tasks.get(listedBy);
  if (!lister && file.workflow.tasks[listedBy]) {
    problems.error(`Task "${listedBy}" is disabled. If the lists exist already, set "listed_by: null".`, at);
  } else if (!lister) {
    problems.error(`There is no task "${listedBy}".${didYouMean(listedBy, tasks.keys())}`, at);
  } else if (lister.forEach !== of) {
    const needed = of ? `"for_each: ${of}"` : `no "for_each", since "${name}" has no "of"`;
    problems.error(`Task "${listedBy}" lists the ${name} units, so it must have ${needed}.`, at);
  } else if (lister.readiness.length > 0) {
    problems.error(`Task "${listedBy}" is a service, which does not finish, so it cannot list units.`, at);
  }
}

function checkLinks({ name, forEach, dependencies }: Task, graph: Graph, problems: Problems): void {
  if (forEach === undefined) return;
  const { kinds } = graph;
  const isShared = kinds.get(forEach)?.of !== undefined;
  const parents = kinds.above(kinds.get(forEach)?.of ?? forEach);
  for (const { task, at, orderOnly } of dependencies) {
    const other = graph.tasks.get(task);
    const kind = other?.forEach;
    if (kind !== undefined && kinds.meetings(forEach, kind).length === 0) {
      problems.error(
        `Task "${name}" runs for each ${forEach} and "${task}" for each ${kind}. ${howToRelate(forEach, kind, kinds)}\n` +
          `To wait for every ${kind}, put a task without "for_each" between the two.`,
        at,
      );
    } else if (isShared && !orderOnly && (kind ? parents.includes(kind) : other && followsUnits(other, graph))) {
      problems.warn(
        `A longer list would redo "${name}" for shared ${forEach} units, since it depends on "${task}". If it only has to wait, use "after".`,
        at,
      );
    }
  }
}

function followsUnits(task: Task, { tasks }: Graph): boolean {
  return [...ancestorsOf(task, tasks)].some((name) => tasks.get(name)?.forEach !== undefined);
}

/** A task that links down to a kind waits for its list through that link, so only its own kind and `units` add waits. */
function waitsOf(task: Task, { kinds }: Graph): Wait[] {
  const needed = new Map<string, Position>(task.forEach ? [[task.forEach, task.at]] : []);
  for (const text of kinds.all.length > 0 ? launchTexts(task) : []) {
    for (const { path, offset } of text.references.filter((reference) => reference.path[0] === 'units')) {
      for (const kind of path[1] ? [path[1]] : kinds.all.map(({ name }) => name)) needed.set(kind, text.locate(offset));
    }
  }
  const waits = [...needed].flatMap(([kind, at]) =>
    kinds.above(kind).flatMap((lists) => {
      const lister = kinds.get(lists)?.listedBy;
      return lister ? [{ task: lister, at, lists }] : [];
    }),
  );
  return [...task.dependencies, ...waits];
}

function launchTexts({ setup, script, env, operator, readiness, failure, replicas }: Task): Text[] {
  const settings = [operator, ...readiness, ...failure].flatMap(({ texts }) => texts);
  return [...setup, ...script, ...env.values(), ...settings, ...(replicas?.split ? [replicas.split] : [])];
}

function checkReplicaNames({ tasks }: Graph, problems: Problems): void {
  const known = new Map<Task, Set<string>>();
  for (const task of tasks.values()) {
    // Only a task whose name is a prefix of this one's can have a replica that collides.
    for (const { index } of task.name.matchAll(/_/g)) {
      const other = tasks.get(task.name.slice(0, index));
      if (!other?.replicas) continue;
      const taken = getOrCreate(known, other, () => new Set(replicaNames(other)));
      const shared = [task.name, ...replicaNames(task)].find((name) => taken.has(name));
      if (shared)
        problems.error(`"${shared}" is also the name of a replica of "${other.name}". Rename one task.`, task.at);
    }
  }
}

/** A campaign finds, counts and reclaims products from this machine. */
export function checkSharedFiles({ settings, tasks }: Recipe, problems: Problems): void {
  for (const { backend, operator } of settings.usesUnitDirs ? tasks : []) {
    if (backend.type !== 'docker' || operator.type !== 'docker_run') continue;
    for (const { name } of backend.hosts.filter(({ sharesFiles }) => !sharesFiles)) {
      const message = `A campaign needs its files on every host. If "${name}" has them under the same paths, give it "shared_files: true".`;
      problems.error(message, backend.at);
    }
  }
}

/** A group runs in one stretch on one node, and takes its folder with it. `waits` hold no cycle. */
function checkGroups({ tasks }: Graph, waits: ReadonlyMap<string, readonly Wait[]>, problems: Problems): void {
  const firsts = new Map<string, Task>();
  for (const task of tasks.values()) {
    const first = task.group && getOrCreate(firsts, task.group, () => task);
    if (first) checkMember(task, first, tasks, problems);
  }
  if (firsts.size === 0) return;

  const placeOf = (name: string): string => {
    const group = tasks.get(name)?.group;
    return group ? `group ${group}` : name;
  };
  const merged = new Map<string, Wait[]>();
  for (const [name, edges] of waits) {
    const outside = edges
      .map(({ task, at }) => ({ task: placeOf(task), at }))
      .filter(({ task }) => task !== placeOf(name));
    getOrCreate(merged, placeOf(name), () => []).push(...outside);
  }
  for (const cycle of findCycles(merged)) {
    problems.error(
      `A path of dependencies leaves a group and enters it again: ${pathOf(cycle)}. Put the tasks between into the group.`,
      cycle[0]?.at,
    );
  }
}

function checkMember(task: Task, first: Task, tasks: ReadonlyMap<string, Task>, problems: Problems): void {
  const { name, group, at, resources } = task;
  const objection = [
    task.forEach !== first.forEach && `does not have the "for_each" of "${first.name}"`,
    task.backend !== first.backend && `does not have the backend of "${first.name}"`,
    task.readiness.length > 0 && 'is a service',
    task.allowFailed && 'has "allow_failed"',
    resources.nodes && 'chooses its own nodes',
    (task.operator.type === 'ssh' || (task.backend.type === 'docker' && task.backend.hosts.length > 0)) &&
      'runs on a machine where spflow cannot make group.dir',
    task.operator.hasStepOptions && 'has srun options, which need a step of its own',
  ].find(Boolean);
  if (objection) problems.error(`Task "${name}" cannot be in group "${group}", since it ${objection}.`, at);
  for (const product of task.products.filter(({ life }) => life === 'local')) {
    const outsider = product.readers.find((reader) => tasks.get(reader)?.group !== group);
    if (!outsider) continue;
    const remedy = 'Put it in the group, or name the readers with "read_by".';
    problems.error(
      `Product "${product.name}" is on the node of group "${group}", where "${outsider}" cannot read it. ${remedy}`,
      product.at,
    );
  }
  const readByDriver = [
    task.completeness?.manifest,
    task.result && 'file' in task.result ? task.result.file : undefined,
    ...task.inputs,
  ];
  for (const text of readByDriver) {
    if (text && readsGroup(text))
      problems.error('This file must outlast the group, so it cannot be in group.dir.', text.at);
  }
}
